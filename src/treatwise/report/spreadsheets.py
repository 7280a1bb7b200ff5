"""CSV files in which users' text stays text when a spreadsheet opens them."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from treatwise.arrays import Array
from treatwise.estimate import Estimate
from treatwise.evidence.held_out import HeldOut
from treatwise.planning.statespace.forecasts import Forecasts
from treatwise.records.clock import Clock
from treatwise.report.document import Cell, Table

if TYPE_CHECKING:
    import pyarrow as pa

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")
_CELLS_AT_ONCE = 1_000_000


def inert(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would run it. A signed number is harmless."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def write_table(table: Table, path: Path) -> None:
    """Write unrounded figures, an estimate as three columns, with the mark that Excel needs to read UTF-8."""
    wide = [
        any(isinstance(row[place], Estimate) for row in table.rows) for place in range(len(table.columns))
    ]
    header = [
        column.name + end
        for column, is_wide in zip(table.columns, wide, strict=True)
        for end in ("", " low", " high")[: 3 if is_wide else 1]
    ]
    rows = ([part for each in zip(row, wide, strict=True) for part in _parts(*each)] for row in table.rows)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows([map(inert, header), *rows])


def _parts(cell: Cell, wide: bool) -> tuple[Cell, ...]:
    if isinstance(cell, Estimate):
        return cell.estimate, cell.low, cell.high
    return (inert(cell) if isinstance(cell, str) else cell, *[None, None] * wide)


def write_predictions(held_out: HeldOut, ids: Array, clock: Clock, path: Path) -> None:
    """A row per held-out decision and label, a slice of the decisions at a time."""
    import pyarrow as pa

    decisions, probabilities = held_out.decisions, held_out.probabilities[held_out.main]
    labels = pa.array(map(inert, decisions.hierarchy.labels))
    keys = _keys(decisions.patient, decisions.time, ids, clock)
    step = max(1, _CELLS_AT_ONCE // len(labels))

    def slices() -> Iterator["pa.Table"]:
        for start in range(0, max(1, len(decisions)), step):
            values = probabilities[start : start + step].astype(np.float32)
            row, label = np.indices(values.shape).reshape(2, -1)
            rows = keys.take(row + start).append_column("label", labels.take(label))
            yield rows.append_column("probability", pa.array(values.ravel()))

    _write_rows(slices(), path)


def write_forecasts(forecasts: Forecasts, ids: Array, clock: Clock, path: Path) -> None:
    import pyarrow as pa

    rows = _keys(forecasts.patient, forecasts.time, ids, clock)
    for name in ("observed", "mean", "low", "high"):
        rows = rows.append_column(name, pa.array(getattr(forecasts, name)))
    _write_rows([rows], path)


def _keys(patient: Array, time: Array, ids: Array, clock: Clock) -> "pa.Table":
    """Each row's patient and time, as the sources spell them."""
    import pyarrow as pa

    times, place = np.unique(time, return_inverse=True)
    patients = pa.array(map(inert, ids.tolist()), pa.string()).take(patient)
    return pa.table({"patient": patients, "time": pa.array(clock.spell(times)).take(place)})


def _write_rows(slices: Iterable["pa.Table"], path: Path) -> None:
    from pyarrow.csv import WriteOptions, write_csv

    with path.open("wb") as file:
        for place, rows in enumerate(slices):
            write_csv(rows, file, WriteOptions(include_header=not place, quoting_header="none"))
