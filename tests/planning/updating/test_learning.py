from dataclasses import astuple, replace

import numpy as np
import pytest

from tests.planning.made import fitted, visits_study
from treatwise.demo.clinic import CLINICS
from treatwise.errors import TreatwiseError
from treatwise.planning.fitting import fit_planner
from treatwise.planning.simulation import Scenario, simulate
from treatwise.planning.statespace.dropout import leaving_chances
from treatwise.planning.statespace.valuation import pose
from treatwise.planning.trajectories.courses import at_risk

CLINIC = CLINICS["no-effect"]
SEEN = CLINIC.courses(300, 50).seen_at(2)


def drifted(patients, seed):
    return simulate(
        CLINIC.world(patients, seed), CLINIC.usual, CLINIC.objective, seed, Scenario(shifts=[0.8, 0, 0])
    ).courses


def edge(planner):
    """How much more the first action improves a patient than the second."""
    reached = pose(planner.cohort.at(SEEN), planner.rule).outlook.next_severity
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
    chances = leaving_chances(fitted("no-effect").update(courses).cohort.dynamics, courses)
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
    everything, only_new = (
        planner.update(visits_study(each)[1]).cohort.statistics for each in (rows, rows[240:])
    )
    assert everything.gradient.any()
    np.testing.assert_allclose(everything.gradient, only_new.gradient, rtol=1e-3, atol=1e-5)


def undated_rows(patients, seed, prefix="p"):
    rng = np.random.default_rng(seed)
    return [
        (f"{prefix}{each}", 14 * visit, rng.integers(40), rng.choice(["therapy", "medication"]))
        for each in range(patients)
        for visit in range(rng.integers(3, 7))
    ]


def records(rows):
    return visits_study(rows)[1]


def assert_same_statistics(first, second):
    assert second.cohort.statistics.gradient.any()
    for one, other in zip(astuple(first.cohort.statistics), astuple(second.cohort.statistics), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-2)


OLD, NEW, NEWER = undated_rows(300, 0), undated_rows(60, 1, "a"), undated_rows(3, 2, "z")


@pytest.mark.parametrize("model", ["default", "paper"])
def test_a_growing_undated_source_teaches_only_its_new_rows(model):
    planner = fit_planner(*visits_study(OLD, model=model))
    grown = planner.update(records(OLD + NEW))
    assert_same_statistics(grown, planner.update(records(NEW)))
    assert_same_statistics(grown.update(records(OLD + NEW + NEWER)), planner.update(records(NEW + NEWER)))
    assert grown.update(records(OLD + NEW)).findings[-1].code == "nothing_new"


def test_later_visits_of_known_patients_are_learned_once():
    planner = fit_planner(*visits_study([row for row in OLD if row[1] <= 28]))
    by_steps = planner.update(records([row for row in OLD if row[1] <= 42])).update(records(OLD))
    np.testing.assert_allclose(
        by_steps.cohort.statistics.gram, planner.update(records(OLD)).cohort.statistics.gram, atol=1e-2
    )
    assert by_steps.cohort.statistics.gram.any()


def test_a_part_of_undated_records_is_refused():
    planner = fit_planner(*visits_study(OLD))
    for rows in (OLD[:700] + NEW, OLD[:700], OLD[:700] + undated_rows(300, 4, "b")):
        with pytest.raises(TreatwiseError, match="repeat a part"):
            planner.update(records(rows))


def test_other_patients_are_new_under_the_same_ids_and_dates():
    def dated(rows):
        return [(patient, np.datetime64("2024-01-01") + day, *rest) for patient, day, *rest in rows]

    others = undated_rows(300, 5)
    undated = fit_planner(*visits_study(OLD)).update(records(others))
    with_dates = fit_planner(*visits_study(dated(OLD))).update(records(dated(others)))
    assert undated.cohort.statistics.gradient.any()
    np.testing.assert_allclose(
        with_dates.cohort.statistics.gradient, undated.cohort.statistics.gradient, rtol=1e-3, atol=1e-2
    )
