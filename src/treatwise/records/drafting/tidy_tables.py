"""Sections for plain tables, from their names and their columns."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from treatwise.errors import TreatwiseError
from treatwise.records.drafting.outline import Section
from treatwise.records.drafting.screening import TREATMENT, look_at, name_features, name_labels
from treatwise.records.identifiers import identified, numbered_rows
from treatwise.records.reshaping import combinations, lengthened
from treatwise.records.table import Table
from treatwise.records.times import read_times
from treatwise.study.names import column_key
from treatwise.study.source import ROW_NUMBER, Source

_PERSON = r"(patient|pat|pt|person|subject|subj|participant|client|record|study|case|member)"
_IDS = (
    rf"^{_PERSON} ?(id|no|nr|number|code|key|identifier)?$|^(usubjid|mrn|pid)$",
    r"patient barcode$",
    rf"{_PERSON}.*id$",
    r"^id$",
)
_UNITS = r"(minute|hour|day|week|month|year)"
_TIMES = (
    r"start|authored|onset",
    rf"^({_UNITS}s?|date|time|datetime|timestamp|datum)$",
    r"date|offset|days? to|time",
)
_TIMES += (rf"\b{_UNITS}s?\b", r"^(visit|session)( (no|number))?$")
_NOT_A_START = re.compile(r"\b(end(ed)?|stop|birth|death|form|last|discharge|created|updated)")
_PATIENTS = re.compile(r"patient|person|demograph|baseline|subject|participant|cohort")
_THERAPIES = re.compile(rf"{TREATMENT.pattern}|radiation|surg|systemic|chemo")
_VISIT_COLUMN = re.compile(
    r"(.*?[a-z])[ ._]*(?:(pre|base(?:line)?|bl|intake)"
    r"|(?:[vwmdt]|visit|week|month|day)?[ ._]*(\d+)[ ._]*([dwmy])?)"
)


@dataclass(frozen=True)
class Found:
    """A table of a source, and the `settings` that read it."""

    name: str
    settings: dict[str, Any]
    table: Table

    @property
    def columns(self) -> list[str]:
        return [name for name in dict.fromkeys(self.table.data.column_names) if name]


def outline_tables(tables: list[Found], top: Section) -> list[Section]:
    """One table with a row per patient gives [patients]; each timed one gives therapies or events."""
    shared = Counter(column_key(name) for found in tables for name in found.columns)
    sections: list[Section] = []
    for found in sorted(tables, key=lambda each: not _PATIENTS.search(each.name.lower())):
        id = _id_column(found, shared)
        if wide := _visit_columns(found):
            sections += _from_wide(found, id or ROW_NUMBER, wide, top)
            continue
        if id is None:
            top.notes.append(f"'{found.name}' is not used: no column looks like a patient id.")
            continue
        rows = identified(found.table, id)
        found = Found(found.name, {**found.settings, "id": id}, rows.table)
        time, once = _time_column(found, id), len(rows.ids) == len(rows.table)
        first = not any(section.key == ("patients",) for section in sections)
        if once and first and (not time or _PATIENTS.search(found.name.lower())):
            sections.append(_patients(found, [name for name in found.columns if name != id]))
        elif time:
            sections += _timed(Found(found.name, {**found.settings, "time": time}, found.table), top)
        else:
            top.notes.append(f"'{found.name}' is not used: no column looks like a time.")
    return sections


def _id_column(found: Found, shared: Counter[str]) -> str | None:
    ranked = [
        (-shared[column_key(name)], rank, name)
        for name in found.columns
        for rank, pattern in enumerate(_IDS)
        if re.search(pattern, column_key(name)) and (rank < 3 or len(found.columns) > 1)
    ]
    certain = [each for each in ranked if each[1] < 3]
    first = found.columns[0]
    return min(certain or ranked)[2] if ranked else first if shared[column_key(first)] > 1 else None


def _time_column(found: Found, id: str) -> str | None:
    for pattern in _TIMES:
        for name in found.columns:
            if (
                name != id
                and re.search(pattern, column_key(name))
                and not _NOT_A_START.search(column_key(name))
            ):
                try:
                    times = read_times(found.table.cells(name), Source())
                except TreatwiseError as error:
                    if "ambiguous" in error.problem:
                        return name
                    continue
                if times.dated is not None and np.isnan(times.values).mean() < 0.9:
                    return name
    return None


def _patients(found: Found, names: list[str]) -> Section:
    section = Section(("patients",), dict(found.settings))
    section.notes.append(
        "Name only what was known at the start. The reasons below are guesses: read every line."
    )
    if fold := next((name for name in names if column_key(name) == "fold"), None):
        section.settings["fold"] = fold
    name_features(section, found.table, [name for name in names if name != fold])
    return section


def _timed(found: Found, top: Section, others: list[str] | None = None) -> Iterator[Section]:
    id, time = found.settings["id"], found.settings["time"]
    names = [name for name in others or found.columns if name not in (id, time)]
    if unit := re.search(_UNITS, time.lower()):
        top.settings.setdefault("time_unit", unit[0])
    elif "offset" in time.lower() and column_key(id) == "patientunitstayid":
        top.settings.setdefault("time_unit", "minute")  # as eICU documents its offsets
    moments = combinations(found.table, (id, time))[1]
    key = re.sub(r"\W+", "_", found.name.lower()).strip("_")
    key += "_rows" * (key in ("patients", "outcome", "plan", ""))
    if _THERAPIES.search(column_key(found.name)):
        name_labels(section := Section(("therapies", key), dict(found.settings)), found.table, names, moments)
        yield section
        return
    looks = [look_at(found.table, name, baseline=False) for name in names]
    chosen = [
        look.name
        for look in looks
        if TREATMENT.search(column_key(look.name)) and look.distinct and not look.fault
    ]
    name_features(
        section := Section(("events", key), dict(found.settings)),
        found.table,
        [n for n in names if n not in chosen],
    )
    _name_measurements(section)
    yield section
    if chosen:
        name_labels(
            section := Section(("therapies", f"{key}_treatment"), dict(found.settings)),
            found.table,
            chosen,
            moments,
        )
        yield section
        for score in [look for look in looks if look.is_number and not look.fault][:1]:
            actions = next(look.column.categories or () for look in looks if look.name == chosen[0])
            yield from _plan(found.settings, score.name, score.column.values, chosen[0], actions)


def _name_measurements(section: Section) -> None:
    """A table with a test's name in one column and its result in another."""
    names = [*section.settings["features"], *section.held_back]
    test = next(
        (name for name in names if re.search(r"^(lab ?)?(test|analyte|item|loinc|name)", column_key(name))),
        None,
    )
    value = next(
        (name for name in names if re.search(r"^(lab ?|numeric )?(value|result)(num)?$", column_key(name))),
        None,
    )
    if test and value:
        for name in (test, value):
            section.hold_back(name, "")
            del section.held_back[name]
        section.settings |= {"measure": test, "value": value}


