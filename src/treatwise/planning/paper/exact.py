"""Exact plans over a few states, when a score reveals the state and may be missing.

While scores are missing nothing is learned, so a plan until the next score is just a sequence of actions, and
its value is linear in the belief. A value function is therefore the maximum over one vector per sequence.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from treatwise.arrays import Array, runs
from treatwise.planning.problem.solver import solve

BARRED = -1e100
"""The reward of what is not allowed. It is finite, so that a chance of zero cancels it."""

_BATCH_VALUES = 1_500_000
"""NumPy asks Linux for huge pages from 4 MB up. With smaller tables, page faults can take most of the time."""


class ExactProblem(NamedTuple):
    """One problem per patient. A patient axis of length one is shared.

    `rewards[step]` come with each treatment. `endings[step]` is the value of ending care at that step and,
    last, of reaching the horizon. An objective that is not additive, such as cost per unit change, values an
    ending by what has been spent: each distinct total is a node, and `nodes[step]` says which node each
    treatment leads to. A value function is [patient, node, state, sequence].
    """

    transitions: Annotated[Array, "patient treatment state state"]
    rewards: Sequence[Annotated[Array, "patient treatment state"]]
    endings: Sequence[Annotated[Array, "patient node state"]]
    missing: float
    nodes: Sequence[Annotated[Array, "node treatment"]] | None = None

    @property
    def steps(self) -> int:
        return len(self.rewards)

    def final(self) -> Array:
        return self.endings[-1][..., None]

    def backup(self, step: int, later: Array) -> Array:
        seen, blind = self._parts(step, later)
        treated = self.missing * self.transitions[:, None] @ blind + seen if self.missing else seen
        size = np.broadcast_shapes(treated.shape[:2], self.endings[step].shape[:2])
        options = [treated[:, :, each] for each in range(treated.shape[2])] + [self.endings[step][..., None]]
        return np.concat([np.broadcast_to(each, size + each.shape[2:]) for each in options], axis=-1)

    def present(
        self, later: Array, belief: Annotated[Array, "patient state"]
    ) -> Annotated[Array, "patient option"]:
        """The value of each treatment and, last, of ending care."""
        seen, blind = self._parts(0, later)
        belief = belief[:, None, None]
        treated = (belief @ seen[:, 0])[:, :, 0, 0]
        if self.missing:
            treated += self.missing * (belief @ self.transitions @ blind[:, 0]).max(axis=-1)[:, :, 0]
        ended = (belief[:, 0, 0] * self.endings[0][:, 0]).sum(axis=1)
        return np.column_stack([treated, ended])

    def _parts(self, step: int, later: Array) -> tuple[Array, Array]:
        """Each treatment's reward with the value that follows a score; and the vectors that follow none."""
        known = later.max(axis=-1, keepdims=True)
        blind = later if self.missing else known
        if self.nodes is None:
            known, blind = known[:, :, None], blind[:, :, None]
        else:
            known, blind = known[:, self.nodes[step]], blind[:, self.nodes[step]]
        seen = (1 - self.missing) * (self.transitions[:, None] @ known)
        return seen + self.rewards[step][:, None, :, :, None], blind

    def take(self, patients: Array | slice) -> "ExactProblem":
        def part(values: Array) -> Array:
            return values if len(values) == 1 else values[patients]

        rewards, endings = [*map(part, self.rewards)], [*map(part, self.endings)]
        return self._replace(transitions=part(self.transitions), rewards=rewards, endings=endings)


def largest_table(treatments: int, states: int, nodes: Sequence[int], blind: bool = True) -> int:
    """How many values one patient's largest value function holds, given the nodes at each step."""
    sequences = [
        sum(treatments**power for power in range(left + 1)) if blind else treatments + 1
        for left in range(len(nodes))
    ]
    return states * max(count * each for count, each in zip(nodes[1:], sequences[-2::-1], strict=True))


def option_values(
    problem: ExactProblem, belief: Annotated[Array, "patient state"]
) -> Annotated[Array, "patient option"]:
    """The optimal value of each treatment and, last, of ending care."""
    treatments, states = problem.transitions.shape[1:3]
    nodes = [ending.shape[1] for ending in problem.endings]
    values = largest_table(treatments, states, nodes, problem.missing > 0)
    parts = ((belief[some], problem.take(some)) for some in runs(len(belief), _BATCH_VALUES // values))
    return np.concatenate([part.present(solve(part), held) for held, part in parts])
