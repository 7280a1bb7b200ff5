import tomllib
from pathlib import Path

import pytest

from treatwise.checking import check
from treatwise.errors import TreatwiseError
from treatwise.records.drafting.draft import draft_study
from treatwise.records.formats.meds_export import write_meds
from treatwise.records.read import read_records
from treatwise.study import parse_study

EXPORTS = sorted(path.stem for path in (Path(__file__).parents[3] / "examples").glob("*.toml"))


def drafted(source, folder):
    draft = draft_study(str(source), folder)
    assert draft.fault is None
    return draft.text, check(parse_study(tomllib.loads(draft.text), folder))


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gets_a_draft_that_passes_check(shared, tmp_path, export):
    _, result = drafted(shared / "exports" / export, tmp_path)
    assert result.decisions and result.features
    assert "later-knowledge" not in {finding.code for finding in result.findings}


@pytest.fixture
def clinic(tmp_path):
    people = "".join(f"{n},{30 + n % 41},{'ny'[n % 2]},Alive,{n}x\n" for n in range(120))
    (tmp_path / "Patients.csv").write_text('MRN,age,flag,vital status,"odd ""name"""\n' + people)
    drugs = "".join(f"{n},03/{13 + n % 9}/2020,{['a', 'b', 'a; b'][n % 3]}\n" for n in range(1, 120, 2))
    (tmp_path / "prescriptions.csv").write_text("MRN,Start date,drug\n" + drugs)
    return tmp_path


def test_a_table_of_nothing_but_therapies_gives_no_events(tmp_path):
    (tmp_path / "t.csv").write_text("patient,time,drug\n1,0,a\n2,3,b\n")
    text, result = drafted(tmp_path / "t.csv", tmp_path)
    assert result.decisions == 2
    assert "[events" not in text


@pytest.mark.parametrize(("name", "guessed"), [("drug", False), ("thing", True)])
def test_a_draft_says_when_its_therapies_are_a_guess(tmp_path, name, guessed):
    rows = [{"patient": number, "time": 0, "kind": "ab"[number % 2]} for number in range(9)]
    study = parse_study({"therapies": {name: {"any_of": ["kind"]}}}, tables={name: rows})
    write_meds(read_records(study), tmp_path / "meds", "Test")
    assert ("merely the commonest" in draft_study(str(tmp_path / "meds"), tmp_path).text) == guessed


def test_later_knowledge_is_commented_out_with_the_reason(clinic):
    text, result = drafted(clinic, clinic)
    assert (list(result.features), result.decisions, result.labels) == (["age"], 60, 3)
    assert '# "vital status",  # may be later knowledge: its name suggests' in text
    assert '# "flag",  # may be later knowledge: it all but gives away who has a record' in text
    assert 'source = "Patients.csv"' in text


@pytest.mark.parametrize(
    "files",
    [
        {"cohort": "id,age,start,treatment\n1,50,2020-01-01,a\n2,60,2020-02-01,b\n"},
        {"data_drugs": "id,day,drug\n1,1,a\n2,2,b\n", "data drugs": "id,day,test,result\n1,1,a,3\n2,2,b,4\n"},
        {
            "plan": "Subject,Week,Test,Value,Unit,Therapy\n1,0,a,3,g,x\n1,0,b,4,g,x\n2,1,a,5,g,y\n",
            "notes": "a\n",
        },
    ],
)
def test_other_layouts_get_a_draft(tmp_path, files):
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text)
    assert drafted(tmp_path, tmp_path)[1].decisions == 2


def test_what_the_data_leave_open_is_said(clinic):
    (clinic / "prescriptions.csv").write_text("MRN,date,drug\n1,03/04/2020,a\n")
    assert "date_order" in draft_study(str(clinic), clinic).fault
    (clinic / "prescriptions.csv").unlink()
    with pytest.raises(TreatwiseError, match="no table of timed treatments"):
        draft_study(str(clinic), clinic)


def test_a_treatment_that_the_time_of_its_row_does_not_date_is_no_therapy(clinic):
    rows = "".join(f"{n},{'2021-01-05' * (n % 4 == 0)},{'ny'[n % 3 == 0]}\n" for n in range(120))
    (clinic / "review.csv").write_text("MRN,relapse date,ever treated\n" + rows)
    text, result = drafted(clinic, clinic)
    assert (result.decisions, result.labels) == (60, 3)
    assert """# "ever treated",  # is a treatment that the row's time does not date""" in text
