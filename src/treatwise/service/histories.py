"""Patients' histories: a study's records, with what was entered in the service or supposed in a what-if."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.findings import Finding
from treatwise.records.assembly import named_columns, sections_read
from treatwise.records.clock import Clock
from treatwise.records.facts import columns_of
from treatwise.records.merge import merge
from treatwise.records.posted import posted_rows
from treatwise.records.records import Code, Events, Records
from treatwise.records.schema import Schema
from treatwise.service.messages import LARGEST_NUMBER
from treatwise.service.store import Entry, Row, Rows, Store, stamp
from treatwise.study import Study
from treatwise.study.names import column_key

NEW_PATIENT = "patient"
"""The slot of the entry that makes a patient known."""
_LONGEST_OFFSET = 1e12
_LOSSES = ("no date", "out of range", "no therapy", "no patient id", "unknown patient", "total or footer")


def read_time(clock: Clock, time: object) -> float:
    value = clock.parse(time)
    if abs(value) > _LONGEST_OFFSET:
        raise TreatwiseError(f"{value:g} is too large for a time.", f"Give a number of {clock.unit}s.")
    return value


def read_rows(study: Study, like: Schema, patients: Iterable[tuple[str, Rows]]) -> Records:
    """Records from patients' rows by section, with their features as a row of "patients"."""
    tables: defaultdict[str, list[Row]] = defaultdict(list)
    features: dict[str, Row] = {}
    for patient, sections in patients:
        features.setdefault(patient, {"patient": patient})
        for name, rows in sections.items():
            own = [{**row, "patient": patient} for row in rows]
            if name == "patients":
                features[patient] = own[-1] if own else features[patient]
            else:
                tables[name] += own
    return posted_rows(study, like, {**tables, "patients": list(features.values())})


def read_whole(study: Study, like: Schema, patients: Sequence[tuple[str, Rows]]) -> Records:
    """As `read_rows`, for what a caller has just sent: a row that would be lost is refused instead."""
    records = read_rows(study, like, patients)
    for lost in records.set_aside:
        if lost.reason in _LOSSES:
            low, high = study.outcome.range if study.outcome else (0, 0)
            remedy = (
                f"Give a score from {low:g} to {high:g}." if lost.reason == "out of range" else "Correct it."
            )
            raise TreatwiseError(f"A row of '{lost.source}' cannot be used: {lost.reason}.", remedy)
    if set(records.ids) != {patient for patient, _ in patients}:
        raise TreatwiseError("That id would be read as no id, or as another.", "Choose another.")
    return require_finite(records)


def require_finite(records: Records) -> Records:
    numbers = [records.events.value, *(each.values for each in records.features.values())]
    if (
        any((np.abs(each) > LARGEST_NUMBER).any() for each in numbers)
        or (np.abs(records.events.time) > _LONGEST_OFFSET).any()
    ):
        raise TreatwiseError("A number is too large to be a measurement or a time.", "Check its digits.")
    return records


def places_of(ids: Array, patients: Sequence[str]) -> Array:
    """The place of each of `patients` in the sorted `ids`, or -1."""
    wanted = np.array(patients, dtype=object)
    places = np.searchsorted(ids, wanted)
    found = places < len(ids)
    found[found] = ids[places[found]] == wanted[found]
    return np.where(found, places, -1)


def of_patients(records: Records, patients: Collection[str]) -> Records:
    """Those of `patients` who are in `records`, with their own codes only: a registry has thousands."""
    places = places_of(records.ids, sorted(patients))
    some = records.take(places[places >= 0])
    held = np.union1d(some.events.code, some.events.code if some.listed is None else some.listed.code)
    some = _each_table(
        some, lambda events: replace(events, code=np.searchsorted(held, events.code).astype(np.int32))
    )
    return replace(some, codes=tuple(some.codes[code] for code in held), set_aside=())


def latest_times(records: Records, chosen: Annotated[Array, "event"] | slice) -> Annotated[Array, "patient"]:
    """The time of each patient's last `chosen` event, or NaN."""
    latest = np.full(len(records), np.nan)
    np.fmax.at(latest, records.events.patient[chosen], records.events.time[chosen])
    return latest


def without(records: Records, dropped: Callable[[Code], bool], time: float | None = None) -> Records:
    """`records` less the events of some codes, at one time or at all."""
    mask = np.array([dropped(code) for code in records.codes], dtype=bool)
    return _each_table(
        records, lambda events: events.take(~(mask[events.code] & (time is None or events.time == time)))
    )


def _each_table(records: Records, change: Callable[[Events], Events]) -> Records:
    listed = None if records.listed is None else change(records.listed)
    return replace(records, events=change(records.events), listed=listed)


def with_entries(study: Study, records: Records, entries: Sequence[Entry]) -> Records:
    """`records` with the entries of its own patients, and of those who were entered whole.

    Anyone else's entries are only the end of a history that is elsewhere, and would pass for all of it.
    """
    entered = {entry.patient for entry in entries if entry.slot == NEW_PATIENT}
    known = places_of(records.ids, [entry.patient for entry in entries]) >= 0
    columns = _columns_read(study) if entries else {}
    usable = [
        (entry.patient, _still_read(entry.rows or {}, columns))
        for entry, is_known in zip(entries, known, strict=True)
        if is_known or entry.patient in entered
    ]
    if len(usable) < len(entries):
        message = "Some entries in the service's database are left out: their patients are not in this study."
        records = replace(records, findings=(*records.findings, Finding("entries-left-out", message)))
    return merge(records, read_rows(study, records.schema, usable)) if usable else records


def _columns_read(study: Study) -> dict[str, set[str]]:
    return {
        name: set(map(column_key, ("time", *named_columns(section), *columns_of(section))))
        for name, section in sections_read(study).items()
    }


def _still_read(rows: Rows, columns: dict[str, set[str]]) -> Rows:
    """An entry may be older than the study's choice of sections and columns."""
    return {
        name: [{key: cell for key, cell in row.items() if column_key(key) in columns[name]} for row in each]
        for name, each in rows.items()
        if name in columns
    }


def with_service(study: Study, records: Records, database: str) -> Records:
    """`records` with the patients, scores and decisions in a service's database, to fit or update on.

    A patient is still in care until two visits are overdue since their last entry, or for good if the study's
    unit of time is not one of the calendar's.
    """
    with closing(Store(database, study.name, create=False)) as store:
        entries = store.entries()
    days = records.clock.days_a_unit
    since = stamp(datetime.now(UTC) - timedelta(2 * study.plan.every * days)) if study.plan and days else ""
    ongoing = frozenset(entry.patient for entry in entries if entry.made >= since)
    return replace(with_entries(study, records, entries), ongoing=ongoing)
