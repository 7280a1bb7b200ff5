import numpy as np
import pyarrow as pa
import pytest

from treatwise.records.checks.leakage import later_by_name, later_features
from treatwise.records.checks.review import review
from treatwise.records.checks.synonyms import suggest_synonyms
from treatwise.records.read import read_records
from treatwise.study import parse_study


def records_of(patients, **tables):
    settings = {"patients": {"features": list(patients)[1:]}}
    if "drug" in tables:
        settings["therapies"] = {"drug": {"any_of": ["name"]}}
    else:
        settings["outcome"] = {"value": "y", "range": [-99, 99], "better": "lower"}
        settings["plan"] = {"visits": 3, "worth": 1, "actions": {"a": {"cost": 1}}}
    tables = {name: pa.table(table) for name, table in {"patients": patients, **tables}.items()}
    return read_records(parse_study(settings, tables=tables))


def drugs(names):
    return records_of(
        {"patient": range(len(names))},
        drug={"patient": range(len(names)), "time": [0] * len(names), "name": names},
    )


def test_later_knowledge_is_found_under_innocent_names():
    chance = np.random.default_rng(0)
    age = chance.normal(60, 10, 600)
    treated = chance.random(600) < 1 / (1 + np.exp((age - 60) / 8))
    survival = chance.exponential(900, 600)
    start = chance.exponential(250, 600)
    treated &= start < survival
    patients = {
        "patient": range(600),
        "age": age,
        "noise": chance.choice(list("abcdefghijklmnopqrstuvwxyz"), 600),
        "a": np.where(treated ^ (chance.random(600) < 0.05), "yes", "no"),
        "b": np.where(treated, chance.normal(50, 5, 600), np.nan),
        "c": survival / 30.4375,
        "d": chance.choice(["Alive", "Dead"], 600),
    }
    drug = {"patient": np.flatnonzero(treated), "time": start[treated], "name": ["x"] * treated.sum()}
    assert later_features(records_of(patients, drug=drug)).keys() == set("abcd")


def test_a_feature_that_knows_the_last_score_is_found_but_the_first_score_is_not():
    first, change = np.random.default_rng(0).normal(0, [[10], [3]], (2, 300))
    scores = {"patient": [*range(300)] * 2, "time": np.repeat([0, 1], 300), "y": [*first, *first + change]}
    records = records_of({"patient": range(300), "a": first, "b": change}, outcome=scores)
    assert list(later_features(records)) == ["b"]


@pytest.mark.parametrize("name", ["vital_status", "OS_MONTHS", "receivedRadiation", "hospitaldischargeyear"])
def test_suspect_names(name):
    assert later_by_name(name)


@pytest.mark.parametrize(
    "name", ["prior_radiation", "history_of_relapse", "dose", "diagnosis_year", "glucose"]
)
def test_innocent_names(name):
    assert later_by_name(name) is None


@pytest.mark.parametrize(
    ("names", "codes"),
    [(["a", "b"] * 50, []), (["a", "b"] * 49, ["too-small"]), (["a"] * 97 + ["b"] * 3, ["too-uniform"])],
)
def test_small_and_uniform_cohorts_are_pointed_out(names, codes):
    assert [finding.code for finding in review(drugs(names))] == codes


def test_slips_and_punctuation_are_suggested_but_neighbouring_terms_are_not():
    common = [
        "anastrozole",
        "5-FU",
        "Stage IIA",
        "prednisone",
        "hypertension",
        "dose 2.5",
        "ER+",
        "tamoxifen",
    ]
    rare = ["anastrazole", "5 FU", "Stage IIB", "prednisolone", "hypotension", "dose 25", "ER-", "tamoxifne"]
    found = {(each.spelling, each.meaning) for each in suggest_synonyms(drugs(common * 5 + rare))}
    assert found == {("anastrazole", "anastrozole"), ("5 FU", "5-FU"), ("tamoxifne", "tamoxifen")}
