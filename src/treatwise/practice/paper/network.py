"""A fitted network of the paper."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.features.encoding import Ramps
from treatwise.practice.features.inputs import Inputs
from treatwise.practice.models.decoder import Decoder

Encoder = Literal["ffl", "gru", "lstm"]


@dataclass(frozen=True)
class Architecture:
    """Without a hierarchical `decoder`, each label has its own sigmoid: the paper's flat baseline."""

    encoder: Encoder
    decoder: Decoder | None


@dataclass(frozen=True, eq=False)
class Coding:
    """Dummy coding, as in the paper. It has no numbers; here each is scaled to lie between 0 and 1."""

    traits: Ramps
    numbers: Ramps

    def static(self, inputs: Inputs) -> Annotated[Array, "decision static"]:
        return np.asarray(self.traits.encode(inputs.values))

    def events(self, steps: Annotated[Array, "step code"]) -> Annotated[Array, "step event"]:
        return np.concatenate([~np.isnan(steps), self.numbers.encode(steps)], axis=1, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class PaperNetwork:
    architecture: Architecture
    coding: Coding
    weights: dict[str, Array]
    kind: Literal["paper"] = "paper"

    def predict(self, inputs: Inputs) -> Annotated[Array, "row label"]:
        from treatwise.practice.paper.equations import predict

        return predict(self, inputs)
