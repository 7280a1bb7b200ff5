from dataclasses import replace

import numpy as np
import pytest

from tests.planning.made import fitted
from treatwise.demo.clinic import CLINICS
from treatwise.planning.simulation import simulate
from treatwise.planning.statespace.estimation import fit_dynamics
from treatwise.planning.statespace.valuation import pose


def outlook(planner, seen):
    return pose(planner.cohort.at(seen), planner.rule).outlook


@pytest.mark.parametrize("name", ["demo", "noise"])
def test_error_of_measurement_is_told_from_real_change(name):
    clinic, noise = CLINICS[name], fitted(name).cohort.dynamics.noise
    assert noise.error == pytest.approx(clinic.noise**2, rel=0.12)
    assert noise.process_variance == pytest.approx(clinic.process_sd**2, abs=0.5)


@pytest.mark.parametrize("name", ["demo", "noise"])
def test_beliefs_cover_the_truth_and_are_not_fooled_by_a_lucky_score(name):
    clinic = CLINICS[name]
    run = simulate(clinic.world(2000, 5), clinic.usual, clinic.objective, 5)
    beliefs, in_care = fitted(name).cohort.believe(run.courses), run.courses.in_care
    error = beliefs.mean - run.severity
    assert 0.87 < (np.abs(error) < 1.645 * beliefs.sd)[in_care].mean() < 0.93
    assert abs(error[run.courses.score > beliefs.expected + 4].mean()) < 0.3


def test_a_treatment_is_not_credited_with_the_rebound_of_the_scores_that_prompt_it():
    courses = CLINICS["no-effect"].courses(4000)
    crude = [np.nanmean(np.diff(courses.score)[courses.action[:, :-1] == action]) for action in range(3)]
    assert np.ptp(crude) > 0.8
    assert np.ptp(outlook(fitted("no-effect"), courses.seen_at(3)).next_severity.mean(axis=1)) < 0.1


def test_drop_out_is_learned_for_each_action():
    courses = CLINICS["dropout"].courses(1000, 3)
    ahead = outlook(fitted("dropout"), courses.seen_at(2).take(courses.last >= 2))
    truth = np.array([0.09, 0.03]) * np.exp((ahead.severity - 12) / 15).mean()
    np.testing.assert_allclose(ahead.leaving.mean(axis=(1, 2))[:2], truth, rtol=0.2)


def test_a_patient_who_misses_doses_is_expected_to_go_on_and_to_gain_less():
    planner, seen = fitted("adherence"), CLINICS["adherence"].courses(50, 3).seen_at(3)
    np.testing.assert_allclose(planner.cohort.dynamics.adherence.missed, [0.05, 0.35, 0.15], atol=0.02)
    seen.action[:, :3] = 1
    gains = []
    for share in (0.2, 1.0):
        seen.adherence[:, :3] = share
        ahead = outlook(planner, seen)
        gains.append((ahead.next_severity[1] - ahead.next_severity[0]).mean())
    assert gains[0] < -0.3 < 0.3 < gains[1]


def test_personal_responses_are_modelled_only_where_they_exist():
    assert fitted("responders").cohort.dynamics.noise.response > 0.05
    assert fitted("no-effect").cohort.dynamics.noise.response == 0


def test_the_units_of_the_scale_do_not_matter():
    clinic, courses = CLINICS["demo"], CLINICS["demo"].courses(500)
    outcome = clinic.outcome.model_copy(update={"range": (100, 500), "reliable_change": 50})
    scaled = replace(courses, score=100 + 10 * courses.score, latest=100 + 10 * courses.latest)
    plain = fit_dynamics(clinic.objective, courses).track(courses).beliefs.expected
    other = fit_dynamics(replace(clinic.objective, outcome=outcome), scaled).track(scaled).beliefs.expected
    np.testing.assert_allclose((other - 100) / 10, plain, atol=0.05)
