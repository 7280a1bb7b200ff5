import pytest

from tests.records.studies import DRUGS, facts, read
from treatwise.errors import TreatwiseError


def query(folder, text):
    drugs = "Title\n\npatient;given;dose;code\n007;13.01.2020;2,5;1\n7;14.01.2020;10;2\n8;15.01.2020;NA;1\n"
    return read(folder, f'{DRUGS}query = """{text}"""', drugs=drugs, names="code,name\n1,a\n2,b\n")


@pytest.mark.parametrize("names", ["names", "'names.csv'"])
def test_a_query_sees_clean_typed_tables(tmp_path, names):
    text = f"SELECT patient, given + INTERVAL 1 DAY AS time, name FROM source JOIN {names} USING (code)"
    text += " WHERE dose > 2"
    assert facts(query(tmp_path, text)) == [
        ("007", "2020-01-14", "drug/name/a"),
        ("7", "2020-01-15", "drug/name/b"),
    ]


def test_a_query_leaves_codes_as_they_are_spelled(tmp_path):
    records = read(
        tmp_path, DRUGS + 'query = "FROM source"', drugs="patient,time,name\n1,0,250.1\n1,1,250.10\n"
    )
    assert [fact[2] for fact in facts(records)] == ["drug/name/250.1", "drug/name/250.10"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT nothing FROM source", "nothing"),
        ("SELECT * FROM read_text('{folder}/names.csv')", "disabled"),
        ("COPY (SELECT 1) TO '{folder}/out.csv'; SELECT 1", "disabled"),
        ("SET enable_external_access = true; SELECT 1", "locked"),
        ("SELECT * FROM sqlite_scan('{folder}/names.csv', 'x')", "sqlite_scan"),
        ("DROP TABLE source", "not a SELECT"),
        ("-- nothing", "query"),
    ],
)
def test_a_query_reaches_no_file_or_extension_of_its_own(tmp_path, text, message):
    with pytest.raises(TreatwiseError, match=message):
        query(tmp_path, text.format(folder=tmp_path))
    assert not (tmp_path / "out.csv").exists()
