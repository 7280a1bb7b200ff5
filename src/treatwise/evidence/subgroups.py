"""The groups of patients that results are broken down by, none of them too small to publish."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.evidence.disclosure import withheld
from treatwise.findings import SMALLEST_GROUP
from treatwise.records.records import Column, Records
from treatwise.study import Study

_MOST_LEVELS = 20
_CHOSEN_VARIABLES = 4
FEW_NUMBERS = 5


@dataclass(frozen=True, eq=False)
class Subgroup:
    variable: str
    level: str
    members: Annotated[Array, "patient"]


def find_subgroups(
    study: Study, records: Records, among: Annotated[Array, "patient"]
) -> tuple[Subgroup, ...]:
    """Split the patients `among` by the study's site and subgroups or, if it names none, its first features.

    Numbers are cut in thirds. Small levels are pooled, with a larger one if need be, so a variable's
    subgroups always hold every patient and subtraction reveals nothing.
    """
    splits = [split_by(name, column, among) for name, column in records.groups.items() if name != "fold"]
    if not (study.patients and study.patients.subgroups):
        wanted = len(splits) + _CHOSEN_VARIABLES
        for name, column in records.features.items():
            if len(splits) < wanted and (split := split_by(name, column, among)):
                splits.append(split)
    return tuple(subgroup for split in splits for subgroup in split)


def split_by(variable: str, column: Column, among: Array) -> list[Subgroup]:
    places, levels = (
        (column.values, column.categories) if column.categories is not None else _cut(column.values, among)
    )
    names = (*levels, "not recorded")
    places = np.where(places < 0, len(levels), places)
    sizes = np.bincount(places[among], minlength=len(names))
    sizes[np.argsort(-sizes, kind="stable")[_MOST_LEVELS:]] *= -1
    pooled = (sizes < 0) | withheld(np.append(sizes.clip(min=0), -sizes.clip(max=0).sum()))[:-1]
    kept = np.flatnonzero((sizes > 0) & ~pooled)
    groups = [Subgroup(variable, names[place], among & (places == place)) for place in kept]
    if pooled.any():
        large = np.flatnonzero(pooled & (sizes >= SMALLEST_GROUP))
        level = f"{names[large[0]]} and others" if len(large) else "all others"
        groups.append(Subgroup(variable, level, among & pooled[places]))
    return groups if len(groups) > 1 else []


def _cut(values: Array, among: Array) -> tuple[Array, tuple[str, ...]]:
    """Each patient's level, or -1, and the levels' names."""
    present = values[among & ~np.isnan(values)]
    distinct = np.unique(present)
    if len(distinct) <= FEW_NUMBERS:
        places, names = np.searchsorted(distinct, values), [f"{value:g}" for value in distinct]
    else:
        # Rounded, so that a boundary is nobody's exact measurement.
        cuts = np.unique(
            [float(f"{cut:.4g}") for cut in np.quantile(present, [1 / 3, 2 / 3], method="lower")]
        )
        places = np.searchsorted(cuts, values)
        between = [f"over {cuts[0]:g}, up to {cuts[-1]:g}"] * (len(cuts) - 1)
        names = [f"up to {cuts[0]:g}", *between, f"over {cuts[-1]:g}"]
    return np.where(np.isnan(values), -1, places), tuple(names)
