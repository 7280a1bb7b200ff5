"""Which counts may be published: none that describes fewer than `SMALLEST_GROUP` patients."""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.findings import SMALLEST_GROUP


def is_small(patients: int) -> bool:
    """Whether a group is too small to describe. An empty one describes nobody."""
    return bool(0 < patients < SMALLEST_GROUP)


def withheld(patients: Annotated[Array, "cell"]) -> Annotated[Array, "cell"]:
    """Which cells of a published total to withhold.

    These are the small ones and, if together they are still small, the next smallest: the total less the
    published cells would otherwise give them away.
    """
    hidden = (patients > 0) & (patients < SMALLEST_GROUP)
    others = np.flatnonzero(patients >= SMALLEST_GROUP)
    if is_small(patients[hidden].sum()) and len(others):
        hidden[others[patients[others].argmin()]] = True
    return hidden
