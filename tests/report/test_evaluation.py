import json
from dataclasses import replace

import pytest

from tests.report.reports import practice_evaluation, published, rows_of, text_of
from treatwise.findings import Finding
from treatwise.model.card import Card, Provenance, Verdict
from treatwise.report.card import card_html


@pytest.fixture(scope="module")
def evaluation():
    return practice_evaluation(
        patients=400, untreated=100, name="Trial & error", synthetic=True, card={"users": "Oncologists"}
    )


@pytest.fixture(scope="module")
def folder(evaluation, tmp_path_factory):
    return evaluation.write(tmp_path_factory.mktemp("report")).parent


def test_the_page_the_json_and_the_tables_agree(evaluation, folder):
    auprc = evaluation.practice.overall.scores["default"]["auprc"]
    results = json.loads((folder / "results.json").read_text(), parse_constant=pytest.fail)
    row = rows_of(folder / "tables/practice-scores.csv")[0]
    assert results["practice"]["overall"]["scores"]["default"]["auprc"] == vars(auprc)
    assert [float(row[name]) for name in ("AUPRC", "AUPRC low", "AUPRC high")] == list(vars(auprc).values())
    assert f"{auprc.estimate:.3f} {auprc.low:.3f} to {auprc.high:.3f}" in text_of(evaluation.html())
    assert results["files"] == sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*.*") if path.name != "results.json"
    )


def test_no_lead_is_claimed_where_every_decision_is_the_same():
    (answer,) = practice_evaluation(drugs=("a",), operated=0).answers
    assert (answer.standing, answer.figures) == ("not shown", ())
    assert "nothing to predict" in answer.headline


def test_the_conclusion_comes_first_with_its_scope(evaluation):
    opening = text_of(evaluation.html()).partition("Rows read")[0]
    for words in (
        "Synthetic data",
        "better than each simple baseline",
        "20% of patients never had one",
        "not a claim about what works",
    ):
        assert words in opening
    assert "better than each simple baseline" in repr(evaluation)
    assert "Trial &amp;amp; error" in evaluation._repr_html_()


@pytest.mark.parametrize(
    ("skills", "standing", "words"),
    [
        ({"skill": 0.0, "logistic": 0.0}, "not shown", "than simple rules"),
        ({"skill": 1.5, "logistic": 1.5}, "not shown", "not shown to beat logistic regression"),
        ({"skill": 1.0, "logistic": 3.0}, "worse", "less well than logistic regression"),
    ],
)
def test_no_more_is_claimed_than_the_intervals_carry(skills, standing, words):
    (answer,) = practice_evaluation(skills).answers
    assert answer.standing == standing
    assert words in answer.headline


def test_accuracy_is_said_to_leave_out_the_decisions_that_it_leaves_out():
    for drugs, qualified in ((("a", "b"), False), (("a", "b") * 100 + ("rare",), True)):
        (answer,) = practice_evaluation(drugs=drugs, operated=0).answers
        assert answer.sentences[0].count("at which a scored label was chosen") == 2 * qualified


def test_every_caution_is_on_the_page_once_with_its_code_set_as_code(evaluation):
    findings = tuple(Finding("odd", f"Set `<key{number}>`.") for number in range(9))
    page = replace(evaluation, findings=findings).html()
    assert [page.count(f"Set <code>&lt;key{number}&gt;</code>.") for number in range(9)] == [1] * 9


def test_no_published_file_holds_a_patient_id(folder):
    assert "patient0" in (folder / "predictions.csv").read_text()
    assert "patient0" not in published(folder)


def test_small_groups_are_in_no_published_file(tmp_path):
    sex = ["f"] * 80 + ["m"] * 40 + ["unstated"] * 23 + ["intersex"] * 7
    practice_evaluation(sex=sex, drugs=("a", "b") * 100 + ("orphan drug",)).write(tmp_path)
    assert "orphan drug" in (tmp_path / "predictions.csv").read_text()
    assert "orphan" not in published(tmp_path)
    assert "intersex" not in published(tmp_path)
    groups = [row for row in rows_of(tmp_path / "tables/practice-subgroups.csv") if row["Variable"] == "sex"]
    assert {row["Subgroup"]: row["Patients"] for row in groups} == {
        "f": "80",
        "m": "40",
        "unstated and others": "30",
    }


def test_a_tiny_cohort_gets_a_report_with_no_figures(tmp_path):
    evaluation = practice_evaluation(patients=7)
    evaluation.write(tmp_path)
    assert "too few patients" in text_of(evaluation.html())
    assert "AUROC" not in published(tmp_path)
    assert evaluation.results()["data"]["patients"] is None


def test_the_papers_tables_appear_only_with_its_models(folder, tmp_path):
    networks = {
        f"{encoder}-{decoder}": 1.0
        for encoder in ("ffl", "gru", "lstm")
        for decoder in ("flat", "hierarchical")
    }
    practice_evaluation({"random": 0.0, **networks}).write(tmp_path)
    assert [row["Baseline"] for row in rows_of(tmp_path / "tables/paper-table-1.csv")] == [
        "Random",
        "Most popular",
    ]
    assert [row["Encoder"] for row in rows_of(tmp_path / "tables/paper-table-2.csv")][::2] == [
        "FFL",
        "GRU",
        "LSTM",
        "Default model",
    ]
    assert not list(folder.glob("tables/paper*"))


def test_a_fitted_models_card_says_what_is_missing_or_stale(evaluation):
    provenance = Provenance("2026-01-05", "0.1.0", 0, 500, 1200, "abc")
    card = Card(provenance, Verdict("better", "it gains", stale=True), evaluation.validation)
    text = text_of(card_html(evaluation.study, card))
    assert "Intended use not provided Intended users Oncologists" in text
    assert "Out of date, until the model is fitted again. Better." in text
    assert "500 patients, about 1,200 decisions" in text
    assert "Method not provided" in text_of(card_html(evaluation.study, Card(provenance)))
