"""Which facts drove a prediction: how it moves when one fact at a time is made typical."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.inputs import Inputs, Steps, columns_by_fact

_QUARTERS = 4
_SAMPLE = 4000
MOST_FACTS = 160
"""Facts tried for one patient: those furthest from typical, so that a long history takes no longer."""


def typical_rows(inputs: Inputs) -> Annotated[Array, "quarter input"]:
    """Four settings of each fact that together stand for the cohort: its medians in each quarter.

    Decisions are ordered by that fact alone, so no row is any patient's.
    """
    values = inputs.values[:: -(-len(inputs) // _SAMPLE)]
    typical = np.empty((_QUARTERS, values.shape[1]), dtype=np.float32)
    for columns in columns_by_fact(inputs.columns).values():
        own = values[:, columns]
        for quarter, rows in enumerate(np.array_split(np.lexsort(own.T[::-1]), _QUARTERS)):
            typical[quarter, columns] = np.sort(own[rows], axis=0)[len(rows) // 2]
    return typical


def effects(
    predict: Callable[[Inputs], Array], typical: Array, row: Inputs
) -> dict[str, Annotated[Array, "label"]]:
    """For each fact, the probabilities for `row` less their mean with that fact at its typical settings."""
    own = row.values[0]
    differs = (typical != own) & ~(np.isnan(typical) & np.isnan(own))
    unusual = {
        fact: (columns, differs[:, columns].any(axis=1))
        for fact, columns in columns_by_fact(row.columns).items()
    }
    tried = sorted(
        (fact for fact in unusual if unusual[fact][1].any()), key=lambda fact: -unusual[fact][1].sum()
    )
    changes: list[tuple[str, Array, float]] = []
    for fact in tried[:MOST_FACTS]:
        columns, quarters = unusual[fact]
        settings = [setting.tobytes() for setting in typical[quarters][:, columns]]
        for setting in dict.fromkeys(settings):
            changed = own.copy()
            changed[columns] = np.frombuffer(setting, dtype=typical.dtype)
            changes.append((fact, changed, settings.count(setting) / _QUARTERS))
    if not changes:
        return {}
    facts, rows, shares = zip(*changes, strict=True)
    steps = row.steps and _without(row.steps, ("", *facts))
    probabilities = predict(Inputs(np.stack([own, *rows]), row.columns, steps))
    found: dict[str, Array] = {}
    for fact, share, changed in zip(facts, shares, probabilities[1:], strict=True):
        found[fact] = found.get(fact, 0) + share * (probabilities[0] - changed)
    return found


def _without(steps: Steps, facts: tuple[str, ...]) -> Steps:
    """A copy of one history for each fact, with that fact's events left out."""
    history = steps.values[steps.start[0] : steps.end[0]]
    copies = [np.where(np.array(steps.facts) == fact, np.float32(np.nan), history) for fact in facts]
    start = np.arange(len(facts)) * len(history)
    return replace(steps, values=np.concatenate(copies), start=start, end=start + len(history))
