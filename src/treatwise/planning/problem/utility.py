"""Net benefit: what improvement is worth, less what care and its harms cost."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, TypeVar

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.planning.trajectories.courses import Courses, Ending, one_hot
from treatwise.planning.trajectories.rows import harm_names
from treatwise.study.plan import Outcome, Plan
from treatwise.study.source import Source

S = TypeVar("S", bound=Source)

_POOLED_VISITS = 10
"""An estimated risk starts from the rate over all treatments, with the weight of this many visits."""


@dataclass(frozen=True)
class Totals:
    """Each patient's result. `outcome` is points of improvement, summed over the visits that count."""

    outcome: Annotated[Array, "patient"]
    cost: Annotated[Array, "patient"]
    net_benefit: Annotated[Array, "patient"]
    retained: Annotated[Array, "patient"]


@dataclass(frozen=True, eq=False)
class Utility:
    """The study's two sections, with every cost and risk made a number.

    After drop-out, improvement is lost (or kept, with `after_dropout = "last"`) and each treatment missed is
    charged at the dearest action's price, so that losing a patient is never a saving.
    """

    outcome: Outcome
    plan: Plan
    costs: Annotated[Array, "action"]
    risks: Annotated[Array, "action harm"]
    harm_costs: Annotated[Array, "action harm"]

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(self.plan.actions)

    @property
    def harms(self) -> tuple[str, ...]:
        return harm_names(self.plan)

    @cached_property
    def treatments(self) -> Annotated[Array, "treatment"]:
        """The places of the actions that do not end care."""
        return np.flatnonzero(np.arange(len(self.costs)) != self.plan.stop)

    @cached_property
    def discounts(self) -> Annotated[Array, "visit"]:
        return (1.0 + self.plan.discount) ** -np.arange(self.plan.visits)

    @cached_property
    def weights(self) -> Annotated[Array, "visit"]:
        """How much each visit's improvement counts."""
        first = 1 if self.plan.counted == "throughout" else self.plan.visits - 1
        return self.discounts * (np.arange(self.plan.visits) >= first)

    @cached_property
    def charges(self) -> Annotated[Array, "action"]:
        """Each action's cost with that of its expected harms."""
        return self.costs + (self.risks * self.harm_costs).sum(axis=1)

    @cached_property
    def risk(self) -> Annotated[Array, "action"]:
        """The chance of any harm at one visit."""
        return 1 - (1 - self.risks).prod(axis=1)

    @cached_property
    def within_risk(self) -> Annotated[Array, "action"]:
        return np.asarray(self.risk <= (1 if self.plan.risk_limit is None else self.plan.risk_limit) + 1e-12)

    @cached_property
    def forfeits(self) -> Annotated[Array, "visit"]:
        """What is charged for a patient who drops out after each visit."""
        missed = self.discounts[:-1][::-1].cumsum()[::-1] - self.discounts[:-1]
        return np.append(missed * self.charges.max(), 0) + self.plan.dropout_cost * self.discounts

    @cached_property
    def stated(self) -> Annotated[Array, "action"]:
        """The change of score per visit that the study assumes of an action; NaN where it is learned."""
        changes = [self.plan.after_stop if each.stop else each.change for each in self.plan.actions.values()]
        return np.array(changes, dtype=float)

    def improvement(self, score: Array, intake: Array) -> Array:
        return self.outcome.sign * (score - intake)

    def after_stop(self, severity: Array, visits: Array | int) -> Array:
        """Severity so many visits after care was ended."""
        return (severity + self.plan.after_stop * visits).clip(*self.outcome.range)

    def after_dropout(self, improvement: Array) -> Array:
        """The improvement that is counted for a patient who drops out with this much."""
        return improvement.clip(max=0) if self.plan.after_dropout == "intake" else improvement

    def follow_up(
        self, severity: Annotated[Array, "patient visit"], courses: Courses, intake: Array | None = None
    ) -> Annotated[Array, "patient visit"]:
        """Improvement at every visit: as given while in care, then as the study assumes."""
        start = (severity[:, 0] if intake is None else intake)[:, None]
        last = courses.last[:, None]
        leaving = np.take_along_axis(severity, last, axis=1)
        ended = self.improvement(self.after_stop(leaving, np.arange(courses.visits) - last), start)
        dropped = self.after_dropout(self.improvement(leaving, start))
        after = np.where((courses.ending == Ending.DROPPED)[:, None], dropped, ended)
        return np.where(courses.in_care, self.improvement(severity, start), after)

    def settle(self, improvement: Annotated[Array, "patient visit"], courses: Courses) -> Totals:
        """Add up whole courses. Harms are counted at their expected cost."""
        outcome = improvement @ self.weights
        cost, charged = (
            np.append(each, 0)[courses.action] @ self.discounts for each in (self.costs, self.charges)
        )
        dropped = courses.ending == Ending.DROPPED
        net_benefit = self.plan.worth * outcome - charged - dropped * self.forfeits[courses.last]
        return Totals(outcome, cost, net_benefit, ~dropped)

    def with_plan(self, plan: Plan) -> "Utility":
        """The objective under other settings, keeping the costs and risks that were estimated."""
        known = dict(zip(self.harms, self.risks.T, strict=True))
        none = np.zeros(len(self.costs))
        estimated = np.array([known.get(name, none) for name in harm_names(plan)]).reshape(-1, len(none)).T
        return _priced(self.outcome, plan, self.costs, estimated)


