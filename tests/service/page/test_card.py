from dataclasses import replace

import treatwise
from treatwise.estimate import Estimate
from treatwise.model.card import Performance, Validation
from treatwise.service.page.card import served_card


def test_the_card_lists_the_models_inputs_whatever_the_study_says(registry):
    model, study = treatwise.load_model(registry.model), treatwise.load_study(registry.study)
    events = study.events["metastasis"].model_copy(update={"features": ("organ", "added")})
    changes = {
        "patients": study.patients.model_copy(update={"features": ("age", "added")}),
        "events": {"metastasis": events, "added": events},
        "therapies": {"added": study.therapies["surgery"]},
    }
    card = served_card(model, study)
    assert served_card(model, study.model_copy(update=changes)) == card
    assert all(each in card for each in ("family history", "found by", "recurrence", "relation to surgery"))


def test_after_an_update_every_claim_is_marked(clinic):
    model, study = treatwise.load_model(clinic.model), treatwise.load_study(clinic.study)
    figures = tuple(Performance("A claimed gain", Estimate(2, 1, 3), group) for group in ("", "women"))
    card = replace(
        model.card,
        validation=Validation("A claimed method", ("A claimed win.", "A claimed saving."), figures),
    )
    model = replace(model, card=card)
    assert "Out of date" not in served_card(model, study)
    claims = [
        line
        for line in served_card(model.update(study), study).splitlines()
        if "claimed " in line or "test says" in line
    ]
    assert len(claims) == 6 and all("Out of date" in line for line in claims)
