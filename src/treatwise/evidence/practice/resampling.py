"""Intervals from resampling patients: every figure is computed once, then again under random weights.

The weights are the Bayesian bootstrap's (exponential, one per patient), so no resample loses a label's
last positive. All figures share the same weights, which makes every difference between models paired.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.estimate import Z_95, Estimate, wilson
from treatwise.evidence.practice.metrics import areas_under, label_areas

RESAMPLES = 500
_MOST_UNITS = 2000
_MOST_THRESHOLDS = 64
_DENSE_FROM = 80_000

Draws = Annotated[Array, "2+resample"]
"""A figure, its known bias, and its resampled values, centred on it. Sums and differences of draws are draws."""


@dataclass(frozen=True, eq=False)
class Resampler:
    """A decision's weight is that of its `unit`: its patient or, in a large cohort, a batch of patients."""

    unit: Annotated[Array, "decision"]
    weights: Annotated[Array, "unit resample"]

    def take(self, rows: Array) -> "Resampler":
        return replace(self, unit=self.unit[rows])

    def mean(self, values: Annotated[Array, "decision"], counts: Array | None = None) -> Draws:
        """The mean of the values that are not NaN or, given `counts`, the ratio of the two sums."""
        counts = ~np.isnan(values) if counts is None else counts
        sums = np.stack(
            [np.bincount(self.unit, each, len(self.weights)) for each in (np.nan_to_num(values), counts)]
        )
        total, count = sums.astype(np.float32) @ self.weights
        return self._centred(sums[0].sum() / sums[1].sum(), total / count)

    def share(self, hits: Array, counts: Array | None = None) -> Estimate:
        """The proportion of `hits` among the decisions, or among `counts`."""
        return proportion(
            self.mean(hits.astype(float), counts), len(hits) if counts is None else counts.sum()
        )

    def areas(self, probability: Array, chosen: Array) -> Annotated[Array, "2 2+resample"]:
        """One label's AUROC and AUPRC. The ranking is sorted once, and only its weights change."""
        from scipy.sparse import coo_array

        rung, rungs = _rungs(probability, chosen)
        cells = coo_array((np.ones(len(rung), np.float32), (rung, self.unit)), (rungs, len(self.weights)))
        counts = (cells.toarray() if len(rung) > _DENSE_FROM else cells) @ self.weights
        biases = (0.0, _self_credit(rung // 3, chosen, self.unit))
        return np.stack([*map(self._centred, label_areas(probability, chosen), areas_under(counts), biases)])

    def _centred(self, figure: float, resampled: Array, bias: float = 0.0) -> Draws:
        spread = self._widening * (resampled - resampled.mean(dtype=float))
        return np.append([figure, bias], figure + spread)

    @cached_property
    def _widening(self) -> float:
        """What makes the interval of a mean of few patients as wide as Student's."""
        from scipy.special import stdtrit

        units = max(2, int(np.count_nonzero(np.bincount(self.unit))))
        return float(stdtrit(units - 1, 0.975) / Z_95 * np.sqrt((units + 1) / (units - 1)))


def _rungs(probability: Array, chosen: Array) -> tuple[Annotated[Array, "decision"], int]:
    """Where each cell is counted for `areas_under`, and how many rungs there are.

    Of many positives only some set a threshold, and cells between two thresholds count as tied.
    """
    thresholds = np.unique(probability[chosen])[::-1]
    coarse = len(thresholds) > _MOST_THRESHOLDS
    if coarse:
        thresholds = thresholds[np.linspace(0, len(thresholds) - 1, _MOST_THRESHOLDS).round().astype(int)]
    # With so few thresholds, comparing with each is several times faster than a binary search.
    step = np.zeros(len(probability), np.uint8)
    for threshold in thresholds:
        step += (probability < threshold).view(np.uint8)
    tied = step < len(thresholds) if coarse else np.append(thresholds, np.nan)[step] == probability
    return 3 * step.astype(np.int32) + tied + chosen, 3 * len(thresholds) + 1


def _self_credit(step: Annotated[Array, "decision"], chosen: Array, unit: Array) -> float:
    """The upward bias of average precision, which counts each positive in the precision at its own rank.

    Precision among the other units' cells has none. It matters with few positives, and most for a mean over
    labels, which sheds their noise but keeps their bias. `step` is how many thresholds a cell lies below.
    """
    steps = _MOST_THRESHOLDS + 1
    keys = unit * steps + step
    positives = np.sort(keys[chosen])
    at = positives % steps

    def reaching(cells: Array) -> tuple[Array, Array]:
        """At each positive, how many of the sorted `cells` rank as high: in all, and in other units."""
        everyone = np.bincount(cells % steps, minlength=steps).cumsum()[at]
        own = np.searchsorted(cells, positives, "right") - np.searchsorted(cells, positives - at)
        return everyone, everyone - own

    (hits, other_hits), (ranked, others) = reaching(positives), reaching(np.sort(keys))
    return float(np.mean((hits / ranked - other_hits / np.maximum(others, 1)) * (others > 0)))


def resampler_for(patient: Annotated[Array, "decision"], seed: int) -> Resampler:
    rng = np.random.default_rng(seed)
    patients, place = np.unique(patient, return_inverse=True)
    units = min(len(patients), _MOST_UNITS)
    weights = rng.standard_exponential((units, RESAMPLES)).astype(np.float32)
    return Resampler((rng.permutation(len(patients)) % units)[place].astype(np.int32), weights)


def interval(draws: Draws, lowest: float = -np.inf, highest: float = np.inf) -> Estimate:
    """The figure with the middle 95% of its resampled values, stretched to allow for its bias.

    The interval is kept within what the figure can be.
    """
    figure, bias = draws[:2].tolist()
    ends = np.quantile(draws[2:], [0.025, 0.975]) - [max(bias, 0), min(bias, 0)]
    low, high = ends.clip(lowest, highest).tolist()
    return Estimate(figure, min(low, figure), max(high, figure))


def proportion(draws: Draws, trials: float) -> Estimate:
    """The interval of a share, never narrower than Wilson's."""
    resampled, least = interval(draws, 0, 1), wilson(float(draws[0]), float(trials))
    return Estimate(least.estimate, min(resampled.low, least.low), max(resampled.high, least.high))
