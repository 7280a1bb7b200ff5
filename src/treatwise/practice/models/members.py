"""Fitting the trees and the network that the default blends, with their logits for held-out patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Annotated, Any

import numpy as np

from treatwise.arrays import Array
from treatwise.parallel import run_all
from treatwise.practice.decisions import Decisions
from treatwise.practice.features.inputs import Inputs
from treatwise.practice.models.blend import member_logits
from treatwise.practice.models.boosting import STRETCH, fit_trees, scout_trees
from treatwise.practice.models.linear import fit_linear
from treatwise.practice.models.network import Network
from treatwise.practice.models.trees import Trees

INNER_FOLDS = 5
_ENOUGH_HELD_OUT = 1000
_SLOWEST_RATE, _QUICK_RATE = 0.06, 0.15


@dataclass(frozen=True, eq=False)
class Members:
    """`trees` and `network` saw every row. `held_logits` are from fits that did not see the `held` rows."""

    trees: Trees
    network: Network
    held: Annotated[Array, "held"]
    held_logits: Annotated[Array, "held label member"]

    def logits(self, values: Annotated[Array, "row input"]) -> Annotated[Array, "row label member"]:
        return member_logits(self.trees, self.network, values)


def inner_folds(patient: Annotated[Array, "row"], seed: int) -> Annotated[Array, "row"]:
    patients, place = np.unique(patient, return_inverse=True)
    return np.asarray(np.random.default_rng(seed).permutation(len(patients))[place] % INNER_FOLDS)


def fit_members(
    inputs: Inputs, targets: Sequence[Decisions], seed: int, quick: bool, description: str = ""
) -> list[Members]:
    """Members for each of `targets`, which label the same rows and hold out the same ones.

    They are first fitted without an inner fold, or without each of several if one is too small, which
    settles the number of trees. `quick` members have fewer trees, and a linear model for the network.
    """
    fold = inner_folds(targets[0].patient, seed)
    folds = int(
        np.clip(np.ceil(_ENOUGH_HELD_OUT * INNER_FOLDS / len(inputs)), 1, 2 if quick else INNER_FOLDS)
    )
    helds = [fold == each for each in range(folds)]
    trainings = [*(~held for held in helds), np.ones(len(inputs), dtype=bool)]

    def fit_boosted(target: Decisions) -> tuple[Trees, list[Array]]:
        scouts = [scout_trees(inputs, target, held, seed) for held in helds]
        # Further targets are classes, most of them rare, which the longer way would make overconfident.
        stretch = STRETCH if target is targets[0] else 1.0
        trees = fit_trees(inputs, target, scouts, _QUICK_RATE if quick else _SLOWEST_RATE, seed, stretch)
        return trees, [scout.logits for scout in scouts]

    def fit_smooth(target: Decisions) -> tuple[Network, list[Array]]:
        if quick:
            *inner, network = (
                fit_linear(inputs.values[each], target.chosen[each], target.asked[each]) for each in trainings
            )
        else:
            from treatwise.practice.models.network_fitting import fit_networks

            *inner, network = fit_networks(inputs.values, target, trainings, seed)
        return network, [each.logits(inputs.values[held]) for each, held in zip(inner, helds, strict=True)]

    jobs: list[Callable[[], Any]] = [
        partial(fit, each) for each in targets for fit in (fit_boosted, fit_smooth)
    ]
    fitted = run_all(call, jobs, description)
    rows = np.concatenate([np.flatnonzero(held) for held in helds])
    return [
        Members(trees, network, rows, np.stack([np.concatenate(boosted), np.concatenate(smooth)], axis=2))
        for (trees, boosted), (network, smooth) in zip(fitted[::2], fitted[1::2], strict=True)
    ]
