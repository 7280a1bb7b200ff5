"""Whether things given a chance of 30% happen 30% of the time."""

import numpy as np

from treatwise.arrays import Array
from treatwise.evidence.practice.resampling import Resampler
from treatwise.evidence.practice.results import Calibration, CalibrationBin
from treatwise.findings import SMALLEST_GROUP
from treatwise.practice.decisions import Decisions

_EDGES = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1])


def calibration(
    decisions: Decisions, probabilities: Array, labels: Array, resampler: Resampler
) -> Calibration:
    """The reliability of `labels`, pooled. A bin with too few patients joins its neighbour."""
    counts, hits, expected = tallies = np.zeros((3, len(_EDGES) - 1, len(decisions)), np.float32)
    for label in labels:
        rows = np.flatnonzero(decisions.known[:, label])
        probability = probabilities[rows, label]
        place = np.searchsorted(_EDGES[1:-1], probability, side="right")
        counts[place, rows] += 1
        hits[place, rows] += decisions.chosen[rows, label]
        expected[place, rows] += probability
    bins, gap = [], 0.0
    for start, end in _spans(counts > 0, decisions.patient):
        count, hit, expect = tallies[:, start:end].sum(axis=1, dtype=float)
        predicted = float(expect.sum() / count.sum())
        bins.append(
            CalibrationBin(float(_EDGES[start]), float(_EDGES[end]), predicted, resampler.share(hit, count))
        )
        gap += abs(expect.sum() - hit.sum())
    return Calibration(tuple(bins), float(gap / counts.sum(dtype=float)))


def _spans(present: Array, patient: Array) -> list[tuple[int, int]]:
    """Runs of neighbouring bins, each with enough patients to be published."""
    starts = [0]
    for end in range(1, len(present) + 1):
        if len(np.unique(patient[present[starts[-1] : end].any(axis=0)])) >= SMALLEST_GROUP:
            starts.append(end)
    starts = starts[:-1] or [0]
    return list(zip(starts, [*starts[1:], len(present)], strict=True))
