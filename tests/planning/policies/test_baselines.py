import numpy as np

from treatwise.demo.clinic import CLINICS
from treatwise.planning.policies.baselines import ask


def test_repeated_courses_are_asked_about_once():
    clinic, asked = CLINICS["demo"], []

    class Counting:
        def choose(self, seen):
            asked.append(len(seen))
            return clinic.usual.choose(seen)

    seen = clinic.courses(30).seen_at(1).take(np.tile(np.arange(30), 4))
    seen.score[0, 1] = seen.latest[0, 1] = 39.5
    np.testing.assert_array_equal(ask(Counting(), seen), clinic.usual.choose(seen))
    assert asked == [31]
