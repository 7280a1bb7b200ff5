"""Whether a unit, such as a site, chose a label more or less often than its patients' probabilities allow.

A unit's count is a sum of unequal Bernoulli trials, whose tail is found by the saddlepoint approximation (the
modified signed root of the deviance of a shift in its log-odds). That is scaled for patients' repeated
decisions, and for overdispersion after Spiegelhalter's funnel plots, and held against a Bonferroni limit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import stdtrit

from treatwise.arrays import Array
from treatwise.practice.models.decoder import logit, sigmoid

FEWEST_UNITS = 10
"""With fewer, one unit that stands out cannot be told from overdispersion, and none is estimated."""
_STEP, _LIMIT = 0.25, 9.0
"""Decisions whose log-odds are this close are taken together, which bounds the work."""
_WINSORISED, _WINSORISED_VARIANCE = 0.1, 0.678
"""The share pulled in at each end, and the variance that this leaves a standard normal."""


@dataclass(frozen=True, eq=False)
class Funnel:
    """Each unit's count, and the counts beyond which it is flagged. `spread` is between units, in log-odds."""

    observed: Annotated[Array, "unit"]
    expected: Annotated[Array, "unit"]
    low: Annotated[Array, "unit"]
    high: Annotated[Array, "unit"]
    spread: float

    @property
    def side(self) -> Annotated[Array, "unit"]:
        """1 above the limits, −1 below them, and 0 within."""
        return (self.observed > self.high).astype(int) - (self.observed < self.low)


@dataclass(frozen=True, eq=False)
class _Trials:
    """How many of each unit's decisions have each log-odds."""

    counts: Annotated[Array, "unit bin"]
    logits: Annotated[Array, "unit bin"]

    def moments(self, shift: Annotated[Array, "unit"]) -> tuple[Array, Array]:
        chance = sigmoid(self.logits + shift[:, None])
        return (self.counts * chance).sum(axis=1), (self.counts * chance * (1 - chance)).sum(axis=1)

    def root(self, shift: Annotated[Array, "unit"]) -> Annotated[Array, "unit"]:
        """The normal deviate, r* = r + log(u / r) / r, of the count that is expected under `shift`."""
        mean, variance = self.moments(shift)
        cumulant = np.logaddexp(0, self.logits + shift[:, None]) - np.logaddexp(0, self.logits)
        size = np.sqrt(np.maximum(2 * (shift * mean - (self.counts * cumulant).sum(axis=1)), 1e-12))
        correction = np.log(np.abs(shift) * np.sqrt(variance) / size + 1e-12) / np.maximum(size, 1)
        return np.asarray(np.sign(shift) * np.maximum(size + correction, 0))

    def shift_to(self, count: Annotated[Array, "unit"]) -> Annotated[Array, "unit"]:
        return _solved(lambda shift: self.moments(shift)[0], count)


def funnel(
    chosen: Annotated[Array, "decision"],
    probability: Annotated[Array, "decision"],
    patient: Annotated[Array, "decision"],
    unit: Annotated[Array, "decision"],
    tested: Annotated[Array, "unit"],
    alpha: float,
) -> Funnel:
    """Limits that the `tested` units, if all alike, cross with a chance of `alpha` in all. Each patient has one unit.

    Probabilities are first shifted to the observed total, so that a unit is compared with the others.
    """
    units = len(tested)
    logits = logit(probability.astype(float).clip(sigmoid(np.array(-_LIMIT)), sigmoid(np.array(_LIMIT))))
    bins = int(2 * _LIMIT / _STEP) + 2
    cell = unit * bins + np.round((logits + _LIMIT) / _STEP).astype(int)
    counts, sums = (np.bincount(cell, each, units * bins).reshape(units, bins) for each in (None, logits))
    means = sums / np.maximum(counts, 1)
    observed, decisions = np.bincount(unit, chosen, units), counts.sum(axis=1)
    centre = _Trials(counts.reshape(1, -1), means.reshape(1, -1)).shift_to(observed.sum(keepdims=True))
    trials = _Trials(counts, means + centre)
    expected, variance = trials.moments(np.zeros(units))
    shift = trials.shift_to(np.minimum(np.maximum(observed, 0.5), decisions - 0.5))

    design = _design_effects(chosen, sigmoid(logits + centre + shift[unit]), patient, unit, units)
    scale = design * np.maximum(1 - variance / variance.sum(), 1e-3)
    information = variance / design
    telling = tested & (information >= 1)
    between = _between((trials.root(shift) / np.sqrt(scale))[telling], information[telling])
    inflation = 1 + between * information
    # The variance between units is itself estimated, so limits are Student's, by Satterthwaite's freedom.
    freedom = _WINSORISED_VARIANCE * max(telling.sum() - 1, 1) / np.maximum(1 - 1 / inflation, 1e-3) ** 2
    limit = -stdtrit(freedom, alpha / (2 * max(tested.sum(), 1))) * np.sqrt(scale * inflation)
    low, high = (trials.moments(_solved(trials.root, side * limit))[0] for side in (-1, 1))
    low, high = (
        np.where(tested & (low > 0.5), low, 0),
        np.where(tested & (high < decisions - 0.5), high, decisions),
    )
    return Funnel(observed, expected, low, high, float(np.sqrt(between)))


def _solved(rising: Callable[[Array], Array], target: Array) -> Array:
    """The shifts at which a rising function meets its `target`, by bisection."""
    shift = np.zeros(len(target))
    for step in 8.0 / 2.0 ** np.arange(22):
        shift += step * np.where(rising(shift) < target, 1, -1)
    return shift


def _design_effects(chosen: Array, fitted: Array, patient: Array, unit: Array, units: int) -> Array:
    """How much patients' repeated choices add to each unit's variance: its own share, or everyone's if larger.

    Without its own, one patient who was given a rare drug many times would flag a small unit.
    """
    residual, variance = chosen - fitted, np.bincount(unit, fitted * (1 - fitted), units) + 1e-9
    covariance = np.bincount(unit, residual * (np.bincount(patient, residual)[patient] - residual), units)
    return np.asarray(1 + np.maximum(covariance / variance, max(covariance.sum() / variance.sum(), 0)))


def _between(deviates: Array, information: Array) -> float:
    """The variance of the units' log-odds, if their winsorised deviates vary by two standard errors too much."""
    if len(deviates) < FEWEST_UNITS:
        return 0.0
    pulled = deviates.clip(*np.quantile(deviates, [_WINSORISED, 1 - _WINSORISED]))
    excess = np.mean(pulled**2) / _WINSORISED_VARIANCE - 1
    return float(excess / information.mean()) if excess > 2 * np.sqrt(2 / len(deviates)) else 0.0
