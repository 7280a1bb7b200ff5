import numpy as np

from tests.practice.tables import choices
from treatwise.practice.features.inputs import Inputs
from treatwise.practice.models.boosting import _Booster, fit_trees, scout_trees


def test_stored_trees_take_lightgbms_paths_and_give_the_logits_of_training():
    inputs, decisions, _ = choices(600, seed=0)
    booster = _Booster(inputs, decisions, np.ones(600, dtype=bool), seed=0)
    list(booster.rounds(30, 0.2))
    trees, new = booster.trees(), choices(200, seed=1)[0].values

    leaves = trees.leaves(new)
    theirs = booster.grower.predict(trees.profiles.extend(new), pred_leaf=True)
    np.testing.assert_array_equal(leaves - leaves[:1], theirs - theirs[:1])
    np.testing.assert_allclose(trees.logits(inputs.values), booster.logits, atol=1e-5)


def test_held_out_labels_have_no_say_in_the_trees():
    inputs, decisions, _ = choices(600, seed=0)
    training, runs = np.arange(600) < 400, []
    for _ in range(2):
        runs.append(_Booster(inputs, decisions, training, seed=0))
        list(runs[-1].rounds(10, 0.2))
        decisions.chosen[~training] = np.roll(decisions.chosen[~training], 1, axis=1)
    np.testing.assert_array_equal(runs[0].logits, runs[1].logits)


def test_constant_inputs_give_the_base_rates():
    inputs, decisions, _ = choices(200, seed=0)
    constant = Inputs(np.ones_like(inputs.values), inputs.columns)
    scout = scout_trees(constant, decisions, decisions.patient < 20, seed=0)
    logits = fit_trees(constant, decisions, [scout], 0.1, seed=0).logits(inputs.values)
    np.testing.assert_allclose(1 / (1 + np.exp(-logits[0])), decisions.chosen.mean(axis=0), atol=0.005)
