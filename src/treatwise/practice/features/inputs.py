"""What a model is told about each decision."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from treatwise.arrays import Array


@dataclass(frozen=True)
class Input:
    """A column. Those that share a `fact`, such as a category's one-hot columns, are explained as one.

    What was recorded is `origin` + `unit` × the cell.
    """

    name: str
    fact: str
    categorical: bool = False
    origin: float = 0.0
    unit: float = 1.0


@dataclass(frozen=True, eq=False)
class Steps:
    """Histories as sequences, for the paper's networks. A decision's are rows `start` up to `end`.

    A value is NaN where the step lacks the code. `static` marks the inputs that never change.
    """

    values: Annotated[Array, "step code"]
    facts: tuple[str, ...]
    static: Annotated[Array, "input"]
    start: Annotated[Array, "decision"]
    end: Annotated[Array, "decision"]


@dataclass(frozen=True, eq=False)
class Inputs:
    """A row per decision. Values are float32, and NaN where missing."""

    values: Annotated[Array, "decision input"]
    columns: tuple[Input, ...]
    steps: Steps | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array) -> "Inputs":
        steps = self.steps and replace(self.steps, start=self.steps.start[rows], end=self.steps.end[rows])
        return Inputs(self.values[rows], self.columns, steps)

    def select(self, columns: Array) -> "Inputs":
        return Inputs(self.values[:, columns], tuple(self.columns[place] for place in columns))


def columns_by_fact(columns: tuple[Input, ...]) -> dict[str, Array]:
    """The places of each fact's columns."""
    places: dict[str, list[int]] = {}
    for place, column in enumerate(columns):
        places.setdefault(column.fact, []).append(place)
    return {fact: np.array(found) for fact, found in places.items()}
