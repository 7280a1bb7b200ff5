import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.records.studies import DRUGS, everything, study_of
from treatwise.errors import TreatwiseError
from treatwise.records.read import read_records
from treatwise.study import parse_study

IDS = [["1", "2", "3", "4", "5"], ["1.0", "2.0", "3.0", "4.0", "5.0"], ["1.0", "1", " 2", '="03"', "Total"]]
TIMES = [
    ["0", "1", "2.5", "9", ""],
    ["03/04/2020", "04/03/2020", "13/04/2020", "05/04/2020 10:30", ""],
    ["2020-01-01", "2020-01-01 08:00", "2020-01-03", "2020-01-09", "2020"],
]
NUMBERS = ["1,234", "1,5", "7", "7", "7", "NA"]
WORDS = ["a", "A", "a+b", "b", "-", "+", ""]


@st.composite
def studies(draw):
    """Small studies in which one patient's cells settle how another's are read."""
    ids, times = draw(st.sampled_from(IDS)), draw(st.sampled_from(TIMES))

    def rows(**columns):
        row = st.fixed_dictionaries({name: st.sampled_from(cells) for name, cells in columns.items()})
        return draw(st.lists(row, min_size=6, max_size=12))

    tables = {
        "lab": rows(patient=ids, time=times, size=NUMBERS, result=WORDS),
        "drug": rows(patient=ids, time=times, name=WORDS),
    }
    drug = {"any_of": ["name"], "split": {"name": "+"}, "rare_below": 2}
    study = {"events": {"lab": {"features": ["size", "result"]}}, "therapies": {"drug": drug}}
    if draw(st.booleans()):
        drug["refill_within"], study["regimen"] = 2, {"within": 2}
    if (shape := draw(st.sampled_from([None, {}, {"id": "#row"}]))) is not None:
        tables["patients"] = [{"patient": id, "x": draw(st.sampled_from(NUMBERS))} for id in ids]
        study["patients"] = {"features": ["x"], **shape}
    return parse_study(study, tables=tables)


def answer(read):
    try:
        records = read()
    except TreatwiseError as error:
        return str(error)
    account = records.rows_read, records.set_aside, records.findings, records.schema
    return everything(records), account, None if records.listed is None else records.listed.time.tolist()


@settings(max_examples=150)
@given(studies(), st.booleans(), st.sets(st.integers(0, 4), min_size=1, max_size=2), st.integers(1, 3))
def test_naming_patients_gives_what_the_whole_cohort_gives_them(study, again, places, most):
    try:
        like = read_records(study).schema if again else None
        whole = read_records(study, like)
    except TreatwiseError as error:
        assert answer(lambda: read_records(study, patients=["1"])) == str(error)
        return
    places = np.array(sorted(place for place in places if place < len(whole)), dtype=int)
    named = whole.ids[places]
    assert answer(lambda: read_records(study, like, patients=named)) == answer(lambda: whole.take(places))
    if like:
        some = read_records(study, like, patients=named, sample=most)
        assert answer(lambda: some.sample(most)) == answer(lambda: whole.sample(most))
        assert set(some.ids) == {*named, *whole.sample(most).ids}


def test_an_id_that_is_not_there_is_refused(tmp_path):
    study = study_of(tmp_path, DRUGS, drugs="patient,time,name\n007,1,a\n8,1,a\n")
    assert list(read_records(study, patients=[8]).ids) == ["8"]
    with pytest.raises(TreatwiseError, match="no patient '7'"):
        read_records(study, patients="7")


def test_one_patient_may_be_named_by_a_bare_number(tmp_path):
    study = study_of(tmp_path, DRUGS, drugs="patient,time,name\n5,0,a\n6,0,a\n")
    assert list(read_records(study, patients=5).ids) == ["5"]
