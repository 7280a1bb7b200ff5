"""Lines of therapy, against answers worked out from the documented rules."""

from math import inf

import pytest

from tests.records.studies import facts, read, reasons
from treatwise.errors import TreatwiseError
from treatwise.practice.pathways.exposures import therapy_exposures
from treatwise.practice.pathways.lines import Rules, find_lines

STUDY = '[therapies.drug]\nsource = "drugs.csv"\nany_of = ["name"]\nend = "stop"\n'


def lines(folder, given, study=STUDY, **rules):
    """`given` is "name start end" for each row, with no end if it is missing."""
    rows = "".join("P," + ",".join([*each.split(), ""][:3]) + "\n" for each in given.split(","))
    exposures = therapy_exposures(read(folder, study, drugs="patient,name,time,stop\n" + rows), None)
    found = dict(find_lines(exposures, Rules(**rules))).get(0, [])
    return [(exposures.spell(line.treatments), line.start, line.end) for line in found]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("A 0 100, B 100 200", [("A", 0, 100), ("B", 100, 200)]),
        ("A 0 100, B 71 200", [("A", 0, 71), ("B", 71, 200)]),
        ("A 0 100, B 70 200", [("A", 0, 70), ("A + B", 70, 100), ("B", 100, 200)]),
        ("A 0 200, B 50 120", [("A", 0, 50), ("A + B", 50, 120), ("A", 120, 200)]),
        ("A 0 100, B 10 110", [("A + B", 10, 100)]),
        ("A 0 200, B 50 60", [("A", 0, 200)]),
        ("A 0 21, B 0 21", [("A + B", 0, 21)]),
        ("A 0 0, B 0 0, C 5 5", [("A + B", 0, 0), ("C", 5, 5)]),
        ("A 0 300, B 0 200, C 100 200", [("A + B", 0, 100), ("A + B + C", 100, 200), ("A", 200, 300)]),
        ("A 0 50, A 0 90", [("A", 0, 90)]),
        ("A 0, B 100", [("A", 0, 100), ("B", 100, inf)]),
        ("A 0, B 10, C 100 150", [("A + B", 10, 100), ("C", 100, 150)]),
        ("A 0, B 0, A 90", [("A + B", 0, 90), ("A", 90, inf)]),
        ("A 0 -5, B 60 90", [("A", 0, 60), ("B", 60, 90)]),
    ],
)
def test_overlaps_switches_and_missing_ends(tmp_path, given, expected):
    assert lines(tmp_path, given) == expected


def test_a_gap_ends_an_era_and_the_filter_says_which_lines_count(tmp_path):
    given = "A 0 30, A 60 90, A 121 160, B 200 240, A 300 340"
    every = [("A", 0, 90), ("A", 121, 160), ("B", 200, 240), ("A", 300, 340)]
    assert lines(tmp_path, given, filter_treatments="all") == every
    assert lines(tmp_path, given) == [("A", 0, 160), *every[2:]]
    assert lines(tmp_path, given, filter_treatments="first") == [("A", 0, 160), every[2]]
    assert lines(tmp_path, given, min_era_duration=40) == every[2:]


def test_refills_and_regimens_leave_exposures_as_they_were_listed(tmp_path):
    study = STUDY + "refill_within = 60\n[regimen]\nwithin = 45\n"
    assert lines(tmp_path, "A 0 30, A 30 80, B 40 80", study) == [("A", 0, 40), ("A + B", 40, 80)]


def test_ends_change_no_history(tmp_path):
    drugs = "patient,name,time,stop\nP,A,0,50\nP,A,0,90\nP,B,10,\n"
    ended, plain = (read(tmp_path, each, drugs=drugs) for each in (STUDY, STUDY.replace('end = "stop"', "")))
    assert (facts(ended), ended.codes, reasons(ended)) == (facts(plain), plain.codes, reasons(plain))


def test_durations_in_place_of_dates_are_refused(tmp_path):
    with pytest.raises(TreatwiseError, match="not a duration"):
        lines(tmp_path, "A 2020-01-01 30")
