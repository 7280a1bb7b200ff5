"""Which facts drove a prediction: how it moves when one fact at a time is made typical."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np

from treatwise.arrays import Array, thinned
from treatwise.practice.features.inputs import Inputs, Steps, columns_by_fact

_QUARTERS = 4
_SAMPLE = 4000
_MOST_TRIALS = 24
"""Only the changes that move a patient furthest among others go through the whole model."""


def typical_rows(inputs: Inputs) -> Annotated[Array, "quarter input"]:
    """Four settings of each fact that together stand for the cohort: its medians in each quarter.

    Decisions are ordered by that fact alone, so no row is any patient's.
    """
    values = inputs.values[thinned(len(inputs), _SAMPLE)]
    typical = np.empty((_QUARTERS, values.shape[1]), dtype=np.float32)
    for columns in columns_by_fact(inputs.columns).values():
        own = values[:, columns]
        for quarter, rows in enumerate(np.array_split(np.lexsort(own.T[::-1]), _QUARTERS)):
            typical[quarter, columns] = np.sort(own[rows], axis=0)[len(rows) // 2]
    return typical


def effects(
    predict: Callable[[Inputs], Array],
    place: Callable[[Inputs], Array],
    typical: Array,
    row: Inputs,
    fact_of: Array,
) -> dict[str, Annotated[Array, "label"]]:
    """For each fact, the probabilities for `row` less their mean with that fact at its typical settings.

    `fact_of` numbers each column's fact, and `place` gives the space in which patients are compared.
    """
    own = row.values[0]
    quarter, column = np.nonzero((typical != own) & ~(np.isnan(typical) & np.isnan(own)))
    # A trial is one fact at one setting. Quarters that agree on a setting follow each other, and share a trial.
    fact, quarter = np.divmod(np.unique(fact_of[column] * _QUARTERS + quarter), _QUARTERS)
    alike = (typical[1:] == typical[:-1]) | (np.isnan(typical[1:]) & np.isnan(typical[:-1]))
    changes = np.array([np.bincount(fact_of, ~each) > 0 for each in alike])
    opens = (quarter == 0) | changes[quarter - 1, fact]
    share = np.diff(np.append(np.flatnonzero(opens), len(opens))) / _QUARTERS
    fact, quarter = fact[opens], quarter[opens]
    trials = np.vstack([own, np.where(fact_of == fact[:, None], typical[quarter], own)])

    places = place(Inputs(trials, row.columns))
    kept = np.argsort(-share * np.linalg.norm(places[1:] - places[0], axis=1), kind="stable")[:_MOST_TRIALS]
    kept = np.flatnonzero(np.isin(fact, fact[kept]))
    names = [row.columns[first].fact for first in (fact_of == fact[kept, None]).argmax(axis=1)]
    steps = row.steps and _without(row.steps, ("", *names))
    probabilities = predict(Inputs(trials[np.append(0, kept + 1)], row.columns, steps))
    found: dict[str, Array] = {}
    for name, weight, changed in zip(names, share[kept], probabilities[1:], strict=True):
        found[name] = found.get(name, 0) + weight * (probabilities[0] - changed)
    return found


def _without(steps: Steps, facts: tuple[str, ...]) -> Steps:
    """A copy of one history for each fact, with that fact's events left out."""
    history = steps.values[steps.start[0] : steps.end[0]]
    copies = [np.where(np.array(steps.facts) == fact, np.float32(np.nan), history) for fact in facts]
    start = np.arange(len(facts)) * len(history)
    return replace(steps, values=np.concatenate(copies), start=start, end=start + len(history))
