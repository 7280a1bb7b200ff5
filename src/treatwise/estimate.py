"""A figure with its uncertainty."""

import math
from dataclasses import dataclass

Z_95 = 1.96


@dataclass(frozen=True)
class Estimate:
    """A point estimate and its 95% interval."""

    estimate: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.estimate:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def wilson(share: float, trials: float) -> Estimate:
    """Wilson's interval for a share, which keeps its width at 0 and at 1."""
    reach = Z_95 * math.sqrt(share * (1 - share) * trials + Z_95**2 / 4)
    low, high = ((share * trials + Z_95**2 / 2 + side * reach) / (trials + Z_95**2) for side in (-1, 1))
    return Estimate(share, max(low, 0.0), min(high, 1.0))
