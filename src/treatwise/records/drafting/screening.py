"""Which of a table's columns a draft names, and why it holds the others back."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from treatwise.errors import TreatwiseError
from treatwise.records.checks.leakage import later_by_name
from treatwise.records.columns import ColumnReader
from treatwise.records.drafting.outline import Section
from treatwise.records.records import Column
from treatwise.records.table import Table
from treatwise.records.times import read_times
from treatwise.study.names import column_key
from treatwise.study.sections import Featured

RARE = 11
MANY_VALUES = 30
TREATMENT = re.compile(
    r"treat|therap|drug|medic|\bmeds?\b|agent|regimen|intervention|prescri|procedure|\brx\b|\btx\b"
)

_IDENTIFYING = re.compile(
    r"\b(id|uuid|barcode|mrn|ssn|nhs|(first|last|full|given|family|patient) ?name|surname|address|street|zip"
    r"|postcode|(tele)?phone|e ?mail|dob)\b|(stay|patient|hospital|ward|treatment|diagnosis|uniquep?)id$"
)
_AMOUNT = re.compile(r"\b(dose|dosage|units?|number|quantity|count)\b")
_BOOKKEEPING = re.compile(r"^(fold|split)$|\b(form|consent|project|complete|collection)\b")


@dataclass(frozen=True)
class Look:
    """A column as it would be read. `fault` is why no section should name it."""

    name: str
    column: Column
    fault: str | None

    @property
    def is_number(self) -> bool:
        return self.column.categories is None

    @property
    def distinct(self) -> int:
        return len(self.column.categories or ())


def look_at(table: Table, name: str, baseline: bool) -> Look:
    nothing = Column(np.full(len(table), -1), ())
    if reason := later_by_name(name, baseline):
        return Look(name, nothing, f"may be later knowledge: {reason}")
    if _IDENTIFYING.search(column_key(name)):
        return Look(name, nothing, "identifies a person or a record")
    if _BOOKKEEPING.search(column_key(name)):
        return Look(name, nothing, "is about the record, not the patient")
    try:
        column = ColumnReader(Path()).feature("", table.cells(name), Featured(), np.arange(len(table)))
    except TreatwiseError:
        return Look(name, nothing, "mixes numbers with text, or numbers that read two ways")
    given = column.values[column.given]
    distinct = len(np.unique(given))
    faults = {
        "is mostly empty": len(given) <= (0.1 if baseline else 0.2) * len(table),
        "has one value": distinct == 1 and len(table) > 1,
        "holds dates or times": column.categories is not None
        and _holds_times(table, name, column.categories),
        "is text that few rows share": bool(column.categories) and distinct > max(20, 0.5 * len(given)),
    }
    return Look(name, column, next((fault for fault, found in faults.items() if found), None))


def name_features(section: Section, table: Table, names: list[str]) -> None:
    looks = [look_at(table, name, section.key == ("patients",)) for name in names]
    section.settings["features"] = [look.name for look in looks if not look.fault]
    section.held_back |= {look.name: look.fault for look in looks if look.fault}


def name_labels(section: Section, table: Table, names: list[str], moments: np.ndarray) -> None:
    """A column is `one_of` if a decision, numbered by `moments`, nearly always has one value of it."""
    settings = section.settings
    settings |= {"one_of": [], "any_of": [], "split": {}}
    for look in (look_at(table, name, baseline=False) for name in names):
        if look.fault or look.is_number or _AMOUNT.search(column_key(look.name)):
            section.held_back[look.name] = (
                look.fault or "is an amount; name it only if its values are choices"
            )
            continue
        values = look.column.categories or ()
        if "path" not in settings and _are_paths(values):
            settings |= {"path": look.name, "levels": ["kind", "detail"]}
        else:
            pairs = np.unique(np.column_stack([moments, look.column.values]), axis=0)
            single = len(pairs) <= 1.03 * len(np.unique(moments)) and look.distinct <= MANY_VALUES
            marks = [mark for mark in ("|", ";", " + ") if any(mark in value for value in values)]
            settings["one_of" if single and not marks else "any_of"].append(look.name)
            settings["split"] |= {look.name: marks} if marks else {}
        if look.distinct > MANY_VALUES and len(table) > 50 * RARE:
            settings["rare_below"] = RARE
    if "rare_below" in settings:
        section.notes += [
            f'Values given to fewer than {RARE} patients are pooled as "other".',
            "If one therapy has several names, such as its brands, merge them under `synonyms`.",
        ]


def _are_paths(values: tuple[str, ...]) -> bool:
    """In a hierarchy, what comes first comes nowhere else; in a list of several values it does."""
    paths = [value.split("|") for value in values if "|" in value]
    later = {part for path in paths for part in path[1:]}
    return len(paths) > 0.9 * len(values) and sum(path[0] in later for path in paths) < 0.2 * len(paths)


def _holds_times(table: Table, name: str, values: tuple[str, ...]) -> bool:
    if all(re.match(r"\d\d?:\d\d|\d\d?[-/.]\d\d?[-/.]\d\d", value) for value in values):
        return True
    try:
        return not np.isnan(read_times(table.cells(name), Featured(), expect_dates=True).values).all()
    except TreatwiseError:
        return False
