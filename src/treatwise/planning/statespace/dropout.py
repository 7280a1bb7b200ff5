"""Drop-out: its chance after each visit, by logistic regression on the action, the belief and the patient."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.regression.logistic import fit_logistic, overall_log_odds
from treatwise.planning.statespace.dynamics import Dynamics
from treatwise.planning.trajectories.courses import Courses, at_risk, batches, drops
from treatwise.practice.models.decoder import sigmoid


def _rows(dynamics: Dynamics, courses: Courses) -> Annotated[Array, "column visit"]:
    """The design of the visits at risk."""
    track, (patient, visit) = dynamics.track(courses), np.nonzero(at_risk(courses))
    terms, basis = track.terms[patient].T, track.basis[visit, :, patient].T
    return dynamics.leaving.columns.rows(courses.action[patient, visit], terms, basis)


def leaving_chances(dynamics: Dynamics, courses: Courses) -> Annotated[Array, "patient visit"]:
    odds = [
        dynamics.leaving.coefficients @ _rows(dynamics, courses.take(batch)) for batch in batches(courses)
    ]
    chances = np.zeros(courses.action.shape)
    chances[at_risk(courses)] = sigmoid(dynamics.log_odds + np.concatenate(odds))
    return chances


@dataclass(frozen=True, eq=False)
class _Dense:
    rows: Annotated[Array, "column visit"]
    family: Annotated[Array, "column"]

    def gram(self, weights: Array) -> Array:
        scaled = self.rows * np.sqrt(weights)
        return np.asarray(scaled @ scaled.T)

    def moments(self, targets: Array) -> Array:
        return np.asarray(self.rows @ targets)

    def fitted(self, coefficients: Array) -> Array:
        return np.asarray(coefficients @ self.rows)


def fit_dropout(dynamics: Dynamics, courses: Courses) -> Dynamics:
    dropped, leaving = drops(courses)[at_risk(courses)], dynamics.leaving
    if dropped.any():
        rows = np.hstack([_rows(dynamics, courses.take(batch)) for batch in batches(courses)])
        coefficients, covariance = fit_logistic(_Dense(rows, leaving.columns.family), dropped)
        leaving = replace(leaving, coefficients=coefficients, covariance=covariance)
    return replace(dynamics, leaving=leaving, log_odds=overall_log_odds(dropped), dropouts=int(dropped.sum()))
