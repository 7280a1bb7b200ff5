import numpy as np
import pytest

from tests.records.studies import DRUGS, PATIENTS, VISITS, everything, facts, study_of, values
from treatwise.errors import TreatwiseError
from treatwise.records.folds import patient_folds
from treatwise.records.merge import merge
from treatwise.records.posted import posted_rows
from treatwise.records.read import read_records


def posted_records(study, like, patient, features, rows):
    tables = {name: [{**row, "patient": patient} for row in each] for name, each in rows.items()}
    return posted_rows(study, like, {**tables, "patients": [{**features, "patient": patient}]})


@pytest.fixture
def study(tmp_path):
    return study_of(
        tmp_path,
        VISITS
        + PATIENTS
        + 'fold = "fold"\n'
        + DRUGS
        + 'synonyms = { Taxol = "paclitaxel" }\nsplit.name = "+"\n',
        patients="patient,x,fold\n007,61,0\n8,,1\n",
        drugs="patient,time,name\n007,2,paclitaxel\n007,2,b\n8,1,b\n",
        visits="patient,time,bdi,care\n007,0,20,Drug\n007,1,15.5,\n8,0,9,Therapy\n",
    )


def test_a_posted_history_equals_the_same_patient_in_the_files(study):
    records = read_records(study)
    rows = {
        "drug": [{"time": 2, "name": "TAXOL + b"}],
        "outcome": [{"time": 0.0, "score": 20}, {"time": "1", "bdi": 15.5}],
        "plan": [{"time": 0, "treatment": "drug"}, {"time": 1}],
    }
    posted = posted_records(study, records.schema, "007", {"x": 61}, rows)
    assert everything(posted) == everything(records.take(np.array([0])))
    assert not posted.findings


def test_a_patient_with_no_history_is_a_patient(study):
    posted = posted_records(study, read_records(study).schema, "new", {}, {})
    assert everything(posted)[:4] == (["new"], {"x": [None]}, [], 0)


@pytest.mark.parametrize(
    ("features", "rows", "message"),
    [
        ({"y": 1}, {}, "column 'y'"),
        ({"x": "old"}, {}, "not a number"),
        ({}, {"drugs": [{"time": 1}]}, "Did you mean 'drug'"),
        ({}, {"outcome": [{"time": 1, "scor": 3}]}, "column 'scor'"),
        ({}, {"outcome": [{"time": "2020-01-01", "score": 3}]}, "dates"),
    ],
)
def test_what_would_be_ignored_is_refused(study, features, rows, message):
    with pytest.raises(TreatwiseError, match=message):
        posted_records(study, read_records(study).schema, "new", features, rows)


def test_posted_rows_join_the_sources_once(study):
    scores = [("007", 1, 15.5), ("007", 2, 12), ("1", 0, 30)]
    extra = {"outcome": [dict(zip(("patient", "time", "score"), each, strict=True)) for each in scores]}
    records = read_records(study)
    records = merge(records, posted_rows(study, records.schema, extra))
    found = [
        (patient, time, *score) for patient, time, name, *score in facts(records) if name == "outcome/score"
    ]
    assert found == [("007", 0, 20), *scores, ("8", 0, 9)]
    assert values(records.features["x"]) == [61, None, None]
    assert set(patient_folds(records)) == {0, 1}


def test_a_posted_feature_replaces_the_one_on_record(study):
    records = read_records(study)
    merged = merge(records, posted_records(study, records.schema, "8", {"x": 40}, {}))
    assert values(merged.features["x"]) == [61, 40]
    assert facts(merged) == facts(records)
