import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from pydantic import TypeAdapter

from tests.planning.made import changed, demo_patient, demo_records, fitted, with_action
from treatwise.demo.clinic import CLINICS
from treatwise.planning.fitting import fit_planner
from treatwise.planning.planner import Planner
from treatwise.planning.trajectories.schedule import lay_out


def advice(scores, planner=None, at=None, **patient):
    return (planner or fitted("demo")).advise(demo_patient(scores, **patient), at=at)[0]


def codes(given):
    return {flag.code for flag in given.flags}


def test_each_subgroup_is_advised_what_works_for_it():
    assert advice([12]).action == "therapy"
    assert advice([12], anxiety="no").action == "medication"
    assert advice([12], anxiety="no", chronic_pain="yes").action == "therapy and medication"


def test_an_option_has_its_figures_or_its_reason():
    given = advice([12, 15])
    allowed = [each for each in given.options if each.allowed]
    assert sum(each.chance_best for each in allowed) == pytest.approx(1)
    assert max(allowed, key=lambda each: each.net_benefit).action == given.action
    for option in allowed:
        assert [point.visit for point in option.course] == [2, 3, 4, 5, 6, 7]
        assert all(point.low < point.mean < point.high for point in option.course)
        assert 80 < option.cost < 6 * 115
    assert not given.options[3].allowed
    assert "probably well" in given.options[3].reason
    json.dumps(asdict(given), allow_nan=False)


def test_one_lucky_score_does_not_end_care_but_a_steady_recovery_does():
    assert not advice([12, 11, 12, 26]).options[3].allowed
    ending = advice([24, 29, 31, 32, 32])
    assert ending.action == "end treatment"
    assert ending.options[3].cost == 0
    assert "assumption" in ending.options[3].reason
    assert not advice([34, 36, 37, 36, 24]).options[3].allowed


def test_flags():
    assert not {flag.severity for flag in advice([15, 17, 19]).flags} & {"warning"}
    assert "reliable_worsening" in codes(advice([20, 18, 15]))
    assert "reliable_worsening" in codes(advice([12, 22, 16]))
    impossible = advice([30, 31, 0])
    assert "off_course" in codes(impossible)
    assert impossible.belief.mean < 22
    assert "stale_score" in codes(advice([15, None, None, None]))
    assert "unfamiliar_input" in codes(advice([15], region="moon"))
    assert "unknown_treatment" in codes(advice([15, 16], treatment="leeches"))


def test_a_score_after_the_end_of_the_course_is_flagged():
    assert "later_score" in codes(advice([30, 5], treatment="end treatment"))
    assert "later_score" in codes(advice([20] * 8 + [2]))
    assert "later_score" not in codes(advice([20] * 8))


def test_without_a_score_there_is_a_flag_and_a_condition_on_the_score_forbids():
    planner = fitted("demo")
    given = advice(
        [None], planner.with_plan(with_action(planner.utility.plan, "therapy", only_if="score < 99"))
    )
    assert [each.allowed for each in given.options] == [False, True, True, False]
    assert "no_score" in codes(given)


def test_there_is_no_action_after_the_last_decision_the_end_of_care_or_when_all_are_forbidden():
    plan = fitted("demo").utility.plan
    for name in plan.actions:
        plan = with_action(plan, name, only_if="age > 100")
    for given, code in (
        (advice([20] * 8), "course_complete"),
        (advice([30, 30], treatment="end treatment"), "care_ended"),
        (advice([30, 30], fitted("demo").with_plan(plan)), "no_action_allowed"),
    ):
        assert given.action is None
        assert code in codes(given)
        assert not any(each.allowed for each in given.options)
        json.dumps(asdict(given), allow_nan=False)


def test_at_a_time_its_score_counts_and_nothing_later_does():
    assert advice([12, 15, 30, 2], at=14) == advice([12, 15])
    assert advice([12, 15]) != advice([12, 19])


def test_the_previous_action_lasts_through_a_long_absence():
    planner = fitted("demo")
    planner = planner.with_plan(
        with_action(planner.utility.plan, "medication", only_if="previous_action IS NULL")
    )
    assert not advice([12, None], planner, at=56).options[1].allowed


def test_equal_treatments_are_called_a_tie():
    records = demo_records()
    planner = fitted("no-difference")
    assert np.mean(["near_tie" in codes(each) for each in planner.advise(records, at=0)]) > 0.9


def test_a_switch_is_what_the_plan_does_at_that_worth():
    planner, records, checked = fitted("demo"), demo_records(), 0
    for patient, given in enumerate(planner.advise(records, np.arange(25), at=33)):
        for switch in given.switches:
            beyond = switch.worth * (1.001 if switch.worth > 30 else 0.999)
            other = planner.with_plan(changed(planner.utility.plan, worth=beyond))
            assert (
                other.advise(records, np.array([patient]), at=33)[0].action == switch.action != given.action
            )
            checked += 1
    assert checked > 8


def test_usual_care_can_be_imposed():
    for given in fitted("demo").advise(demo_records(), at=0, follow_usual=True):
        assert (given.action, given.switches) == (given.usual_action, ())
        assert "usual_care" in codes(given)


def test_advice_is_the_same_alone_in_a_batch_as_a_policy_and_after_storage():
    planner, records, arrays = fitted("demo"), demo_records(), {}
    together = planner.advise(records, at=0)
    stored = TypeAdapter(Planner).validate_json(
        TypeAdapter(Planner).dump_json(planner, context=arrays), context=arrays
    )
    assert [stored.advise(records, np.array([each]), at=0)[0] for each in range(10)] == together[:10]
    chosen = planner.choose(lay_out(planner.utility.plan, records).courses.seen_at(0)).argmax(axis=1)
    assert [each.action for each in together] == [planner.utility.actions[each] for each in chosen]


@pytest.mark.parametrize("model", ["default", "paper"])
def test_warnings_are_those_of_the_advice(model):
    plan = changed(CLINICS["demo"].plan, model=model)
    for action in plan.actions:
        plan = with_action(plan, action, only_if="age < 55")
    courses = CLINICS["demo"].courses(200)
    planner = fit_planner(replace(CLINICS["demo"], plan=plan), courses, usual=fitted("demo").usual)
    records = demo_records(400)
    warnings = planner.warnings(records)
    assert warnings == [
        [flag for flag in each.flags if flag.severity == "warning"] for each in planner.advise(records)
    ]
    assert {flag.code for each in warnings for flag in each} >= {"no_action_allowed", "reliable_worsening"}
