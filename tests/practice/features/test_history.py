import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from treatwise.practice.features import history
from treatwise.practice.features.history import describe, with_steps
from treatwise.practice.features.timeline import Timeline
from treatwise.practice.features.vocabulary import Vocabulary
from treatwise.records.clock import Clock
from treatwise.records.records import Code, Events, Records

CODES = (
    Code("event", "lab", "number", "value"),
    Code("event", "scan"),
    Code("therapy", "drug"),
    Code("event", "untracked"),
)
VOCABULARY = Vocabulary((), CODES[:3], CODES[:3], dated=False)

patients, times = st.integers(0, 2), st.integers(-3, 8)
events = st.lists(st.tuples(patients, times, st.integers(0, 3), st.integers(0, 9)), max_size=25)
moments = st.lists(st.tuples(patients, times), min_size=1, max_size=8).map(sorted)


def timeline_of(rows, moments):
    patient, time, code, value = np.array(sorted(rows), dtype=float).reshape(-1, 4).T
    table = Events(patient.astype(np.int32), time, code.astype(np.int32), np.where(code == 0, value, np.nan))
    records = Records(np.array(["a", "b", "c"], dtype=object), {}, table, CODES, Clock(), np.zeros(3))
    patient, time = np.array(moments).T
    return Timeline(records, patient, time.astype(float))


def by_hand(rows, patient, now):
    seen = [row for row in sorted(rows) if row[0] == patient and row[1] < now]
    steps = sorted({time for _, time, _, _ in seen})
    decided = sorted({time for _, time, code, _ in seen if code == 2})
    clocks = {
        history.ELAPSED: now,
        history.SINCE_EVENT: now - steps[-1] if steps else np.nan,
        history.SINCE_DECISION: now - decided[-1] if decided else np.nan,
        history.SINCE_FIRST: now - decided[0] if decided else np.nan,
        history.GAP: decided[-1] - decided[-2] if decided[1:] else np.nan,
        history.DECISIONS: len(decided),
        history.STEPS: len(steps),
    }
    expected = {(name, name): value for name, value in clocks.items()}
    for place, code in enumerate(CODES[:3]):
        own = [(time, value) for _, time, each, value in seen if each == place]
        measures = {
            history.COUNT: len(own),
            history.SINCE: now - own[-1][0] if own else np.nan,
            history.DECISIONS_SINCE: sum(time > own[-1][0] for time in decided) if own else np.nan,
            history.IN_LAST_STEP: bool(own) and own[-1][0] == steps[-1],
        }
        if code.kind == "number":
            measures[history.VALUE] = own[-1][1] if own else np.nan
            measures[history.CHANGE] = own[-1][1] - own[-2][1] if own[1:] else np.nan
        expected |= {(name, code.name): value for name, value in measures.items()}
    return expected


@given(events, moments)
def test_inputs_equal_a_plain_reading_of_each_history(rows, moments):
    inputs = describe(VOCABULARY, timeline_of(rows, moments))
    for values, moment in zip(inputs.values, moments, strict=True):
        expected = by_hand(rows, *moment)
        np.testing.assert_array_equal(
            values, [expected.pop((each.name, each.fact)) for each in inputs.columns]
        )
        assert not expected


@given(events, events, patients, times)
def test_no_record_at_or_after_a_moment_reaches_its_inputs(rows, other_rows, patient, now):
    def seen(rows):
        timeline = timeline_of(rows, [(patient, now)])
        inputs = with_steps(describe(VOCABULARY, timeline), VOCABULARY, timeline)
        return inputs.values, inputs.steps.values[inputs.steps.start[0] : inputs.steps.end[0]]

    def is_past(row):
        return row[0] == patient and row[1] < now

    changed = [row for row in rows if is_past(row)] + [row for row in other_rows if not is_past(row)]
    np.testing.assert_equal(seen(changed), seen(rows))


@given(events, moments)
def test_describing_in_chunks_changes_nothing(rows, moments):
    timeline = timeline_of(rows, moments)
    apart = [describe(VOCABULARY, timeline.take(slice(row, row + 1))).values for row in range(len(moments))]
    np.testing.assert_array_equal(np.concatenate(apart), describe(VOCABULARY, timeline).values)
