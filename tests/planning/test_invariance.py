"""Advice and verdicts do not depend on how a study happens to be written."""

import numpy as np
import pyarrow as pa
import pytest

import treatwise
from tests.planning.cohorts import lab_clinic, long, planned, study, visits
from treatwise.demo.clinic import CLINICS
from treatwise.demo.clinic_files import clinic_study
from treatwise.evidence.plan.evaluate import plan_verdict


def rewritten(study, factor):
    """With its actions and features in reverse order, and each score x as `factor` × x."""
    settings, tables = study.model_dump(exclude_unset=True), dict(study.tables)
    outcome, plan = settings["outcome"], settings["plan"]
    table = tables[outcome["source"]]
    scores = pa.array(table["score"].to_numpy() * factor, from_pandas=True)
    tables[outcome["source"]] = table.set_column(table.column_names.index("score"), "score", scores)
    outcome |= {
        "range": sorted(factor * each for each in outcome["range"]),
        "reliable_change": abs(factor) * study.outcome.reliable,
    }
    if study.outcome.well is not None:
        outcome["well"] *= factor
    if factor < 0:
        outcome["better"] = "lower" if outcome["better"] == "higher" else "higher"
    plan |= {"worth": plan["worth"] / abs(factor), "actions": dict(reversed(plan["actions"].items()))}
    if study.patients:
        settings["patients"]["features"] = study.patients.features[::-1]
    return treatwise.parse_study(settings, tables=tables)


def answers(study):
    planner, records = planned(study)
    advice = planner.advise(records, at=33)
    figures = [
        [option.net_benefit or 0 for option in sorted(each.options, key=lambda o: o.action)]
        for each in advice
    ]
    verdict, _ = plan_verdict(study, records, folds=np.arange(len(records)) % 2)
    return [(each.action, each.basis) for each in advice], np.array(figures), verdict


@pytest.mark.parametrize(("events", "factor"), [(False, -1e-6), (True, -1000)])
def test_order_unit_and_direction_change_nothing(events, factor):
    study = lab_clinic(500, lambda crp: -1.5 * crp)[0] if events else clinic_study(CLINICS["demo"], 500)
    actions, figures, verdict = answers(study)
    other_actions, other_figures, other = answers(rewritten(study, factor))
    assert other_actions == actions
    np.testing.assert_allclose(other_figures, figures, atol=1)
    assert other.verdict == verdict.verdict
    assert other.net_benefit_gain.estimate == pytest.approx(verdict.net_benefit_gain.estimate, abs=1)


def test_the_last_of_many_features_can_modify_an_effect():
    rng = np.random.default_rng(0)
    features, given = rng.standard_normal((400, 220)).round(2), rng.random((400, 3)) < 0.5
    patients = long(**{f"x{place:03}": column[:, None] for place, column in enumerate(features.T)})
    planner, records = planned(
        study({"visits": visits(-2 * given * features[:, -1:], given, rng), "patients": patients})
    )
    advice = planner.advise(records, at=0)
    assert np.mean([each.action == "drug" for each in advice] == (features[:, -1] > 0)) > 0.9
    assert advice[features[:, -1].argmax()].drivers[0].fact == "x219"
