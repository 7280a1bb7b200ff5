"""Candidate terms for a basis. Each input's cells are binned once, and every ramp is then tried on the bins."""

from typing import Annotated

import numpy as np
from scipy import sparse

from treatwise.arrays import Array
from treatwise.planning.regression.basis import Factor, span

_STEPS = 48
"""Steps are tried at this many quantiles, so a threshold is placed within about 1% of rows."""
_HINGE_EVERY = 6


class Candidates:
    """For each input: a line, whether it is missing, hinges both ways, and steps with missing cells on either side."""

    def __init__(self, values: Annotated[Array, "row input"]) -> None:
        rows, columns = values.shape
        bins, ramps = _STEPS + 2, []
        cell, means = np.empty((rows, columns), dtype=np.int32), np.zeros((columns, bins))
        shares = np.zeros((columns, bins))
        for column, cells in enumerate(np.ascontiguousarray(values.T)):
            missing = np.isnan(cells)
            ordered = np.sort(cells[~missing]) if not missing.all() else np.zeros(1, dtype=np.float32)
            edges = np.clip(ordered[np.arange(_STEPS) * len(ordered) // _STEPS], *span(ordered))
            place = np.where(missing, bins - 1, np.searchsorted(edges, cells))
            counts = np.bincount(place, minlength=bins)
            means[column] = np.bincount(place, np.where(missing, 0, cells), bins) / np.maximum(counts, 1)
            cell[:, column], shares[column] = place + column * bins, counts / rows
            ramps.append(_ramps(ordered, edges))
        self._low, self._width, self._if_missing, self._kind = (
            np.array(ramps).reshape(columns, 4, -1).swapaxes(0, 1)
        )
        heights = np.clip((means[:, None] - self._low[..., None]) / self._width[..., None], 0, 1)
        present = shares[:, None, :-1]
        average = (heights[..., :-1] * present).sum(axis=2) / np.maximum(present.sum(axis=2), 1e-12)
        heights[..., -1] = self._if_missing = np.where(np.isnan(self._if_missing), average, self._if_missing)
        self._centre = (heights * shares[:, None]).sum(axis=2)
        self._heights = heights - self._centre[..., None]
        self._squares = self._heights**2
        starts = np.arange(0, cell.size + 1, columns)
        ones = np.ones(cell.size, dtype=np.float32)
        self._member = sparse.csc_array((ones, cell.ravel(), starts), shape=(columns * bins, rows))

    def strengths(
        self, residual: Annotated[Array, "row"], weights: Annotated[Array, "row weight"]
    ) -> Annotated[Array, "input ramp weight"]:
        """The sum of squares that each ramp, times each weight, would explain alone."""
        sums = self._member @ np.hstack([weights * residual[:, None], weights**2])
        total, mass = np.split(sums.reshape(len(self._heights), -1, sums.shape[1]).astype(float), 2, axis=2)
        floor = 1e-9 * mass.sum(axis=1, keepdims=True) + 1e-30
        return np.asarray((self._heights @ total) ** 2 / (self._squares @ mass + floor))

    def best(self, column: int, strength: Annotated[Array, "ramp"]) -> list[Factor]:
        """The strongest ramp of each kind."""
        kinds = self._kind[column]
        places = (np.where(kinds == kind, strength, -1).argmax() for kind in np.unique(kinds))
        return [self.factor(column, int(place)) for place in places if strength[place] > 0]

    def factor(self, column: int, ramp: int = 0) -> Factor:
        """By default, the line."""
        parts = (self._low, self._width, self._if_missing, self._centre)
        return Factor(column, *np.array([each[column, ramp] for each in parts], np.float32).tolist())


def _ramps(ordered: Array, edges: Array) -> Annotated[Array, "4 ramp"]:
    """Each ramp's start, width, height where the cell is missing (NaN for average), and kind."""
    low, high = span(ordered)
    knots = edges[_HINGE_EVERY::_HINGE_EVERY]
    gaps = np.append(ordered, np.inf)[np.searchsorted(ordered, edges, side="right")] - edges
    kinds: list[list[tuple[Array | float, ...]]] = [
        [(low, high - low, np.nan)],
        [(0, np.inf, 1)],
        [(knots, high - knots, np.nan)],
        [(knots, low - knots, np.nan)],
        [(edges, gaps, 0), (edges, gaps, 1)],
    ]
    ramps = np.hstack(
        [
            np.reshape(np.broadcast_arrays(*each, kind), (4, -1))
            for kind, alike in enumerate(kinds)
            for each in alike
        ]
    )
    ramps[1, ramps[1] == 0] = np.inf
    return ramps
