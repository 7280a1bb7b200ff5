"""What a model is told about each decision, as one table."""

from dataclasses import dataclass
from typing import Annotated

from treatwise.arrays import Array


@dataclass(frozen=True)
class Input:
    """A column. Columns that share a `fact`, such as the one-hot columns of a category, are explained as one."""

    name: str
    fact: str
    categorical: bool = False


@dataclass(frozen=True, eq=False)
class Inputs:
    """Values are float32, and NaN where missing."""

    values: Annotated[Array, "decision input"]
    columns: tuple[Input, ...]

    def __len__(self) -> int:
        return len(self.values)

    def take(self, decisions: Array) -> "Inputs":
        return Inputs(self.values[decisions], self.columns)
