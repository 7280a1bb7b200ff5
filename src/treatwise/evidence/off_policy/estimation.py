"""Any policy's scores on a trial, beside those of usual care."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.estimate import Estimate
from treatwise.evidence.off_policy import rewards
from treatwise.evidence.off_policy.cross_fit import Choices, CrossFit
from treatwise.evidence.off_policy.estimators import (
    Episodes,
    Influence,
    RegressionEstimators,
    Target,
    importance_scores,
)
from treatwise.evidence.off_policy.gains import Comparison, Measure
from treatwise.evidence.off_policy.regression import Regression
from treatwise.evidence.off_policy.states import describe, severity_terms, standardised
from treatwise.evidence.off_policy.targets import (
    Conduct,
    conduct,
    decisions_due,
    overlap,
    recorded_treatments,
)
from treatwise.evidence.plan.results import Overlap
from treatwise.planning.trajectories.courses import Ending, earlier


@dataclass(frozen=True, eq=False)
class Tried:
    """A policy beside usual care, by each estimator. `scores` are the doubly robust ones."""

    robust: Comparison
    fitted_q: Comparison
    importance: Comparison | None
    scores: Influence
    overlap: Overlap


class Estimation:
    """Scores policies on a trial. The plan's choices help to describe each visit, whatever is scored."""

    def __init__(self, cross_fit: CrossFit) -> None:
        planned = cross_fit.follow([fit.planner for fit in cross_fit.fits])
        self.cross_fit, self.planned, self.episodes = cross_fit, planned, _episodes(cross_fit, planned)
        self._estimators = RegressionEstimators(self.episodes)
        self._stop_rewards = rewards.stop_rewards(cross_fit.utility, cross_fit.courses, cross_fit.beliefs)
        self._belief_errors = _BeliefErrors(cross_fit)
        self.usual = Choices(np.zeros_like(planned.chances), 1.0)
        self._usual_scores = self._scores(conduct(cross_fit, self.usual.chances))

    @cached_property
    def plan(self) -> Tried:
        return self.try_policy(self.planned)

    @cached_property
    def gain_with_usual_endings(self) -> Estimate | None:
        """The plan's gain if care ends when, and only when, clinicians end it."""
        if self.cross_fit.utility.plan.stop is None:
            return None
        return self.try_policy(self.planned, usual_endings=True).robust.gain()

    def try_policy(self, choices: Choices, usual_endings: bool = False) -> Tried:
        policy = conduct(self.cross_fit, choices.chances, usual_endings)
        ours, usual = self._scores(policy), self._usual_scores

        def compare(scores: Influence, base: Influence) -> Comparison:
            return Comparison(
                scores.values, base.values, self.cross_fit.utility.plan.worth, choices.inflation
            )

        return Tried(
            robust=compare(ours[0], usual[0]),
            fitted_q=compare(ours[1], usual[1]),
            importance=compare(ours[2], usual[2]) if ours[2] and usual[2] else None,
            scores=ours[0],
            overlap=overlap(self.cross_fit, policy, ours[0], ours[2]),
        )

    def _scores(self, policy: Conduct) -> tuple[Influence, Influence, Influence | None]:
        target = Target(policy.chances, policy.ratio, policy.ending[..., None] * self._stop_rewards)
        robust, fitted_q = self._estimators.scores(target)
        importance = importance_scores(self.episodes, target)

        def corrected(scores: Influence) -> Influence:
            values = scores.values.copy()
            values[:, Measure.OUTCOME] += self._belief_errors.at(earlier(scores.weights, 1) * policy.ending)
            return replace(scores, values=values)

        return corrected(robust), corrected(fitted_q), importance and corrected(importance)


def _episodes(cross_fit: CrossFit, planned: Choices) -> Episodes:
    """The last step of a course that is still open has no reward, so the regressions fill it in."""
    courses = cross_fit.courses
    state = describe(courses, cross_fit.beliefs, cross_fit.usual, planned.chances)
    scores = rewards.weighted_scores(courses, cross_fit.beliefs, state, cross_fit.part)
    action = np.where(rewards.leaving(courses, Ending.OPEN), -1, recorded_treatments(courses))
    reward = (
        rewards.treatment_rewards(cross_fit.utility, courses, cross_fit.beliefs, scores)
        * (action >= 0)[..., None]
    )
    return Episodes(state, decisions_due(courses), action, reward, cross_fit.part, len(courses.actions) + 1)


class _BeliefErrors:
    """Keeps a belief that trusts scores too much from flattering a policy that stops on a lucky one.

    Like patients who went on in care show the belief's error, as the error of its next forecast.
    """

    def __init__(self, cross_fit: CrossFit) -> None:
        courses, beliefs = cross_fit.courses, cross_fit.beliefs
        self._terms = standardised(courses.in_care, *severity_terms(courses, beliefs))
        self._remaining = rewards.remaining(cross_fit.utility)
        self._patient, visit = np.nonzero(courses.count[:, 1:] > 0)
        self._regression = Regression.on(self._terms[self._patient, visit])
        self._errors = cross_fit.utility.improvement(courses.score, beliefs.expected)[
            self._patient, visit + 1
        ]

    def at(self, endings: Annotated[Array, "patient visit"]) -> Annotated[Array, "patient"]:
        """Each patient's share in the correction of the outcome, for this weight of endings at each visit."""
        totals = np.einsum("pv,pvf->f", endings * self._remaining, self._terms)
        weights = self._regression.balance(np.zeros(len(self._patient)), totals[None])
        return np.bincount(self._patient, weights * self._errors, len(endings))
