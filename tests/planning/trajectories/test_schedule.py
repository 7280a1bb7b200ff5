import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.planning.made import OUTCOME, demo_records, table, visits_study
from treatwise.demo.clinic import CLINICS
from treatwise.errors import TreatwiseError
from treatwise.planning.problem.utility import state_utility
from treatwise.planning.trajectories.courses import Ending
from treatwise.planning.trajectories.rows import check_therapies
from treatwise.planning.trajectories.schedule import lay_out, open_visits
from treatwise.records.read import read_records
from treatwise.study.load import parse_study

NAN = np.nan


def laid_out(rows, more=(), **plan):
    study, records = visits_study(rows, more, **plan)
    return lay_out(study.plan, records)


def test_rows_go_to_the_nearest_visit_and_a_treatment_lasts_over_a_missed_one():
    rows = [
        ("a", 100, 10, "therapy"),
        ("a", 109, 12, "therapy"),
        ("a", 118, 16, "medication"),
        ("a", 145, 20, "therapy"),
    ]
    layout = laid_out(rows)
    courses = layout.courses
    np.testing.assert_equal(courses.score[0], [10, 14, NAN, 20, NAN, NAN])
    np.testing.assert_equal(courses.latest[0], [10, 16, NAN, 20, NAN, NAN])
    np.testing.assert_equal(courses.time[0], [100, 118, NAN, 145, NAN, NAN])
    assert courses.action[0].tolist() == [0, 1, 1, 0, -1, -1]
    assert [(each.reason, each.rows) for each in layout.set_aside] == [
        ("treatment followed by another at the same visit", 1)
    ]


def test_a_score_taken_after_the_treatment_counts_towards_the_next_visit():
    courses = laid_out([("a", 0, 10, "therapy"), ("a", 3, 30, None)]).courses
    np.testing.assert_equal(courses.score[0, :2], [10, 30])


def test_ending_care_dropping_out_and_a_missed_last_score_are_three_things():
    def course(patient, visits):
        return [(patient, 14 * visit, 20, "therapy", 0) for visit in range(visits)]

    rows = [
        *course("a", 5),
        *course("b", 4),
        *course("c", 2),
        ("c", 28, 30, "end treatment", 0),
        ("c", 42, 9, None, 0),
    ]
    rows += [*course("d", 2), ("d", 28, 30, None, 1), *course("e", 2), ("e", 28, 30, "therapy", 1)]
    layout = laid_out(rows, ["ended"])
    assert layout.courses.ending.tolist() == [Ending.COMPLETED, Ending.DROPPED, *[Ending.ENDED] * 3]
    assert layout.courses.last.tolist() == [5, 3, 2, 2, 3]
    assert layout.courses.action[2:, :5].tolist() == [[0, 0, 2, -1, -1], [0, 0, 2, -1, -1], [0, 0, 0, 2, -1]]
    assert [(each.reason, each.rows) for each in layout.set_aside] == [("after care was ended", 1)]


def test_a_patient_who_is_not_yet_due_when_dated_records_close_has_not_dropped_out():
    rows = [
        ("a", "2024-01-01", 10, "therapy"),
        ("b", "2024-05-20", 10, "therapy"),
        ("b", "2024-06-03", 12, "therapy"),
    ]
    assert laid_out(rows).courses.ending.tolist() == [Ending.DROPPED, Ending.OPEN]


def test_two_treatments_at_one_time_are_unknown_and_reported():
    layout = laid_out([("a", 0, 10, "therapy"), ("a", 0, 12, "medication"), ("a", 14, 12, "therapy")])
    assert layout.courses.action[0, :2].tolist() == [-1, 0]
    assert layout.courses.score[0, 0] == 11
    assert "unknown_treatment" in {finding.code for finding in layout.findings}


@given(
    st.lists(
        st.tuples(
            st.sampled_from("ab"),
            st.integers(0, 110),
            st.none() | st.integers(0, 40),
            st.sampled_from([None, "therapy", "medication", "end treatment"]),
        ),
        max_size=25,
        unique_by=lambda row: row[:2],
    )
)
def test_every_row_is_used_or_counted_and_no_decision_sees_a_later_score(rows):
    rows = [("c", 0, 10, "therapy"), *rows]
    layout = laid_out(rows)
    courses = layout.courses
    aside = {
        source: sum(each.rows for each in layout.set_aside if each.source == source)
        for source in ("outcome", "plan")
    }
    assert courses.count.sum() + aside["outcome"] == sum(row[2] is not None for row in rows)
    assert courses.decided.sum() + aside["plan"] == sum(row[3] is not None for row in rows)
    assert not (layout.scores.time > courses.time[layout.scores.patient, layout.score_visit]).any()


