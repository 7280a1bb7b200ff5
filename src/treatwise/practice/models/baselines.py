"""What a model must beat to be worth having. Each gives marginal probabilities for the `test` decisions."""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.decisions import Decisions


def most_popular(training: Decisions, test: Decisions) -> Annotated[Array, "test label"]:
    """Each label's share of the training decisions, for everyone."""
    return np.tile(_shares(training), (len(test), 1))


def repeat_last(training: Decisions, test: Decisions) -> Annotated[Array, "test label"]:
    """The patient's last decision again, ranked above all else; the most popular at a first decision.

    It is mixed with the most popular in the proportion that fits the training decisions best, so that it
    is a probability and has few ties.
    """
    shares, later = _shares(training), training.take(~training.first)
    pull = (later.previous - shares) * later.known
    repeats = np.clip((pull * (later.chosen - shares)).sum() / max((pull**2).sum(), 1e-9), 0.5, 1)
    return np.where(test.first[:, None], shares, repeats * test.previous + (1 - repeats) * shares)


def at_random(test: Decisions, seed: int) -> Annotated[Array, "test label"]:
    return np.random.default_rng(seed).random(test.chosen.shape)


def _shares(decisions: Decisions) -> Annotated[Array, "label"]:
    return np.asarray(decisions.chosen.sum(axis=0) / np.maximum(decisions.known.sum(axis=0), 1))
