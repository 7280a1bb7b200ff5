"""The smooth member of the default blend: a small residual network, or a linear model, on ramps."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.features.encoding import Ramps

_ROWS = 4096


def forward(weights: dict[str, Any], features: Any, keep: tuple[Any, Any] = (1, 1)) -> Any:
    """From "row feature" to "row label" logits. `keep` holds the hidden layers' dropout masks."""
    xp = features.__array_namespace__()
    if "first" in weights:
        # Scaling the matrix rather than the features spares training the features' gradient.
        first = weights["first"] * xp.exp(weights["gain"])[:, None]
        features = xp.maximum(features @ first + weights["first_bias"], 0) * keep[0]
        features = features + xp.maximum(features @ weights["second"] + weights["second_bias"], 0) * keep[1]
    return features @ weights["output"] + weights["output_bias"]


@dataclass(frozen=True, eq=False)
class Network:
    """With no hidden layers among its `weights`, this is a logistic regression for each label."""

    ramps: Ramps
    weights: dict[str, Array]
    kind: Literal["network"] = "network"

    def logits(self, values: Annotated[Array, "row input"]) -> Annotated[Array, "row label"]:
        chunks = (values[start : start + _ROWS] for start in range(0, max(len(values), 1), _ROWS))
        return np.concatenate([forward(self.weights, self.ramps.encode(chunk)) for chunk in chunks])