def _plan(
    where: dict[str, Any], score: str, scores: np.ndarray, treatment: str, actions: tuple[str, ...]
) -> list[Section]:
    """Only the study's author knows which way is better and what things cost, so these stay comments."""
    span = [int(np.floor(np.nanmin(scores))), int(np.ceil(np.nanmax(scores)))]
    note = "To plan treatment over visits, fill in every ? and uncomment these three sections."
    return [
        Section(
            ("outcome",),
            {**where, "value": score, "range": span, "better": "lower or higher?"},
            [note],
            idle=True,
        ),
        Section(
            ("plan",), {**where, "treatment": treatment, "visits": "?", "every": "?", "worth": "?"}, idle=True
        ),
        Section(("plan", "actions"), {action: {"cost": "?"} for action in actions[:20]}, idle=True),
    ]


def _visit_columns(found: Found) -> dict[str, dict[str, int]]:
    """Three or more numeric columns that differ only in a visit, in a table that also names a treatment."""
    stems: dict[str, dict[str, int]] = {}
    for name in found.columns:
        if (parts := _VISIT_COLUMN.fullmatch(name.lower())) and look_at(found.table, name, False).is_number:
            stems.setdefault(parts[1], {})[name] = int(parts[3] or 0)
    treated = any(TREATMENT.search(column_key(name)) for name in found.columns)
    return {stem: columns for stem, columns in stems.items() if treated and len(set(columns.values())) > 2}


def _from_wide(found: Found, id: str, wide: dict[str, dict[str, int]], top: Section) -> list[Section]:
    table = numbered_rows(found.table) if id == ROW_NUMBER else found.table
    rest = [name for name in found.columns if name != id and not any(name in each for each in wide.values())]
    treatments = [name for name in rest if TREATMENT.search(column_key(name))]
    treatment = max(treatments, key=lambda name: "treat" in name.lower())
    suffixes = {
        parts[4]
        for each in wide.values()
        for name in each
        if (parts := _VISIT_COLUMN.fullmatch(name.lower()))
    }
    units = [unit for unit in ("day", "week", "month", "year") if unit[0] in suffixes]
    top.settings.setdefault("time_unit", units[0] if units else "visit")
    settings = {**found.settings, "id": id}
    patients = _patients(Found(found.name, settings, table), [name for name in rest if name != treatment])
    long = lengthened(table, Source.model_validate({"wide": wide}), "time")
    return [
        patients,
        *_timed(Found("visits", {**settings, "time": "time", "wide": wide}, long), top, [*wide, treatment]),
    ]
