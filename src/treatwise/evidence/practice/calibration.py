"""Whether things given a chance of 30% happen 30% of the time."""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.evidence.practice.resampling import Resampler
from treatwise.evidence.practice.results import Calibration, CalibrationBin
from treatwise.findings import SMALLEST_GROUP
from treatwise.practice.decisions import Decisions

EDGES = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1])


def calibration(
    decisions: Decisions, probabilities: Array, labels: Array, resampler: Resampler
) -> Calibration:
    """The reliability of `labels`, pooled. A bin with too few patients joins its neighbour."""
    _, firsts, unit = np.unique(resampler.unit, return_index=True, return_inverse=True)
    resampler, shape = resampler.take(firsts), (len(EDGES) - 1, len(firsts))
    tallies = np.zeros((3, *shape))
    for label in labels:
        known, probability = decisions.known[:, label], probabilities[:, label]
        cell = np.ravel_multi_index((np.searchsorted(EDGES[1:-1], probability, "right"), unit), shape)
        for tally, values in zip(
            tallies, (known, decisions.chosen[:, label], known * probability), strict=True
        ):
            tally += np.bincount(cell, values, tally.size).reshape(shape)
    bins, gap = [], 0.0
    for start, end in publishable_spans(tallies[0] > 0):
        count, hit, expect = tallies[:, start:end].sum(axis=1)
        predicted = float(expect.sum() / count.sum())
        bins.append(
            CalibrationBin(float(EDGES[start]), float(EDGES[end]), predicted, resampler.share(hit, count))
        )
        gap += abs(expect.sum() - hit.sum())
    return Calibration(tuple(bins), float(gap / tallies[0].sum()))


def publishable_spans(present: Annotated[Array, "bin unit"]) -> list[tuple[int, int]]:
    """Runs of neighbouring bins, each with enough patients to be published."""
    starts = [0]
    for end in range(1, len(present) + 1):
        if present[starts[-1] : end].any(axis=0).sum() >= SMALLEST_GROUP:
            starts.append(end)
    starts = starts[:-1] or [0]
    return list(zip(starts, [*starts[1:], len(present)], strict=True))
