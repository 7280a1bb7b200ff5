"""Plans on the whole history."""

import numpy as np
import pytest

import treatwise
from benchmarks.plan_events import share_gained
from tests.clinics.catalogue import CLINICS as EVENT_CLINICS
from tests.planning.cohorts import advised, lab_clinic, long, planned, study, visits, with_settings
from treatwise.demo.clinic import CLINICS
from treatwise.demo.clinic_oracle import Oracle
from treatwise.model.fitting import fit_model
from treatwise.planning.fitting import fit_planner


@pytest.fixture(scope="module")
def modified():
    study, crp = lab_clinic(effect=lambda crp: np.where(crp > 0.3, -3, 3), prompts=0.5)
    return study, *planned(study), crp


def test_a_test_that_prompts_the_drug_does_not_reverse_its_effect():
    study, _ = lab_clinic()
    assert (advised(*planned(study), at=30) == "drug").mean() > 0.97
    blind = study.model_copy(update={"events": {}})
    assert (advised(*planned(blind), at=30) == "none").mean() > 0.9


def test_a_test_that_decides_who_responds_tailors_the_choice_and_is_named_for_it(modified):
    _, planner, records, crp = modified
    advice = planner.advise(records, at=30)
    assert planner.engine.kind == "q-learning"
    assert np.mean([each.action == "drug" for each in advice] == (crp[:, 1] > 0.3)) > 0.95
    driver = advice[crp[:, 1].argmax()].drivers[0]
    assert (driver.fact, driver.over) == ("labs/result/CRP", "none")
    assert driver.effect > 0
    assert driver.value.startswith(f"{crp[:, 1].max():g}, recorded 2 times")


def test_an_options_figures_are_those_of_following_the_plan(modified):
    _, planner, records, crp = modified
    chosen = [
        next(o for o in each.options if o.action == each.action) for each in planner.advise(records, at=0)
    ]
    step = -3 * (crp > 0.3) + 3 * crp
    assert np.mean([each.net_benefit for each in chosen]) == pytest.approx(
        -100 * step.cumsum(1).sum(1).mean(), abs=90
    )
    low, high = np.array([(each.course[-1].low, each.course[-1].high) for each in chosen]).T
    intake = np.array([each.belief.mean for each in planner.advise(records, at=0)])
    assert ((low < intake + step.sum(1)) & (intake + step.sum(1) < high)).mean() == pytest.approx(
        0.9, abs=0.06
    )


def test_a_model_file_gives_the_same_advice(modified, tmp_path):
    study, planner, records, _ = modified
    model = fit_model(study, records)
    model.save(tmp_path / "m")
    assert treatwise.load_model(tmp_path / "m").planner.advise(records, at=30) == planner.advise(
        records, at=30
    )


def test_a_result_of_today_counts_for_a_decision_that_is_still_to_be_made(modified):
    fitted, planner, records, _ = modified

    def action(day, result, at=None):
        tables = {
            "visits": long(time=[[0]], score=50.0, treatment=""),
            "labs": long(time=[[-1, day]], test="crp", result=[[-result, result]]),
        }
        new = treatwise.parse_study(fitted.model_dump(exclude_unset=True), tables=tables)
        return planner.advise(treatwise.read_records(new, records.schema), at=at)[0].action

    assert [action(day, result) for day in (0, 2) for result in (2.0, -2.0)] == ["drug", "none"] * 2
    assert action(2, 2.0, at=0) == "none"


def test_an_update_moves_the_plan(modified):
    _, planner, records, _ = modified
    later, _ = lab_clinic(effect=lambda crp: np.where(crp > 0.3, 3, 9), prompts=0.5, seed=1)
    updated = planner.update(treatwise.read_records(later, records.schema))
    assert (
        (advised(updated, records, 30) == "drug").mean()
        < 0.05
        < (advised(planner, records, 30) == "drug").mean()
    )


def test_other_therapies_are_history_too():
    rng = np.random.default_rng(0)
    steroid, given = rng.random((800, 3)) < 0.4, rng.random((800, 3)) < 0.5
    others = long(time=30 * np.arange(3) - 2, drug=np.where(steroid, "steroid", "statin"))
    tables = {"visits": visits(given * np.where(steroid, 3, -3), given, rng), "others": others}
    found = advised(
        *planned(study(tables, therapies={"others": {"source": "others", "any_of": ["drug"]}})), at=30
    )
    assert ((found == "none") == steroid[:, 1]).mean() > 0.97


def test_events_that_say_nothing_leave_the_state_space_engine_in_charge():
    rng = np.random.default_rng(0)
    given = rng.random((600, 3)) < 0.5
    tests = np.char.add("t", rng.integers(40, size=(600, 30)).astype(str))
    labs = long(time=rng.uniform(-20, 60, tests.shape), test=tests, result=rng.standard_normal(tests.shape))
    events = {"labs": {"source": "labs", "measure": "test", "value": "result"}}
    planner, _ = planned(
        study({"visits": visits(-1.0 * given, given, rng, noise=3), "labs": labs}, events=events)
    )
    assert planner.engine.kind == "state space"


def test_a_short_look_ahead_still_adjusts_for_events():
    study = with_settings(lab_clinic()[0], plan={"look_ahead": 1})
    planner, records = planned(study)
    assert planner.engine.kind == "state space"
    assert (advised(planner, records, 30) == "drug").mean() > 0.95


@pytest.mark.parametrize("name", ["delayed", "many_codes", "tested_when_ill"])
def test_the_plan_gains_most_of_what_the_true_model_would(name):
    assert share_gained(EVENT_CLINICS[name], 1500, 0)[0] > 0.85


@pytest.mark.parametrize("name", ["demo", "dropout"])
def test_it_also_plans_for_stopping_and_drop_out(name):
    clinic = CLINICS[name]
    planner = fit_planner(clinic, clinic.courses(3000), engine="q-learning")
    usual, found, best = (
        clinic.value(each, 1500).net_benefit.mean() for each in (clinic.usual, planner, Oracle(clinic))
    )
    assert found - usual >= 0.8 * (best - usual)


def test_at_another_worth_the_plan_changes():
    study = with_settings(lab_clinic(500)[0], plan={"actions": {"drug": {"cost": 200}, "none": {"cost": 0}}})
    planner, records = planned(study)
    cheap = planner.with_plan(study.plan.model_copy(update={"worth": 10}))
    assert (
        (advised(cheap, records, 0) == "drug").mean()
        < 0.05
        < 0.95
        < (advised(planner, records, 0) == "drug").mean()
    )
