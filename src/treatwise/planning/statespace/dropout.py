"""Drop-out: its chance after each visit, by logistic regression on the action, the belief and the patient."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.regression.shrinkage import shrink
from treatwise.planning.statespace.dynamics import Dynamics
from treatwise.planning.trajectories.courses import Courses, Ending, batches
from treatwise.practice.models.decoder import sigmoid

_UNIT = 2.0
_STEPS = 12


def drops(courses: Courses) -> Annotated[Array, "patient visit"]:
    leaves = np.arange(courses.visits) == courses.last[:, None]
    return np.asarray(leaves & (courses.ending == Ending.DROPPED)[:, None])


def at_risk(courses: Courses) -> Annotated[Array, "patient visit"]:
    """The visits after which a patient could have dropped out, and is known to have or not."""
    visit = np.arange(courses.visits)
    return np.asarray(((visit < courses.last[:, None]) | drops(courses)) & (visit < courses.visits - 2))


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


def fit_dropout(dynamics: Dynamics, courses: Courses) -> Dynamics:
    """Newton's method, shrinking at every step."""
    dropped = drops(courses)[at_risk(courses)]
    log_odds = float(np.log((dropped.sum() + 0.5) / ((~dropped).sum() + 0.5)))
    regression = dynamics.leaving
    if dropped.any():
        rows = np.hstack([_rows(dynamics, courses.take(batch)) for batch in batches(courses)])
        for _ in range(_STEPS):
            odds = regression.coefficients @ rows
            chance = sigmoid(log_odds + odds)
            scaled = rows * np.sqrt(chance * (1 - chance))
            gradient = rows @ (chance * (1 - chance) * odds + dropped - chance)
            coefficients, covariance = shrink(scaled @ scaled.T, gradient, regression.columns.family, _UNIT)
            move = coefficients - regression.coefficients
            # A whole step overshoots where a group's rate is many times the overall one.
            reach = np.abs(move @ rows).max()
            regression = replace(
                regression,
                coefficients=regression.coefficients + move / max(reach / 2, 1),
                covariance=covariance,
            )
            if reach < 0.1:
                break
    return replace(dynamics, leaving=regression, log_odds=log_odds, dropouts=int(dropped.sum()))
