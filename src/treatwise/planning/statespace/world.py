"""The fitted dynamics as patient agents, who start from real intakes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.cohort import CohortModel
from treatwise.planning.simulation import DOSES, Response
from treatwise.planning.statespace.grid import Grid
from treatwise.planning.statespace.linear_model import ADHERENCE, EARLIER_SIGNAL, LASTING, PREVIOUS, SIGNAL
from treatwise.planning.trajectories.chart import Chart
from treatwise.planning.trajectories.courses import Courses, one_hot
from treatwise.practice.models.decoder import sigmoid
from treatwise.records.records import Column


@dataclass(frozen=True)
class FittedWorld:
    """`own` is each patient's hidden drift under each action, and `missed` their share of its doses.

    Events, and so their `signal`, and the `risks` of harm stay as they were at intake.
    """

    grid: Grid
    features: Mapping[str, Column]
    chart: Chart | None
    intake: Annotated[Array, "patient"]
    first_score: Annotated[Array, "patient"]
    terms: Annotated[Array, "patient term"]
    own: Annotated[Array, "action patient"]
    missed: Annotated[Array, "action patient"] | None
    signal: Annotated[Array, "action patient"]
    risks: Annotated[Array, "patient action harm"]

    @property
    def missing(self) -> float:
        return self.grid.experience.missing

    @cached_property
    def _personal(self) -> tuple[Array, Array]:
        dynamics = self.grid.dynamics
        return dynamics.change.personal(self.terms), dynamics.leaving.personal(self.terms)

    def respond(self, severity: Array, seen: Courses, action: Array, rng: np.random.Generator) -> Response:
        dynamics, utility, now = self.grid.dynamics, self.grid.utility, severity[:, -1]
        given = (action, np.arange(len(action)))
        personal, odds = (each[given] for each in self._personal)
        lasting = dynamics.basis.lasting(now, seen.visit).T
        basis = np.hstack([lasting, lasting @ self.grid.experience.foresight.T])
        change = (personal[:, :ADHERENCE] * basis).sum(axis=1) + self.own[given]
        change += (personal[:, PREVIOUS:] * one_hot(seen.previous[:, -1], len(seen.actions))).sum(axis=1)
        change += (personal[:, SIGNAL] + personal[:, EARLIER_SIGNAL] * (seen.visit > 0)) * self.signal[given]
        adherence = np.full(len(action), np.nan)
        if self.missed is not None and dynamics.adherence is not None:
            adherence = (rng.random((DOSES, len(action))) >= self.missed[given]).mean(axis=0)
            change += personal[:, ADHERENCE] * (adherence - 1 + dynamics.adherence.missed[action])
        change = np.where(np.isnan(utility.stated[action]), change, utility.stated[action])
        process_variance = (
            dynamics.noise.process_variance if seen.visit else dynamics.noise.first_process_variance
        )
        luck = scatter(now + change, process_variance, dynamics.limits, rng) - now - change
        leaving = sigmoid(dynamics.log_odds + (odds[:, :LASTING] * lasting).sum(axis=1))
        return Response(change, luck, leaving * (dynamics.dropouts > 0), adherence, self.risks[given[::-1]])

    def measure(self, severity: Array, rng: np.random.Generator) -> Array:
        dynamics = self.grid.dynamics
        score = scatter(severity, dynamics.noise.error, dynamics.limits, rng)
        if not (step := self.grid.experience.resolution):
            return score
        return np.clip(step * np.floor(score / step + rng.random(len(score))), *dynamics.limits)


def scatter(mean: Array, variance: float, limits: tuple[float, float], rng: np.random.Generator) -> Array:
    """Normal draws that are cut off at the ends of the scale, from centres moved so as to keep their mean."""
    sd = float(np.sqrt(variance))
    return np.clip(np.interp(mean, *_cut_means(sd, limits)) + sd * rng.standard_normal(len(mean)), *limits)


@lru_cache(maxsize=64)
def _cut_means(sd: float, limits: tuple[float, float]) -> tuple[Array, Array]:
    """The means of normals once they are cut off, and their centres."""
    centres = np.linspace(limits[0] - 4 * sd, limits[1] + 4 * sd, 400)
    errors = np.linspace(-4, 4, 81)
    density = np.exp(-(errors**2) / 2)
    return np.clip(centres[:, None] + sd * errors, *limits) @ density / density.sum(), centres


def fitted_world(cohort: CohortModel, courses: Courses, seed: int) -> FittedWorld:
    """Draw what is hidden about each patient, given their features and intake score."""
    dynamics, rng = cohort.dynamics, np.random.default_rng([seed, 3])
    shape = (len(courses.actions), len(courses))
    noise, now = dynamics.noise, cohort.at(courses.seen_at(0))
    track = now.track
    severity = scatter(
        track.beliefs.mean[:, 0],
        noise.intake * noise.error / (noise.intake + noise.error),
        dynamics.limits,
        rng,
    )
    own = rng.normal(0, np.sqrt(noise.trait), shape[1]) + rng.normal(0, np.sqrt(noise.response), shape)
    missed = None
    if dynamics.adherence is not None:
        between = max(dynamics.adherence.between, 1e-6)
        missed = dynamics.adherence.typical(track.terms).T * rng.gamma(1 / between, between, shape[1])
    return FittedWorld(
        cohort.grid,
        courses.features,
        courses.chart,
        severity,
        courses.score[:, 0],
        track.terms,
        own,
        missed,
        track.signal,
        now.risks,
    )
