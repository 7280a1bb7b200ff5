"""Personal transitions: a classifier of the next state, asked about each patient's states and actions."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.planning.paper.states import States, steps_taken
from treatwise.planning.statespace.terms import Terms, learn_terms
from treatwise.planning.trajectories.courses import Courses, distinct_rows, one_hot

_MOST_VISITS = 40_000


class Classifier(Protocol):
    """Any classifier in scikit-learn's style. It is copied before it is fitted."""

    def fit(self, inputs: Any, classes: Any, /) -> Any: ...

    def predict_proba(self, inputs: Any, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class Linear:
    """A multinomial logistic regression, which a model file can hold."""

    weights: Annotated[Array, "class input"]
    offsets: Annotated[Array, "class"]
    kind: Literal["linear"] = "linear"

    def chances(self, inputs: Array) -> Annotated[Array, "row class"]:
        scores = inputs @ self.weights.T + self.offsets
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Foreign:
    """Any other classifier. Keeping it would take pickle, and it may hold patients' rows."""

    estimator: Any
    kind: Literal["foreign"] = "foreign"

    def chances(self, inputs: Array) -> Annotated[Array, "row class"]:
        chances = np.asarray(self.estimator.predict_proba(inputs), dtype=float)
        if not ((chances >= 0).all() and np.allclose(chances.sum(axis=1), 1, rtol=0, atol=1e-4)):
            raise TreatwiseError(
                f"{type(self.estimator).__name__} gave chances that are NaN, negative or do not sum to 1.",
                "Check its `predict_proba`.",
            )
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Personal:
    """`classes` are the states that the classifier has seen."""

    terms: Terms
    classes: Annotated[Array, "class"]
    classifier: Linear | Foreign

    def transitions(self, courses: Courses, states: int) -> Annotated[Array, "patient action state state"]:
        terms, actions = self.terms.of(courses), len(courses.actions)
        first, kind = distinct_rows(terms)
        patient, action, state = np.indices((len(first), actions, states)).reshape(3, -1)
        chances = np.zeros((len(patient), states))
        chances[:, self.classes] = self.classifier.chances(
            _inputs(terms[first][patient], action, actions, state, states)
        )
        return chances.reshape(len(first), actions, states, states)[kind]


def _inputs(
    terms: Array, action: Array, actions: int, state: Array, states: int
) -> Annotated[Array, "row input"]:
    return np.hstack([terms[:, 1:], one_hot(action, actions), one_hot(state, states)])


def fit_personal(classifier: Classifier | str, states: States, courses: Courses, seed: int) -> Personal:
    from sklearn.base import clone
    from sklearn.linear_model import LogisticRegression

    from treatwise.planning.paper.committee import Committee

    courses = courses.sample(_MOST_VISITS)
    terms, state = learn_terms(courses, states.sign), states.of(states.deltas(courses))
    before, after = steps_taken(courses)
    action, actions = courses.action[before], len(courses.actions)
    inputs = _inputs(terms.of(courses)[before[0]], action, actions, state[before], states.count)
    classes = np.unique(state[after])
    if len(classes) < 2:
        raise TreatwiseError("Every patient is always in the same state.", "Plan without a `classifier`.")
    named = {"logistic": LogisticRegression(max_iter=300), "committee": Committee(seed)}
    estimator = named[classifier] if isinstance(classifier, str) else clone(classifier, safe=False)
    estimator.fit(inputs, state[after])
    if type(estimator) is not LogisticRegression:
        return Personal(terms, classes, Foreign(estimator))
    # With two classes there is one row of coefficients, for the second against the first.
    spare = len(classes) - len(estimator.intercept_)
    return Personal(
        terms,
        classes,
        Linear(np.pad(estimator.coef_, ((spare, 0), (0, 0))), np.pad(estimator.intercept_, (spare, 0))),
    )
