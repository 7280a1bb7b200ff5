"""The paper's committee of five untuned classifiers, which vote by maximum probability."""

import warnings
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from treatwise.arrays import Array
from treatwise.planning.paper.caim import caim_cuts
from treatwise.planning.trajectories.courses import distinct_rows, one_hot

_NEIGHBOURS = 25


class Committee(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier. Inputs are discretised by CAIM, and the surest member answers for all.

    Members see one mark for each variable. Naive Bayes would count a second mark as fresh evidence, and
    then always be the surest.
    """

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, inputs: Annotated[Array, "row input"], classes: Annotated[Array, "row"]) -> Self:
        self.classes_ = np.unique(classes)
        self.cuts_ = [caim_cuts(column, classes) for column in inputs.T]
        self.starts_ = _variable_starts(self._intervals(inputs))
        self.members_ = [
            MultinomialNB(),
            MLPClassifier((16,), max_iter=30, learning_rate_init=0.01, random_state=self.random_state),
            RandomForestClassifier(50, min_samples_leaf=5, random_state=self.random_state),
            KNeighborsClassifier(min(_NEIGHBOURS, len(classes))),
            LogisticRegression(max_iter=300),
        ]
        marks = self._marks(inputs)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the network's epochs are a budget
            for member in self.members_:
                member.fit(marks, classes)
        return self

    def predict_proba(self, inputs: Annotated[Array, "row input"]) -> Annotated[Array, "row class"]:
        marks = self._marks(inputs)
        first, place = distinct_rows(marks)
        votes = np.array([member.predict_proba(marks[first]) for member in self.members_])
        return np.asarray(votes[votes.max(axis=2).argmax(axis=0), np.arange(len(first))][place])

    def predict(self, inputs: Annotated[Array, "row input"]) -> Annotated[Array, "row"]:
        return np.asarray(self.classes_[self.predict_proba(inputs).argmax(axis=1)])

    def _intervals(self, inputs: Array) -> Annotated[Array, "input row"]:
        return np.array([np.searchsorted(*each) for each in zip(self.cuts_, inputs.T, strict=True)])

    def _marks(self, inputs: Array) -> Annotated[Array, "row value"]:
        intervals, marks = self._intervals(inputs), []
        for start, end in pairwise([*self.starts_, len(intervals)]):
            value = (intervals[start:end].T * np.arange(1, end - start + 1)).max(axis=1)
            marks.append(one_hot(value, max(end - start, len(self.cuts_[start])) + 1))
        return np.hstack(marks) * 1.0


def _variable_starts(intervals: Annotated[Array, "input row"]) -> list[int]:
    """Each variable's first input. A run of yes-or-no inputs that exclude each other is one variable."""
    starts, marked = [0], intervals[0]
    for place, each in enumerate(intervals[1:], start=1):
        marked = marked + each
        if marked.max() > 1:
            starts.append(place)
            marked = each
    return starts
