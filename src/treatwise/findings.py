"""Doubts about the data or the statistics, as values that reach the report."""

from dataclasses import dataclass
from typing import Literal

FRAGILE = "fragile_to_confounding"
"""The code of the finding that weak hidden confounding could overturn a verdict."""
SMALLEST_GROUP = 11
"""Nothing that is published describes a group of fewer patients than this."""


@dataclass(frozen=True)
class Finding:
    """Something the reader should know. `code` is stable, for programs; `message` is a plain sentence."""

    code: str
    message: str
    severity: Literal["note", "warning"] = "warning"
