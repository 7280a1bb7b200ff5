"""Regression with priors that shrink what the data do not show, and stay unsure where the data are thin."""

from enum import IntEnum
from typing import Annotated

import numpy as np

from treatwise.arrays import Array

_SCALES = np.array([0.0001, 0.01, 0.03, 0.1, 0.3, 1.0])
_ROUNDS = 12


class Family(IntEnum):
    """Coefficients that are alike before the data are seen.

    BASELINE, COURSE and DETAIL hold under every treatment, from the most expected to the least. An EFFECT is one
    treatment's own. It varies by a MODIFIER, by a SUBGROUP that was searched for and, least of all, by a NUANCE.
    """

    BASELINE = 0
    COURSE = 1
    EFFECT = 2
    MODIFIER = 3
    DETAIL = 4
    SUBGROUP = 5
    NUANCE = 6


# How many of ten imagined coefficients are of each scale. benchmarks/plan_constants.py varies these.
_WIDE = (0, 0, 0, 0, 0, 10)
_LIKELY = (3.5, 0.5, 1, 2.5, 2, 0.5)
_POSSIBLE = (6, 1, 1.5, 1, 0.45, 0.05)
_UNLIKELY = (9, 0.3, 0.3, 0.25, 0.13, 0.02)
_EXPECTED = np.array([_WIDE, _LIKELY, _LIKELY, _POSSIBLE, _UNLIKELY, _LIKELY, _UNLIKELY])
"""In the order of `Family`."""


def shrink(
    gram: Annotated[Array, "column column"], gradient: Annotated[Array, "column"], family: Array, unit: float
) -> tuple[Annotated[Array, "column"], Annotated[Array, "column column"]]:
    """The posterior mean and covariance of coefficients whose likelihood is exp(gradient·b - b·gram·b / 2).

    Each coefficient's prior is a mixture of normals, from nearly nothing up to an SD of `unit`, in shares
    that its family learns together. The mixture is replaced by the one normal that gives the same posterior
    second moment (expectation propagation). So an effect is taken to be nil only once the data show it.
    """
    variances = (_SCALES * unit) ** 2
    members = np.eye(len(Family))[family]
    shares = _EXPECTED / _EXPECTED.sum(axis=1, keepdims=True)
    prior = shares[family] @ variances
    for _ in range(_ROUNDS):
        covariance = np.linalg.inv(gram + np.diag(1 / prior))
        own = covariance.diagonal()
        # What the data and all other priors say of each coefficient: an estimate, and its squared error.
        error = 1 / np.maximum(1 / own - 1 / prior, 1e-6 / variances[-1])
        estimate = error * (covariance @ gradient) / own
        spread = error[:, None] + variances
        fit = -0.5 * (np.log(spread) + estimate[:, None] ** 2 / spread)
        chance = shares[family] * np.exp(np.maximum(fit - fit.max(axis=1, keepdims=True), -500))
        chance /= chance.sum(axis=1, keepdims=True)
        shares = _EXPECTED + members.T @ chance
        shares /= shares.sum(axis=1, keepdims=True)
        kept = variances / spread
        moment = (chance * kept * (kept * estimate[:, None] ** 2 + error[:, None])).sum(axis=1)
        keep = np.minimum(2 * moment / (error + np.sqrt(error**2 + 4 * estimate**2 * moment)), 1 - 1e-9)
        prior = prior**0.4 * np.clip(error * keep / (1 - keep), variances[0], variances[-1]) ** 0.6
    covariance = np.linalg.inv(gram + np.diag(1 / prior))
    return covariance @ gradient, covariance
