import numpy as np

from tests.planning.cohorts import advised, planned, study, visits
from treatwise.demo.clinic import CLINICS
from treatwise.planning.fitting import fit_planner
from treatwise.planning.policies.safe import SafeImprovement
from treatwise.planning.simulation import simulate
from treatwise.planning.trajectories.schedule import find_courses

RULE = SafeImprovement(CLINICS["demo"].objective, 0.9, 0.01, np.full(4, 1000), 1000)


def test_a_move_to_cheaper_care_needs_more_evidence_than_one_to_dearer():
    leads = np.array([[1.0], [1.45], [2.0]])
    assert RULE.moves(100 * leads, np.array(100), np.array([False, True]), np.array(1)).tolist() == [
        [False, False],
        [True, False],
        [True, True],
    ]


def test_where_everyone_declines_the_action_that_loses_patients_is_avoided():
    rng = np.random.default_rng(2)
    toxic = np.repeat(rng.random((800, 1)) < 0.5, 4, axis=1)
    table = visits(rng.normal(8, 1, toxic.shape), toxic, rng)
    left = np.pad(rng.random(toxic.shape) < np.where(toxic, 0.15, 0.02), ((0, 0), (1, 0))).cumsum(axis=1) > 0
    cohort = study({"visits": table.filter(~left.ravel())}, {"visits": 5})
    assert (advised(*planned(cohort), at=0) == "none").mean() > 0.97


def test_with_thin_data_the_value_claimed_is_that_of_the_cautious_plan_that_is_followed():
    clinic, gaps = CLINICS["additive"], []
    for seed in range(4):
        planner, courses = fit_planner(clinic, clinic.courses(150, seed)), clinic.courses(3000, 9)
        seen = courses.seen_at(0)
        values = planner.engine.value(planner.cohort.at(seen), planner.rule).value.mean
        delivered = simulate(planner.world(courses), planner, planner.utility).totals.net_benefit.mean()
        gaps.append(values[np.arange(3000), planner.decide(seen).action].mean() - delivered)
    assert abs(np.mean(gaps)) < 20


def test_an_arm_that_is_kept_to_has_the_error_of_all_its_visits():
    errors = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        arm = np.repeat(rng.random((200, 1)) < 0.5, 5, axis=1)
        cohort = study({"visits": visits(rng.standard_normal(arm.shape) - arm, arm, rng)}, {"visits": 6})
        planner, records = planned(cohort)
        now = planner.cohort.at(find_courses(cohort, records).seen_at(0))
        lead, error = planner.engine.value(now, planner.rule).value.lead_over(np.ones(200, int))
        errors.append((lead[:, 0].mean() - 100 * 15) / error[:, 0].mean())
    assert np.std(errors) < 1.3
