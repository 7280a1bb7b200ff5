"""Cost-effectiveness: the frontier, its ratios, and the chance that each policy is the best buy."""

import math
from collections.abc import Mapping
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.evidence.plan.results import Strategy


def frontier(points: Mapping[str, tuple[float, float]]) -> tuple[Strategy, ...]:
    """Each policy, given as (outcome, cost), in order of cost and with its standing.

    A policy is dominated if another does as well for no more, and extendedly dominated if a mixture of two
    others does better for less. Of identical policies, the first given stands for the rest.
    """
    for policy, point in points.items():
        if not all(map(math.isfinite, point)):
            raise TreatwiseError(f"The outcome or cost of '{policy}' is not a number.", "Give both.")

    def ratio(cheaper: str, dearer: str) -> float:
        return (points[dearer][1] - points[cheaper][1]) / (points[dearer][0] - points[cheaper][0])

    order = sorted(points, key=lambda policy: (points[policy][1], -points[policy][0]))
    undominated: list[str] = []
    hull: list[str] = []
    for policy in order:
        if undominated and points[policy][0] <= points[undominated[-1]][0]:
            continue
        undominated.append(policy)
        while len(hull) > 1 and ratio(hull[-2], hull[-1]) > ratio(hull[-1], policy):
            hull.pop()
        hull.append(policy)

    def strategy(policy: str) -> Strategy:
        if policy not in hull:
            status = "extendedly dominated" if policy in undominated else "dominated"
            return Strategy(policy, *points[policy], status)
        if policy == hull[0]:
            return Strategy(policy, *points[policy], "frontier")
        against = hull[hull.index(policy) - 1]
        return Strategy(policy, *points[policy], "frontier", ratio(against, policy), against)

    return tuple(map(strategy, order))


def sampling_draws(
    scores: Annotated[Array, "patient figure"], draws: int, seed: int, inflation: float = 1.0
) -> Annotated[Array, "draw figure"]:
    """Draws of the scores' means from their joint normal sampling distribution."""
    covariance = inflation * np.cov(scores, rowvar=False) / len(scores)
    random = np.random.default_rng(seed)
    return random.multivariate_normal(scores.mean(0), covariance, draws, method="eigh", check_valid="ignore")


def acceptability(
    outcomes: Annotated[Array, "draw policy"], costs: Annotated[Array, "draw policy"], worths: Array
) -> Annotated[Array, "worth policy"]:
    """The share of draws in which each policy has the highest net benefit. Ties are shared."""
    benefit = worths[:, None, None] * outcomes - costs
    best = benefit >= benefit.max(-1, keepdims=True) - 1e-6 * np.abs(benefit).max((1, 2), keepdims=True)
    return (best / best.sum(-1, keepdims=True)).mean(1)
