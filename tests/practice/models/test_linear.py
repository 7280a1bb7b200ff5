import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from tests.practice.tables import choices
from treatwise.practice.models.linear import _PENALTY, fit_linear


@pytest.mark.parametrize("axes", [8, 256])
def test_it_is_scikit_learns_logistic_regression_on_the_counted_rows(axes, monkeypatch):
    monkeypatch.setattr("treatwise.practice.models.linear._MOST_AXES", axes)
    inputs, decisions, _ = choices(1500, seed=0)
    counted = np.random.default_rng(0).random(decisions.chosen.shape) < 0.7
    linear = fit_linear(inputs.values, decisions.chosen, counted)
    features = linear.ramps.encode(inputs.values)
    assert 8 < features.shape[1] < 256
    for label, rows in enumerate(counted.T):
        peer = LogisticRegression(C=1 / _PENALTY, tol=1e-8, max_iter=1000).fit(
            features[rows], decisions.chosen[rows, label]
        )
        ours = expit(linear.logits(inputs.values)[:, label])
        np.testing.assert_allclose(ours, peer.predict_proba(features)[:, 1], atol=0.01)
