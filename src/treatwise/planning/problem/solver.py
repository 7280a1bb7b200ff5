"""Backward induction, which plans for the default model and for the paper's alike."""

from typing import Protocol, TypeVar

from treatwise.study.plan import Plan

Value = TypeVar("Value")


class Problem(Protocol[Value]):
    """A finite-horizon decision problem. Each kind has its own way to hold a value function."""

    @property
    def steps(self) -> int:
        """How many decisions are planned, the present one included."""

    def final(self) -> Value:
        """The value function once the last decision has taken effect."""

    def backup(self, step: int, later: Value) -> Value:
        """The value function under the decision at `step`, given the one that follows it."""


def solve(problem: Problem[Value]) -> Value:
    """The value function that follows the present decision, against which to weigh its options."""
    value = problem.final()
    for step in range(problem.steps - 1, 0, -1):
        value = problem.backup(step, value)
    return value


def steps_ahead(plan: Plan, visit: int, look_ahead: int | None) -> int:
    """A receding horizon keeps its length; a fixed one ends at the next multiple of it."""
    remaining = plan.visits - 1 - visit
    if look_ahead is None:
        return remaining
    return min(remaining, look_ahead if plan.receding else look_ahead - visit % look_ahead)
