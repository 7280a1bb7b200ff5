"""How often an action's estimated effect counts in its value.

A cautious plan tends to go on with a treatment, as usual care does. The error in that treatment's effect then
enters its value again at each later visit, and its standard error must grow to match.
"""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array


def exposure_before(
    chosen: Annotated[Array, "... previous action"],
    weight: Array | float,
    later: Annotated[Array, "... previous action"],
) -> Annotated[Array, "... previous action"]:
    """How much of each action is still to come after each previous one, given the chances that each is `chosen`."""
    return np.asarray(weight * chosen + chosen @ later)


def repetition(
    later: Annotated[Array, "... previous action"], weight: Array | float
) -> Annotated[Array, "... action"]:
    """The factor on each action's standard error at a visit of this `weight`: 1 if no later choice depends on it."""
    own = np.einsum("...aa->...a", later)
    others = (later.sum(axis=-2) - own) / max(later.shape[-1] - 1, 1)
    return np.asarray(1 + np.maximum(own - others, 0) / weight)
