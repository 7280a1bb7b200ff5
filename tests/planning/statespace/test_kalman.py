from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from treatwise.planning.statespace.kalman import Noise, find_gains
from treatwise.planning.trajectories.courses import blank_courses


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=2, max_size=6),
    st.sampled_from([0, 0.4]),
)
def test_the_filter_agrees_with_conditioning_the_joint_normal(visits, response):
    count, action = np.array(visits).T
    noise, size = Noise(0.8, 9, 4, 2, 1, 0.3, response), len(visits)
    courses = replace(blank_courses(("a", "b"), (), {}, (1, size)), count=count[None], action=action[None])

    # Severity is linear in independent causes: intake, trait, two responses, and each step's wander.
    causes = np.diag([9, 0.3, response, response, 2, *[1] * (size - 2)])
    unit = np.eye(len(causes))
    severity = [unit[0]]
    for visit in range(size - 1):
        severity.append(0.8 * severity[-1] + unit[1] + unit[2 + action[visit]] + unit[4 + visit])
    joint, seen = np.array(severity) @ causes @ np.array(severity).T, count > 0
    scores = joint[np.ix_(seen, seen)] + np.diag(4 / count[seen])
    expected = joint[-1, -1] - joint[-1, seen] @ np.linalg.solve(scores, joint[seen, -1])
    np.testing.assert_allclose(find_gains(noise, courses).after[-1, 0], expected)
