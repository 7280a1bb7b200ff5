import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.records.studies import DRUGS, facts, read, reasons
from treatwise.records.merge import merge
from treatwise.records.posted import posted_rows
from treatwise.records.read import read_records
from treatwise.records.rules import as_known_at
from treatwise.study import parse_study

LISTINGS = st.sets(st.tuples(st.sampled_from("pq"), st.integers(-5, 30), st.sampled_from("ab")), min_size=1)
RULES = st.tuples(st.integers(1, 6), st.integers(1, 6))


def rows_of(listings):
    return [dict(zip(("patient", "time", "name"), each, strict=True)) for each in listings]


def study_with(listings, regimen, refill):
    settings = {
        "regimen": {"within": regimen},
        "therapies": {"d": {"any_of": ["name"], "refill_within": refill}},
    }
    return parse_study(settings, tables={"d": rows_of(listings)})


def by_hand(listings, regimen, refill):
    starts, opened = [], {}
    for patient, time, name in sorted(listings):
        if not any((patient, time - gap, name) in listings for gap in range(1, refill + 1)):
            if time > opened.get(patient, -np.inf) + regimen:
                opened[patient] = time
            starts.append((patient, opened[patient], f"d/name/{name}"))
    return sorted(starts)


@given(LISTINGS, RULES)
def test_regimens_and_refills_equal_a_walk_through_time(listings, rules):
    records = read_records(study_with(listings, *rules))
    expected = by_hand(listings, *rules)
    assert facts(records) == expected
    assert reasons(records).get(("d", "refill"), 0) == len(listings) - len(expected)


@given(LISTINGS, RULES, st.integers(0, 30))
def test_no_listing_from_a_time_on_changes_what_was_known_then(listings, rules, time):
    known = as_known_at(read_records(study_with(listings, *rules)), time)
    assert facts(known) == by_hand({each for each in listings if each[1] < time}, *rules)


@given(LISTINGS, LISTINGS, RULES)
def test_appending_equals_reading_everything_again(old, new, rules):
    study = study_with(old, *rules)
    records = read_records(study)
    merged = merge(records, posted_rows(study, records.schema, {"d": rows_of(new)}))
    assert set(facts(merged)) == set(by_hand(old | new, *rules))


def test_a_change_of_dose_is_no_refill_and_rare_drugs_are_not_refills_of_each_other(tmp_path):
    drugs = "patient,time,name,dose\n1,0,a,low\n1,5,a,low\n1,9,a,high\n2,0,a,low\n2,1,x,low\n2,2,y,low\n"
    records = read(tmp_path, DRUGS + 'one_of = ["dose"]\nrefill_within = 30\nrare_below = 2', drugs=drugs)
    assert [fact for fact in facts(records) if "name" in fact[2]] == [
        *[("1", time, "drug/name/a") for time in (0, 9)],
        ("2", 0, "drug/name/a"),
        *[("2", time, "drug/name/other") for time in (1, 2)],
    ]
