"""Each patient's exact plan as a sparse QuantEcon problem. A node is the last score and the actions since."""

import json
import sys
import time
import warnings

import numpy as np
from quantecon.markov import DiscreteDP, backward_induction
from scipy import sparse

warnings.filterwarnings("ignore", "infinite horizon")  # the horizon is finite
given = np.load(sys.argv[1])
transitions, costs, final, missing = (given[name] for name in ("transitions", "costs", "final", "missing"))
horizon, (_, treatments, states, _) = int(given["horizon"]), transitions.shape

# Nodes are laid out by depth, so that the children of node n are states + treatments × n + action.
# The last decision is taken in the terminal value, and a stopped patient waits in one absorbing node.
nodes = states * sum(treatments**depth for depth in range(horizon))
children = np.minimum(states + np.arange(nodes * treatments).reshape(nodes, treatments, 1), nodes)
reached = np.concatenate([np.broadcast_to(np.arange(states), (nodes, treatments, states)), children], axis=2)
columns = np.append(np.column_stack([reached.reshape(nodes, -1), np.full(nodes, nodes)]), nodes)
starts = np.append(0, np.append(np.tile([states + 1] * treatments + [1], nodes), 1).cumsum())
node_of = np.append(np.arange(nodes).repeat(treatments + 1), nodes)
action_of = np.append(np.tile(np.arange(treatments + 1), nodes), 0)


def plan(moves):
    side_by_side = moves.transpose(1, 0, 2).reshape(states, -1)
    layers = [np.eye(states)]
    for _ in range(horizon):
        layers.append((layers[-1] @ side_by_side).reshape(-1, states))
    beliefs, after = np.concatenate(layers[:-1]), np.concatenate(layers[1:])
    chances = np.column_stack([(1 - missing) * after, np.full(len(after), missing)]).reshape(nodes, -1)
    data = np.append(np.column_stack([chances, np.ones(nodes)]), 1)
    moving = sparse.csr_matrix((data, columns, starts), shape=(len(node_of), nodes + 1))
    rewards = np.append(np.column_stack([np.broadcast_to(-costs, (nodes, treatments)), beliefs @ final]), 0)
    last = np.maximum(((after @ final).reshape(nodes, treatments) - costs).max(axis=1), beliefs @ final)
    values, _ = backward_induction(
        DiscreteDP(rewards, moving, 1, node_of, action_of), horizon - 1, np.append(last, 0)
    )
    return values[0, states // 2]


plan(transitions[0])  # compiles
times = []
for _ in range(3):
    start = time.perf_counter()
    values = [plan(each) for each in transitions]
    times.append(time.perf_counter() - start)
print(json.dumps({"seconds": min(times), "values": values}))
