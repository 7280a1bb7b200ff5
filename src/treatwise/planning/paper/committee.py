"""The paper's committee of five untuned classifiers, which vote by maximum probability."""

import warnings
from typing import Annotated, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from treatwise.arrays import Array
from treatwise.planning.courses import one_hot
from treatwise.planning.paper.caim import caim_cuts
from treatwise.planning.paper.states import distinct_rows

_NEIGHBOURS = 25


class Committee(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier. Inputs are discretised by CAIM, and the surest member answers for all."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, inputs: Annotated[Array, "row input"], classes: Annotated[Array, "row"]) -> Self:
        self.classes_ = np.unique(classes)
        self.cuts_ = [caim_cuts(column, classes) for column in inputs.T]
        self.members_ = [
            BernoulliNB(),
            MLPClassifier((16,), max_iter=30, learning_rate_init=0.01, random_state=self.random_state),
            RandomForestClassifier(50, min_samples_leaf=5, random_state=self.random_state),
            KNeighborsClassifier(min(_NEIGHBOURS, len(classes))),
            LogisticRegression(max_iter=300),
        ]
        intervals = self._intervals(inputs)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the network's epochs are a budget
            for member in self.members_:
                member.fit(intervals, classes)
        return self

    def predict_proba(self, inputs: Annotated[Array, "row input"]) -> Annotated[Array, "row class"]:
        intervals = self._intervals(inputs)
        first, place = distinct_rows(intervals)
        votes = np.array([member.predict_proba(intervals[first]) for member in self.members_])
        return np.asarray(votes[votes.max(axis=2).argmax(axis=0), np.arange(len(first))][place])

    def predict(self, inputs: Annotated[Array, "row input"]) -> Annotated[Array, "row"]:
        return np.asarray(self.classes_[self.predict_proba(inputs).argmax(axis=1)])

    def _intervals(self, inputs: Array) -> Array:
        columns = zip(inputs.T, self.cuts_, strict=True)
        return (
            np.hstack([one_hot(np.searchsorted(cuts, each), len(cuts) + 1) for each, cuts in columns]) * 1.0
        )
