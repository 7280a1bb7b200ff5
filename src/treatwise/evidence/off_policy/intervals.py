"""Intervals and effective sample sizes, from one influence value per patient."""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.estimate import Estimate


def mean_interval(influence: Annotated[Array, "patient"], inflation: float = 1.0) -> Estimate:
    """The mean and its 95% Student interval, with the variance multiplied by `inflation`.

    The degrees of freedom are Satterthwaite's, from the fourth moment: when a few heavily weighted patients
    make up most of the variance, the interval is as wide as so few patients warrant.
    """
    from scipy.special import stdtrit

    patients, mean = len(influence), float(influence.mean())
    squares = (influence - mean) ** 2
    if not squares.any():
        return Estimate(mean, mean, mean)
    unevenness = np.sum((squares / squares.sum()) ** 2) - 1 / patients
    freedom = 2 / max(unevenness, 2 / (patients - 1))
    margin = float(stdtrit(freedom, 0.975) * np.sqrt(inflation * squares.mean() / (patients - 1)))
    return Estimate(mean, mean - margin, mean + margin)


def effective_size(weights: Array) -> float:
    """Kish's: how many equally weighted observations would be as precise."""
    return float(weights.sum() ** 2 / (np.sum(weights**2) or 1))


def instability(departures: Annotated[Array, "part decision action"]) -> float:
    """How much cross-fitting inflates the variance: 1 if all parts learn one policy, about 2 if it is noise.

    Each part's policy is learned from the patients on whom the others are scored. Whatever in a policy is
    noise therefore enters the estimate twice, and the patients' influence values show it once. `departures` are the
    parts' policies less usual care, at the same decisions. Their variance counts half as many times as there
    are parts, which matches the inflation of a choice that is made by the sign of pure noise.
    """
    total = np.mean(departures**2)
    noise = len(departures) / 2 * departures.var(axis=0).mean()
    return 1 + float(noise / total) if total > 1e-12 else 1.0