def state_utility(outcome: Outcome, plan: Plan, courses: Courses | None = None) -> Utility:
    """The study's objective, with the costs and risks that it does not state estimated from `courses`."""
    costs = np.full(len(plan.actions), np.nan)
    risks = np.zeros((len(plan.actions), len(harm_names(plan))))
    if courses is not None:
        given = one_hot(courses.action[courses.decided], len(plan.actions)).astype(float)
        cost = courses.cost[courses.decided].astype(float)
        priced = np.isfinite(cost)
        np.divide(
            cost[priced] @ given[priced],
            given[priced].sum(axis=0),
            out=costs,
            where=given[priced].any(axis=0),
        )
        if plan.adverse_event and courses.harms == harm_names(plan):
            events, visits = given.T @ courses.harmed[courses.decided], given.sum(axis=0)[:, None]
            pooled = events.sum(axis=0) / max(visits.sum(), 1)
            risks = (events + _POOLED_VISITS * pooled) / (visits + _POOLED_VISITS)
    return _priced(outcome, plan, costs, risks)


def _priced(outcome: Outcome, plan: Plan, averages: Array, estimated: Array) -> Utility:
    costs, risks, harm_costs = averages.copy(), estimated.copy(), np.zeros_like(estimated)
    harms = harm_names(plan)
    # A harm's cost is that stated for the action or, failing that, the highest stated for any.
    for action in plan.actions.values():
        for harm_name, harm in action.harms.items():
            column = harms.index(harm_name)
            harm_costs[:, column] = np.maximum(harm_costs[:, column], harm.cost)
    for place, (name, action) in enumerate(plan.actions.items()):
        if action.stop:
            costs[place], risks[place] = np.nan_to_num(costs[place]), 0
        if action.cost is not None:
            costs[place] = action.cost
        if np.isnan(costs[place]):
            raise TreatwiseError(
                f"No cost is recorded for '{name}'.", "Give the action a `cost`.", column=plan.cost
            )
        for harm_name, harm in action.harms.items():
            harm_costs[place, harms.index(harm_name)] = harm.cost
            if harm.probability is not None:
                risks[place, harms.index(harm_name)] = harm.probability
    return Utility(_sourceless(outcome), _sourceless(plan), costs, risks, harm_costs)


def _sourceless(section: S) -> S:
    """A section without the keys that say where its rows are, which may hold a path or a password."""
    return section.model_copy(update=dict(Source()))
