"""Forecasts of each score from the rows before it, with 90% intervals."""

from bisect import bisect_left
from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.trajectories.courses import Courses
from treatwise.planning.trajectories.schedule import Layout

COVERAGE = 0.9
Z_90 = NormalDist().inv_cdf((1 + COVERAGE) / 2)

_PER_BAND = 200
_MOST_BANDS = 10


@dataclass(frozen=True, eq=False)
class Forecasts:
    """A row for each score after intake. `patient` is a place in the records; `time` is on their clock."""

    patient: Annotated[Array, "score"]
    time: Annotated[Array, "score"]
    observed: Annotated[Array, "score"]
    mean: Annotated[Array, "score"]
    low: Annotated[Array, "score"]
    high: Annotated[Array, "score"]


@dataclass(frozen=True, eq=False)
class Bands:
    """How many SDs the interval reaches `below` and `above` a forecast, for forecasts `at` these scores.

    Errors are seldom normal, least of all near the ends of a scale, so the reach is learned.
    """

    at: Annotated[Array, "band"]
    below: Annotated[Array, "band"]
    above: Annotated[Array, "band"]

    def around(self, mean: Array, sd: Array, limits: tuple[float, float]) -> tuple[Array, Array]:
        low, high = (mean + sd * np.interp(mean, self.at, reach) for reach in (-self.below, self.above))
        return np.clip(low, *limits), np.clip(high, *limits)


def learn_bands(courses: Courses, expected: Array, variance: Array, limits: tuple[float, float]) -> Bands:
    """Quantiles of the errors in bands of the forecast, taken at the level that covers 90% in all."""
    scored = courses.outcomes
    mean, sd, score = expected[scored], np.sqrt(variance[scored]), courses.score[scored]
    if len(score) < _PER_BAND:
        # So few errors understate those of new patients, and say little about their shape.
        reach = np.full(
            1, Z_90 * np.sqrt(1 + 10 / len(score)) * max(np.sqrt((((score - mean) / sd) ** 2).mean()), 1)
        )
        return Bands(np.zeros(1), reach, reach)
    groups = np.array_split(np.argsort(mean, kind="stable"), min(len(score) // _PER_BAND, _MOST_BANDS))
    tails = np.linspace(0.01, 0.25, 49)
    errors = (score - mean) / sd
    below = np.maximum([-np.quantile(errors[group], tails) for group in groups], 0)
    above = np.maximum([np.quantile(errors[group], 1 - tails) for group in groups], 0)
    at = np.array([mean[group].mean() for group in groups])
    candidates = [Bands(at, *reach) for reach in zip(below.T, above.T, strict=True)]

    def covers(bands: Bands) -> bool:
        low, high = bands.around(mean, sd, limits)
        return bool(((low <= score) & (score <= high)).mean() >= COVERAGE + 10 / len(score))

    return candidates[max(bisect_left(candidates, True, key=lambda bands: not covers(bands)) - 1, 0)]


def forecast_scores(
    layout: Layout, expected: Array, before: Array, error: float, bands: Bands, limits: tuple[float, float]
) -> Forecasts:
    """`expected` and `before` are the mean and variance of severity on arriving at each [patient, visit].

    A score is forecast as one of the visit that it counts towards, from any earlier ones of that visit too.
    """
    scores, visits = layout.scores, layout.courses.visits
    cell = (scores.patient, layout.score_visit)
    first_visit = scores.patient.astype(np.int64) * visits
    visit_start = np.searchsorted(first_visit + layout.score_visit, first_visit + cell[1])
    new_time = (np.diff(scores.patient, prepend=-1) != 0) | (np.diff(scores.time, prepend=np.nan) != 0)
    time_start = np.maximum.accumulate(np.where(new_time, np.arange(len(scores)), 0))
    running = np.append(0, scores.value.cumsum())
    count, total = time_start - visit_start, running[time_start] - running[visit_start]
    variance = before[cell] * error / (error + count * before[cell])
    mean = expected[cell] + variance / error * (total - count * expected[cell])
    low, high = bands.around(mean, np.sqrt(variance + error), limits)
    later = scores.time > layout.schedule.intake[scores.patient]
    return Forecasts(*(each[later] for each in (scores.patient, scores.time, scores.value, mean, low, high)))
