"""The patient's state, as independent Markov chains that treatment may push."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

# A tenth of a standard deviation apart, about as finely as a laboratory reports.
STANDARD_LEVELS = np.linspace(-3, 3, 61)


@dataclass(frozen=True, eq=False)
class Marker:
    """One quantity with finitely many `levels`, in the units in which it is recorded."""

    levels: np.ndarray  # level
    start: np.ndarray  # level: chances at intake
    transitions: np.ndarray  # action level level, or 1 level level where treatment does not move it

    def transition(self, action: int) -> np.ndarray:
        return self.transitions[action % len(self.transitions)]

    def step(self, level: np.ndarray, action: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Each patient's level at the next visit."""
        return choose(self.transitions[action % len(self.transitions), level], uniform)


def choose(chances: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Inverse-CDF draws along the last axis, so that a patient's luck is the same under every policy."""
    return (chances.cumsum(-1)[..., :-1] <= uniform[:, None]).sum(-1)


def drifting(
    units: Callable[[np.ndarray], np.ndarray], persistence: float, push: Sequence[float] = (0,)
) -> Marker:
    """A result `units(z)`, where z' = persistence × z + push[action] + noise, and z starts standard normal."""
    mean = persistence * STANDARD_LEVELS + np.array(push)[:, None]
    transitions = _normal(mean, np.sqrt(1 - persistence**2))
    return Marker(units(STANDARD_LEVELS).round(2), _normal(np.array(0.0), 1), transitions)


def lasting(units: Callable[[np.ndarray], np.ndarray]) -> Marker:
    """A trait `units(z)` that never changes, where z is standard normal."""
    return Marker(units(STANDARD_LEVELS), _normal(np.array(0.0), 1), np.eye(len(STANDARD_LEVELS))[None])


def switching(prevalence: float, onset: float, recovery: float = 0) -> Marker:
    """A condition that is absent (0) or present (1). `onset` and `recovery` are chances per interval."""
    transitions = np.array([[[1 - onset, onset], [recovery, 1 - recovery]]])
    return Marker(np.array([0.0, 1.0]), np.array([1 - prevalence, prevalence]), transitions)


def _normal(mean: np.ndarray, deviation: float) -> np.ndarray:
    density = np.exp(-0.5 * ((STANDARD_LEVELS - mean[..., None]) / deviation) ** 2)
    return density / density.sum(-1, keepdims=True)
