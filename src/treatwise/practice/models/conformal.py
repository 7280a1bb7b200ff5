"""Sets of clusters that hold every cluster started, at a stated share of decisions."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.decisions import Decisions


@dataclass(frozen=True)
class Conformal:
    """A set holds the likeliest cluster, and every other whose probability reaches `threshold`."""

    coverage: float
    threshold: float

    def sets(self, clusters: Annotated[Array, "row cluster"]) -> Annotated[Array, "row cluster"]:
        return np.asarray(_standing(clusters) >= self.threshold)


def calibrate_sets(
    probabilities: Annotated[Array, "decision label"], held: Decisions, coverage: float
) -> Conformal:
    """Split conformal prediction, on decisions that the probabilities were not learned from.

    A patient's decisions are not exchangeable with another's, so the allowance for a finite sample
    counts patients. With too few of them, every cluster is in every set.
    """
    is_cluster = held.hierarchy.is_cluster
    patients = len(np.unique(held.patient))
    misses = 1 - coverage * (patients + 1) / max(patients, 1)
    if patients == 0 or misses <= 0:
        return Conformal(coverage, 0.0)
    needed = np.where(held.chosen[:, is_cluster], _standing(probabilities[:, is_cluster]), 1).min(axis=1)
    return Conformal(coverage, float(np.quantile(needed, misses, method="lower")))


def _standing(clusters: Array) -> Array:
    return np.where(clusters == clusters.max(axis=1, keepdims=True), 1.0, clusters)
