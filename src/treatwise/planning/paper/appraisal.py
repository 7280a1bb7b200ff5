"""The figures behind the paper's advice."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.paper.policies import PaperPolicy, View, view_of
from treatwise.planning.policies.baselines import best_of, normalised
from treatwise.planning.policies.safe import Bar, Choice, Valuation
from treatwise.planning.statespace.appraisal import Appraisal, Band
from treatwise.planning.statespace.forecasts import COVERAGE
from treatwise.planning.trajectories.courses import Courses

_RESAMPLES = 24


def paper_band(policy: PaperPolicy, belief: Annotated[Array, "patient ... state"], baseline: Array) -> Band:
    """Beliefs as scores: their mean, and the states that bound 90% of each."""
    deltas, outcome = policy.model.deltas, policy.utility.outcome
    tail, below = (1 - COVERAGE) / 2, belief.cumsum(axis=-1)
    bounds = [deltas[(below >= share).argmax(axis=-1)] for share in (tail, 1 - tail)][:: outcome.sign]
    mean, low, high = (
        np.clip(baseline + outcome.sign * each, *outcome.range) for each in (belief @ deltas, *bounds)
    )
    return Band(mean, np.minimum(low, mean), np.maximum(high, mean))


def paper_appraise(policy: PaperPolicy, seen: Courses, propensity: Array, following: bool) -> Appraisal:
    """Each option's course, cost and net benefit are those of keeping to that action."""
    utility, view = policy.utility, view_of(policy.model, policy.utility, seen)
    value, allowed = policy.values(seen, view), view.bars == Bar.NONE
    usual, best = best_of(propensity, allowed), best_of(value, allowed)

    stops = np.arange(len(seen.actions)) == utility.plan.stop
    transitions = np.where(stops[:, None, None], np.eye(view.belief.shape[1]), view.transitions)
    later, belief, beliefs = np.arange(seen.visit + 1, utility.plan.visits), view.belief[:, None, None], []
    for _ in later:
        belief = belief @ transitions
        beliefs.append(belief)
    start = view.baseline[:, None, None]
    course = paper_band(
        policy,
        np.concatenate(beliefs, axis=2),
        start + np.outer(stops, later - seen.visit) * utility.plan.after_stop,
    )
    visits = np.where(stops, 1, utility.discounts[: len(later)].sum())
    worth = utility.plan.worth * utility.weights[later] / utility.discounts[seen.visit]
    return Appraisal(
        Choice(usual if following else best, usual, best, view.bars),
        Valuation(value, _covariance(policy, seen, view), np.zeros(len(seen))),
        utility.improvement(course.mean, start) @ worth - visits * utility.charges,
        np.broadcast_to(visits * utility.costs, value.shape),
        course,
        switch_worth=np.zeros((len(seen), 0)),
        switch_action=np.zeros((len(seen), 0), dtype=int),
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
