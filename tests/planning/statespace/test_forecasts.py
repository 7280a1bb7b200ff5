import numpy as np

from tests.planning.made import demo_records, fitted, visits_study
from treatwise.planning.fitting import fit_planner
from treatwise.records.folds import patient_folds
from treatwise.records.read import read_records
from treatwise.records.rules import as_known_at
from treatwise.study import load_study


def test_out_of_fold_forecasts_on_the_opioid_trial(shared):
    study = load_study(shared / "cohorts" / "opioid_treatment")
    records = read_records(study)
    folds, errors, covered = patient_folds(records), [], []
    for fold in range(5):
        made = fit_planner(study, records.take(folds != fold)).forecast(records.take(folds == fold))
        errors.extend(made.observed - made.mean)
        covered.extend((made.low <= made.observed) & (made.observed <= made.high))
    assert len(errors) == 9543
    assert np.sqrt(np.mean(np.square(errors))) <= 1.11
    assert 0.87 <= np.mean(covered) <= 0.95


def test_a_forecast_is_unchanged_by_its_own_score_and_all_later_rows():
    rng = np.random.default_rng(0)
    rows = [
        (f"p{each}", day, rng.integers(40), rng.choice(["therapy", "medication"]))
        for each in range(40)
        for day in np.unique(rng.integers(70, size=12))
    ]
    study, records = visits_study(rows)
    planner = fit_planner(study, records)
    whole = planner.forecast(records)
    _, altered = visits_study([(*row[:2], 40 - row[2], "therapy") if row[1] >= 30 else row for row in rows])
    for other in (planner.forecast(altered), planner.forecast(as_known_at(records, 30))):
        for name in ("mean", "low", "high"):
            np.testing.assert_allclose(
                getattr(other, name)[other.time <= 30], getattr(whole, name)[whole.time <= 30]
            )
    assert len(whole.mean) == len(rows) - 40


def test_the_forecast_is_the_first_step_of_the_advised_course():
    planner, records = fitted("demo"), demo_records()
    courses_made, advice = planner.forecast(records), planner.advise(records, at=0)
    first = np.flatnonzero(courses_made.time < 20)
    matched = [
        any(
            each.allowed and abs(each.course[0].mean - courses_made.mean[row]) < 0.006
            for each in advice[courses_made.patient[row]].options
        )
        for row in first
    ]
    assert len(matched) > 80
    assert np.mean(matched) > 0.98
