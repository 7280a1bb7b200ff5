import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from tests.evidence.practice.cohorts import flat_decisions, with_cluster
from treatwise.evidence.practice.calibration import calibration
from treatwise.evidence.practice.resampling import resampler_for


def curve(chosen, probability, patient):
    decisions, labels = flat_decisions(chosen, patient=patient), np.arange(chosen.shape[1]) + 1
    return calibration(decisions, with_cluster(probability), labels, resampler_for(patient, 0))


def test_the_curve_equals_scikit_learns():
    rng = np.random.default_rng(0)
    probability = rng.uniform(0.1, 1, (900, 2))
    chosen = rng.random(probability.shape) < probability**2
    found = curve(chosen, probability, np.arange(900) // 3)
    observed, predicted = calibration_curve(chosen.ravel(), probability.ravel(), n_bins=10)
    assert [each.observed.estimate for each in found.bins] == pytest.approx(observed)
    assert [each.predicted for each in found.bins] == pytest.approx(predicted)
    assert found.error == pytest.approx(np.mean(probability - probability**2), abs=0.02)


def test_a_bin_of_many_decisions_but_few_patients_joins_its_neighbour():
    patient = np.concatenate([np.arange(40), np.repeat(np.arange(40, 45), 10)])
    probability = np.select([patient < 20, patient < 40], [0.15, 0.55], 0.95)[:, None]
    found = curve(probability > 0.5, probability, patient)
    assert [(each.low, each.high) for each in found.bins] == [(0, 0.2), (0.2, 1)]
