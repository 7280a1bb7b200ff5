"""Observed against expected use of each label, for each site or clinician."""

from collections.abc import Collection, Iterator
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.evidence.disclosure import is_small, withheld
from treatwise.evidence.practice.funnel import funnel
from treatwise.evidence.practice.results import LabelVariation, UnitUse, Variation
from treatwise.findings import SMALLEST_GROUP
from treatwise.practice.decisions import Decisions
from treatwise.records.records import Column

ALPHA = 0.05
"""The chance of any false flag among all the units and labels of one variable."""


def compare_units(
    variable: str,
    column: Column,
    decisions: Decisions,
    probabilities: Annotated[Array, "decision label"],
    of: Collection[str] | None,
) -> Variation | None:
    """For the labels that make a regimen. None unless two levels of the patient `column` are large enough.

    A label's share of `ALPHA` follows its variance, so that many rare labels cost the common ones little power.
    """
    levels, place = np.unique(column.values[column.given], return_inverse=True)
    names = [column.categories[each] if column.categories else f"{each:.15g}" for each in levels]
    unit_of = np.full(len(column.values), len(names))
    unit_of[column.given] = place

    def patients(rows: Array) -> Annotated[Array, "unit"]:
        return np.bincount(unit_of[np.unique(decisions.patient[rows])], minlength=len(names) + 1)

    large = np.append(patients(np.ones(len(decisions), dtype=bool))[:-1] >= SMALLEST_GROUP, False)
    chosen, known = decisions.chosen, decisions.known
    labels = [
        label
        for label in np.flatnonzero(decisions.hierarchy.in_regimen(of))
        if min(patients(rows).sum() for rows in (chosen[:, label], known[:, label] & ~chosen[:, label]))
        >= SMALLEST_GROUP
    ]
    if large.sum() < 2 or not labels:
        return None
    variance = (probabilities * (1 - probabilities) * known)[:, labels].sum(axis=0, dtype=float) + 1e-9

    def compared() -> Iterator[LabelVariation]:
        for label, share in zip(labels, variance / variance.sum(), strict=True):
            rows = known[:, label]
            patient, asked = decisions.patient[rows], patients(rows)
            tested = large & (asked >= SMALLEST_GROUP)
            found = funnel(
                chosen[rows, label],
                probabilities[rows, label],
                patient,
                unit_of[patient],
                tested,
                ALPHA * share,
            )
            given = patients(chosen[:, label])
            spared = np.array([is_small(each) for each in patients(rows & ~chosen[:, label])])
            hidden = _hidden(given, tested & ~spared)
            units = tuple(
                UnitUse(
                    names[each],
                    None if hidden[each] else int(found.observed[each]),
                    float(found.expected[each]),
                    float(found.low[each]),
                    float(found.high[each]),
                    (None, "higher", "lower")[found.side[each]],
                )
                for each in np.flatnonzero(tested)
            )
            yield LabelVariation(decisions.hierarchy.labels[label], found.spread, units)

    return Variation(variable, int(large.sum()), tuple(compared()))


def _hidden(given: Annotated[Array, "unit"], shown: Annotated[Array, "unit"]) -> Annotated[Array, "unit"]:
    """The units whose counts are withheld. Those that cannot be `shown` anyway are one cell of the total."""
    hidden = ~shown
    hidden[shown] = withheld(np.append(given[shown], given[~shown].sum()))[:-1]
    return hidden
