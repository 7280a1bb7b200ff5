"""From what has been seen of a patient to the net benefit of each action, and the doubt about it."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.choice import LEAST_PATIENTS, Bar, Valuation, barred_by_rules
from treatwise.planning.courses import Courses
from treatwise.planning.device import in_batches
from treatwise.planning.dynamics import Track
from treatwise.planning.grid import Grid, GridProblem, Outlook, Stage
from treatwise.planning.rules import permitted
from treatwise.planning.solver import solve, steps_ahead
from treatwise.planning.surface import ADHERENCE, CONSTANT, LASTING, PREVIOUS
from treatwise.practice.decoder import sigmoid

_NEGLIGIBLE = 0.005
"""An effect of the previous action below this share of the scores' SD is left out of the look-ahead."""


@dataclass(frozen=True)
class Situation:
    """Patients at one visit. The doubts are covariances between actions, of change and of log-odds."""

    grid: Grid
    visit: int
    outlook: Outlook
    change_doubt: Annotated[Array, "patient action action"]
    odds_doubt: Annotated[Array, "patient action action"]

    def at_worths(self, patients: Annotated[Array, "case"], worth: Annotated[Array, "case"]) -> "Situation":
        """These patients, who may repeat, each at another worth of a point."""
        outlook = self.outlook.take(patients)._replace(worth=worth[:, None])
        return Situation(
            self.grid, self.visit, outlook, self.change_doubt[patients], self.odds_doubt[patients]
        )

    def value(self, stages: dict[int, Stage] | None = None) -> Valuation:
        """The doubt is that about the present action's effects, carried through the plan to first order."""
        objective = self.grid.objective
        steps = steps_ahead(objective.plan, self.visit, objective.plan.look_ahead)
        problem = GridProblem(self.grid, self.outlook, self.visit, steps, stages)
        later = _solve_in_batches(problem) if stages is None else solve(problem)
        options, leaving = problem.present(later), self.outlook.leaving
        by_change = options.by_change[:, :, 0].T * np.isnan(objective.stated)
        by_odds = (options.loss * leaving * (1 - leaving))[:, :, 0].T
        doubt = sum(
            slope[:, :, None] * slope[:, None] * each
            for slope, each in ((by_change, self.change_doubt), (by_odds, self.odds_doubt))
        )
        now = objective.discounts[self.visit]
        stake = self.outlook.worth[:, 0] * self.grid.counted_after[self.visit]
        return Valuation(options.value[:, :, 0].T / now, np.asarray(doubt) / now**2, stake / now)


def _solve_in_batches(problem: GridProblem) -> Array:
    return in_batches(
        lambda outlook: solve(replace(problem, outlook=outlook)),
        lambda patients: (problem.outlook.take(patients),),
        len(problem.outlook.worth),
        problem.grid.values,
    )


def is_well(grid: Grid, seen: Courses, track: Track) -> Annotated[Array, "patient"]:
    """Probably well by the belief, and well by the latest score too."""
    believed = grid.probably_well(track.beliefs.mean[:, -1], track.beliefs.sd[:, -1])
    return np.asarray(believed & (grid.wellness(seen.last_score) >= 0))


def barred(grid: Grid, seen: Courses, track: Track) -> Annotated[Array, "patient action"]:
    """Why the study's rules bar each action, as a Bar."""
    bars = barred_by_rules(grid.objective, seen, track.beliefs.mean[:, -1])
    unwell = ~is_well(grid, seen, track)[:, None] & grid.for_the_well
    return np.where((bars == Bar.NONE) & unwell, Bar.NOT_WELL, bars)


def situate(grid: Grid, seen: Courses, track: Track) -> Situation:
    dynamics, objective, actions = grid.dynamics, grid.objective, len(seen.actions)
    severity, shapes = track.beliefs.mean[:, -1:], track.shapes_by_action()
    personal, odds = track.personal[:actions], dynamics.leaving.personal(track.terms)[:actions]
    odds[:, :, CONSTANT] += dynamics.log_odds
    change = np.einsum("aps,asp->ap", personal, shapes) + track.own
    leaving = sigmoid(np.einsum("aps,asp->ap", odds, shapes)) * (dynamics.dropouts > 0)
    if objective.plan.stop is not None:
        leaving[objective.plan.stop] = 0

    drift = personal[:, :, :LASTING] + personal[:, :, LASTING:ADHERENCE] @ grid.experience.foresight
    drift[:, :, CONSTANT] += track.own + personal[:, :, ADHERENCE] * track.adherence
    carry = personal[:, :, PREVIOUS:].swapaxes(1, 2)[..., None].copy()
    stated = np.isfinite(objective.stated)
    change[stated], drift[stated], carry[stated] = objective.stated[stated, None], 0, 0
    drift[stated, :, CONSTANT] = objective.stated[stated, None]
    carried = dynamics.change.coefficients[dynamics.change.columns.shape >= PREVIOUS]
    if np.abs(carried).max() < _NEGLIGIBLE * dynamics.shapes.scale:
        carry = np.zeros((1, 1, 1, 1))

    outlook = Outlook(
        worth=np.full_like(severity, objective.plan.worth),
        severity=severity,
        intake=track.beliefs.intake[:, -1:],
        well=is_well(grid, seen, track)[:, None],
        next_severity=np.clip(severity + change[:, :, None], *objective.outcome.range),
        leaving=leaving[:, :, None],
        drift=drift,
        odds=np.ascontiguousarray(odds[:, :, :LASTING]),
        carry=carry,
        allowed=_allowed_later(grid, seen),
    )
    none = np.zeros((len(seen), actions, actions))
    odds_doubt = dynamics.leaving.doubt(track.terms, shapes) if dynamics.dropouts else none
    if seen.visit < objective.plan.visits - 2:
        # Taking an action now also brings whatever it carries over to the next visit.
        shapes[np.arange(actions), PREVIOUS + np.arange(actions)] += 1
    return Situation(grid, seen.visit, outlook, dynamics.change.doubt(track.terms, shapes), odds_doubt)


def _allowed_later(grid: Grid, seen: Courses) -> Annotated[Array, "step action previous patient level"]:
    objective, plan = grid.objective, grid.objective.plan
    visits = np.arange(seen.visit, plan.visits - 1).reshape(1, -1, 1, 1)
    previous = np.arange(len(plan.actions)).reshape(1, 1, -1, 1)
    holds = permitted(plan, seen.features, grid.levels.reshape(1, 1, 1, -1), visits, previous)
    known = (grid.experience.given >= LEAST_PATIENTS) | np.isfinite(objective.stated)
    usable = (known | (grid.experience.given == grid.experience.given.max())) & objective.within_risk
    return np.asarray((holds & usable).transpose(1, 4, 2, 0, 3))