def test_a_simulated_clinic_comes_back_from_its_tables():
    clinic = CLINICS["demo"]
    truth, courses = clinic.courses(150, 7), lay_out(clinic.plan, demo_records()).courses
    for name in ("score", "action", "decided", "last", "ending"):
        np.testing.assert_equal(getattr(courses, name), getattr(truth, name))


@pytest.mark.parametrize(
    ("last", "at", "expected"),
    [((12, None), None, (1, 16)), ((12, "therapy"), None, (2, 28)), ((12, None), 44.0, (3, 44))],
)
def test_the_open_visit(last, at, expected):
    study, records = visits_study([("a", 0, 10, "therapy"), ("a", 16, *last)])
    visit, time = open_visits(study.plan, records, lay_out(study.plan, records), at)
    assert (visit[0], time[0]) == expected


def test_costs_are_averaged_and_harms_estimated_where_the_study_states_none():
    rows = [
        (f"p{each}", 0, 10, "medication", 60 + 20 * (each % 2), "Nausea" if each < 20 else "none")
        for each in range(100)
    ]
    actions = {
        "therapy": {"cost": 95, "harms": {"nausea": {"cost": 50, "probability": 0.01}}},
        "medication": {"harms": {"nausea": {"cost": 200}}},
    }
    study, records = visits_study(rows, ["cost", "adverse_event"], actions=actions)
    utility = state_utility(study.outcome, study.plan, lay_out(study.plan, records).courses)
    np.testing.assert_allclose(utility.costs, [95, 70])
    np.testing.assert_allclose(utility.charges, [95.5, 70 + 0.2 * 200])


def test_adherence_in_percent_is_refused():
    with pytest.raises(TreatwiseError, match="from 0 to 1, not 80"):
        laid_out([("a", 0, 10, "therapy", 80)], ["adherence"])


def therapies_study(actions):
    tables = {
        "outcome": table(("patient", "time", "score"), [("a", visit, 10 + visit) for visit in range(5)]),
        "drug": table(("patient", "time", "name"), [("a", -9, "SSRI"), ("a", 1, "SSRI"), ("a", 2, "SSRI")]),
        "talk": table(("patient", "time"), [("a", 0), ("a", 2)]),
    }
    plan = {"visits": 6, "worth": 30, "actions": {name: {"cost": 1} | more for name, more in actions.items()}}
    study = parse_study(
        {"therapies": {"drug": {"one_of": ["name"]}, "talk": {}}, "outcome": OUTCOME, "plan": plan},
        tables=tables,
    )
    return study.plan, read_records(study)


def test_treatments_can_come_from_therapies():
    actions = {"talk": {}, "SSRI": {}, "both": {"therapies": ["talk", "SSRI"]}, "wait": {"therapies": []}}
    plan, records = therapies_study(actions)
    check_therapies(plan, records)
    layout = lay_out(plan, records)
    assert layout.courses.action[0, :4].tolist() == [0, 1, 2, 3]
    assert [each.reason for each in layout.set_aside] == ["treatment before intake"]


def test_an_action_made_of_an_unknown_therapy_is_refused():
    with pytest.raises(TreatwiseError, match="Did you mean 'talk'"):
        check_therapies(*therapies_study({"tallk": {}}))


@pytest.mark.parametrize(("leavers", "told"), [(0, True), (3, False), (20, True)])
def test_the_summary_gives_the_share_moved_and_hides_small_groups(leavers, told):
    rows = [(f"p{each}", day, 10, "therapy") for each in range(20) for day in (0, 14, 30, 42)]
    rows += [(f"q{each}", day, 10, "therapy") for each in range(leavers) for day in (0, 14)]
    study, records = visits_study(rows, visits=4)
    summary = lay_out(study.plan, records).findings[0].message
    assert summary.startswith(f"Of scores, {20 / len(rows):.0%} fell between the 4 visits")
    assert ("dropped out" in summary) == told
