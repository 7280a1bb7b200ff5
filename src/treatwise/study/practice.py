"""The `[practice]` section: which model predicts usual practice."""

from typing import Literal

from pydantic import Field

from treatwise.study.settings import Settings

ModelName = Literal[
    "default",
    "ffl-flat",
    "ffl-hierarchical",
    "gru-flat",
    "gru-hierarchical",
    "lstm-flat",
    "lstm-hierarchical",
]


class PracticeSettings(Settings):
    """`model` is the default or one of the paper's networks; `coverage` is that of the conformal sets."""

    model: ModelName = "default"
    coverage: float = Field(0.9, gt=0, lt=1)
