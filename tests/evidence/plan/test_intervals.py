import numpy as np
import pytest
from scipy import stats

from treatwise.evidence.plan.intervals import effective_size, instability, mean_interval


def test_normal_scores_get_students_interval():
    scores = np.random.default_rng(0).normal(3, 2, 500)
    found = mean_interval(scores)
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, abs=1e-3)
    assert mean_interval(scores, 4).high - found.estimate == pytest.approx(2 * (found.high - found.estimate))


def test_a_mean_that_rests_on_one_patient_gets_two_degrees_of_freedom():
    found = mean_interval(np.r_[1000.0, np.zeros(999)])
    assert found.high - found.estimate == pytest.approx(stats.t.ppf(0.975, 2), rel=0.01)


def test_effective_size_counts_equal_weights():
    assert effective_size(np.array([2.0, 2, 2, 0, 0])) == pytest.approx(3)
    assert effective_size(np.zeros(4)) == 0


def test_inflation_runs_from_a_stable_policy_to_one_of_pure_noise():
    noise = np.random.default_rng(0).normal(size=(5, 200, 3))
    assert instability(noise[:1].repeat(5, 0)) == pytest.approx(1)
    assert instability(0 * noise) == 1
    assert instability(noise.sum(0) - noise) == pytest.approx(2, abs=0.1)
