"""From what has been seen of a patient to the net benefit of each action, and the doubt about it."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from treatwise.arrays import Array, runs
from treatwise.planning.policies.safe import LEAST_PATIENTS, Bar, Valuation, barred_by_rules
from treatwise.planning.problem.conditions import permitted
from treatwise.planning.problem.solver import solve, steps_ahead
from treatwise.planning.statespace.dynamics import Track
from treatwise.planning.statespace.grid import Grid, GridProblem, Outlook, Stage
from treatwise.planning.statespace.linear_model import ADHERENCE, CONSTANT, LASTING, PREVIOUS
from treatwise.planning.trajectories.courses import Courses
from treatwise.practice.models.decoder import sigmoid

_CACHED_VALUES = 120_000
_NEGLIGIBLE = 0.005
"""An effect of the previous action below this share of the scores' SD is left out of the look-ahead."""


@dataclass(frozen=True)
class Situation:
    """Patients at one visit. The doubts are covariances between actions, of change and of log-odds."""

    grid: Grid
    visit: int
    outlook: Outlook
    change_covariance: Annotated[Array, "patient action action"]
    odds_covariance: Annotated[Array, "patient action action"]

    def at_worths(self, patients: Annotated[Array, "case"], worth: Annotated[Array, "case"]) -> "Situation":
        """These patients, who may repeat, each at another worth of a point."""
        outlook = self.outlook.take(patients)._replace(worth=worth[:, None])
        return Situation(
            self.grid, self.visit, outlook, self.change_covariance[patients], self.odds_covariance[patients]
        )

    def value(self, stages: dict[int, Stage] | None = None) -> Valuation:
        """The doubt is that about the present action's effects, carried through the plan to first order."""
        utility = self.grid.utility
        steps = steps_ahead(utility.plan, self.visit, utility.plan.look_ahead)
        problem = GridProblem(self.grid, self.outlook, self.visit, steps, stages)
        later = _solve_in_batches(problem) if stages is None else solve(problem)
        options, leaving = problem.present(later), self.outlook.leaving
        by_change = options.by_change[:, :, 0].T * np.isnan(utility.stated)
        by_odds = (options.loss * leaving * (1 - leaving))[:, :, 0].T
        covariance = sum(
            slope[:, :, None] * slope[:, None] * each
            for slope, each in ((by_change, self.change_covariance), (by_odds, self.odds_covariance))
        )
        now = utility.discounts[self.visit]
        stake = self.outlook.worth[:, 0] * self.grid.counted_after[self.visit]
        return Valuation(options.value[:, :, 0].T / now, np.asarray(covariance) / now**2, stake / now)


def _solve_in_batches(problem: GridProblem) -> Array:
    batches = runs(len(problem.outlook.worth), _CACHED_VALUES // problem.grid.values)
    return np.concatenate(
        [solve(replace(problem, outlook=problem.outlook.take(each))) for each in batches], axis=-2
    )


def is_well(grid: Grid, seen: Courses, track: Track) -> Annotated[Array, "patient"]:
    """Probably well by the belief, and well by the latest score too."""
    believed = grid.probably_well(track.beliefs.mean[:, -1], track.beliefs.sd[:, -1])
    return np.asarray(believed & (grid.wellness(seen.last_score) >= 0))


def barred(grid: Grid, seen: Courses, track: Track) -> Annotated[Array, "patient action"]:
    """Why the study's rules bar each action, as a Bar."""
    bars = barred_by_rules(grid.utility, seen, track.beliefs.mean[:, -1])
    unwell = ~is_well(grid, seen, track)[:, None] & grid.for_the_well
    return np.where((bars == Bar.NONE) & unwell, Bar.NOT_WELL, bars)


def situate(grid: Grid, seen: Courses, track: Track) -> Situation:
    dynamics, utility, actions = grid.dynamics, grid.utility, len(seen.actions)
    severity, basis = track.beliefs.mean[:, -1:], track.basis_by_action()
    personal, odds = track.personal[:actions], dynamics.leaving.personal(track.terms)[:actions]
    odds[:, :, CONSTANT] += dynamics.log_odds
    change = np.einsum("aps,asp->ap", personal, basis) + track.own
    leaving = sigmoid(np.einsum("aps,asp->ap", odds, basis)) * (dynamics.dropouts > 0)
    if utility.plan.stop is not None:
        leaving[utility.plan.stop] = 0

    drift = personal[:, :, :LASTING] + personal[:, :, LASTING:ADHERENCE] @ grid.experience.foresight
    drift[:, :, CONSTANT] += track.own + personal[:, :, ADHERENCE] * track.adherence
    carry = personal[:, :, PREVIOUS:].swapaxes(1, 2)[..., None].copy()
    stated = np.isfinite(utility.stated)
    change[stated], drift[stated], carry[stated] = utility.stated[stated, None], 0, 0
    drift[stated, :, CONSTANT] = utility.stated[stated, None]
    carried = dynamics.change.coefficients[dynamics.change.columns.function >= PREVIOUS]
    if np.abs(carried).max() < _NEGLIGIBLE * dynamics.basis.scale:
        carry = np.zeros((1, 1, 1, 1))

    outlook = Outlook(
        worth=np.full_like(severity, utility.plan.worth),
        severity=severity,
        intake=track.beliefs.intake[:, -1:],
        well=is_well(grid, seen, track)[:, None],
        next_severity=np.clip(severity + change[:, :, None], *utility.outcome.range),
        leaving=leaving[:, :, None],
        drift=drift,
        odds=np.ascontiguousarray(odds[:, :, :LASTING]),
        carry=carry,
        allowed=_allowed_later(grid, seen),
    )
    none = np.zeros((len(seen), actions, actions))
    odds_covariance = (
        dynamics.leaving.predictive_covariance(track.terms, basis) if dynamics.dropouts else none
    )
    if seen.visit < utility.plan.visits - 2:
        # Taking an action now also brings whatever it carries over to the next visit.
        basis[np.arange(actions), PREVIOUS + np.arange(actions)] += 1
    return Situation(
        grid, seen.visit, outlook, dynamics.change.predictive_covariance(track.terms, basis), odds_covariance
    )


def _allowed_later(grid: Grid, seen: Courses) -> Annotated[Array, "step action previous patient level"]:
    utility, plan = grid.utility, grid.utility.plan
    visits = np.arange(seen.visit, plan.visits - 1).reshape(1, -1, 1, 1)
    previous = np.arange(len(plan.actions)).reshape(1, 1, -1, 1)
    holds = permitted(plan, seen.features, grid.levels.reshape(1, 1, 1, -1), visits, previous)
    known = (grid.experience.given >= LEAST_PATIENTS) | np.isfinite(utility.stated)
    usable = (known | (grid.experience.given == grid.experience.given.max())) & utility.within_risk
    return np.asarray((holds & usable).transpose(1, 4, 2, 0, 3))
