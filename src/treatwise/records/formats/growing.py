"""Columns that are filled a row at a time, and take a few bytes a cell where Python's objects take dozens."""

from array import array
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from treatwise.records.table import packed

ROWS_A_BATCH = 20_000


@dataclass
class GrowingTable:
    names: Sequence[str]
    _batches: list[pa.Table] = field(default_factory=list)
    _rows: list[Sequence[str]] = field(default_factory=list)

    def append(self, row: Sequence[str]) -> None:
        self._rows.append(row)
        if len(self._rows) == ROWS_A_BATCH:
            self._pack()

    def whole(self) -> pa.Table:
        if self._rows or not self._batches:
            self._pack()
        return pa.concat_tables(self._batches)

    def _pack(self) -> None:
        self._batches.append(packed(self._rows, self.names))
        self._rows = []


@dataclass
class Repeating:
    """Values of which many rows have the same: the `distinct` ones in order, and each row's place in them."""

    distinct: dict[Any, int] = field(default_factory=dict)
    index: "array[int]" = field(default_factory=lambda: array("i"))

    def append(self, value: Hashable) -> None:
        self.index.append(self.distinct.setdefault(value, len(self.distinct)))
