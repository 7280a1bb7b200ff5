"""Bennett and Doub's model as an engine. Scores are taken as true, and events are not read."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.cohort import CohortModel, Situation
from treatwise.planning.paper.model import PaperModel
from treatwise.planning.paper.policies import PaperPolicy, View, view_of
from treatwise.planning.policies.baselines import normalised
from treatwise.planning.problem.values import Band, Bar, Projection, Uncertain, Valuation
from treatwise.planning.protocols import ChoiceRule
from treatwise.planning.simulation import World
from treatwise.planning.statespace.forecasts import COVERAGE
from treatwise.planning.trajectories.courses import Courses

_RESAMPLES = 24


@dataclass(frozen=True, eq=False)
class PaperEngine:
    """The fitted `model`. The weights that updates put on it are among the cohort's statistics."""

    model: PaperModel
    kind: Literal["paper"] = "paper"

    @property
    def account(self) -> str:
        return (
            "The plan is Bennett and Doub's, as was asked. It takes scores as true, reads no events, and has none "
            "of the default's safeguards."
        )

    def bars(self, now: Situation) -> Annotated[Array, "patient action"]:
        return self._view(now).bars

    def value(self, now: Situation, rule: ChoiceRule) -> Valuation:
        value = self._policy(now.cohort).values(now.seen, self._view(now))
        return Valuation(Uncertain(value, np.zeros((*value.shape, value.shape[1]))), np.zeros(len(value)))

    def project(self, now: Situation, rule: ChoiceRule) -> Projection:
        return _project(self._policy(now.cohort), now.seen, self._view(now))

    def believe(self, now: Situation) -> tuple[Band, None]:
        view = self._view(now)
        return _band(self._policy(now.cohort), view.belief, view.baseline), None

    def expected(self, cohort: CohortModel, courses: Courses) -> Annotated[Array, "patient visit"]:
        return self._policy(cohort).model.expected(courses)

    def world(self, cohort: CohortModel, courses: Courses, seed: int) -> World:
        return self.model.world(courses)

    def differences(self, courses: Courses, new: Array) -> Array:
        return self.model.differences(courses, new)

    def _policy(self, cohort: CohortModel) -> PaperPolicy:
        weighed = np.zeros_like(self.model.weighed) + cohort.statistics.differences
        return PaperPolicy(replace(self.model, weighed=weighed), cohort.utility)

    def _view(self, now: Situation) -> View:
        return view_of(self._policy(now.cohort).model, now.cohort.utility, now.seen, now.risks)


def _band(policy: PaperPolicy, belief: Annotated[Array, "patient ... state"], baseline: Array) -> Band:
    """Beliefs as scores: their mean, and the states that bound 90% of each."""
    deltas, outcome = policy.model.deltas, policy.utility.outcome
    tail, below = (1 - COVERAGE) / 2, belief.cumsum(axis=-1)
    bounds = [deltas[(below >= share).argmax(axis=-1)] for share in (tail, 1 - tail)][:: outcome.sign]
    mean, low, high = (
        np.clip(baseline + outcome.sign * each, *outcome.range) for each in (belief @ deltas, *bounds)
    )
    return Band(mean, np.minimum(low, mean), np.maximum(high, mean))


def _project(policy: PaperPolicy, seen: Courses, view: View) -> Projection:
    """Each option's course, cost and net benefit are those of keeping to that action."""
    utility, value = policy.utility, policy.values(seen, view)
    stops = np.arange(len(seen.actions)) == utility.plan.stop
    transitions = np.where(stops[:, None, None], np.eye(view.belief.shape[1]), view.transitions)
    later, belief, beliefs = np.arange(seen.visit + 1, utility.plan.visits), view.belief[:, None, None], []
    for _ in later:
        belief = belief @ transitions
        beliefs.append(belief)
    start = view.baseline[:, None, None]
    course = _band(
        policy,
        np.concatenate(beliefs, axis=2),
        start + np.outer(stops, later - seen.visit) * utility.plan.after_stop,
    )
    visits = np.where(stops, 1, utility.discounts[: len(later)].sum())
    worth = utility.plan.worth * utility.weights[later] / utility.discounts[seen.visit]
    return Projection(
        Valuation(Uncertain(value, _covariance(policy, seen, view)), np.zeros(len(seen))),
        utility.improvement(course.mean, start) @ worth - visits * utility.charges,
        np.broadcast_to(visits * utility.costs, value.shape),
        course,
    )


def _covariance(policy: PaperPolicy, seen: Courses, view: View) -> Annotated[Array, "patient action action"]:
    """The covariance of the values over plans made from Dirichlet draws of the transitions."""
    values = []
    for weights in np.random.default_rng(0).standard_normal((_RESAMPLES, *view.transitions.shape[1:])):
        # A Gamma variate by Wilson and Hilferty's cube, so that every patient's draws use the same normals.
        counts = view.transitions * policy.model.steps[:, :, None] + 1e-3
        drawn = counts * np.maximum(1 - 1 / (9 * counts) + weights / (3 * np.sqrt(counts)), 1e-3) ** 3
        values.append(policy.values(seen, replace(view, transitions=normalised(drawn))))
    errors = np.where(view.bars == Bar.NONE, values - np.mean(values, axis=0), 0)
    return np.asarray(np.einsum("rpa,rpb->pab", errors, errors) / (_RESAMPLES - 1))
