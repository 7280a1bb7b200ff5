"""Observed against expected use of each label, for each site or clinician."""

from collections.abc import Collection, Iterator
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.evidence.disclosure import is_small, withheld
from treatwise.evidence.practice.funnel import Funnel, Use, funnels, measure_use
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
    """For the labels that make a regimen. None unless two levels of the patient `column` are large enough."""
    levels, place = np.unique(column.values[column.given], return_inverse=True)
    names = [column.categories[each] if column.categories else f"{each:.15g}" for each in levels]
    unit_of = np.full(len(column.values), len(names))
    unit_of[column.given] = place

    def patients(rows: Array) -> Annotated[Array, "unit"]:
        counted = np.bincount(decisions.patient[rows], minlength=len(unit_of)) > 0
        return np.bincount(unit_of[counted], minlength=len(names) + 1)

    large = np.append(patients(np.ones(len(decisions), dtype=bool))[:-1] >= SMALLEST_GROUP, False)
    uses: dict[str, Use] = {}
    hidden: list[Array] = []
    for label in np.flatnonzero(decisions.hierarchy.in_regimen(of)):
        chosen, known = decisions.chosen[:, label], decisions.known[:, label]
        given, spared, tested = (
            patients(chosen),
            patients(known & ~chosen),
            large & (patients(known) >= SMALLEST_GROUP),
        )
        if min(given.sum(), spared.sum()) >= SMALLEST_GROUP and tested.sum() > 1:
            patient = decisions.patient[known]
            use = measure_use(chosen[known], probabilities[known, label], patient, unit_of[patient], tested)
            uses[decisions.hierarchy.labels[label]] = use
            hidden.append(_hidden(given, tested) | np.array([*map(is_small, spared)]))
    if not uses:
        return None
    labels = (
        LabelVariation(label, found.spread, tuple(_units(names, use, found, unshown)))
        for (label, use), found, unshown in zip(
            uses.items(), funnels(list(uses.values()), ALPHA), hidden, strict=True
        )
    )
    return Variation(variable, int(large.sum()), tuple(labels))


def _units(names: list[str], use: Use, found: Funnel, hidden: Array) -> Iterator[UnitUse]:
    side = found.side
    for each in np.flatnonzero(use.tested):
        observed = None if hidden[each] else int(found.observed[each])
        expected, low, high = (float(part[each]) for part in (found.expected, found.low, found.high))
        yield UnitUse(names[each], observed, expected, low, high, (None, "higher", "lower")[side[each]])


def _hidden(patients: Annotated[Array, "unit"], tested: Annotated[Array, "unit"]) -> Annotated[Array, "unit"]:
    """The units whose counts are withheld. Those that are not `tested` are one cell of the total."""
    hidden = ~tested
    hidden[tested] = withheld(np.append(patients[tested], patients[~tested].sum()))[:-1]
    return hidden
