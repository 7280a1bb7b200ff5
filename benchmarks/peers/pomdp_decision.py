"""One exact decision by pomdp-py's finite-horizon value function."""

import json
import sys
import time
from types import SimpleNamespace

import numpy as np
import pomdp_py

given = np.load(sys.argv[1])
transitions, rewards, missing = (
    given["transitions"].tolist(),
    given["rewards"].tolist(),
    float(given["missing"]),
)
actions, states = list(range(len(transitions))), list(range(len(transitions[0])))


def chance_of_score(score, state, action):
    return missing if score is None else (1 - missing) * (score == state)


moving = SimpleNamespace(probability=lambda after, before, action: transitions[action][before][after])
scoring = SimpleNamespace(probability=chance_of_score)
rewarding = SimpleNamespace(sample=lambda before, action, after: rewards[action][before])
belief = {state: float(state == len(states) // 2) for state in states}

start = time.perf_counter()
value = pomdp_py.value(
    belief, states, actions, [*states, None], moving, scoring, rewarding, 1.0, horizon=int(given["horizon"])
)
print(json.dumps({"seconds": time.perf_counter() - start, "values": [value]}))
