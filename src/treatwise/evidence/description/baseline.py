"""The baseline table: the patients' features, with no small group shown."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from treatwise.evidence.disclosure import is_small
from treatwise.evidence.subgroups import FEW_NUMBERS, split_by
from treatwise.findings import SMALLEST_GROUP
from treatwise.records.records import Column, Records


@dataclass(frozen=True)
class Characteristic:
    """One level of a variable or, for a number, its rounded `quartiles` among the `patients` who have it."""

    variable: str
    level: str
    patients: int | None
    quartiles: tuple[float, ...] | None = None


def baseline_table(records: Records) -> tuple[Characteristic, ...]:
    columns = {**records.features, **{name: each for name, each in records.groups.items() if name != "fold"}}
    return tuple(row for name, column in columns.items() for row in _rows(name, column))


def _rows(name: str, column: Column) -> Iterator[Characteristic]:
    given = column.values[column.given]
    if column.categories is None and len(np.unique(given)) > FEW_NUMBERS:
        if len(given) >= 4 * SMALLEST_GROUP:
            quartiles = tuple(float(f"{each:.4g}") for each in np.quantile(given, [0.25, 0.5, 0.75]))
            counted = None if is_small(len(column.values) - len(given)) else len(given)
            yield Characteristic(name, "recorded", counted, quartiles)
        return
    groups = split_by(name, column, np.ones(len(column.values), dtype=bool))
    yield from (Characteristic(name, each.level, int(each.members.sum())) for each in groups)
