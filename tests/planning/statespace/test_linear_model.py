import numpy as np

from treatwise.planning.statespace.linear_model import (
    ADHERENCE,
    PREVIOUS,
    BayesianLinearModel,
    change_columns,
)


def test_the_predictive_covariance_is_the_covariance_of_the_predictions():
    rng = np.random.default_rng(0)
    columns = change_columns(np.arange(2), range(1, 4), range(1, 3), range(4, 5), True, True, True)
    root = rng.normal(size=(len(columns),) * 2)
    regression = BayesianLinearModel(columns, 3, np.zeros(len(columns)), root @ root.T)
    terms, basis = rng.normal(size=(7, 5)), rng.normal(size=(1, PREVIOUS + 3, 7)).repeat(3, axis=0)
    basis[:, ADHERENCE] = rng.normal(size=(3, 7))
    basis[range(3), PREVIOUS + np.arange(3)] += 1
    rows = np.array([columns.rows(np.full(7, action), terms.T, basis[action]) for action in range(3)])
    expected = np.einsum("acp,cd,bdp->pab", rows, regression.covariance, rows, optimize=True)
    np.testing.assert_allclose(regression.predictive_covariance(terms, basis), expected)
