"""Whether a unit, such as a site, chose a label more or less often than its patients' probabilities allow.

A unit's count is a sum of unequal Bernoulli trials, whose tail is found by the saddlepoint approximation (the
modified signed root of the deviance of a shift in its log-odds). That is scaled for patients' repeated
decisions, and for overdispersion after Spiegelhalter's funnel plots, and held against a Bonferroni limit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import stdtrit

from treatwise.arrays import Array
from treatwise.practice.models.decoder import logit, sigmoid

FEWEST_UNITS = 10
"""With fewer, one unit that stands out cannot be told from overdispersion, and none is estimated."""
_CLEAR = 3.0
"""Standard errors of excess variance. `benchmarks/variation.py` shows the trade: power against false flags."""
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
    """Cells of decisions that share a unit and their log-odds."""

    units: int
    unit: Annotated[Array, "cell"]
    counts: Annotated[Array, "cell"]
    logits: Annotated[Array, "cell"]

    def total(self, values: Annotated[Array, "cell"] | float) -> Annotated[Array, "unit"]:
        return np.bincount(self.unit, self.counts * values, self.units)

    def moments(self, shift: Annotated[Array, "unit"]) -> tuple[Array, Array]:
        chance = sigmoid(self.logits + shift[self.unit])
        return self.total(chance), self.total(chance * (1 - chance))

    def root(self, shift: Annotated[Array, "unit"]) -> Annotated[Array, "unit"]:
        """The normal deviate, r* = r + log(u / r) / r, of the count that is expected under `shift`."""
        mean, variance = self.moments(shift)
        cumulant = self.total(np.log1p(sigmoid(self.logits) * np.expm1(shift)[self.unit]))
        size = np.sqrt(np.maximum(2 * (shift * mean - cumulant), 1e-12))
        correction = np.log(np.abs(shift) * np.sqrt(variance) / size + 1e-12) / np.maximum(size, 1)
        return np.asarray(np.sign(shift) * np.maximum(size + correction, 0))

    def shift_to(self, count: Annotated[Array, "unit"]) -> Annotated[Array, "unit"]:
        return _solved(lambda shift: self.moments(shift)[0], count)


@dataclass(frozen=True, eq=False)
class Use:
    """One label's use by each unit. If the units are alike, `deviates` are standard normal."""

    trials: _Trials
    tested: Annotated[Array, "unit"]
    observed: Annotated[Array, "unit"]
    expected: Annotated[Array, "unit"]
    deviates: Annotated[Array, "unit"]
    scale: Annotated[Array, "unit"]
    information: Annotated[Array, "unit"]

    @property
    def telling(self) -> Annotated[Array, "unit"]:
        """The units with enough decisions in doubt to say anything of overdispersion."""
        return np.asarray(self.tested & (self.information >= 1))


