"""The search for subgroups, of one or two features, whose course the model so far gets wrong."""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.findings import SMALLEST_GROUP
from treatwise.planning.statespace.terms import Terms, factors

_MOST_CUTS = 500
_MOST_FACTORS = 160
_SHORTLIST = 40
_MOST_FOUND = 4


def with_subgroups(
    terms: Terms,
    facts: Annotated[Array, "patient fact"],
    searched: Annotated[Array, "searched"],
    known: Annotated[Array, "patient term"],
    error: Annotated[Array, "effect patient"],
    weight: Annotated[Array, "effect patient"],
) -> Terms:
    """`terms`, and the subgroups whose errors stand out by more than the search itself would explain.

    `error` and `weight` are each patient's gradient and information for each effect: the one that all treatments
    share, and each treatment's own. `known` are the terms by which those effects already vary. The `searched` facts
    begin with the constant.
    """
    fact, side, cut = _candidates(facts[:, searched])
    fact = searched[fact]
    members = factors(facts, fact, side, cut)
    found: dict[tuple[int, int], None] = {}
    for each_error, each_weight in zip(error, weight, strict=True):
        if (each_weight > 0).sum() >= 4 * SMALLEST_GROUP:
            pairs, tried = _shortlist(members, each_error, each_weight)
            bar = 2 * np.log(len(error) * (tried + 20)) + 2
            chosen = _select(members[:, pairs].prod(axis=-1), bar, known, each_error, each_weight)
            found |= dict.fromkeys((int(a), int(b)) for a, b in pairs[chosen])
            known = np.hstack([known, members[:, pairs[chosen]].prod(axis=-1)])
    pairs = np.array(list(found), dtype=int).reshape(-1, 2)
    return terms.adding(facts, fact[pairs], side[pairs], cut[pairs])


def _candidates(facts: Array) -> tuple[Array, Array, Array]:
    """Everyone, then both sides of each fact's quantiles."""
    numbers = ((facts != 0) & (facts != 1)).any(axis=0).sum()
    shares = np.linspace(0.1, 0.9, np.clip(_MOST_CUTS // max(numbers, 1), 3, 17))
    cuts = np.quantile(facts, shares, axis=0, method="lower")
    splits = np.unique(
        np.column_stack([np.tile(np.arange(facts.shape[1]), len(shares)), cuts.ravel()]), axis=0
    )
    splits = splits[splits[:, 1] < facts.max(axis=0)[splits[:, 0].astype(int)]]
    fact, cut = np.append(0, splits[:, 0].repeat(2)).astype(int), np.append(0, splits[:, 1].repeat(2))
    return fact, np.append(0, np.tile([1, -1], len(splits))), cut


def _standing_out(total: Array, mass: Array, error: Array, weight: Array) -> Array:
    share = mass / weight.sum()
    return np.asarray(
        (total - share * error.sum()) ** 2 / np.maximum(mass * (1 - share), 1e-9 * weight.sum())
    )


def _shortlist(members: Array, error: Array, weight: Array) -> tuple[Array, Array]:
    """The most promising factors and pairs of factors, and how many were tried to find each."""
    alone = _standing_out(error @ members, weight @ members, error, weight)
    ranked = np.argsort(-alone, kind="stable")
    kept = np.sort(ranked[:_MOST_FACTORS])
    some = members[:, kept].astype(np.float32)
    total, mass = (some.T @ (some * each[:, None].astype(np.float32)) for each in (error, weight))
    together = np.triu(_standing_out(total, mass, error, weight), 1)
    best = np.argsort(-together, axis=None, kind="stable")[:_SHORTLIST]
    pairs = kept[np.column_stack(np.unravel_index(best, together.shape))]
    singles = np.column_stack([ranked[:_SHORTLIST], 0 * ranked[:_SHORTLIST]])
    tried = np.repeat([len(alone), len(kept) ** 2 / 2], [len(singles), len(pairs)])
    return np.vstack([singles, pairs]), tried


def _select(candidates: Array, bar: Array, known: Array, error: Array, weight: Array) -> list[int]:
    """Forward selection by weighted least squares, of candidates whose squared z passes their `bar`."""
    sizes = (weight > 0) @ candidates
    large = (sizes >= SMALLEST_GROUP) & (sizes <= (weight > 0).sum() - SMALLEST_GROUP)
    root = np.sqrt(weight)
    target = error / np.where(root > 0, root, 1)
    known, candidates = known * root[:, None], candidates * root[:, None]
    candidates -= known @ (np.linalg.pinv(known.T @ known, hermitian=True) @ (known.T @ candidates))
    chosen: list[int] = []
    while len(chosen) < _MOST_FOUND:
        size = np.einsum("pc,pc->c", candidates, candidates) + 1e-9 * weight.sum()
        merit = np.where(large, (target @ candidates) ** 2 / size - bar, -1)
        if merit.max() <= 0:
            break
        chosen.append(int(merit.argmax()))
        taken = candidates[:, chosen[-1]]
        candidates = candidates - np.outer(taken, taken @ candidates / size[chosen[-1]])
    return chosen
