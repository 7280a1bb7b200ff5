from dataclasses import replace

import numpy as np

from tests.planning.made import fitted, visits_study
from treatwise.demo.clinic import CLINICS
from treatwise.planning.fitting import fit_planner
from treatwise.planning.leaving import at_risk, leaving_chances
from treatwise.planning.simulation import Scenario, simulate
from treatwise.planning.valuation import situate

CLINIC = CLINICS["no-effect"]
SEEN = CLINIC.courses(300, 50).seen_at(2)


def drifted(patients, seed):
    return simulate(
        CLINIC.world(patients, seed), CLINIC.usual, CLINIC.objective, seed, Scenario(shifts=[0.8, 0, 0])
    ).courses


def edge(planner):
    """How much more the first action improves a patient than the second."""
    reached = situate(planner.grid, SEEN, planner.grid.dynamics.track(SEEN)).outlook.next_severity
    return (reached[0] - reached[1]).mean()


def test_growing_batches_follow_a_drift_and_change_the_plan():
    before = fitted("no-effect")
    after = before.update(drifted(400, 1)).update(drifted(800, 2))
    assert abs(edge(after) - 0.8) < 0.15
    assert (before.decide(SEEN).action == 0).mean() < 0.1 < 0.9 < (after.decide(SEEN).action == 0).mean()


def test_a_few_ordinary_patients_change_little():
    before = fitted("no-effect")
    after = before.update(CLINIC.courses(10, 1))
    assert (before.decide(SEEN).action == after.decide(SEEN).action).mean() > 0.85


def test_weights_and_fit_can_each_be_renewed_alone():
    after = fitted("no-effect").update(drifted(1200, 1))
    assert edge(after.with_weights(None)) == edge(fitted("no-effect"))
    refitted = fit_planner(CLINIC, CLINIC.courses(2000, 8), usual=after.usual)
    assert abs(edge(refitted.with_weights(after)) - 0.8) < 0.25


def test_a_batch_is_learned_once():
    once = fitted("no-effect").update(drifted(200, 1))
    for again in (drifted(200, 1), CLINIC.courses(4000)):
        assert edge(once.update(again)) == edge(once)
        assert once.update(again).findings[-1].code == "nothing_new"


def test_drop_out_that_begins_after_the_fit_is_learned():
    courses = replace(CLINIC, leaving=lambda case: (0.02, 0.1, 0.02)).courses(2000, 1)
    chances = leaving_chances(fitted("no-effect").update(courses).grid.dynamics, courses)
    means = [chances[at_risk(courses) & (courses.action == action)].mean() for action in range(2)]
    np.testing.assert_allclose(means, [0.02, 0.1], rtol=0.3)


def test_dated_records_may_repeat_what_was_learned():
    rng = np.random.default_rng(0)
    rows = [
        (
            f"p{each}",
            np.datetime64("2024-01-01") + 200 * (each >= 40) + 14 * visit,
            rng.integers(40),
            "therapy",
        )
        for each in range(60)
        for visit in range(6)
    ]
    planner = fit_planner(*visits_study(rows[:240]))
    everything, only_new = (planner.update(visits_study(each)[1]).lessons for each in (rows, rows[240:]))
    assert everything.change.score.any()
    np.testing.assert_allclose(everything.change.score, only_new.change.score, rtol=1e-3, atol=1e-5)
