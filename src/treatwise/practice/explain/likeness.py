"""How alike two decisions are, in the inputs that bear on what is chosen."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.decisions import Decisions
from treatwise.practice.features.encoding import Ramps, learn_ramps, variance_explained
from treatwise.practice.features.inputs import Inputs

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
    ramps = learn_ramps(inputs.values, most=8)
    explained = variance_explained(ramps, inputs.values, decisions.chosen)
    kept = np.sort(np.argsort(-explained, kind="stable")[:_FEATURES])
    return Likeness(ramps.take(kept), np.sqrt(explained[kept] / (explained[kept].sum() + 1e-12)))
