from rich.console import Console

from tests.planning.made import changed, demo_patient, fitted, with_action
from treatwise.cli.plan_text import plan_text


def shown(planner, scores):
    console = Console(width=80)
    with console.capture() as captured:
        console.print(
            plan_text(planner.advise(demo_patient(scores))[0], planner.utility.plan, planner.utility.outcome)
        )
    return captured.get()


def test_the_plan_fits_a_terminal_and_markup_stays_text():
    planner = fitted("demo")
    text = shown(
        planner.with_plan(with_action(planner.utility.plan, "medication", only_if="sex = '[red]x'")),
        [20, 13],
    )
    assert "Plan at visit 1 of 7 after intake: therapy" in text
    assert "! The latest score is reliably worse" in text
    assert "sex = '[red]x'" in text
    assert "…" not in text
    assert "anxiety (yes) favours therapy over" in text


def test_costs_are_said_to_stop_at_the_look_ahead():
    planner = fitted("demo")
    near = planner.with_plan(changed(planner.utility.plan, look_ahead=2))
    assert "costs up to visit 3" in " ".join(shown(near, [20, 13]).split())
    assert "costs up to" not in " ".join(shown(planner, [20, 13]).split())


def test_a_finished_course_says_so_once():
    assert shown(fitted("demo"), [20] * 8).count("is past") == 1
