from datetime import datetime

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.records.studies import DRUGS, PATIENTS, everything, facts, read, values
from treatwise.errors import TreatwiseError
from treatwise.records.formats import meds_export
from treatwise.records.formats.meds_export import write_meds

MEDS = 'source = "meds"\nformat = "meds"\n'


def test_static_rows_are_features_and_parents_select(tmp_path):
    day = datetime(2020, 1, 2)
    rows = {
        "subject_id": [1, 1, 1, 1, 1],
        "time": [None, None, datetime(1950, 5, 5), day, day],
        "code": ["GENDER//F", "HEIGHT", "MEDS_BIRTH", "RX//1", "RX//2"],
        "numeric_value": pa.array([None, 1.7, None, None, None], pa.float32()),
    }
    codes = {
        "code": ["RX//1", "ATC/N06AB"],
        "description": ["sertraline", None],
        "parent_codes": [["ATC/N06AB"], ["ATC/N"]],
    }
    for name, table in (("data/train/0", rows), ("metadata/codes", codes)):
        (tmp_path / "meds" / name).parent.mkdir(parents=True)
        parquet.write_table(pa.table(table), tmp_path / f"meds/{name}.parquet")
    study = 'patients.features = ["gender", "height", "birth_year"]\n'
    records = read(tmp_path, MEDS + study + 'therapies.d = { ancestors = ["ATC/N"], any_of = ["name"] }')
    assert [values(column) for column in records.features.values()] == [["F"], [1.7], [1950]]
    assert facts(records) == [("1", "2020-01-02", "d/name/sertraline")]


@pytest.mark.parametrize("query", ["", 'query = "FROM source"'])
def test_columns_that_some_shards_lack_stay_with_their_rows(tmp_path, query):
    (tmp_path / "meds").mkdir()
    for subject, more in enumerate([{}, {"route": ["oral"]}, {"route": ["iv"], "numeric_value": [2.0]}]):
        rows = {"subject_id": [subject], "time": [datetime(2020, 1, 2)], "code": ["RX"], **more}
        parquet.write_table(pa.table(rows), tmp_path / f"meds/{subject}.parquet")
    records = read(
        tmp_path, f'{MEDS}events.e.features = ["value"]\n[therapies.d]\nany_of = ["route"]\n{query}'
    )
    found = {(fact[0], *fact[2:]) for fact in facts(records)}
    assert found >= {("1", "d/route/oral"), ("2", "d/route/iv"), ("2", "e/value", 2)}
    assert len([fact for fact in found if fact[0] != "0"]) == 3


@pytest.mark.parametrize(("events", "shards"), [(1, 2), (100, 1)])
def test_what_is_written_has_the_schema_and_reads_back(tmp_path, monkeypatch, events, shards):
    monkeypatch.setattr(meds_export, "EVENTS_A_SHARD", events)
    drugs = "patient,time,name\n007,2020-01-02 08:30,a\n7,2020-01-01,b\n007,1960-01-01,b\n"
    records = read(tmp_path, PATIENTS + DRUGS, patients="patient,x\n007,1.5\n7,\n", drugs=drugs)
    write_meds(records, tmp_path / "meds", "Test")
    assert len(list((tmp_path / "meds/data").iterdir())) == shards
    data = parquet.read_table(tmp_path / "meds/data/0.parquet")
    kinds = {
        "subject_id": pa.int64(),
        "time": pa.timestamp("us"),
        "code": pa.string(),
        "numeric_value": pa.float32(),
    }
    assert data.schema == pa.schema(kinds)
    order = [(row["subject_id"], row["time"] or datetime.min) for row in data.to_pylist()]
    assert order == sorted(order)
    study = (
        MEDS
        + 'patients.features = ["x"]\ntherapies.drug = { prefixes = ["drug//name//"], any_of = ["name"] }'
    )
    assert everything(read(tmp_path, study)) == everything(records)
    with pytest.raises(TreatwiseError, match="already exists"):
        write_meds(records, tmp_path / "meds", "Test")
