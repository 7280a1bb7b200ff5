"""Fitting the dynamics by the errors of their own forecasts.

Every forecast is conditioned on all that the clinician knew when choosing, so a treatment is not blamed for
the scores that prompted it. The fit alternates between the regression, by generalised least squares about the
current beliefs, and the variances, by maximum likelihood.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.problem.utility import NetBenefit
from treatwise.planning.regression.shrinkage import Family, shrink
from treatwise.planning.statespace.adherence import learn_adherence
from treatwise.planning.statespace.dropout import fit_dropout
from treatwise.planning.statespace.dynamics import Dynamics, Track
from treatwise.planning.statespace.kalman import SEVERITY, own_drift, step
from treatwise.planning.statespace.linear_model import (
    SHARED,
    BayesianLinearModel,
    Columns,
    change_columns,
    course_columns,
    effect_columns,
    learn_basis,
    leaving_columns,
)
from treatwise.planning.statespace.subgroups import with_subgroups
from treatwise.planning.statespace.terms import learn_terms
from treatwise.planning.statespace.variances import first_guess, fit_noise, forecast_errors, learn_unevenness
from treatwise.planning.trajectories.courses import Courses, batches, carried

EXPLORED_VISITS = 200_000
_LEAVING_VISITS = 500_000
_FADING_STEPS = 2
_MOST_PLAIN = 150
_MOST_MODIFIERS = 150
_MOST_SEARCHED = 200
"""With more terms than these, a model keeps those that go most with the change of score, or with an effect on it."""


@dataclass(frozen=True)
class Quadratic:
    """A quadratic log-likelihood of coefficients b: gradient·b - b·gram·b / 2."""

    gram: Annotated[Array, "column column"]
    gradient: Annotated[Array, "column"]


def fit_dynamics(utility: NetBenefit, courses: Courses) -> Dynamics:
    """The variances and subgroups are found on a sample of a large cohort; the effects use everyone."""
    some = courses.sample(EXPLORED_VISITS)
    treatments = np.array(sorted(utility.treatments, key=lambda each: utility.actions[each]))
    terms, scores = learn_terms(some, utility.outcome.sign), courses.score[courses.scored]
    predictive, modifying = _strengths(terms.of(some), some, treatments)
    varying, given = _strongest(modifying, _MOST_MODIFIERS // (2 * len(treatments))), len(terms)
    plain = sorted({*varying, *_strongest(predictive, _MOST_PLAIN)})
    searched = terms.fact[[0, *_strongest(np.maximum(predictive, modifying), _MOST_SEARCHED)], 0]
    adherence = learn_adherence(terms.of(some), some)

    def columns(dynamics: Dynamics | None = None, passing: bool = False) -> Columns:
        found = range(given, len(dynamics.terms) if dynamics else given)
        return change_columns(
            treatments, plain, varying, found, passing, adherence is not None, courses.signal is not None
        )

    dynamics = Dynamics(
        limits=utility.outcome.range,
        intake=float(np.nanmean(courses.first_score)),
        terms=terms,
        basis=learn_basis(scores, utility.outcome.sign, courses.visits),
        noise=first_guess(utility.outcome, some),
        change=_flat(columns(), courses),
        fading=0.0,
        leaving=_flat(leaving_columns(treatments, plain, varying), courses),
        log_odds=0,
        dropouts=0,
        adherence=adherence,
        unevenness=np.ones((2, 1)),
    )
    # A regression on severity would mistake the error of measurement for a pull towards the mean, and the
    # variances would then bend to suit it. So they are first fitted about the mean course alone.
    dynamics = _regress(dynamics, course_columns(), some)
    dynamics = fit_noise(dynamics, utility.outcome, some, responses=False)
    for last in (False, True):
        dynamics = _regress(dynamics, columns(dynamics), some)
        dynamics = fit_noise(dynamics, utility.outcome, some, responses=last)
        if not last:
            dynamics = _regress(dynamics, columns(dynamics), some)
        dynamics = replace(
            dynamics, unevenness=learn_unevenness(some, dynamics.track(some), utility.outcome.sign)
        )
        dynamics = _search(
            dynamics, some, treatments, searched, [0, *varying, *range(given, len(dynamics.terms))]
        )
    # The passing functions come last, so that they cannot stand in for the error of measurement.
    dynamics = _regress(dynamics, columns(dynamics, passing=True), some)
    dynamics = _regress(dynamics, columns(dynamics, passing=True), courses)
    return fit_dropout(dynamics, courses.sample(_LEAVING_VISITS))


def _strengths(terms: Array, courses: Courses, treatments: Array) -> tuple[Annotated[Array, "term"], Array]:
    """Each term's χ² with the next change of score, and its largest with that change under one treatment."""
    patient, visit = np.nonzero((courses.action[:, :-1] >= 0) & courses.scored[:, 1:])
    before = np.nan_to_num(
        carried(courses.score, courses.scored)[patient, visit], nan=float(np.nanmean(courses.score))
    )
    given = (courses.action[patient, visit][:, None] == treatments) * 1.0
    known, score = np.column_stack([given, before]), courses.score[patient, visit + 1]
    change = score - known @ np.linalg.lstsq(known, score)[0]
    products = np.column_stack([change, change[:, None] * (given - given.mean(axis=0))])
    sums = np.array([np.bincount(patient, each, len(courses)) for each in products.T])
    strength = (sums @ terms) ** 2 / (sums**2 @ terms**2 + 1e-300)
    return strength[0], strength[1:].max(axis=0)


