"""The estimators, on a chain of three states whose exact values come from backward induction."""

import numpy as np
import pytest

from benchmarks import icu_sepsis_evidence
from treatwise.evidence.off_policy.estimators import (
    Episodes,
    RegressionEstimators,
    Target,
    importance_sampling,
)
from treatwise.evidence.off_policy.intervals import effective_size, mean_interval
from treatwise.evidence.off_policy.states import States

# By state and action, the chances of the three states and of dropping out. The ill get the better treatment.
MOVES = np.array(
    [
        [[0.7, 0.1, 0.1, 0.1], [0.4, 0.4, 0.18, 0.02]],
        [[0.3, 0.5, 0.15, 0.05], [0.1, 0.4, 0.48, 0.02]],
        [[0.05, 0.15, 0.78, 0.02], [0.1, 0.2, 0.6, 0.1]],
    ]
)
USUAL = np.array([[0.2, 0.8], [0.5, 0.5], [0.8, 0.2]])
REWARD = np.array([0.0, 1, 3, 0])
FIRST = np.array([[1.0, 0]] * 3)
STOP_WHEN_WELL = np.array([[0.0, 1], [0, 1], [0, 0]])


def exact(policy, visits):
    value = np.zeros(4)
    for left in range(1, visits + 1):
        value[:3] = (policy * (MOVES @ (REWARD + value))).sum(1) + (1 - policy.sum(1)) * 2 * left
    return value[:3].mean()


def record(patients, visits, seed, blind=False):
    random = np.random.default_rng(seed)
    state, action = np.full((patients, visits + 1), 3), np.full((patients, visits), -1)
    state[:, 0] = random.integers(3, size=patients)
    for visit in range(visits):
        due = state[:, visit] < 3
        action[due, visit] = random.random(due.sum()) < USUAL[state[due, visit], 1]
        chances = MOVES[state[due, visit], action[due, visit]]
        state[due, visit + 1] = (chances.cumsum(1) < random.random((due.sum(), 1))).sum(1)
    features = np.stack([state >= 0, 2 * (state == 1), 2 * (state == 2)], -1)[:, :-1, : 1 if blind else 3]
    reward = REWARD[state[:, 1:], None]
    return Episodes(States(features * 1.0), action >= 0, action, reward, np.arange(patients) % 5, 2), state[
        :, :-1
    ]


def target(policy, episodes, state, usual=USUAL):
    state, action = state.clip(max=2), episodes.action
    ending = (1 - policy.sum(1))[state] * episodes.due * 2 * np.arange(state.shape[1], 0, -1)
    return Target(policy[state], policy[state, action] / usual[state, action], ending[..., None])


def covers(scores, value):
    found = mean_interval(scores.values[:, 0])
    return found.low <= value <= found.high


@pytest.mark.parametrize("policy", [FIRST, STOP_WHEN_WELL])
def test_all_three_estimators_cover_the_exact_value(policy):
    covered = np.zeros(3)
    for seed in range(40):
        episodes, state = record(1500, 4, seed)
        goal = target(policy, episodes, state)
        estimators = (*RegressionEstimators(episodes).influences(goal), importance_sampling(episodes, goal))
        covered += [covers(scores, exact(policy, 4)) for scores in estimators]
    assert covered.min() >= 35


def test_doubly_robust_weights_survive_a_horizon_at_which_importance_weights_collapse():
    episodes, state = record(4000, 13, 0)
    goal = target(FIRST, episodes, state)
    robust, _ = RegressionEstimators(episodes).influences(goal)
    assert covers(robust, exact(FIRST, 13))
    whole = effective_size(importance_sampling(episodes, goal).weights[:, -1])
    assert effective_size(robust.weights[:, -1]) > 10 * whole


def test_wrong_propensities_are_survived_when_q_is_right():
    episodes, state = record(20_000, 4, 0)
    goal = target(FIRST, episodes, state, usual=np.full((3, 2), 0.5))
    assert covers(RegressionEstimators(episodes).influences(goal)[0], exact(FIRST, 4))
    assert not covers(importance_sampling(episodes, goal), exact(FIRST, 4))


def test_a_wrong_q_is_survived_at_one_visit_when_propensities_are_right():
    episodes, state = record(20_000, 1, 0, blind=True)
    robust, fitted_q = RegressionEstimators(episodes).influences(target(FIRST, episodes, state))
    assert covers(robust, exact(FIRST, 1))
    assert not covers(fitted_q, exact(FIRST, 1))


def test_following_usual_care_scores_each_patients_own_total():
    episodes, _ = record(300, 6, 0)
    usual = Target(np.eye(2)[episodes.action], np.ones(episodes.due.shape), 0 * episodes.reward)
    for scores in (*RegressionEstimators(episodes).influences(usual), importance_sampling(episodes, usual)):
        assert scores.values == pytest.approx(episodes.reward.sum(1), abs=1e-6)


def test_importance_sampling_declines_when_nobody_followed_the_policy():
    episodes, state = record(20, 30, 0)
    assert importance_sampling(episodes, target(FIRST, episodes, state)) is None


def test_icu_sepsis_interval_holds_the_exact_value_and_not_the_models_claim(shared):
    found, value, claimed = icu_sepsis_evidence.cross_fit(icu_sepsis_evidence.load(shared), seed=0, fewest=20)
    assert found.low <= value <= found.high < claimed
