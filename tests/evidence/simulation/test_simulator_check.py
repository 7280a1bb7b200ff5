import numpy as np
import pytest

from treatwise.demo.clinic import CLINICS
from treatwise.evidence.simulation.simulator_check import replay_on_records
from treatwise.planning.trajectories.courses import Ending, blank_courses, one_hot


def test_a_replay_takes_the_policys_costs_and_the_recorded_score_where_it_stops():
    utility = CLINICS["demo"].objective  # therapy costs 95, and action 3 ends care
    courses = blank_courses(utility.actions, (), {}, (3, 8))
    courses.score[:] = 10 + 2 * np.arange(8)
    courses.score[0, 2] = courses.score[2, 2:] = np.nan
    courses.count[:] = np.isfinite(courses.score)
    courses.last[2], courses.ending[2] = 1, Ending.DROPPED
    chosen = np.array([[0, 0, 3, 0, 0, 0, 0, -1], [0] * 7 + [-1], [0, 0] + [-1] * 6])

    found = replay_on_records(courses, one_hot(chosen, 4) * 1.0, utility)

    # Stopped at a missed score, treated throughout, and dropped out after a second service.
    assert found.services == pytest.approx((2 + 7 + 2) / 3)
    assert found.final_change == pytest.approx((2 + 14 + 2) / 3)
    assert found.cpuc == pytest.approx((190 / 2 + 665 / 14 + 190 / 2) / 3)
    assert found.full_course == pytest.approx(1 / 3)
