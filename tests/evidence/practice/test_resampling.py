import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.scoring import auprc_coverage
from tests.evidence.practice.cohorts import guesses
from treatwise.evidence.practice.resampling import interval, resampler_for


@pytest.mark.parametrize(("rows", "tolerance"), [(150, 1e-5), (1500, 0.004), (81_000, 0.001)])
def test_resampled_areas_move_as_scikit_learns_weighted_ones_do(rows, tolerance):
    """With many positives the resamples use fewer thresholds, and so agree less exactly."""
    chosen = np.random.default_rng(0).random(rows) < 0.3
    probability = guesses(chosen, 1.0, seed=1)
    resampler = resampler_for(np.arange(rows) // 3, seed=0)
    weights = resampler.weights[resampler.unit].T[:10]
    for draws, peer in zip(
        resampler.areas(probability, chosen), (roc_auc_score, average_precision_score), strict=True
    ):
        expected = [peer(chosen, probability, sample_weight=each) for each in weights]
        assert draws[0] == pytest.approx(peer(chosen, probability))
        assert np.diff(draws[2:12]) / resampler._widening == pytest.approx(
            np.diff(expected), abs=2 * tolerance
        )


@pytest.mark.parametrize("patients", [12, 300, 9000])
def test_a_mean_has_students_interval_over_patients_not_over_decisions(patients):
    values = np.random.default_rng(0).normal(size=patients)
    patient = np.repeat(np.arange(patients), 5)
    found = interval(resampler_for(patient, seed=0).mean(values[patient]))
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert found.estimate == pytest.approx(values.mean())
    assert found.high - found.low == pytest.approx(high - low, rel=0.12)


def test_intervals_of_auroc_cover_the_truth():
    truth, covered = stats.norm.cdf(1 / np.sqrt(2)), []
    resampler = resampler_for(np.arange(400) // 2, seed=0)
    for seed in range(150):
        chosen = np.repeat(np.random.default_rng(1000 + seed).random(200) < 0.3, 2)
        found = interval(resampler.areas(np.repeat(guesses(chosen[::2], 1.0, seed), 2), chosen)[0])
        covered.append(found.low <= truth <= found.high)
    assert 0.89 <= np.mean(covered) <= 0.99


def test_the_bias_of_auprc_is_what_a_patients_own_decisions_add_to_their_precision():
    rng = np.random.default_rng(0)
    patient, chosen = np.arange(240) // 4, rng.random(240) < 0.2
    probability = guesses(chosen, 1.0).round(1)
    precisions = []
    for row in np.flatnonzero(chosen):
        above = probability >= probability[row]
        others = above & (patient != patient[row])
        precisions.append(chosen[others if others.any() else above].mean())
    figure, bias = resampler_for(patient, seed=0).areas(probability, chosen)[1, :2]
    assert figure - bias == pytest.approx(np.mean(precisions))


def test_intervals_of_mean_auprc_cover_the_truth_when_labels_are_rare():
    """With no allowance for its bias, about half do."""
    assert auprc_coverage(600, 1, (25, 60), skill=1.0, runs=20).mean >= 0.9


def test_a_share_of_one_keeps_some_doubt():
    found = resampler_for(np.arange(20), seed=0).share(np.ones(20, bool))
    wilson = stats.binomtest(20, 20).proportion_ci(method="wilson")
    assert (found.estimate, found.low, found.high) == pytest.approx((1, wilson.low, 1), abs=1e-3)
