"""Whole regimens in order of likelihood."""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array

LISTED = 5
"""How many regimens an answer names."""


def likeliest(joint: Annotated[Array, "row regimen"]) -> tuple[Annotated[Array, "row rank"], Array]:
    """The places of each row's likeliest regimens, and their probabilities."""
    order = np.argsort(-joint, axis=1, kind="stable")[:, :LISTED]
    return order, np.take_along_axis(joint, order, axis=1)
