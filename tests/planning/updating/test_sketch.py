import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from treatwise.planning.updating.sketch import sketch


@given(st.integers(200, 5000), st.floats(0, 1), st.integers(1, 5000), st.integers(0, 1000))
def test_shared_scores_are_counted_within_their_error(held, share, others, seed):
    marks = np.random.default_rng(seed).integers(2**63, size=held + others, dtype=np.uint64)
    common = int(share * held)
    shared, error = sketch(marks[:held]).shared(marks[held - common :])
    assert abs(shared - common) <= 5 * error + 1


def test_a_few_scores_are_not_tallied():
    assert sketch(np.arange(40, dtype=np.uint64)) is None
