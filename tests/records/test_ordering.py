import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from treatwise.records.ordering import EVENTS_A_BLOCK, in_order, repeats
from treatwise.records.records import Events


def test_sorting_by_blocks_equals_one_sort():
    chance = np.random.default_rng(0)
    columns = [chance.integers(limit, size=3 * EVENTS_A_BLOCK) for limit in (1000, 20, 5, 3)]
    parts = [Events(*(column[start::2] for column in columns)) for start in (0, 1)]
    events = in_order(parts, 1000)
    found = np.column_stack([events.patient, events.time, events.code, events.value])
    assert found.tolist() == sorted(np.column_stack(columns).tolist())


@given(st.lists(st.tuples(st.integers(-1, 2), st.sampled_from([0.0, 0.5, np.nan]))))
def test_repeats_are_the_rows_seen_before(rows):
    columns = [np.array([row[0] for row in rows], dtype=np.int32), np.array([row[1] for row in rows])]
    assert repeats(columns).tolist() == [row in rows[:place] for place, row in enumerate(rows)]


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3, st.sampled_from([-1.0, 0.5, np.inf]))))
def test_events_that_differ_only_in_value_are_sorted_too(rows):
    patient, time, code, value = np.array(rows).reshape(-1, 4).T
    events = in_order([Events(patient.astype(int), time - 1.5, code.astype(int), value)], 3)
    assert list(zip(events.patient, events.time + 1.5, events.code, events.value, strict=True)) == sorted(
        rows
    )
