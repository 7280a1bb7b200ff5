import numpy as np
import pytest

from tests.planning.made import with_action
from treatwise.demo.clinic import CLINICS
from treatwise.errors import TreatwiseError
from treatwise.planning.problem.conditions import check_rules, permitted
from treatwise.planning.trajectories.courses import blank_courses
from treatwise.records.records import Column

FEATURES = {
    "Age": Column(np.array([30, 70, np.nan])),
    "home town": Column(np.array([0, 1, -1]), ("O'Hare", "secret")),
}


def plan(condition):
    return with_action(CLINICS["demo"].plan, "therapy", only_if=condition)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("age < 65", [True, False, False]),
        ("NOT age < 65", [False, True, False]),
        ("age IS NULL OR \"home town\" = 'O''Hare'", [True, False, True]),
        ("score > 15 AND visit = 2 -- a comment", [False, True, True]),
        ("previous_action <> 'medication'", [False, True, False]),
        ("false", [False, False, False]),
    ],
)
def test_a_condition_must_be_true_and_null_forbids(condition, expected):
    holds = permitted(
        plan(condition), FEATURES, np.array([10.0, 20, 30]), np.array([2]), np.array([-1, 0, 1])
    )
    assert np.broadcast_to(holds, (3, 4)).T.tolist() == [expected, *[[True] * 3] * 3]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("agee < 65", "Did you mean 'age'"),
        ("age <", "not a SQL expression"),
        ("true); SELECT (1", "not a SQL expression"),
        ("age > (SELECT count(*) FROM read_csv('patients.csv'))", "no query inside"),
        ("age > avg(age) OVER ()", "no query inside"),
        ("age > avg(age)", "cannot be worked out"),
        ('"home town"::INTEGER > 3', "cannot be worked out"),
    ],
)
def test_a_bad_condition_is_refused_without_quoting_a_cell(condition, message):
    with pytest.raises(TreatwiseError, match=message) as refusal:
        check_rules(plan(condition), blank_courses((), (), FEATURES, (3, 2)))
    assert "Hare" not in str(refusal.value)


def test_conditions_on_categories_alone_are_answered_for_each_patient():
    condition = "\"home town\" = 'secret' OR previous_action = 'medication' OR \"home town\" IS NULL"
    holds = permitted(plan(condition), FEATURES, np.zeros((1, 1)), np.zeros((1, 1)), np.array([[-1, 0, 1]]))
    assert holds[..., 0].tolist() == [[False, False, True], [True] * 3, [True] * 3]


def test_a_condition_that_calls_a_function_is_worked_out_afresh():
    chancy = plan('"home town" IS NULL AND random() < 0.5')
    assert len({permitted(chancy, FEATURES, *np.zeros((3, 1))).tobytes() for _ in range(40)}) == 2
