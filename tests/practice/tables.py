"""Tabular decisions with known probabilities."""

import numpy as np
from scipy.special import softmax

from treatwise.practice.decisions import Decisions
from treatwise.practice.features.inputs import Input, Inputs
from treatwise.practice.hierarchy import Cluster, Hierarchy

HIERARCHY = Hierarchy((Cluster("a"), Cluster("b"), Cluster("c")))


def choices(rows, seed):
    """Inputs, decisions among three clusters, and their true probabilities. Patients have two decisions."""
    random = np.random.default_rng(seed)
    numbers, category = random.normal(size=(rows, 3)), random.integers(6, size=rows)
    numbers[random.random(rows) < 0.3, 2] = np.nan
    logits = [2 * (numbers[:, 0] > 0) * (category % 2), numbers[:, 1], 1.5 * np.isnan(numbers[:, 2]) - 1]
    truth = softmax(np.column_stack(logits), axis=1)
    chosen = np.eye(3, dtype=bool)[(truth.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)]
    columns = (*(Input(name, name) for name in "xyz"), *(Input(str(k), "kind", True) for k in range(6)))
    inputs = Inputs(np.column_stack([numbers, np.eye(6)[category]]).astype(np.float32), columns)
    known, row = np.ones_like(chosen), np.arange(rows)
    return inputs, Decisions(HIERARCHY, row // 2, row * 1.0, chosen, known, ~known), truth
