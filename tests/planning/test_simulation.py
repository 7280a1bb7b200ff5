from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from tests.planning.made import changed, fitted
from treatwise.demo.clinic import CLINICS
from treatwise.planning.policies.baselines import Always, Uniform, replay
from treatwise.planning.simulation import Scenario, simulate
from treatwise.planning.statespace.world import scatter
from treatwise.planning.trajectories.courses import Ending, blank_courses

CLINIC = CLINICS["no-effect"]


def anything(seen):
    return np.ones((len(seen), len(seen.actions)), dtype=bool)


def run(policy, **scenario):
    return simulate(CLINIC.world(3000), policy, CLINIC.objective, 4, Scenario(**scenario))


def test_policies_meet_the_same_luck():
    one, other = run(Always(0, anything)), run(Uniform(anything))
    np.testing.assert_equal(one.courses.score, other.courses.score)
    assert (one.totals.cost == 7 * 95).all()


@dataclass
class Spy:
    seen: list = field(default_factory=list)

    def choose(self, seen):
        self.seen.append(seen)
        return CLINIC.usual.choose(seen)


def test_a_policy_sees_the_same_in_simulation_and_in_replay_and_nothing_of_the_future():
    live, later = Spy(), Spy()
    replay(later, run(live).courses)
    for visit, (one, other) in enumerate(zip(live.seen, later.seen, strict=True)):
        assert one.visits == visit + 1
        assert (other.action[:, -1] == -1).all()
        for name in ("score", "action", "cost", "last", "ending"):
            np.testing.assert_equal(getattr(one, name), getattr(other, name))


def test_scenarios_change_what_they_name():
    policy = Always(1, anything)
    assert np.isnan(run(policy, missing=0.6).courses.score[:, 1:]).mean() == pytest.approx(0.6, abs=0.02)
    assert np.diff(run(policy, effects=[1, 0, 1], shifts=[9, 0.5, 9]).severity).mean() == pytest.approx(
        0.5, abs=0.05
    )
    careless = run(policy, effects=0, shifts=1, missed_doses=0.25)
    assert np.diff(careless.severity).mean() == pytest.approx(0.75, abs=0.05)
    missed = np.sort(1 - np.nanmean(careless.courses.adherence, axis=1))
    assert missed[-750:].sum() > 0.55 * missed.sum()


def test_totals_by_hand():
    clinic = CLINICS["demo"]
    utility = clinic.objective.with_plan(
        changed(clinic.plan, visits=4, after_stop=-1, discount=0.25, dropout_cost=7)
    )
    courses = replace(
        blank_courses(utility.actions, (), {}, (3, 4)),
        action=np.array([[0, 1, 2, -1], [0, 3, -1, -1], [1, -1, -1, -1]]),
        last=np.array([3, 1, 0]),
        ending=np.array([Ending.COMPLETED, Ending.ENDED, Ending.DROPPED]),
    )
    totals = utility.settle(utility.follow_up(np.tile([10.0, 14, 16, 20], (3, 1)), courses), courses)
    outcome = [4 * 0.8 + 6 * 0.64 + 10 * 0.512, 4 * 0.8 + 3 * 0.64 + 2 * 0.512, 0]
    cost = [95 + 80 * 0.8 + 115 * 0.64, 95, 80]
    np.testing.assert_allclose(totals.outcome, outcome)
    np.testing.assert_allclose(totals.cost, cost)
    np.testing.assert_allclose(totals.net_benefit, 30 * np.array(outcome) - cost - [0, 0, 115 * 1.44 + 7])


@pytest.mark.parametrize("name", ["demo", "adherence"])
def test_the_fitted_world_reproduces_the_clinic(name):
    planner, real = fitted(name), CLINICS[name].courses(4000, 9)
    made = simulate(planner.world(real), planner.usual, planner.utility).courses
    for summary in (np.nanmean, np.nanstd):
        np.testing.assert_allclose(summary(made.score, axis=0), summary(real.score, axis=0), atol=0.5)
    np.testing.assert_allclose(made.in_care.mean(axis=0), real.in_care.mean(axis=0), atol=0.04)
    np.testing.assert_allclose(
        np.nan_to_num(made.adherence).mean(), np.nan_to_num(real.adherence).mean(), atol=0.02
    )


def test_noise_at_the_end_of_a_scale_keeps_its_mean():
    drawn = scatter(np.full(50_000, 0.3), 1.0, (0, 7), np.random.default_rng(0))
    assert drawn.min() == 0
    assert drawn.mean() == pytest.approx(0.3, abs=0.01)
