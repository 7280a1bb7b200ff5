import numpy as np

from treatwise.planning.surface import ADHERENCE, PREVIOUS, Surface, change_columns


def test_doubt_is_the_covariance_of_the_predictions():
    rng = np.random.default_rng(0)
    columns = change_columns(np.arange(2), range(1, 4), range(1, 3), range(4, 5), True, True)
    root = rng.normal(size=(len(columns),) * 2)
    surface = Surface(columns, 3, np.zeros(len(columns)), root @ root.T)
    terms, shapes = rng.normal(size=(7, 5)), rng.normal(size=(1, PREVIOUS + 3, 7)).repeat(3, axis=0)
    shapes[:, ADHERENCE] = rng.normal(size=(3, 7))
    shapes[range(3), PREVIOUS + np.arange(3)] += 1
    rows = np.array([columns.rows(np.full(7, action), terms.T, shapes[action]) for action in range(3)])
    expected = np.einsum("acp,cd,bdp->pab", rows, surface.covariance, rows, optimize=True)
    np.testing.assert_allclose(surface.doubt(terms, shapes), expected)
