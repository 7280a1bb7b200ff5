from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from treatwise.planning.statespace.kalman import SEVERITY, Noise, find_gains, own_drift, step
from treatwise.planning.trajectories.courses import blank_courses


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=2, max_size=6),
    st.sampled_from([0, 0.4]),
)
def test_the_filter_agrees_with_conditioning_the_joint_normal(visits, response):
    count, action = np.array(visits).T
    noise, size = Noise(0.8, 9, 4, 2, 1, 0.3, response), len(visits)
    courses = replace(blank_courses(("a", "b"), (), {}, (1, size)), count=count[None], action=action[None])

    # Severity is linear in independent causes: intake, trait, two responses, and each step's process noise.
    causes = np.diag([9, 0.3, response, response, 2, *[1] * (size - 2)])
    unit = np.eye(len(causes))
    severity = [unit[0]]
    for visit in range(size - 1):
        severity.append(0.8 * severity[-1] + unit[1] + unit[2 + action[visit]] + unit[4 + visit])
    joint, seen = np.array(severity) @ causes @ np.array(severity).T, count > 0
    scores = joint[np.ix_(seen, seen)] + np.diag(4 / count[seen])
    expected = joint[-1, -1] - joint[-1, seen] @ np.linalg.solve(scores, joint[seen, -1])
    gains = find_gains(noise, courses)
    np.testing.assert_allclose(gains.after[-1, 0], expected)

    observed, state = np.random.default_rng(size).normal(0, 3, size), np.zeros(gains.gain.shape[1:])
    for visit in range(size):
        if visit:
            state[SEVERITY] = 0.8 * state[SEVERITY] + own_drift(state, action[visit - 1])
        step(state, observed[visit], gains.gain[visit])
    np.testing.assert_allclose(
        state[SEVERITY, 0], joint[-1, seen] @ np.linalg.solve(scores, observed[seen]), atol=1e-9
    )
