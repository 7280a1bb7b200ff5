"""The estimates from records, against clinics whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.plan_coverage import KINDS, holds, try_clinic
from treatwise.evidence.off_policy.cross_fit import Choices, CrossFit
from treatwise.evidence.off_policy.estimation import Estimation
from treatwise.evidence.off_policy.gains import Measure
from treatwise.evidence.off_policy.results import Balance
from treatwise.evidence.plan.folds import fit_folds
from treatwise.evidence.plan.judging import judge_plans
from treatwise.evidence.plan.verdict import is_supported, judge
from treatwise.planning.fitting import fit_planner
from treatwise.planning.policies.baselines import replay
from treatwise.planning.trajectories.courses import Ending, carried, one_hot


def held_out(clinic, patients, seed=0):
    return fit_folds(clinic, clinic.courses(patients, seed), np.arange(patients) % 2, seed)


class Fixed:
    def __init__(self, action):
        self.action = action

    def choose(self, seen):
        return one_hot(np.full(len(seen), self.action), len(seen.actions)) * 1.0


class StopWhenLucky:
    def choose(self, seen):
        return one_hot(np.where(seen.score[:, -1] - seen.score[:, 0] >= 5, 3, 0), 4) * 1.0


@pytest.fixture(scope="module")
def dropout():
    return held_out(KINDS["dropout"], 3000).estimation


def test_intervals_cover_the_truth_and_better_is_said_where_it_is_real():
    kinds = ("demo", "additive", "thresholds", "no-difference")
    results = [try_clinic(KINDS[kind], 1000, seed, folds=2) for seed, kind in enumerate(kinds)]
    assert all(holds(each.gain, each.true_gain) for each in results)
    assert (results[0].verdict, results[-1].verdict, results[-1].true_gain) == ("better", "not shown", 0)


class Credulous:
    """A quick planner that believes whatever its records suggest, be it luck or confounding.

    It decides at the first three visits, and leaves the rest to the clinician.
    """

    def __init__(self, courses):
        score = carried(courses.score, courses.count > 0)
        later = np.nan_to_num(score[:, ::-1].cumsum(1)[:, ::-1] - score)
        rows = np.nonzero(courses.action >= 0)
        cell = (rows[1], self.band(score[rows]), courses.action[rows])
        total, count = np.zeros((2, courses.visits, 21, len(courses.actions)))
        np.add.at(total, cell, later[rows])
        np.add.at(count, cell, 1)
        self.best = (total / np.maximum(count, 1) * (count >= 3)).argmax(axis=-1)

    def band(self, score):
        return (np.nan_to_num(score, nan=20) // 2).astype(int)

    def choose(self, seen):
        score = carried(seen.score, seen.count > 0)[:, -1]
        return one_hot(self.best[seen.visit, self.band(score)], len(seen.actions)) * float(seen.visit < 3)


def credulous_estimation(clinic, cohort, seed):
    """The evaluation is given policies, and knows nothing of what made them."""
    courses, part = clinic.courses(600, seed), np.arange(600) % 2
    cross_fit = CrossFit(clinic.objective, courses, part, (cohort, cohort))
    return Estimation(cross_fit, cross_fit.follow([Credulous(courses.take(part != each)) for each in (0, 1)]))


def test_where_there_is_no_gain_better_is_said_at_most_once_in_twenty():
    """The errors are also held to their stated size, which a count of rare verdicts alone cannot do."""
    clinic = KINDS["no-difference"]
    cohort = fit_planner(clinic, clinic.courses(1000, 99)).cohort
    estimations = [credulous_estimation(clinic, cohort, seed) for seed in range(40)]
    gains = [each.plan.robust.gain() for each in estimations]
    errors = np.array([1.96 * gain.estimate / (gain.high - gain.estimate) for gain in gains])
    assert all(is_supported(each.plan.overlap) for each in estimations)
    assert [judge(each, each.plan.robust, None, Balance((), ())).verdict for each in estimations].count(
        "better"
    ) <= 2
    assert sum(holds(gain, 0) for gain in gains) >= 36
    assert abs(errors.mean()) < 3 / np.sqrt(40)
    assert 0.5 < errors.std() < 1.2


@pytest.mark.parametrize("action", [0, 1])
def test_a_fixed_policys_outcome_cost_and_retention_match_the_truth(dropout, action):
    truth = KINDS["dropout"].value(Fixed(action))
    found = dropout.try_policy(Choices(replay(Fixed(action), dropout.cross_fit.courses), 1.0)).robust.values()
    for estimate, true in (
        (found.outcome, truth.outcome),
        (found.cost, truth.cost),
        (found.retention, truth.retained),
        (found.net_benefit, truth.net_benefit),
    ):
        assert estimate.estimate == pytest.approx(true.mean(), abs=0.75 * (estimate.high - estimate.low))


def test_usual_care_gains_exactly_nothing(dropout):
    tried = dropout.try_policy(dropout.usual)
    for comparison in (tried.robust, tried.fitted_q, tried.importance):
        assert not comparison.difference.any()
    assert (tried.overlap.agreement, tried.overlap.effective_patients) == pytest.approx((1, 3000))


def test_a_forbidden_treatment_is_reported_as_unsupported(dropout):
    tried = dropout.try_policy(Choices(replay(Fixed(2), dropout.cross_fit.courses), 1.0))
    assert tried.overlap.unsupported > 0.25


@pytest.mark.parametrize("credulous", [False, True])
def test_stopping_on_a_lucky_score_gains_nothing_even_under_a_belief_that_trusts_scores(credulous):
    held = held_out(KINDS["noise, never stopped"], 2000)
    cross_fit = held.cross_fit
    if credulous:
        latest = carried(cross_fit.courses.score, cross_fit.courses.count > 0)
        expected = np.c_[latest[:, :1], latest[:, :-1]]
        vars(cross_fit)["beliefs"] = replace(cross_fit.beliefs, mean=latest, expected=expected)
    estimation = held.estimation
    lucky = estimation.try_policy(Choices(replay(StopWhenLucky(), cross_fit.courses), 1.0)).robust.values()
    assert lucky.added_cost.high < -100
    assert holds(lucky.outcome_gain, 0)
    assert holds(estimation.plan.robust.values().outcome_gain, 0)


def test_scores_that_are_missed_after_bad_ones_are_weighted_for():
    clinic = replace(KINDS["no-difference"], missing=0)
    courses = clinic.courses(3000)
    whole = (courses.score[:, 1:] - courses.score[:, :1]).sum(1).mean()
    for visit in range(1, courses.visits):
        latest = carried(courses.score, courses.count > 0)[:, visit - 1]
        missed = np.random.default_rng(visit).random(3000) < np.where(latest < 20, 0.7, 0.1)
        courses.score[missed, visit], courses.latest[missed, visit], courses.count[missed, visit] = (
            np.nan,
            np.nan,
            0,
        )
    usual = fit_folds(clinic, courses, np.arange(3000) % 2, 0).estimation.plan.robust.usual
    assert usual[:, Measure.OUTCOME].mean() == pytest.approx(whole, abs=1)
    assert np.nanmean(courses.score[:, 1:], 0).sum() - 7 * courses.score[:, 0].mean() > whole + 5


def test_courses_cut_off_by_the_close_of_records_are_completed():
    clinic = KINDS["no-difference"]
    courses = clinic.courses(1500)
    cut = np.arange(1500) % 3 == 0
    courses.last[cut], courses.ending[cut] = 2, Ending.OPEN
    for name, nothing in (
        ("score", np.nan),
        ("latest", np.nan),
        ("count", 0),
        ("action", -1),
        ("decided", 0),
    ):
        getattr(courses, name)[cut, 3:] = nothing
    estimation = fit_folds(clinic, courses, np.arange(1500) % 2, 0).estimation
    found = estimation.try_policy(estimation.usual).robust.values()
    assert found.cost.estimate == pytest.approx(7 * 95, abs=1)
    assert holds(found.outcome, clinic.value(clinic.usual).outcome.mean())


def test_an_outcome_that_is_counted_where_nobody_is_scored_is_not_shown():
    clinic = KINDS["thresholds"]  # counts the last visit only
    courses = clinic.courses(300)
    courses.score[:, -1], courses.latest[:, -1], courses.count[:, -1] = np.nan, np.nan, 0
    found = judge_plans(fit_folds(clinic, courses, np.arange(300) % 2, 0), repeat=False).judgement
    assert found.verdict == "not shown"
    assert "almost nobody was scored" in found.reason


def test_a_large_cohorts_sample_comes_from_every_fold_even_if_folds_were_dealt_in_turn(monkeypatch):
    monkeypatch.setattr("treatwise.evidence.plan.folds.MOST_VISITS", 100 * 8)
    assert np.bincount(held_out(KINDS["no-difference"], 200).cross_fit.part).tolist() == [50, 50]
