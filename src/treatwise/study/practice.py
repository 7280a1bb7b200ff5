"""The `[practice]` section: which model predicts usual practice."""

from typing import Literal

from pydantic import Field, PositiveFloat

from treatwise.study.settings import Settings
from treatwise.study.source import Names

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
    """`model` is the default or one of the paper's networks; `coverage` is that of the conformal sets.

    `starts_within` are the times by which the chance of a new therapy is given, and `variation_by` the patient
    columns whose levels are compared, beside the site.
    """

    model: ModelName = "default"
    coverage: float = Field(0.9, gt=0, lt=1)
    starts_within: tuple[PositiveFloat, ...] | None = Field(default=None, max_length=12)
    variation_by: Names = ()
