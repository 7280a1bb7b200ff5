"""Ridge logistic regression for every label at once."""

from typing import Annotated

import numpy as np
from scipy.optimize import minimize

from treatwise.arrays import Array, thinned
from treatwise.practice.decoder import log_loss, sigmoid
from treatwise.practice.encoding import learn_ramps
from treatwise.practice.network import Network

_PENALTY = 2.0
_MOST_ROWS = 50_000


def fit_linear(
    values: Annotated[Array, "row input"],
    chosen: Annotated[Array, "row label"],
    counted: Annotated[Array, "row label"],
) -> Network:
    """Fit the `counted` cells, on up to four ramps per input."""
    rows = thinned(len(values), _MOST_ROWS)
    ramps = learn_ramps(values, most=4)
    features = ramps.encode(values[rows])
    chosen, counted = chosen[rows], counted[rows].astype(np.float32)
    share = ((chosen * counted).sum(axis=0) + 0.5) / (counted.sum(axis=0) + 1)
    base = np.log(share / (1 - share))
    # Along the features' principal axes, and scaled by its curvature there, the loss is nearly round.
    variance, axes = np.linalg.eigh(features.T @ features)
    design = np.column_stack([features @ axes, np.ones(len(features), dtype=np.float32)])
    penalty = np.append(np.full(len(variance), _PENALTY), 0.1).astype(np.float32)[:, None]
    weight = counted.mean(axis=0) * share * (1 - share)
    scale = (np.append(variance.clip(0), len(design))[:, None] * weight + penalty).astype(np.float32) ** -0.5

    def objective(flat: Array) -> tuple[float, Array]:
        coefficients = flat.astype(np.float32).reshape(scale.shape) * scale
        probability = sigmoid(design @ coefficients + base)
        loss = log_loss(probability, chosen, counted) + (penalty * coefficients**2).sum() / 2
        gradient = design.T @ ((probability - chosen) * counted) + penalty * coefficients
        return float(loss), (gradient * scale).ravel().astype(float)

    options = {"maxiter": 60, "ftol": 1e-5, "maxcor": 5}
    best = minimize(objective, np.zeros(scale.size), jac=True, method="L-BFGS-B", options=options)
    coefficients = best.x.astype(np.float32).reshape(scale.shape) * scale
    return Network(ramps, {"output": axes @ coefficients[:-1], "output_bias": base + coefficients[-1]})
