"""All the figures behind advice, for patients at one visit."""

from dataclasses import dataclass, replace
from functools import cache
from math import erf
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.policies.safe import Choice, Valuation, make_choice, usual_choice
from treatwise.planning.statespace.dynamics import Track
from treatwise.planning.statespace.forecasts import Z_90
from treatwise.planning.statespace.grid import LEVELS, Grid, Stage, locate
from treatwise.planning.statespace.kalman import SEVERITY, TRAIT, carry_covariance
from treatwise.planning.statespace.valuation import Situation, barred, situate
from treatwise.planning.trajectories.courses import Courses, one_hot

_PATHS = 48
_DRAWS = 1000
_FAR = 3.0 ** np.arange(1, 5)
_NEAR = np.linspace(0, 1, 9)[1:]


@dataclass(frozen=True)
class Band:
    mean: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Appraisal:
    """`valuation` is by the plan's own objective. A switch's action is -1 where there is no switch."""

    choice: Choice
    valuation: Valuation
    net_benefit: Annotated[Array, "patient action"]
    cost: Annotated[Array, "patient action"]
    course: Annotated[Band, "patient action later"]
    switch_worth: Annotated[Array, "patient side"]
    switch_action: Annotated[Array, "patient side"]


@cache
def _standard_draws(count: int, columns: int) -> Annotated[Array, "draw column"]:
    """Fixed, so that the same history always gets the same answer; in mirrored pairs, with unit variance."""
    half = np.random.default_rng(0).standard_normal((columns, count // 2)).T
    return np.asarray(np.vstack([half, -half]) / np.sqrt((half**2).mean(axis=0)))


def chance_best(valuation: Valuation, allowed: Array) -> Annotated[Array, "patient action"]:
    """The chance that each action has the highest value of those allowed."""
    scales, axes = np.linalg.eigh(valuation.covariance)
    root = (axes * np.sqrt(np.maximum(scales, 0))[:, None]) @ axes.swapaxes(1, 2)
    drawn = (
        np.where(allowed, valuation.value, -np.inf)[:, None]
        + _standard_draws(_DRAWS, allowed.shape[1]) @ root
    )
    return np.asarray(one_hot(drawn.argmax(axis=2), allowed.shape[1]).mean(axis=1) * allowed)


def believed(grid: Grid, track: Track) -> tuple[Band, Annotated[Array, "patient"]]:
    """Severity now, and the chance that it is well."""
    mean, sd, limits = track.beliefs.mean[:, -1], track.beliefs.sd[:, -1], grid.utility.outcome.range
    well = (1 + np.vectorize(erf)(grid.wellness(mean) / sd / np.sqrt(2))) / 2
    return Band(*(np.clip(mean + side * Z_90 * sd, *limits) for side in (0, -1, 1))), well


def appraise(grid: Grid, seen: Courses, track: Track, propensity: Array, following: bool) -> Appraisal:
    situation, stages = situate(grid, seen, track), dict[int, Stage]()
    valuation = situation.value(stages)
    usual = usual_choice(grid.utility, grid.experience, barred(grid, seen, track), propensity)
    choice = make_choice(grid.utility, valuation, usual)
    if following:
        choice = replace(choice, action=choice.usual)
    mean, cost = _follow(situation, stages)
    reach = Z_90 * _course_sd(situation, track, mean.shape[2])
    course = Band(*(np.clip(mean + side * reach, *grid.utility.outcome.range) for side in (0, -1, 1)))
    switch_worth, switch_action = np.zeros((len(seen), 2)), np.full((len(seen), 2), -1)
    if not following and len(some := choice.undecided):
        switch_worth[some], switch_action[some] = _switches(situation, choice, some)
    return Appraisal(choice, valuation, valuation.value, cost, course, switch_worth, switch_action)


def _switches(situation: Situation, choice: Choice, patients: Array) -> tuple[Array, Array]:
    """Replan at worths up to 81 times lower and higher, then finely within the first step that differs."""
    utility = situation.grid.utility

    def first_change(worths: Annotated[Array, "patient side rung"]) -> tuple[Array, Array]:
        cases = patients.repeat(worths[0].size)
        valuation = situation.at_worths(cases, worths.ravel()).value()
        actions = make_choice(utility, valuation, choice.take(cases)).action.reshape(worths.shape)
        differs = actions != choice.action[patients, None, None]
        rung = differs.argmax(axis=2)[:, :, None]
        changed = np.where(differs.any(axis=2), np.take_along_axis(actions, rung, axis=2)[:, :, 0], -1)
        return np.take_along_axis(worths, rung, axis=2)[:, :, 0], changed

    sides = np.array([[-1], [1]])
    far, _ = first_change(np.broadcast_to(utility.plan.worth * _FAR**sides, (len(patients), 2, len(_FAR))))
    return first_change(far[:, :, None] * _FAR[0] ** (sides * (_NEAR - 1)))


def _follow(
    situation: Situation, stages: dict[int, Stage]
) -> tuple[Annotated[Array, "patient action later"], Array]:
    """Mean severity and expected cost after each action, along paths of belief that follow the plan."""
    grid, outlook, visit = situation.grid, situation.outlook, situation.visit
    utility, stop = grid.utility, grid.utility.plan.stop
    luck = _standard_draws(_PATHS, utility.plan.visits)
    action = np.arange(len(utility.costs))[:, None, None]
    patient = np.arange(len(outlook.worth))[:, None]
    reached, ended, staying = outlook.next_severity, action == stop, 1 - outlook.leaving
    means, cost = [reached[:, :, 0]], utility.costs[action[:, :, 0]] + 0.0 * patient.T
    for step in sorted(stages):
        stage = stages[step]
        severity = reached + ~ended * grid.experience.spread[visit + step] * luck[:, visit + step]
        below, above = locate(grid.levels, severity)
        nearest, previous = np.clip(below + (above > 0.5), 0, LEVELS - 1), action
        action = _pick(stage.best, previous, patient, nearest)
        paid = ~ended * staying * np.append(utility.costs, 0)[action]
        cost += paid.mean(axis=2) * utility.discounts[step]
        ended = ended | (action == stop) | (action < 0)
        change = (1 - above) * stage.change[action, patient, below] + above * stage.change[
            action, patient, below + 1
        ]
        change += _pick(outlook.carry[..., 0], action, previous, patient)
        reached = np.clip(severity + np.where(ended, utility.plan.after_stop, change), *utility.outcome.range)
        staying = staying * (1 - _pick(stage.leaving, action, patient, nearest))
        means.append(reached.mean(axis=2))
    return np.transpose(means, (2, 1, 0)), cost.T


def _pick(table: Array, *places: Array) -> Array:
    """Index a table whose axes of length one are shared."""
    return np.asarray(
        table[tuple(place if size > 1 else 0 for place, size in zip(places, table.shape, strict=True))]
    )


def _course_sd(situation: Situation, track: Track, steps: int) -> Annotated[Array, "patient action later"]:
    """How unsure severity is at later visits, the fitted change's own error included."""
    utility, noise = situation.grid.utility, situation.grid.dynamics.noise
    patients, actions = situation.change_covariance.shape[:2]
    covariance = track.gains.covariance.repeat(actions, axis=2)
    covariance[TRAIT, TRAIT] += (
        np.einsum("paa->pa", situation.change_covariance) * np.isnan(utility.stated)
    ).ravel()
    action, variances = np.tile(np.arange(actions), patients), []
    for step in range(steps):
        carry_covariance(covariance, noise, action, situation.visit + step)
        variances.append(covariance[SEVERITY, SEVERITY].copy())
    return np.sqrt(np.transpose(variances)).reshape(patients, actions, steps)
