from dataclasses import replace

import numpy as np
import pytest

from tests.planning.made import changed, fitted, visits_study, with_action
from treatwise.demo.clinic import CLINICS
from treatwise.demo.clinic_oracle import Oracle
from treatwise.errors import TreatwiseError
from treatwise.planning.fitting import fit_planner
from treatwise.planning.simulation import simulate
from treatwise.planning.statespace.valuation import pose


def treated(planner, clinic, patients=1000):
    return simulate(clinic.world(patients, 11), planner, planner.utility, 11)


@pytest.mark.parametrize(
    "name", ["demo", "additive", "thresholds", "delayed", "responders", "set-point", "dropout", "adherence"]
)
def test_the_plan_gains_most_of_what_the_true_model_would(name):
    clinic = CLINICS[name]
    usual, planned, best = (
        clinic.value(each, 1500).net_benefit.mean() for each in (clinic.usual, fitted(name), Oracle(clinic))
    )
    assert planned - usual >= 0.8 * (best - usual) > 0


def test_with_ample_data_and_no_effect_it_chooses_the_cheapest():
    courses = treated(fitted("no-effect"), CLINICS["no-effect"]).courses
    assert (courses.action[courses.decided] == 1).mean() > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_with_thin_data_it_follows_usual_care(seed):
    clinic = CLINICS["additive"]
    planner, courses = fit_planner(clinic, clinic.courses(50, seed)), clinic.courses(300, 99)
    choice = planner.decide(courses.seen_at(1))
    assert (choice.action == choice.usual).mean() > 0.9


def test_an_effect_fades_only_where_it_does():
    assert fitted("set-point").cohort.dynamics.fading > 0.5
    assert abs(fitted("additive").cohort.dynamics.fading) < 0.25


def test_the_cheap_dose_that_loses_patients_is_avoided():
    run = treated(fitted("dropout"), CLINICS["dropout"])
    assert (run.courses.action[:, :4] == 0).mean() < 0.02
    assert run.totals.retained.mean() > 0.8


def test_a_drop_out_is_never_a_saving_even_where_care_is_worth_nothing():
    planner, seen = fitted("dropout"), CLINICS["dropout"].courses(200).seen_at(0)
    planner = planner.with_plan(changed(planner.utility.plan, worth=0.01, after_dropout="last"))
    situation = pose(planner.cohort.at(seen), planner.rule)
    losing = replace(situation, outlook=situation.outlook._replace(leaving=situation.outlook.leaving + 0.3))
    assert (losing.value().value.mean < situation.value().value.mean).all()


def test_care_is_ended_only_for_the_probably_well_however_little_it_helps():
    planner = fitted("noise")
    run = treated(planner, CLINICS["noise"], 2000)
    stopped = run.courses.action == planner.utility.plan.stop
    assert stopped.sum() > 100
    assert (run.severity[stopped] >= 24.5).mean() > 0.75
    assert (run.totals.outcome == 0).all()


def test_care_is_never_ended_where_no_score_counts_as_well():
    clinic = CLINICS["noise"]
    unsaid = replace(clinic, outcome=clinic.outcome.model_copy(update={"well": None}))
    planner = fit_planner(unsaid, clinic.courses(300), usual=fitted("noise").usual)
    assert "nobody_well" in {finding.code for finding in planner.findings}
    assert (treated(planner, clinic, 200).courses.action != 3).all()


def test_conditions_and_the_limit_on_risk_are_never_violated():
    planner = fitted("demo")
    plan = with_action(
        planner.utility.plan,
        "therapy",
        only_if="weight < 85 AND (visit = 0 OR previous_action = 'therapy')",
    )
    plan = with_action(plan, "medication", only_if="score < 20")
    plan = with_action(plan, "therapy and medication", harms={"fall": {"cost": 0, "probability": 0.05}})
    planner = planner.with_plan(changed(plan, risk_limit=0.04))
    courses = treated(planner, CLINICS["demo"]).courses
    therapy = courses.action == 0
    assert therapy.any()
    assert (courses.features["weight"].values[therapy.any(axis=1)] < 85).all()
    assert (courses.previous[:, 1:][therapy[:, 1:]] == 0).all()
    assert planner.cohort.believe(courses).mean[courses.action == 1].max() < 20
    assert not (courses.action == 2).any()


