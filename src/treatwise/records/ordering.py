"""Sorting events and finding repeated rows, in time and memory that grow linearly."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.records.records import Events

EVENTS_A_BLOCK = 2**15
_DTYPES = (np.int32, np.float64, np.int32, np.float64)
_ODD = np.uint64(0x9E3779B97F4A7C15)


def in_order(parts: Sequence[Events], patients: int) -> Events:
    """The events of all `parts`, sorted by patient, time, code and value.

    Patients are sorted a block at a time: a block fits the processor's cache, and no whole copy is made.
    """
    total = sum(map(len, parts))
    blocks = min(total // EVENTS_A_BLOCK, 2**16 - 1) + 1
    grouped = [_by_block(part.patient // (patients // blocks + 1), blocks) for part in parts]
    columns = [np.empty(total, dtype) for dtype in _DTYPES]
    done = 0
    for block in range(blocks if total else 0):
        rows = [order[ends[block] : ends[block + 1]] for order, ends in grouped]
        keys = [
            np.concatenate([getattr(part, field.name)[each] for part, each in zip(parts, rows, strict=True)])
            for field in fields(Events)
        ]
        order = _sorting(*keys)
        for column, key in zip(columns, keys, strict=True):
            column[done : done + len(order)] = key[order]
        done += len(order)
    return Events(*columns)


def repeats(columns: Sequence[Array]) -> Annotated[Array, "row"]:
    """Whether each row equals an earlier one in all `columns`. A hash finds the suspects."""
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        hashes ^= _bits(column)
        hashes *= _ODD
        hashes ^= hashes >> np.uint64(29)
    ordered = np.sort(hashes)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    repeated = np.zeros(len(hashes), dtype=bool)
    if len(twice):
        sieve = np.zeros(2**22, dtype=bool)
        sieve[twice >> np.uint64(42)] = True
        suspects = np.flatnonzero(sieve[hashes >> np.uint64(42)])
        suspects = suspects[np.argsort(hashes[suspects], kind="stable")]
        same = np.logical_and.reduce([np.diff(_bits(column[suspects])) == 0 for column in columns])
        repeated[suspects[1:][same]] = True
    return repeated


def _sorting(patient: Array, time: Array, code: Array, value: Array) -> Array:
    """As `np.lexsort`, but through one integer key, which sorts several times faster. Few events tie in it."""
    if not len(patient):
        return np.arange(0)
    places = (patient - patient.min(), np.unique_inverse(time).inverse_indices, code)
    key = np.ravel_multi_index(places, [each.max() + 1 for each in places])
    order = np.argsort(key)
    ties = np.diff(key[order]) == 0
    tied = np.append(ties, False) | np.append(False, ties)
    rows = order[tied]
    order[tied] = rows[np.lexsort((value[rows], key[rows]))]
    return order


def _by_block(block: Array, blocks: int) -> tuple[Array, Array]:
    order = np.argsort(block.astype(np.uint16), kind="stable").astype(np.int32)
    return order, np.concatenate([[0], np.bincount(block, minlength=blocks).cumsum()])


def _bits(column: Array) -> Array:
    return column.view(np.uint64) if column.dtype == np.float64 else column.astype(np.uint64)
