import csv
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests import small_registry
from treatwise.cli import main


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command, and return its exit code, standard output and standard error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["treatwise", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def model(small_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "small.model"
    small_model.save(path)
    return path


def test_help_loads_no_numerical_library():
    script = "import sys, treatwise.cli; assert not {'numpy', 'duckdb', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_evaluate_then_fit_writes_the_files_and_the_card(run, small_study, tmp_path):
    code, out, _ = run("evaluate", small_study, "--out", tmp_path, "--split", "time", "--by", "year")
    assert code == 0
    assert str(tmp_path / "report.html") in out
    with (tmp_path / "predictions.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["patient", "time", "label", "probability"]
    assert len(rows) == len({(row["patient"], row["time"]) for row in rows}) * 9

    assert run("fit", small_study, "--out", tmp_path / "m", "--evidence", tmp_path)[0] == 0
    assert b"split by time" in (tmp_path / "m").read_bytes()


def test_recommend_prints_a_line_of_json_for_each_id_as_it_is_spelled(run, model, tmp_path):
    tables = {name: [] for name in small_registry.HEADERS}
    tables["patients"] = [[patient, 50, "positive", 1, "", 2015, "x"] for patient in ("007", "7", "A-1")]
    code, out, _ = run("recommend", model, small_registry.write(tmp_path, tables), "--json", "--at", 30)

    lines = [json.loads(line) for line in out.splitlines()]
    assert code == 0
    assert [(each["patient"], each["time"], each["plan"]) for each in lines] == [
        (id, 30, None) for id in ("007", "7", "A-1")
    ]
    assert set(lines[0]["practice"][0]) == {"label", "probability"}


def test_json_carries_the_warnings_about_reading(run, model, tmp_path):
    study = small_registry.one_patient(tmp_path)
    (tmp_path / "drugs.csv").unlink()
    _, out, err = run("recommend", model, study, "--json")
    assert "no table for 'drug'" in err
    assert "no table for 'drug'" in json.loads(out)["cautions"][0]


def test_the_text_states_its_condition_and_keeps_markup_as_text(run, model, tmp_path):
    study = small_registry.one_patient(tmp_path, "[red]x", (60, "[/bold]", 1, "", 2015))
    out = " ".join(run("recommend", model, study, "--patient", "[red]x")[1].split())
    for expected in (
        "Patient [red]x",
        "marker: [/bold]",
        "if a therapy is started now",
        "Every patient had a therapy",
        "Missing: sparse",
    ):
        assert expected in out


def test_an_output_that_is_not_unicode_gets_the_whole_answer(model, tmp_path):
    study = small_registry.one_patient(tmp_path, "薬1")
    command = [sys.executable, "-m", "treatwise", "recommend", model, study]
    out = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert b"Patient \\u85ac1" in out
    assert b"####" in out


@pytest.mark.parametrize("command", ["fit", "evaluate", "simulate"])
def test_an_output_that_cannot_be_written_is_refused_before_any_work(run, small_study, command):
    code, _, error = run(command, small_study, "--out", small_study / "inside" / "a file")
    assert (code, error.partition(" is not a folder")[0]) == (1, f"Error: {small_study}:")


@pytest.mark.parametrize("scheme", ["sqlite:///", ""])
def test_recommend_adds_rows_to_a_database(run, model, small_study, tmp_path, scheme):
    assert run("recommend", model, small_study, "--database", f"{scheme}{tmp_path / 'clinic.db'}")[0] == 0
    with closing(sqlite3.connect(tmp_path / "clinic.db")) as database:
        stored = [line for (line,) in database.execute("select recommendation from recommendations")]
    assert stored == run("recommend", model, small_study, "--json")[1].splitlines()


def test_mistakes_get_one_line_and_lose_nothing(run, model, small_study):
    before = small_study.read_bytes()
    for arguments, expected in [
        (("fit", small_study, "--out", small_study), "is not a model file"),
        (("evaluate", small_study, "--out", small_study), "is not a folder"),
        (("recommend", small_study, small_study), "not a treatwise model"),
        (("recommend", model, "absent.toml"), "absent.toml"),
        (("recommend", model, small_study, "--patient", "nobody"), "no patient 'nobody'"),
        (("update", model, small_study, "--out", model), "no plan"),
    ]:
        code, out, error = run(*arguments)
        assert (code, out) == (1, "")
        assert expected in error
        assert error.count("\n") == 1
    assert small_study.read_bytes() == before


def test_the_demo_spares_files_that_are_not_its_own(run, tmp_path):
    (tmp_path / "clinic").mkdir()
    assert "would overwrite" in run("demo", "--out", tmp_path)[2]


def test_evaluate_refuses_a_strangers_file_before_any_work(run, small_study, tmp_path, monkeypatch):
    monkeypatch.setattr("treatwise.evaluate", None)
    (tmp_path / "predictions.csv").write_text("mine")
    code, _, error = run("evaluate", small_study, "--out", tmp_path)
    assert (code, "predictions.csv: exists" in error) == (1, True)
    assert (tmp_path / "predictions.csv").read_text() == "mine"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device plays a full disk")
@pytest.mark.parametrize("options", [["--json"], [], ["--patient", "P0-0005"]])
def test_a_full_disk_gets_one_line(model, small_study, options):
    command = [sys.executable, "-m", "treatwise", "recommend", model, small_study, *options]
    with Path("/dev/full").open("wb") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "The output is incomplete" in result.stderr
