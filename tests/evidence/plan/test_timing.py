"""A decision's history ends where the decision was made, however the treatment was written down."""

import numpy as np
import pyarrow as pa
import pytest

import treatwise
from tests.planning.cohorts import advised, lab_clinic, long, planned, study, visits
from treatwise.evidence.plan.evaluate import plan_verdict
from treatwise.planning.trajectories.schedule import find_courses

DAYS = 30 * np.arange(3)
LABS = {"labs": {"source": "labs", "features": ["crp"]}}
DRUGS = {"drugs": {"source": "drugs", "any_of": ["name"]}}


def verdict_of(study):
    records = treatwise.read_records(study)
    return plan_verdict(study, records, folds=np.arange(len(records)) % 2)[0]


def prescriptions(*drugs):
    """Each drug is its name, its days after each visit, and where it was given."""
    return pa.concat_tables(
        long(time=DAYS + lag + 0 * on, name=name).filter(on.ravel()) for name, lag, on in drugs
    )


def from_therapies(tables, actions, **sections):
    settings = study(tables, therapies=DRUGS, **sections).model_dump(exclude_unset=True)
    settings["plan"] = {"visits": 4, "every": 30, "worth": 100, "actions": actions}
    return treatwise.parse_study(settings, tables=tables)


def test_a_refill_brings_no_later_test_into_the_history():
    rng = np.random.default_rng(0)
    given, luck = rng.random((600, 3)) < 0.5, rng.standard_normal((600, 3))
    names = np.where(given, "drug", "none")
    tables = {
        "visits": visits(given + 3 * luck, given, rng),
        "given": pa.concat_tables(long(time=DAYS + lag, treatment=names) for lag in (0, 10)),
        "labs": long(time=DAYS + 5, crp=luck + given),
    }
    assert (advised(*planned(study(tables, {"source": "given"}, events=LABS)), at=30) == "none").mean() > 0.8


def test_a_test_between_a_therapy_and_its_add_on_bars_better():
    rng = np.random.default_rng(0)
    crp = rng.standard_normal((800, 3))
    added = rng.random(crp.shape) < 1 / (1 + np.exp(-2 * crp))
    drugs = prescriptions(("base", 0, np.ones_like(added)), ("extra", 3, added))
    tables = {
        "visits": visits(3 * crp - added, added, rng),
        "labs": long(time=DAYS + 1, crp=crp),
        "drugs": drugs,
    }
    actions = {"base": {"cost": 0}, "both": {"cost": 0, "therapies": ["base", "extra"]}}
    found = verdict_of(from_therapies(tables, actions, events=LABS))
    assert found.verdict == "not shown"
    assert "between the therapies" in found.reason


def test_another_therapy_of_the_same_day_bars_better_until_its_order_is_stated():
    rng = np.random.default_rng(0)
    given = rng.random((800, 3)) < 0.5
    steroid = rng.random(given.shape) < np.where(given, 0.8, 0.2)
    tables = {
        "visits": visits(given - 5.0 * steroid, given, rng),
        "drugs": prescriptions(("steroid", 0, steroid)),
    }
    assert "same_day" in verdict_of(study(tables, therapies=DRUGS)).reason
    stated = study(tables, therapies={"drugs": DRUGS["drugs"] | {"same_day": "before"}})
    planner, records = planned(stated)
    assert (planner.decide(find_courses(stated, records).seen_at(1)).action == 1).mean() > 0.95


def test_the_time_of_a_prescription_does_not_tell_who_was_treated():
    rng = np.random.default_rng(0)
    given = rng.random((500, 3)) < 0.4
    labs = long(time=np.append(DAYS - 1, DAYS + 0.5), crp=rng.standard_normal((500, 6)))
    drugs = prescriptions(("drug", rng.integers(1, 4, given.shape), given))
    tables = {"visits": visits(-2.0 * given, given, rng), "labs": labs, "drugs": drugs}
    cohort = from_therapies(tables, {"drug": {"cost": 0}, "none": {"cost": 0, "therapies": []}}, events=LABS)
    assert (advised(*planned(cohort), at=30) == "drug").all()


@pytest.fixture(scope="module")
def with_warfarin():
    rng = np.random.default_rng(0)
    given = rng.random((300, 3)) < 0.5
    drugs = prescriptions(("drug", 0, given), ("warfarin", -3, rng.random(given.shape) < 0.05))
    labs = long(time=DAYS - 1, crp=rng.uniform(0, 11, given.shape))
    rule = '"drugs/name/warfarin" = 0 AND crp < 10'
    actions = {"drug": {"cost": 0, "only_if": rule}, "none": {"cost": 0, "therapies": []}}
    cohort = from_therapies(
        {"visits": visits(-2.0 * given, given, rng), "drugs": drugs, "labs": labs}, actions, events=LABS
    )
    return cohort, *planned(cohort)


@pytest.mark.parametrize(
    ("other", "day", "crp", "at", "allowed"),
    [
        ("statin", 0, 1, None, True),
        ("warfarin", 0, 1, None, False),
        ("warfarin", 30, 1, None, False),
        ("warfarin", 33, 1, None, False),
        ("statin", 0, 50, 30, False),
    ],
)
def test_a_condition_sees_all_that_is_known(with_warfarin, other, day, crp, at, allowed):
    cohort, planner, records = with_warfarin
    tables = {
        "visits": long(time=[[0, 30]], score=50.0),
        "drugs": long(time=[[0, day]], name=[["drug", other]]),
        "labs": long(time=[[-1, 30]], crp=[[1.0, crp]]),
    }
    new = treatwise.read_records(
        treatwise.parse_study(cohort.model_dump(exclude_unset=True), tables=tables), records.schema
    )
    assert planner.advise(new, at=at)[0].options[0].allowed == allowed


def test_a_test_that_the_plan_relies_on_is_missed_when_it_is_absent_or_renamed():
    cohort = lab_clinic(400)[0]
    model = treatwise.fit(cohort)
    labs = cohort.tables["labs"].set_column(2, "test", [["C-reactive"] * 1200])
    renamed = treatwise.parse_study(
        cohort.model_dump(exclude_unset=True), tables={**cohort.tables, "labs": labs}
    )
    ((usual,), (answer,)) = (model.recommend(each, "00000", at=30) for each in (cohort, renamed))
    assert ["no_result" in {flag.code for flag in each.plan.flags} for each in (usual, answer)] == [
        False,
        True,
    ]
    assert (usual.unfamiliar, answer.unfamiliar) == ((), ("labs/result/C-reactive",))
