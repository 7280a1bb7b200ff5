"""What a policy would have given, estimated from episodes that followed usual care.

Every estimator gives each patient a score, `V₀ + Σₜ wₜ (rₜ + Vₜ₊₁ − Qₜ)`, whose mean is the estimate and
whose spread gives its interval. They differ in the weights `w` and in where Q comes from.

Importance weights multiplied over a course collapse after a few visits. The doubly robust weights therefore
replace the product so far by its regression on the present state (a marginal density ratio), multiply by
this visit's ratio alone, and are then balanced on the terms of Q. Q is fitted on the other parts' patients,
and the weights on this part's alone, so a policy gets no credit for the noise that it was learned from.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.evidence.plan.regression import Regression, predict
from treatwise.parallel import run_all


@dataclass(frozen=True, eq=False)
class Episodes:
    """Recorded courses. A decision is `due` at a patient's first visits, with no gaps.

    `action` is -1 where none was due or care was ended. `reward` is all that followed an action up to the
    next decision, or to the end if there was none. Patients of one `part` share a policy that was learned
    without them.
    """

    state: Annotated[Array, "patient visit feature"]
    due: Annotated[Array, "patient visit"]
    action: Annotated[Array, "patient visit"]
    reward: Annotated[Array, "patient visit measure"]
    part: Annotated[Array, "patient"]
    actions: int


@dataclass(frozen=True, eq=False)
class Target:
    """A policy at the recorded decisions.

    `chances` are those of each treatment, and leave out the chance of ending care, whose stated value times
    that chance is `settled`. `ratio` is the recorded action's chance under the policy over its chance under
    usual care.
    """

    chances: Annotated[Array, "patient visit action"]
    ratio: Annotated[Array, "patient visit"]
    settled: Annotated[Array, "patient visit measure"]


@dataclass(frozen=True, eq=False)
class Scores:
    """One estimator's score for each patient, with the weights and one-step residuals behind it."""

    values: Annotated[Array, "patient measure"]
    weights: Annotated[Array, "patient visit"]
    residuals: Annotated[Array, "patient visit measure"]

    @classmethod
    def of(cls, start: Annotated[Array, "patient measure"], weights: Array, residuals: Array) -> "Scores":
        return cls(start + np.einsum("pv,pvm->pm", weights, residuals), weights, residuals)


def regression_scores(episodes: Episodes, targets: Mapping[str, Target]) -> dict[str, tuple[Scores, Scores]]:
    """Each target's doubly robust scores and its fitted-Q scores, which use no propensities."""
    patients, visits = episodes.due.shape
    start = {name: np.zeros_like(episodes.reward[:, 0]) for name in targets}
    residuals = {name: np.zeros_like(episodes.reward) for name in targets}
    weights = {name: np.zeros((2, patients, visits)) for name in targets}

    def score(part: int) -> None:
        held = episodes.part == part
        training, held_out = _regressions(episodes, ~held), _regressions(episodes, held)
        marginals = [
            Regression.on(episodes.state[held & due, visit]) for visit, due in enumerate(episodes.due.T)
        ]
        for name, target in targets.items():
            value, errors = _fitted_q(episodes, target, training, ~held)
            start[name][held], residuals[name][held] = value[held], errors[held]
            weights[name][0, held] = _weights(episodes, target, held, held_out, marginals)[held]
            weights[name][1, held] = _weights(episodes, target, held, held_out, None)[held]

    run_all(score, np.unique(episodes.part))
    return {
        name: (
            Scores.of(start[name], robust, residuals[name]),
            Scores.of(start[name], plain, residuals[name]),
        )
        for name, (robust, plain) in weights.items()
    }


def importance_scores(episodes: Episodes, target: Target) -> Scores | None:
    """Per-decision weighted importance sampling; None if at some visit nobody had followed the policy.

    Q is a weighted mean at each visit, which adds nothing to the estimate and makes the scores its
    linearisation.
    """
    treated = episodes.action >= 0
    going_on = target.chances.sum(-1) * episodes.due
    weights = np.zeros(treated.shape)
    carried = np.ones(len(treated))
    for visit in range(treated.shape[1]):
        mass = carried @ going_on[:, visit]
        carried = carried * target.ratio[:, visit] * treated[:, visit]
        if mass > 0 and not carried.any():
            return None
        weights[:, visit] = carried = carried * mass / (carried.sum() or 1)
    residuals = np.zeros_like(episodes.reward)
    value = np.zeros_like(episodes.reward[:, 0])
    for visit in reversed(range(treated.shape[1])):
        followed = episodes.reward[:, visit] + value
        mean = weights[:, visit] @ followed / (weights[:, visit].sum() or 1)
        residuals[:, visit] = followed - mean
        value = going_on[:, visit, None] * mean + target.settled[:, visit]
    return Scores.of(value, weights, residuals)


def _regressions(episodes: Episodes, patients: Array) -> list[Regression]:
    """For each visit, the regression on those of `patients` who were treated at it."""
    rows = patients[:, None] & (episodes.action >= 0)
    return [
        Regression.on(episodes.state[at, visit], episodes.action[at, visit], episodes.actions)
        for visit, at in enumerate(rows.T)
    ]


def _fitted_q(
    episodes: Episodes, target: Target, regressions: list[Regression], training: Array
) -> tuple[Annotated[Array, "patient measure"], Annotated[Array, "patient visit measure"]]:
    """Sequential regression from the last visit back: everyone's value at intake, and their residuals."""
    residuals = np.zeros_like(episodes.reward)
    value = np.zeros_like(episodes.reward[:, 0])
    for visit, regression in reversed(list(enumerate(regressions))):
        due, action = episodes.due[:, visit], episodes.action[:, visit]
        followed = episodes.reward[:, visit] + value
        coefficients = regression.fit(followed[training & (action >= 0)])
        held = ~training & (action >= 0)
        taken = np.eye(episodes.actions)[action[held]]
        residuals[held, visit] = followed[held] - predict(episodes.state[held, visit], coefficients, taken)
        value = target.settled[:, visit].copy()
        value[due] += predict(episodes.state[due, visit], coefficients, target.chances[due, visit])
    return value, residuals


def _weights(
    episodes: Episodes,
    target: Target,
    held: Array,
    regressions: list[Regression],
    marginals: list[Regression] | None,
) -> Annotated[Array, "patient visit"]:
    """Weights that make the `held` patients' recorded steps stand for those that the policy would take.

    Each visit's depend on nothing later. Without `marginals` they are those implied by regression alone.
    Propensity weights are capped at the square root of the number of patients; balancing makes up the rest.
    """
    weights = np.zeros(episodes.due.shape)
    carried = np.ones(len(held))
    for visit, regression in enumerate(regressions):
        due = held & episodes.due[:, visit]
        state, treated = episodes.state[due, visit], episodes.action[due, visit] >= 0
        first = np.ones(len(state))
        if marginals is not None:
            density = np.maximum(state @ marginals[visit].fit(carried[due, None])[0, :, 0], 0)
            first = np.minimum(density * target.ratio[due, visit], np.sqrt(len(held)))
        totals = (target.chances[due, visit] * carried[due, None]).T @ state
        weights[np.flatnonzero(due)[treated], visit] = regression.balance(first[treated], totals)
        carried = weights[:, visit]
    return weights
