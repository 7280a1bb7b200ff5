import numpy as np
import pytest

from treatwise.planning.regression.basis import Role, basis_of, lines
from treatwise.planning.regression.by_action import ActionDesign, fit_linear
from treatwise.planning.regression.search import Search

ROWS = 3000
EFFECTS = {
    "step": lambda x: 1.0 * (x[:, 3] > 0.7),
    "product": lambda x: x[:, 5] * x[:, 17] / 2,
    "missing": lambda x: 1.0 * np.isnan(x[:, 9]),
    "none": lambda x: 0 * x[:, 0],
}


def searched(effect, patient, seed=0, own=0.0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((patient.max() + 1, 30)).astype(np.float32)[patient]
    values[values[:, 9] > 1, 9] = np.nan
    chance = 1 / (1 + np.exp(-values[:, 0]))
    action = (rng.random(ROWS) < chance).astype(int)
    target = (
        values[:, 0] + action * effect(values) + rng.normal(0, 0.5, ROWS) + rng.normal(0, own, ROWS)[patient]
    )
    search = Search(values, (action - chance)[:, None], patient, np.full(30, 30))
    return values, action, target, search.grow(lines(values, np.arange(0)), target, np.ones(ROWS, bool))


@pytest.mark.parametrize("name", EFFECTS)
def test_an_effects_modifier_is_found_among_idle_inputs(name):
    values, action, target, terms = searched(EFFECTS[name], np.arange(ROWS))
    basis = basis_of(terms, values)
    regression, _ = fit_linear(ActionDesign(basis.of(values), basis.role, action, 2), target[:, None])
    found = np.diff(regression.predict(basis.of(values))[..., 0])[:, 0]
    assert np.sqrt(np.mean((found - EFFECTS[name](values)) ** 2)) < 0.15
    assert (Role.EFFECT in terms.values()) == (name != "none")


def test_a_patients_many_rows_are_not_many_pieces_of_evidence():
    *_, terms = searched(EFFECTS["none"], np.arange(ROWS) // 15, own=1.0)
    assert {factor.column for term in terms for factor in term} == {0}


def test_a_contrasts_standard_error_is_that_of_its_estimates():
    errors = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        action, terms = rng.integers(2, size=400), np.ones((400, 1))
        regression, _ = fit_linear(
            ActionDesign(terms, np.zeros(1), action, 2), (action + rng.standard_normal(400))[:, None]
        )
        covariance, effect = (
            regression.contrast_covariance(terms[:1])[0],
            np.diff(regression.coefficients[:, 0, 0])[0],
        )
        errors.append((effect - 1) / np.sqrt(np.trace(covariance) - 2 * covariance[0, 1]))
    assert 0.7 < np.sqrt(np.mean(np.square(errors))) < 1.3
