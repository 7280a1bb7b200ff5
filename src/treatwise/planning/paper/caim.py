"""CAIM discretisation (Kurgan and Cios, 2004)."""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array


def caim_cuts(values: Annotated[Array, "row"], classes: Annotated[Array, "row"]) -> Annotated[Array, "cut"]:
    """Cuts that maximise the mean over intervals of (largest class count)² / (interval count).

    They are added greedily, while that rises or there are fewer intervals than classes.
    """
    distinct, place = np.unique(values, return_inverse=True)
    kinds, kind = np.unique(classes, return_inverse=True)
    below = np.zeros((len(distinct) + 1, len(kinds)))
    np.add.at(below, (place + 1, kind), 1)
    below = below.cumsum(axis=0)

    def merit(start: Array, end: Array) -> Array:
        counts = below[end] - below[start]
        return np.asarray(counts.max(axis=-1) ** 2 / counts.sum(axis=-1))

    edges, best = np.array([0, len(distinct)]), 0.0
    while len(free := np.setdiff1d(np.arange(1, len(distinct)), edges)):
        after = np.searchsorted(edges, free)
        start, end = edges[after - 1], edges[after]
        split = merit(start, free) + merit(free, end) - merit(start, end)
        caim = (merit(edges[:-1], edges[1:]).sum() + split) / len(edges)
        if caim.max() <= best and len(edges) > len(kinds):
            break
        edges, best = np.sort(np.append(edges, free[caim.argmax()])), caim.max()
    return np.asarray((distinct[edges[1:-1] - 1] + distinct[edges[1:-1]]) / 2)
