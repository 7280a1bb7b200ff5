import numpy as np
import pytest

import treatwise
from tests.many_lines import many_lines
from tests.small_registry import one_patient
from treatwise.practice.models.decoder import sigmoid
from treatwise.practice.models.totals import fit_intercepts


def test_labels_are_sums_over_the_regimens_that_hold_them(small_model, small_study):
    cases, read = small_model.cases(small_model.read(small_study))
    predictor = small_model.predictor
    marginal, joint = predictor.predict_whole(read(np.arange(len(cases.decisions))))
    catalogue, rest = predictor.catalogue, 1 - joint.sum(axis=1, keepdims=True)
    listed = joint @ catalogue.members
    assert (rest >= 0).all()
    assert (listed <= marginal + 1e-6).all()
    assert (marginal <= listed + rest + 1e-6)[:, catalogue.within].all()
    assert (marginal <= marginal[:, predictor.hierarchy.cluster_of] + 1e-6).all()


def test_the_regimen_that_the_rule_gives_is_named_first(small_model, tmp_path):
    (answer,) = small_model.recommend(one_patient(tmp_path), at=30)
    first, *others = answer.as_dict()["regimens"]
    assert first["regimen"] == ["drug", "drug/name/alpha"]
    assert others[0]["regimen"] == ["drug", "drug/name/alpha", "drug/name/gamma"]
    (given,) = small_model.recommend(one_patient(tmp_path), at=30, given="radiation")
    assert all("radiation" in each.regimen for each in given.regimens)
    assert 0.5 < sum(each.probability for each in given.regimens) <= 1


def test_totals_hold_for_new_patients_with_many_lines():
    study = many_lines(600)
    records = treatwise.read_records(study)
    learned = np.arange(len(records)) < 150
    model = treatwise.fit(study, records=records.take(learned))
    cases, read = model.cases(records.take(~learned))
    expected = model.predictor.predict(read(np.arange(len(cases.decisions)))).sum()
    assert expected / cases.decisions.chosen.sum() == pytest.approx(1, abs=0.02)


def test_intercepts_undo_a_bias_and_ignore_the_luck_of_the_held_out_rows():
    random = np.random.default_rng(0)
    logits = random.normal(-1, 1, (20_000, 2))
    chosen = random.random(logits.shape) < sigmoid(logits)
    held = np.argsort(random.random(len(chosen)) - 0.05 * chosen[:, 0])[:4000]
    assert chosen[held, 0].mean() > chosen[:, 0].mean() + 0.03
    biased = logits - [0, 0.4]
    found = fit_intercepts(
        lambda shift: (sigmoid(biased[held] + shift), sigmoid(biased + shift)),
        chosen,
        np.ones_like(chosen),
        held,
    )
    np.testing.assert_allclose(found, [0, 0.4], atol=0.04)
