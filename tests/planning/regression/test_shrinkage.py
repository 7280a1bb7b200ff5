import numpy as np

from treatwise.planning.regression.shrinkage import Family, shrink


def effect(estimate, error):
    mean, covariance = shrink(
        np.array([[error**-2]]), np.array([estimate / error**2]), np.array([Family.EFFECT]), 1
    )
    return mean[0], np.sqrt(covariance[0, 0])


def test_a_clear_effect_is_kept():
    np.testing.assert_allclose(effect(0.3, 0.02), [0.3, 0.02], rtol=0.03)


def test_a_thin_estimate_is_shrunk_and_stays_in_doubt():
    mean, sd = effect(0.3, 0.5)
    assert 0 < mean < 0.1
    assert sd > 0.1


def test_among_many_nil_modifiers_the_real_one_stands_alone():
    truth = np.append(0.2, np.zeros(80))
    estimates = truth + np.random.default_rng(0).normal(0, 0.03, 81)
    mean, _ = shrink(np.eye(81) / 0.03**2, estimates / 0.03**2, np.full(81, Family.MODIFIER), 1)
    assert abs(mean[0] - 0.2) < 0.05
    assert ((mean - truth) ** 2).sum() < 0.1 * ((estimates - truth) ** 2).sum()
