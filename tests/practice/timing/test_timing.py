"""Starts and deaths at constant rates, under censoring: the cumulative incidence has a closed form."""

import numpy as np
import pyarrow as pa
import pytest

import treatwise
from treatwise.evidence.practice.timing import HeldOutStarts, score_starts
from treatwise.practice.timing.fitting import waiting_time
from treatwise.practice.timing.landmarks import CENSORED, DIED, STARTED, draw_landmarks, landmarks_at
from treatwise.records.follow_up import without_follow_up

RATES, DEATH = np.array([1 / 900, 1 / 150]), 1 / 400


def truth(fast, time):
    rate = RATES[fast]
    return rate / (rate + DEATH) * -np.expm1(-(rate + DEATH) * time)


def waiting_tables(patients):
    random = np.random.default_rng(1)
    fast = np.arange(patients) % 2
    death, lost = random.exponential(1 / DEATH, patients), random.uniform(0, 900, patients)
    end = np.minimum(death, lost)
    starts = random.exponential(1 / RATES[fast][:, None], (patients, 20)).cumsum(axis=1)
    patient, line = np.nonzero(starts < end[:, None])
    tables = {
        "patients": {"patient": np.arange(patients), "fast": fast},
        "drug": {"patient": patient, "time": starts[patient, line]},
        "follow_up": {"patient": np.arange(patients), "time": end, "died": death < lost},
    }
    return {name: pa.table(table) for name, table in tables.items()}


def waiting_room(patients, listed=1.0, **more):
    tables = waiting_tables(patients)
    tables["follow_up"] = tables["follow_up"].slice(0, int(listed * patients))
    settings = {"patients": {"features": "fast"}, "therapies": {"drug": {}}, "follow_up": {"died": "died"}}
    return treatwise.parse_study(settings | more, tables=tables)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    study, path = (
        waiting_room(1500, practice={"starts_within": [60, 300, 5000]}),
        tmp_path_factory.mktemp("m") / "m",
    )
    treatwise.fit(study).save(path)
    return treatwise.load_model(path), treatwise.read_records(study)


def test_the_chance_of_a_start_is_the_cumulative_incidence(fitted):
    model, records = fitted
    answers = [each for each in model.recommend(records, at=100) if each.practice]
    for fast in (0, 1):
        own = [each.starts_within for each in answers if int(each.patient) % 2 == fast]
        assert [each.time for each in own[0]] == [60, 300]
        chances = np.mean([[each.probability for each in starts] for starts in own], axis=0)
        np.testing.assert_allclose(chances, truth(fast, np.array([60, 300])), atol=0.035)
    assert "timing-short-follow-up" in {each.code for each in model.card.findings}


def test_the_dead_get_no_answer_but_a_later_death_is_not_foreseen(fitted):
    model, records = fitted
    followed = waiting_time(records)
    patient = np.flatnonzero(followed.died & (followed.end > 50))[0]
    id, death = records.ids[patient], followed.end[patient]
    for (answer,) in (model.recommend(records, id), model.recommend(records, id, at=death + 1)):
        assert answer.practice == answer.regimens == answer.starts_within == ()
        assert "has died" in answer.cautions[0]
        assert "dead" in repr(answer)
    unaware = model.recommend(without_follow_up(records), id, at=50, explain=False)
    assert model.recommend(records, id, at=50, explain=False) == unaware
    assert unaware[0].starts_within


def test_the_true_chances_are_scored_as_calibrated_despite_censoring():
    records = treatwise.read_records(waiting_room(6000))
    landmarks = draw_landmarks(without_follow_up(records), waiting_time(records), 300, 30_000, 0)
    chances = truth(records.features["fast"].values.astype(int)[landmarks.patient], 300)[:, None]
    (scores,) = score_starts(HeldOutStarts(landmarks, (300,), chances), 0)
    assert scores.brier.estimate == pytest.approx((chances * (1 - chances)).mean(), abs=0.006)
    assert scores.calibration.error < 0.02
    assert scores.gain.low > 0


def test_a_wait_ends_in_a_start_a_death_or_censoring():
    tables = {
        "drug": pa.table({"patient": [1, 2], "time": [10, 5]}),
        "follow_up": pa.table({"patient": [1, 2], "time": [30, 20], "died": [1, 0]}),
    }
    study = treatwise.parse_study({"therapies": {"drug": {}}, "follow_up": {"died": "died"}}, tables=tables)
    records = treatwise.read_records(study)
    patient, time = np.array([0, 0, 0, 0, 1]), np.array([4.0, 10, 11, 30, 6])
    found = landmarks_at(records, waiting_time(records), patient, time)
    assert found.wait.tolist() == [6, 0, 19, 14]
    assert found.ending.tolist() == [STARTED, STARTED, DIED, CENSORED]


def test_no_landmark_sees_a_regimen_that_is_still_open():
    records = treatwise.read_records(waiting_room(300, regimen={"within": 20}))
    landmarks = draw_landmarks(without_follow_up(records), waiting_time(records), 300, 200, 0)
    starts = records.events.take(records.have_role("therapy"))
    since = (landmarks.time[:, None] - starts.time)[landmarks.patient[:, None] == starts.patient]
    assert since[since > 0].min() > 20


def test_follow_up_that_ends_at_the_last_record_gives_no_chance():
    assert waiting_time(treatwise.read_records(waiting_room(100, listed=0.5))) is None
