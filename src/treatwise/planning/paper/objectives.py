"""The paper's objective (its equation 1), or net benefit, as a problem for the exact solver."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import comb
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.planning.paper.exact import BARRED, ExactProblem, largest_table
from treatwise.planning.paper.results import cpuc
from treatwise.planning.problem.solver import steps_ahead
from treatwise.planning.problem.utility import NetBenefit

_LOOK_AHEAD = 5
_USUAL_TABLE = 20_000
_LARGEST_TABLE = 5_000_000


@dataclass(frozen=True)
class Standing:
    """Where each patient stands at `visit`. `room` is the most that they could improve from intake."""

    visit: int
    spent: Annotated[Array, "patient"]
    services: Annotated[Array, "patient"]
    room: Annotated[Array, "patient"]
    allowed: Annotated[Array, "patient step action"]

    def take(self, patients: Array) -> "Standing":
        parts = (self.spent, self.services, self.room, self.allowed)
        return Standing(self.visit, *(each[patients] for each in parts))


def paper_steps(utility: NetBenefit, states: int, visit: int) -> int:
    """How many decisions to plan: five as in the paper, or fewer with many actions, unless the study says."""
    plan, treatments = utility.plan, len(utility.treatments)

    def size(steps: int) -> int:
        additive = plan.paper.objective == "net-benefit"
        return largest_table(
            treatments, states, [1 if additive else comb(s + treatments - 1, s) for s in range(steps + 1)]
        )

    fitting = max(steps for steps in range(1, _LOOK_AHEAD + 1) if steps == 1 or size(steps) <= _USUAL_TABLE)
    steps = steps_ahead(plan, visit, plan.look_ahead or fitting)
    if size(steps) > _LARGEST_TABLE:
        raise TreatwiseError(
            f"The paper's exact plan is too large at a look-ahead of {steps}: it grows as actions^visits.",
            f"Set `look_ahead` to about {fitting}, or use the default model.",
        )
    return steps


@cache
def _spending(
    treatments: int, step: int
) -> tuple[Annotated[Array, "node given"], Annotated[Array, "node treatment"]]:
    """The distinct bundles of so many treatments, and the bundle that one more makes of each."""
    bundles, larger = (
        list(combinations_with_replacement(range(treatments), size)) for size in (step, step + 1)
    )
    place = {bundle: node for node, bundle in enumerate(larger)}
    nodes = [[place[tuple(sorted((*bundle, more)))] for more in range(treatments)] for bundle in bundles]
    return np.array(bundles, dtype=int).reshape(len(bundles), step), np.array(nodes)


def paper_problem(
    utility: NetBenefit,
    transitions: Array,
    deltas: Annotated[Array, "state"],
    missing: float,
    standing: Standing,
    treatments: Annotated[Array, "treatment"],
) -> ExactProblem:
    """A choice among these `treatments`. `transitions` are [patient, action, state, state]."""
    stop, steps = utility.plan.stop, standing.allowed.shape[1]
    transitions, bars = transitions[:, treatments], np.where(standing.allowed, 0, BARRED)
    rewards = [bars[:, step, treatments, None] + np.zeros(len(deltas)) for step in range(steps)]
    if utility.plan.paper.objective == "net-benefit":
        gains, endings = _net_benefit(utility, treatments, transitions, deltas, standing.visit, steps)
        rewards, nodes = [each + gain for each, gain in zip(rewards, gains, strict=True)], None
    else:
        endings = [-_equation_1(utility, treatments, deltas, standing, step) for step in range(steps + 1)]
        nodes = [_spending(len(treatments), step)[1] for step in range(steps)]
    for step in range(steps):
        # Care ends by itself where no treatment is allowed.
        may_end = np.asarray(~standing.allowed[:, step, treatments].any(axis=1) & (step > 0))
        may_end |= False if stop is None else standing.allowed[:, step, stop]
        endings[step] = np.where(may_end[:, None, None], endings[step], BARRED)
    return ExactProblem(transitions, rewards, endings, missing, nodes)


def _equation_1(
    utility: NetBenefit, treatments: Array, deltas: Array, standing: Standing, step: int
) -> Annotated[Array, "patient node state"]:
    """(1 - OSF) × CPUC + OSF × (Δmax - Δ) / Δmax, were care to end so many steps on."""
    settings, charges = utility.plan.paper, utility.charges[treatments]
    spent = standing.spent[:, None, None] + charges[_spending(len(charges), step)[0]].sum(axis=1)[:, None]
    ratio = cpuc(spent, standing.services[:, None, None] + step, deltas)
    if settings.objective == "scaled-cpuc":
        most, dearest = utility.plan.visits - 1, utility.charges[utility.treatments].max()
        ratio = ratio / max(float(cpuc(most * dearest, most, deltas.min())), 1e-9)
    room = standing.room[:, None, None]
    return np.asarray((1 - settings.osf) * ratio + settings.osf * (room - deltas) / room)


def _net_benefit(
    utility: NetBenefit, treatments: Array, transitions: Array, deltas: Array, visit: int, steps: int
) -> tuple[list[Array], list[Array]]:
    plan, worths = utility.plan, utility.plan.worth * utility.weights
    charges, reached = utility.charges[treatments, None], transitions @ deltas
    visits = range(visit, visit + steps)
    gains = [worths[each + 1] * reached - utility.discounts[each] * charges for each in visits]
    fee = 0 if plan.stop is None else utility.charges[plan.stop]
    endings = []
    for each in visits:
        ahead = deltas[:, None] + utility.outcome.sign * plan.after_stop * np.arange(1, plan.visits - each)
        endings.append((ahead @ worths[each + 1 :] - utility.discounts[each] * fee)[None, None])
    return gains, [*endings, (deltas * worths[visit + steps + 1 :].sum())[None, None]]