def _strongest(strength: Annotated[Array, "term"], most: int) -> list[int]:
    return sorted((1 + np.argsort(-strength[1:], kind="stable")[:most]).tolist())


def _flat(columns: Columns, courses: Courses) -> BayesianLinearModel:
    return BayesianLinearModel(
        columns, len(courses.actions), np.zeros(len(columns)), np.zeros((len(columns),) * 2)
    )


def typical_innovation(dynamics: Dynamics) -> float:
    return float(np.sqrt(dynamics.noise.error + 2 * dynamics.noise.process_variance))


def _regress(dynamics: Dynamics, columns: Columns, courses: Courses) -> Dynamics:
    evidence = change_evidence(dynamics, columns, courses, courses.scored)
    unit, fading, effects = typical_innovation(dynamics), dynamics.fading, np.zeros(len(columns))
    # An effect need not last as severity does. The share that fades multiplies every effect, so it is fitted
    # by Gauss-Newton steps, as one more coefficient.
    for _ in range(_FADING_STEPS if columns.next_visit.any() else 1):
        slope = -columns.next_visit @ effects
        design = np.column_stack([columns.fading_by(fading), slope / unit])
        gradient = design.T @ (evidence.gradient + evidence.gram @ slope * fading)
        fitted, covariance = shrink(
            design.T @ evidence.gram @ design, gradient, np.append(columns.family, Family.EFFECT), unit
        )
        if effects.any():
            fading = float(np.clip(fitted[-1] / unit, -1, 1))
        effects = fitted[:-1]
    change = BayesianLinearModel(
        columns, len(courses.actions), columns.fading_by(fading) @ effects, design @ covariance @ design.T
    )
    return replace(dynamics, change=change, fading=fading)


def change_evidence(dynamics: Dynamics, columns: Columns, courses: Courses, counted: Array) -> Quadratic:
    """What the scores of the `counted` visits say about the coefficients of `columns`."""
    gram, gradient = np.zeros((len(columns),) * 2), np.zeros(len(columns))
    for batch in batches(courses):
        some = courses.take(batch)
        track = dynamics.track(some)
        errors = forecast_errors(
            dynamics, dynamics.noise, track.gains, some, track.beliefs.mean.T, 0 * track.change
        )
        variance = dynamics.innovation_variance(track)
        for visit, traces in _traces(dynamics, columns, some, track):
            scored = np.flatnonzero(counted[batch, visit])
            root = variance[visit, scored] ** -0.5
            rows = traces[:, scored] * root.astype(np.float32)
            gram += rows @ rows.T
            gradient += rows @ (errors[visit, scored] * root).astype(np.float32)
    return Quadratic(gram, gradient)


def _traces(
    dynamics: Dynamics, columns: Columns, courses: Courses, track: Track
) -> Iterator[tuple[int, Array]]:
    """How far each coefficient moves each visit's forecast, through the filter, as [column, patient]."""
    gain, terms = track.gains.gain.astype(np.float32), np.ascontiguousarray(track.terms.T, dtype=np.float32)
    state = np.zeros((gain.shape[1], len(columns), len(courses)), dtype=np.float32)
    for visit in range(1, courses.visits):
        action = courses.action[:, visit - 1]
        state[SEVERITY] *= dynamics.noise.persistence
        state[SEVERITY] += own_drift(state, action)
        state[SEVERITY] += columns.rows(action, terms, track.basis[visit - 1].astype(np.float32))
        yield visit, state[SEVERITY]
        step(state[:-1], 0, gain[visit, :-1])  # severity at intake has no bearing on forecasts


def _search(
    dynamics: Dynamics, courses: Courses, treatments: Array, searched: Array, known: list[int]
) -> Dynamics:
    track, effects = dynamics.track(courses), np.append(SHARED, treatments)
    columns = effect_columns(treatments)
    lasting = columns.fading_by(dynamics.fading)[:, : len(effects)].T
    innovations = np.nan_to_num(courses.score - track.beliefs.expected).T
    variance = dynamics.innovation_variance(track)
    error, weight = np.zeros((2, len(effects), len(courses)))
    for visit, traces in _traces(dynamics, columns, courses, track):
        traces = lasting @ traces
        weighted = traces * (courses.count[:, visit] > 0) / variance[visit]
        error += weighted * innovations[visit]
        weight += weighted * traces
    facts = dynamics.terms.facts(courses)
    return replace(
        dynamics, terms=with_subgroups(dynamics.terms, facts, searched, track.terms[:, known], error, weight)
    )
