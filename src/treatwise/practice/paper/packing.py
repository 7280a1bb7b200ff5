"""Whole patients packed into batches, so that each history is read once and no step is padding.

A batch lists its patients' first steps, then their second steps, and so on, longest history first. The
steps before a run of rows are then a run too, which the recurrence reads as a block.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.models.training import round_up

BLOCK = 8
"""Rows advanced at once. A batch's first `BLOCK` rows stay zero: the state before any history."""
LONGEST = 512
"""A history is read from at most this many steps back, so that one patient cannot size every batch."""


_SLACK = 1.2
"""Batches close at this multiple of their mean size, since few fill both their rows and their slots."""


class Layout(NamedTuple):
    """Where everything sits. Unused places hold -1 in `step` and `decision`, and 0 elsewhere."""

    step: Annotated[Array, "batch row"]
    parent: Annotated[Array, "batch row"]
    blocks: Annotated[Array, "batch block 3"]
    block_count: Annotated[Array, "batch"]
    decision: Annotated[Array, "batch slot"]
    state: Annotated[Array, "batch slot"]


@dataclass(frozen=True)
class _Runs:
    """Stretches of steps that are read from a zero state, and the decisions that each serves."""

    start: Annotated[Array, "run"]
    length: Annotated[Array, "run"]
    decisions: Annotated[Array, "run"]
    of_decision: Annotated[Array, "decision"]


def pack(start: Array, end: Array, per_batch: int, random: np.random.Generator) -> Layout:
    """Lay out histories, given as ranges of steps, in batches of about `per_batch` decisions."""
    runs = _find_runs(start, end, random)
    batch = _fill(runs, per_batch)
    batches = int(batch[-1]) + 1

    run = np.repeat(np.arange(len(batch)), runs.length)
    first_cell = runs.length.cumsum() - runs.length
    depth = np.arange(len(run)) - first_cell[run]
    order = np.lexsort((run, depth, batch[run]))
    row = np.empty(len(run), dtype=np.int32)
    row[order] = BLOCK + _place(batch[run][order])
    parent = np.where(depth > 0, np.roll(row, 1), 0)
    rows = -(-(int(row.max(initial=BLOCK)) + 1) // BLOCK) * BLOCK

    level = (batch[run] * (LONGEST + 1) + depth)[order]
    heads = _place(level) % BLOCK == 0
    sizes = np.diff(np.append(np.flatnonzero(heads), len(order)))
    head = order[heads]
    block_batch = batch[run[head]]
    block_count = np.bincount(block_batch, minlength=batches).astype(np.int32)

    by_run = np.argsort(runs.of_decision, kind="stable")
    own = runs.of_decision[by_run]
    read = end[by_run] - runs.start[own]
    state = np.append(row, 0)[np.where(read > 0, first_cell[own] + read - 1, -1)]
    slot = _place(batch[own])
    slots = -(-(int(slot.max()) + 1) // 8) * 8

    def table(width: int, batch_of: Array, place: Array, cells: Array, fill: int = 0) -> Array:
        result = np.full((batches, width, *cells.shape[1:]), fill, dtype=np.int32)
        result[batch_of, place] = cells
        return result

    blocks = np.column_stack([row[head], parent[head], sizes])
    return Layout(
        table(rows, batch[run], row, runs.start[run] + depth, -1),
        table(rows, batch[run], row, parent),
        table(round_up(int(block_count.max()) + 32), block_batch, _place(block_batch), blocks),
        block_count,
        table(slots, batch[own], slot, by_run, -1),
        table(slots, batch[own], slot, state),
    )


def _find_runs(start: Array, end: Array, random: np.random.Generator) -> _Runs:
    """One run per patient, longest first; past `LONGEST` steps, runs that overlap by half."""
    half = LONGEST // 2
    start = start + np.maximum((end - start - 1) // half - 1, 0) * half
    # Decisions with no history share a start with any patient's; alone, they fit in wherever there is room.
    key = np.where(end > start, start, -1 - np.arange(len(start)))
    keys, first, of_decision, decisions = np.unique(
        key, return_index=True, return_inverse=True, return_counts=True
    )
    length = np.zeros(len(keys), dtype=np.int64)
    np.maximum.at(length, of_decision, end - start)
    shuffle = random.random(len(keys))
    order = np.lexsort((shuffle, -length))
    return _Runs(start[first][order], length[order], decisions[order], np.argsort(order)[of_decision])


def _fill(runs: _Runs, per_batch: int) -> Annotated[Array, "run"]:
    """The batch of each run: the next ones in order, until its decisions or its rows are used up."""
    rows = max(per_batch * runs.length.sum() / runs.decisions.sum() * _SLACK, runs.length[0])
    used_rows, used_slots = runs.length.cumsum(), runs.decisions.cumsum()
    batch = np.zeros(len(runs.length), dtype=np.int64)
    at = 0
    while True:
        before = (used_rows[at] - runs.length[at], used_slots[at] - runs.decisions[at])
        by_rows = np.searchsorted(used_rows, before[0] + rows, side="right")
        by_slots = np.searchsorted(used_slots, before[1] + per_batch * _SLACK, side="right")
        at = max(at + 1, int(min(by_rows, by_slots)))
        if at == len(batch):
            return batch.cumsum()
        batch[at] = 1


def _place(groups: Array) -> Array:
    """Each item's place within its group, for sorted `groups`."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)
