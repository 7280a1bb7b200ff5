import pytest

from tests.records.studies import DRUGS, VISITS, facts, read, read_feature, values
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


@pytest.mark.parametrize("cells", [("250.1", "250.10"), ("10 mg", "20 mg"), ("none", "1"), ("2", "3.5")])
def test_a_query_leaves_categories_as_they_are_spelled(tmp_path, cells):
    drugs = "patient,time,name\n1,0,{}\n1,1,{}\n".format(*cells)
    records = read(tmp_path, DRUGS + 'query = "FROM source"', drugs=drugs)
    assert [fact[2] for fact in facts(records)] == [f"drug/name/{cell}" for cell in cells]


@pytest.mark.parametrize("cells", [("<65", ">=65"), ("None", "unknown")])
def test_a_query_makes_no_numbers_of_a_feature_that_has_none(tmp_path, cells):
    assert values(read_feature(tmp_path, cells, 'query = "FROM source"').features["x"]) == list(cells)


def test_dates_that_begin_with_a_letter_are_dates_in_a_query(tmp_path):
    drugs = "patient,given,name\n1,Mar 4 2020,May\n1,unknown,b\n"
    text = 'query = "SELECT patient, given + INTERVAL 1 DAY AS time, name FROM source"'
    assert facts(read(tmp_path, DRUGS + text, drugs=drugs)) == [("1", "2020-03-05", "drug/name/May")]


@pytest.mark.parametrize(
    ("cells", "actions", "condition"),
    [
        (("5.0", "10.0"), ("5", "10"), "care > 0"),
        (("5.0", "10.0"), ("5.0", "10.0"), "care > 0"),
        (("2.50", "5.0"), ("2.5", "5"), "true"),
        (("250.1", "250.10"), ("250.1", "250.10"), "true"),
        (("none", "5"), ("none", "5"), "true"),
    ],
)
def test_a_query_gives_treatments_as_the_plan_names_them(tmp_path, cells, actions, condition):
    study = VISITS.replace("Therapy", f'"{actions[0]}"').replace("Drug", f'"{actions[1]}"')
    visits = "patient,time,bdi,care\n1,0,9,{}\n1,1,8,{}\n".format(*cells)
    records = read(tmp_path, f'{study}query = "FROM source WHERE {condition}"', visits=visits)
    assert [fact[2] for fact in facts(records) if len(fact) == 3] == [f"plan/treatment/{a}" for a in actions]


@pytest.mark.parametrize(("marks", "kept"), [("[]", ["99", "a1"]), ('["99"]', ["a1"])])
def test_missing_marks_are_null_in_a_query(tmp_path, marks, kept):
    text = f'missing = {marks}\nquery = "FROM source WHERE name IS NOT NULL"'
    records = read(tmp_path, DRUGS + text, drugs="patient,time,name\n1,0,99\n1,1,a1\n1,2,#DIV/0!\n")
    assert [fact[2] for fact in facts(records)] == [f"drug/name/{name}" for name in kept]


def test_a_query_does_not_turn_weeks_into_days(tmp_path):
    with pytest.raises(TreatwiseError, match="time with a unit"):
        read(tmp_path, DRUGS + 'query = "FROM source"', drugs="patient,time,name\n1,6 weeks,a\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT nothing FROM source", "nothing"),
        ("SELECT * FROM read_text('{folder}/names.csv')", "disabled"),
        ("COPY (SELECT 1) TO '{folder}/out.csv'; SELECT 1", "not a SELECT"),
        ("CREATE TABLE t AS FROM source; FROM t", "not a SELECT"),
        ("SELECT * FROM read_text('.tmp/note.txt')", "disabled"),
        ("SET enable_external_access = true; SELECT 1", "not a SELECT"),
        ("SELECT * FROM sqlite_scan('{folder}/names.csv', 'x')", "sqlite_scan"),
        ("DROP TABLE source", "not a SELECT"),
        ("-- nothing", "query"),
    ],
)
def test_a_query_reaches_no_file_or_extension_of_its_own(tmp_path, monkeypatch, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".tmp").mkdir()
    (tmp_path / ".tmp/note.txt").write_text("note")
    with pytest.raises(TreatwiseError, match=message):
        query(tmp_path, text.format(folder=tmp_path))
    assert not (tmp_path / "out.csv").exists()
