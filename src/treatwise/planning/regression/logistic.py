"""The chance that something follows an action, by logistic regression under sparse priors."""

from dataclasses import dataclass
from typing import Annotated, Protocol

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.regression.basis import AdaptiveBasis
from treatwise.planning.regression.by_action import ActionDesign, ActionRegression
from treatwise.planning.regression.shrinkage import shrink
from treatwise.practice.features.inputs import Inputs
from treatwise.practice.models.decoder import sigmoid

_UNIT = 2.0
"""The widest prior's SD, in log-odds: near the 2.5 that Gelman and others advise for a default."""
_STEPS = 12


class Design(Protocol):
    @property
    def family(self) -> Annotated[Array, "column"]: ...

    def gram(self, weights: Annotated[Array, "row"]) -> Annotated[Array, "column column"]: ...

    def moments(self, targets: Annotated[Array, "row"]) -> Annotated[Array, "column"]: ...

    def fitted(self, coefficients: Annotated[Array, "column"]) -> Annotated[Array, "row"]: ...


def overall_log_odds(happened: Array) -> float:
    return float(np.log((happened.sum() + 0.5) / ((~happened).sum() + 0.5)))


def fit_logistic(design: Design, happened: Annotated[Array, "row"]) -> tuple[Array, Array]:
    """Coefficients about the `overall_log_odds`, and their covariance, by Newton's method with shrinkage."""
    base, coefficients = overall_log_odds(happened), np.zeros(len(design.family))
    for _ in range(_STEPS):
        odds = design.fitted(coefficients)
        chance = sigmoid(base + odds)
        weights = chance * (1 - chance)
        gradient = design.moments(weights * odds + happened - chance)
        reached, covariance = shrink(design.gram(weights), gradient, design.family, _UNIT)
        # A whole step overshoots where a group's rate is many times the overall one.
        reach = np.abs(design.fitted(reached - coefficients)).max()
        coefficients = coefficients + (reached - coefficients) / max(reach / 2, 1)
        if reach < 0.1:
            break
    return coefficients, covariance


@dataclass(frozen=True, eq=False)
class Chance:
    """The log-odds of something after each action, from the history."""

    basis: AdaptiveBasis
    regression: ActionRegression

    def log_odds(self, values: Annotated[Array, "row input"]) -> Annotated[Array, "row action"]:
        return self.regression.predict(self.basis.of(values))[..., 0]

    def by_fact(self, inputs: Inputs, action: Annotated[Array, "row"]) -> dict[str, Annotated[Array, "row"]]:
        """What each fact adds to the chance after `action`, beside that of a patient with average terms."""
        parts = self.regression.parts(self.basis.of(inputs.values), action)
        own = parts[:, 1:].sum(axis=1)
        own = np.where(np.abs(own) < 1e-3, 1e-3, own)
        slope = (sigmoid(parts[:, 0] + own) - sigmoid(parts[:, 0])) / own
        return self.basis.by_fact(inputs, parts * slope[:, None])


def fit_chance(basis: AdaptiveBasis, values: Array, action: Array, actions: int, happened: Array) -> Chance:
    design = ActionDesign(basis.of(values), basis.role, action, actions)
    return Chance(basis, design.regression(*fit_logistic(design, happened), overall_log_odds(happened)))