def measure_use(
    chosen: Annotated[Array, "decision"],
    probability: Annotated[Array, "decision"],
    patient: Annotated[Array, "decision"],
    unit: Annotated[Array, "decision"],
    tested: Annotated[Array, "unit"],
) -> Use:
    """Each patient has one unit. Probabilities are shifted to the observed total, so units face each other."""
    units, bins = len(tested), int(2 * _LIMIT / _STEP) + 2
    logits = logit(probability.astype(float).clip(1e-9, 1 - 1e-9)).clip(-_LIMIT, _LIMIT)
    cell = unit * bins + np.round((logits + _LIMIT) / _STEP).astype(int)
    cells = np.flatnonzero(np.bincount(cell))
    counts = np.bincount(cell)[cells]
    means, observed = np.bincount(cell, logits)[cells] / counts, np.bincount(unit, chosen, units)
    centre = _Trials(1, 0 * cells, counts, means).shift_to(observed.sum(keepdims=True))
    trials = _Trials(units, cells // bins, counts, means + centre)
    expected, variance = trials.moments(np.zeros(units))
    shift = trials.shift_to(np.minimum(np.maximum(observed, 0.5), trials.total(1) - 0.5))
    design = _design_effects(chosen, sigmoid(logits + centre + shift[unit]), patient, unit, units)
    scale = design * np.maximum(1 - variance / variance.sum(), 1e-3)
    return Use(
        trials, tested, observed, expected, trials.root(shift) / np.sqrt(scale), scale, variance / design
    )


def funnels(uses: Sequence[Use], alpha: float) -> list[Funnel]:
    """Limits that the tested units, if all alike, cross with a chance of `alpha` in all labels together.

    A label's share of `alpha` follows its information, so that many rare labels cost the common ones little.
    """
    weights = np.array([each.information[each.tested].sum() for each in uses]) + 1e-9
    shares = alpha * weights / weights.sum()
    return [_funnel(*each) for each in zip(uses, _overdispersion(uses), shares, strict=True)]


def _funnel(use: Use, between: float, alpha: float) -> Funnel:
    trials, inflation = use.trials, 1 + between * use.information
    # The variance between units is itself estimated, so limits are Student's, by Satterthwaite's freedom.
    freedom = _WINSORISED_VARIANCE * max(use.telling.sum() - 1, 1) / np.maximum(1 - 1 / inflation, 1e-3) ** 2
    limit = -stdtrit(freedom, alpha / (2 * max(use.tested.sum(), 1))) * np.sqrt(use.scale * inflation)
    low, high = (trials.moments(_solved(trials.root, side * limit))[0] for side in (-1, 1))
    decisions = trials.total(1)
    low = np.where(use.tested & (low > 0.5), low, 0)
    high = np.where(use.tested & (high < decisions - 0.5), high, decisions)
    return Funnel(use.observed, use.expected, low, high, float(np.sqrt(between)))


def _solved(rising: Callable[[Array], Array], target: Array) -> Array:
    """The shifts at which a rising function meets its `target`, by bisection."""
    shift = np.zeros(len(target))
    for step in 8.0 / 2.0 ** np.arange(18):
        shift += step * np.where(rising(shift) < target, 1, -1)
    return shift


def _design_effects(chosen: Array, fitted: Array, patient: Array, unit: Array, units: int) -> Array:
    """How much patients' repeated choices add to each unit's variance: its own share, or everyone's if larger.

    Without its own, one patient who was given a rare drug many times would flag a small unit.
    """
    residual, variance = chosen - fitted, np.bincount(unit, fitted * (1 - fitted), units) + 1e-9
    covariance = np.bincount(unit, residual * (np.bincount(patient, residual)[patient] - residual), units)
    return np.asarray(1 + np.maximum(covariance / variance, max(covariance.sum() / variance.sum(), 0)))


def _overdispersion(uses: Sequence[Use]) -> Annotated[Array, "label"]:
    """The variance of the units' log-odds, from the excess in their winsorised deviates.

    Estimating it costs power, so it is 0 unless the label's own excess is clear, or that of all labels together.
    Then a label's is raised towards the typical label's, by one standard error at most.
    """
    between, error, evidence = np.full((3, len(uses)), np.nan)
    for place, use in enumerate(uses):
        if len(deviates := use.deviates[use.telling]) >= FEWEST_UNITS:
            pulled = deviates.clip(*np.quantile(deviates, [_WINSORISED, 1 - _WINSORISED]))
            excess = np.mean(pulled**2) / _WINSORISED_VARIANCE - 1
            information, noise = use.information[use.telling].mean(), np.sqrt(2 / len(deviates))
            between[place], error[place] = (
                max(excess, 0) / information,
                max(1 + excess, 1) * noise / information,
            )
            evidence[place] = excess / noise
    told = ~np.isnan(evidence)
    # Labels come in pairs that mirror or accompany each other, so two count as one.
    if told.any() and evidence[told].mean() * np.sqrt(max(told.sum() / 2, 1)) > _CLEAR:
        return np.asarray(np.fmax(between, np.fmin(np.median(between[told]), between + error)))
    return np.where(evidence > _CLEAR, between, 0)
