"""Discrete-time hazards of a start and of death, and the cumulative incidence of a start that follows from them."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.models.blend import Weighting, member_logits
from treatwise.practice.models.decoder import sigmoid
from treatwise.practice.models.network import Network
from treatwise.practice.models.trees import Trees


@dataclass(frozen=True, eq=False)
class Timing:
    """`edges` end the intervals after a moment, and `times` are those among them that are reported.

    The labels are each interval's hazard of a start, and then each one's hazard of death without a start.
    """

    times: tuple[float, ...]
    edges: tuple[float, ...]
    trees: Trees
    network: Network
    weighting: Weighting

    def starts_within(self, values: Annotated[Array, "row input"]) -> Annotated[Array, "row time"]:
        """F(k) = Σⱼ≤ₖ sⱼ Πᵢ<ⱼ (1 − sᵢ)(1 − dᵢ), for the hazards s of a start and d of death."""
        logits = self.weighting.blended(member_logits(self.trees, self.network, values))
        start, death = np.split(sigmoid(logits + self.weighting.intercepts), 2, axis=1)
        waiting = np.cumprod((1 - start) * (1 - death), axis=1)
        incidence = np.cumsum(start * np.column_stack([np.ones(len(start)), waiting[:, :-1]]), axis=1)
        return incidence[:, np.searchsorted(self.edges, self.times)]
