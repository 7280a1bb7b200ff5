"""Sections for plain tables, from their names and their columns."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.records.drafting.outline import Section
from treatwise.records.drafting.screening import TREATMENT, Look, look_at, name_features, name_labels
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
)
_UNITS = r"(minute|hour|day|week|month|year)"
_TIMES = (
    r"start|authored|onset",
    rf"^({_UNITS}s?|date|time|datetime|timestamp|datum)$",
    r"date|offset|days? to|time",
    rf"\b{_UNITS}s?\b",
    r"^(visit|session)( (no|number))?$",
)
_NOT_A_START = re.compile(r"\b(end(ed)?|stop|birth|death|form|last|discharge|created|updated)")
_PATIENTS = re.compile(r"patient|person|demograph|baseline|subject|participant|cohort")
_THERAPIES = re.compile(rf"{TREATMENT.pattern}|radiation|surg|systemic|chemo")
_MEASUREMENT = {
    "measure": r"(lab ?)?(test|analyte|item|loinc|name|code)( ?name| ?code)?",
    "value": r"(lab ?|numeric )?(value|result)(num)?",
    "unit": r"units?|valueuom",
}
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
        if len(tables) == 1 and (wide := _visit_columns(found)):
            return _from_wide(found, id or ROW_NUMBER, wide, top)
        if id is None:
            top.notes.append(f"'{found.name}' is not used: no column looks like a patient id.")
            continue
        rows = identified(found.table, id)
        found = Found(found.name, {**found.settings, "id": id}, rows.table)
        time, once = _time_column(found, id), len(rows.ids) == len(rows.table)
        timed = Found(found.name, {**found.settings, "time": time}, found.table)
        others = [name for name in found.columns if name != id]
        treatments = [name for name in others if name != time and TREATMENT.search(column_key(name))]
        first = not any(section.key == ("patients",) for section in sections)
        if once and time and treatments and len(tables) == 1:
            baseline = [name for name in others if name not in (time, *treatments)]
            return [_patients(found, baseline), *_timed(replace(timed, name="treatment"), top, treatments)]
        if once and first and (not time or _PATIENTS.search(found.name.lower())):
            sections.append(_patients(found, others))
        elif time:
            sections += _timed(timed, top, [name for name in others if name != time])
        else:
            top.notes.append(f"'{found.name}' is not used: no column looks like a time.")
    return sections


def _id_column(found: Found, shared: Counter[str]) -> str | None:
    """The column named like an id that most tables share; else a plain "id"; else a shared first column."""
    for patterns in (_IDS, (r"^id$",)):
        ranked = [
            (-shared[column_key(name)], rank, name)
            for name in found.columns
            for rank, pattern in enumerate(patterns)
            if re.search(pattern, column_key(name))
        ]
        if ranked:
            return min(ranked)[2]
    return next((name for name in found.columns[:1] if shared[column_key(name)] > 1), None)


def _time_column(found: Found, id: str) -> str | None:
    starts = [name for name in found.columns if name != id and not _NOT_A_START.search(column_key(name))]
    named = (name for pattern in _TIMES for name in starts if re.search(pattern, column_key(name)))
    return next((name for name in named if _dated(found.table, name).sum() > 0.1 * len(found.table)), None)


def _dated(table: Table, column: str) -> Annotated[Array, "row"]:
    """The rows that have a time. Ambiguous dates are times all the same: the draft then asks for their order."""
    cells = table.cells(column)
    for order in (None, "dmy"):
        with suppress(TreatwiseError):
            return ~np.isnan(read_times(cells, Source.model_validate({"date_order": order})).values)
    return np.zeros(len(table), dtype=bool)


def _patients(found: Found, names: list[str]) -> Section:
    section = Section(("patients",), dict(found.settings))
    section.notes.append(
        "Name only what was known at the start. The reasons below are guesses: read every line."
    )
    if fold := next((name for name in names if column_key(name) == "fold"), None):
        section.settings["fold"] = fold
    name_features(section, found.table, [name for name in names if name != fold])
    return section


def _timed(found: Found, top: Section, names: list[str]) -> Iterator[Section]:
    """Therapies if the table is named so. Otherwise events, and therapies of the columns that are."""
    where, table = found.settings, found.table
    _note_unit(top, where["id"], where["time"])
    moments = combinations(table, (where["id"], where["time"]))[1]
    if _THERAPIES.search(column_key(found.name)):
        therapies = Section(("therapies", found.name), dict(where))
        name_labels(therapies, table, names, moments)
        yield therapies
        return
    usable = [look for name in names if not (look := look_at(table, name, baseline=False)).fault]
    treatments = [look for look in usable if look.distinct and TREATMENT.search(column_key(look.name))]
    dated = _dated(table, where["time"])
    chosen = {look.name: look for look in treatments if dated[look.column.given].mean() > 0.5}
    events = Section(("events", found.name), dict(where))
    others = [name for name in names if name not in chosen]
    name_features(events, table, _after_measurements(events, others))
    for look in treatments:
        if look.name not in chosen:
            events.hold_back(look.name, "is a treatment that the row's time does not date")
    if events.held_back:
        events.notes.append(_EVENT_NOTE)
    if others or not chosen:
        yield events
    if chosen:
        therapies = Section(("therapies", next(iter(chosen))), dict(where))
        name_labels(therapies, table, list(chosen), moments)
        yield therapies
        for score in [look for look in usable if look.is_number][:1]:
            yield from _plan(where, score, next(iter(chosen.values())))


def _note_unit(top: Section, id: str, time: str) -> None:
    named = re.search(_UNITS, time.lower())
    eicu = "offset" in time.lower() and column_key(id) == "patientunitstayid"
    unit = named[0] if named else "minute" if eicu else None
    if unit and top.settings.setdefault("time_unit", unit) != unit:
        problem = f"Some tables count {unit}s and others {top.settings['time_unit']}s."
        raise TreatwiseError(problem, "Draft from the tables of one unit; add the others with a `query`.")


def _after_measurements(section: Section, names: list[str]) -> list[str]:
    """The names that remain, once a column of tests and a column of their results are named as such."""
    found = {
        key: name
        for key, pattern in _MEASUREMENT.items()
        for name in reversed(names)
        if re.fullmatch(pattern, column_key(name))
    }
    if not {"measure", "value"} <= found.keys():
        return names
    section.settings |= found
    return [name for name in names if name not in found.values()]


_EVENT_NOTE = (
    "Name only what was known at the row's time. With no features, a row says only that it happened."
)
_PLAN_NOTES = (
    "`visits` counts the intake, and they are `every` apart. If yours are uneven, time them 0, 1, 2, ...",
    "`worth` is the money that a point of improvement is worth, at each visit.",
)


def _plan(where: dict[str, Any], score: Look, treatment: Look) -> list[Section]:
    """Only the study's author knows which way is better and what things cost, so these stay comments."""
    scores = score.column.values
    span = [int(np.floor(np.nanmin(scores))), int(np.ceil(np.nanmax(scores)))]
    note = (
        "To plan over visits, uncomment these three sections, fill in every ?, and give the scale's own range. "
        "Then remove the therapies and events above that repeat their treatment and score."
    )
    outcome = {**where, "value": score.name, "range": span, "better": "lower or higher?"}
    plan = {**where, "treatment": treatment.name, "visits": "?", "every": "?", "worth": "?"}
    actions = {action: {"cost": "?"} for action in (treatment.column.categories or ())[:20]}
    return [
        Section(("outcome",), outcome, [note], idle=True),
        Section(("plan",), plan, list(_PLAN_NOTES), idle=True),
        Section(("plan", "actions"), actions, idle=True),
    ]


def _visit_columns(found: Found) -> dict[str, dict[str, int]]:
    """Three or more numeric columns that differ only in a visit, in a table that also names a treatment."""
    stems: dict[str, dict[str, int]] = {}
    for name in found.columns:
        if (parts := _VISIT_COLUMN.fullmatch(name.lower())) and look_at(found.table, name, False).is_number:
            stems.setdefault(parts[1], {})[name] = int(parts[3] or 0)
    visits = {name for columns in stems.values() for name in columns}
    treated = any(TREATMENT.search(column_key(name)) for name in found.columns if name not in visits)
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