def test_a_costly_harm_turns_the_plan_away():
    planner = fitted("demo")
    harmful = with_action(
        planner.utility.plan, "medication", harms={"bleed": {"cost": 5000, "probability": 0.1}}
    )
    shares = [
        (treated(each, CLINICS["demo"], 300).courses.action == 1).mean()
        for each in (planner, planner.with_plan(harmful))
    ]
    assert shares[0] > 0.15
    assert shares[1] == 0


def test_maintenance_replaces_stopping_where_patients_would_relapse():
    clinic = CLINICS["demo"]
    plan = changed(with_action(clinic.plan, "check-up", cost=10, maintenance=True, change=0), after_stop=-1.5)
    courses = clinic.courses(1500)
    planner = fit_planner(replace(clinic, plan=plan), replace(courses, actions=tuple(plan.actions)))
    run = simulate(planner.world(replace(courses, actions=tuple(plan.actions))), planner, planner.utility)
    maintained = run.courses.action == 4
    assert maintained.sum() > 10 * (run.courses.action == 3).sum()
    assert planner.cohort.believe(run.courses).mean[maintained].min() > 25


@pytest.mark.parametrize(
    "settings", [{}, {"counted": "at_end", "worth": 120}, {"discount": 0.1, "after_stop": -0.3}]
)
def test_the_value_that_the_plan_claims_is_what_its_own_world_delivers(settings):
    planner = fitted("delayed")
    planner = planner.with_plan(changed(planner.utility.plan, confidence=0.5, **settings))
    courses = CLINICS["delayed"].courses(3000, 3)
    seen = courses.seen_at(0)
    claimed = pose(planner.cohort.at(seen), planner.rule).value().value.mean
    claimed = claimed[np.arange(len(seen)), planner.decide(seen).action].mean()
    assert simulate(
        planner.world(courses), planner, planner.utility
    ).totals.net_benefit.mean() == pytest.approx(claimed, abs=45)


def test_looking_ahead_finds_the_slow_treatment():
    planner, seen = fitted("delayed"), CLINICS["delayed"].courses(500, 3).seen_at(0)
    greedy = planner.with_plan(changed(planner.utility.plan, look_ahead=1))
    assert (greedy.decide(seen).action == 0).mean() + 0.2 < (planner.decide(seen).action == 0).mean()


def test_settings_that_need_a_new_fit_are_refused():
    with pytest.raises(TreatwiseError, match="Fit again"):
        fitted("demo").with_plan(changed(CLINICS["demo"].plan, visits=9))


def test_a_planner_does_not_keep_where_its_rows_came_from():
    clinic = CLINICS["noise"]
    sourced = replace(
        clinic, plan=changed(clinic.plan, source="postgresql://me:hunter2@db/x", query="hunter2")
    )
    planner = fit_planner(sourced, clinic.courses(50), usual=fitted("noise").usual)
    assert "hunter2" not in planner.with_plan(sourced.plan).utility.plan.model_dump_json()


def test_too_few_outcomes_are_refused():
    with pytest.raises(TreatwiseError, match="too few to plan from"):
        fit_planner(*visits_study([(f"p{each}", 0, 10, "therapy") for each in range(50)]))


@pytest.mark.parametrize("visits", [2, 3])
@pytest.mark.parametrize("model", ["default", "paper"])
def test_constant_scores_and_one_treatment_still_give_advice(visits, model):
    rows = [(f"p{each}", 14 * visit, 10, "therapy") for each in range(15) for visit in range(visits)]
    study, records = visits_study(rows, visits=visits, model=model)
    planner = fit_planner(study, records)
    (advice,) = planner.advise(records, np.array([0]), at=0)
    assert advice.action == ("therapy" if model == "default" else "medication")
    np.testing.assert_allclose(planner.forecast(records).mean, 10, atol=0.1)
