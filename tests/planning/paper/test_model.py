import numpy as np
import pytest
from sklearn.naive_bayes import CategoricalNB
from sklearn.tree import DecisionTreeClassifier

from tests.planning.made import changed
from treatwise.demo.clinic import CLINICS
from treatwise.errors import TreatwiseError
from treatwise.planning.fitting import fit_planner
from treatwise.planning.paper.caim import caim_cuts
from treatwise.planning.paper.committee import Committee
from treatwise.planning.paper.model import fit_paper
from treatwise.planning.paper.results import cpuc, discrimination
from treatwise.planning.paper.states import States
from treatwise.planning.simulation import Scenario, simulate

CLINIC = CLINICS["demo"]
COURSES, OTHERS = CLINIC.courses(3000), CLINIC.courses(1000, 1)


def paper(courses=COURSES, **settings):
    return fit_paper(CLINIC.objective.with_plan(changed(CLINIC.plan, paper=settings)), courses)


def test_states():
    changes = np.array([-4.5, -4, -1, -0.5, 0, 0.5, 1, 4, 4.5])
    assert States(5, 1, 4, 1).of(changes).tolist() == [0, 1, 1, 2, 2, 2, 3, 3, 4]
    assert States(3, 1, 4, 1).of(changes).tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_cost_per_unit_change():
    np.testing.assert_allclose(cpuc(np.array(300), 3, np.array([6, 1, 0, -2])), [50, 300, 400, 600])


def test_global_transitions_and_effects_are_those_counted():
    model, delta = paper(), COURSES.score - COURSES.score[:, :1]
    rows = (COURSES.action[:, :-1] == 1) & (delta[:, :-1] == 0) & np.isfinite(delta[:, 1:])
    after = delta[:, 1:][rows]
    counted = np.histogram(after, [-99, -4.5, -0.5, 0.5, 4.5, 99])[0] / len(after)
    np.testing.assert_allclose(model.counted[1, 2], counted, atol=0.002)
    np.testing.assert_allclose(
        [model.effect[1, 2], model.effect_sd[1, 2]], [after.mean(), after.std()], atol=0.01
    )


def test_first_order_transitions_remember_the_last_step_and_zeroth_do_not():
    first, zeroth = paper(transitions="first"), paper(transitions="zeroth")
    for model in (first, zeroth):
        np.testing.assert_allclose(model.counted.sum(axis=2), 1)
    next_step = first.counted.reshape(4, 5, 5, 5, 5).sum(axis=3)[0, 3] @ np.arange(5)
    assert next_step[4] < next_step[0] - 1  # a noisy jump is followed by a fall
    assert zeroth.counted.shape == (4, 5, 5)


def test_a_missed_score_moves_the_belief_by_the_transitions():
    model = paper()
    courses = COURSES.take(np.flatnonzero((COURSES.count[:, 1:3] == 0).all(axis=1) & (COURSES.last > 3))[:1])
    beliefs = model.beliefs(courses, model.transitions(courses))
    np.testing.assert_allclose(
        beliefs[0, 2], model.counted[courses.action[0, 0], 2] @ model.counted[courses.action[0, 1]]
    )


@pytest.mark.parametrize("classifier", ["logistic", "committee"])
def test_a_classifier_gives_each_patient_their_own_transitions(classifier):
    model = paper(COURSES.take(slice(1000)), classifier=classifier)
    transitions = model.transitions(OTHERS)
    assert transitions.shape == (1000, 4, 3, 3)
    improving, low = transitions[:, 0, 1, 2], OTHERS.score[:, 0] < 15
    assert improving[low].mean() > improving[~low].mean() + 0.1
    assert discrimination(model, OTHERS).auc > discrimination(paper(states=3), OTHERS).auc > 0.6


def test_the_committees_naive_bayes_counts_each_variable_once():
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=3000)
    state = np.where(rng.random(3000) < 0.5, classes, rng.integers(3, size=3000))
    flag = (rng.random(3000) < 0.3 + 0.2 * classes) * 1
    inputs, variables = np.column_stack([flag, np.eye(3)[state]]), np.column_stack([flag, state])
    committee = Committee().fit(inputs, classes)
    del committee.members_[1:]
    expected = CategoricalNB().fit(variables, classes).predict_proba(variables)
    np.testing.assert_allclose(committee.predict_proba(inputs), expected, atol=0.002)


def test_any_classifier_runs_but_saving_it_is_refused():
    planner = fit_planner(CLINIC, COURSES.take(slice(300)), classifier=DecisionTreeClassifier(max_depth=3))
    assert (planner.choose(OTHERS.seen_at(0).take(slice(20))).sum(axis=1) == 1).all()
    with pytest.raises(TreatwiseError, match="DecisionTreeClassifier cannot be saved"):
        planner.check_storable()


@pytest.mark.parametrize(("chance", "accepted"), [(np.nan, False), (0.4, False), (np.float32(1 / 3), True)])
def test_chances_that_are_not_chances_are_refused(chance, accepted):
    class Constant:
        def fit(self, inputs, classes):
            return self

        def predict_proba(self, inputs):
            return np.full((len(inputs), 3), chance)

    model = fit_paper(CLINIC.objective, OTHERS, Constant())
    if accepted:
        np.testing.assert_allclose(model.transitions(OTHERS), 1 / 3)
    else:
        with pytest.raises(TreatwiseError, match="do not sum to 1"):
            model.transitions(OTHERS)


@pytest.mark.parametrize("settings", [{"states": 3}, {"classifier": "logistic"}])
def test_weights_move_the_transitions_to_those_of_new_courses(settings):
    new = simulate(
        CLINIC.world(3000, 2), CLINIC.usual, CLINIC.objective, 2, Scenario(shifts=[-3, 0, 0, 0])
    ).courses
    model = paper(**settings)
    learned = model.learned(new, new.count > 0)
    before, after, refitted = (
        each.transitions(new).mean(axis=0)[0, 1] for each in (model, learned, paper(new, **settings))
    )
    assert np.abs(after - refitted).max() < 0.07 < 0.2 < np.abs(before - refitted).max()


def test_caim_finds_the_boundaries_between_classes():
    values = np.arange(30.0)
    assert caim_cuts(values, np.digitize(values, [8, 21])).tolist() == [7.5, 20.5]
    assert caim_cuts(np.ones(5), np.arange(5)).size == 0
