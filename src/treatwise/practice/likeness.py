"""How alike two decisions are, in the inputs that bear on what is chosen."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.decisions import Decisions
from treatwise.practice.encoding import Ramps, learn_ramps
from treatwise.practice.inputs import Inputs

_SAMPLE = 10_000
_FEATURES = 128


@dataclass(frozen=True, eq=False)
class Likeness:
    """Places decisions in a space where near means alike."""

    ramps: Ramps
    scale: Annotated[Array, "feature"]

    def place(self, inputs: Inputs) -> Annotated[Array, "decision feature"]:
        return np.asarray(self.ramps.encode(inputs.values) * self.scale)


def learn_likeness(inputs: Inputs, decisions: Decisions) -> Likeness:
    """Weigh each feature by the variance of the labels that it explains alone."""
    stride = -(-len(inputs) // _SAMPLE)
    ramps = learn_ramps(inputs.values[::stride], most=8)
    features = ramps.encode(inputs.values[::stride])
    chosen = decisions.chosen[::stride].astype(np.float32)
    explained = ((features.T @ (chosen - chosen.mean(axis=0))) ** 2).sum(axis=1) / (
        (features**2).sum(axis=0) + 5
    )
    kept = np.sort(np.argsort(-explained, kind="stable")[:_FEATURES])
    scale = np.sqrt(explained[kept] / (explained[kept].sum() + 1e-12))
    return Likeness(ramps.take(kept), scale)
