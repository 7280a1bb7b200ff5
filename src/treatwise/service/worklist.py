"""The patient list: who needs a look first."""

import math
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treatwise.arrays import Array
from treatwise.model.model import Model
from treatwise.planning.advice.advising import find_waiting
from treatwise.planning.planner import Planner
from treatwise.planning.trajectories.courses import Ending
from treatwise.records.records import Records
from treatwise.records.table import as_numpy
from treatwise.service.histories import latest_times, places_of

NEW_RECORD = "new_record"
FLAGGED, OPEN, CLOSED, WITHDRAWN = range(4)
_PATIENTS_AT_ONCE = 5000
_DETAILS = np.dtype([("flags", object), ("last", float), ("visit", float), ("score", float)])


@dataclass(frozen=True)
class Listed:
    """`last` is the time of the latest record; `flags` are their codes."""

    patient: str
    closed: bool
    flags: list[str] | None
    last: float | None
    visit: float | None
    score: float | None


class Worklist:
    """A row per patient in order of id, kept up with the service's entries by `catch_up`."""

    def __init__(self, model: Model, records: Records) -> None:
        self._model, self._ids, self._lowered = model, records.ids, _lowered(records.ids)
        self._rank, self._details = _listed(model, records)
        self._entry, self._turn = 0, threading.Lock()

    def catch_up(
        self, changed: Callable[[int], tuple[set[str], int]], history: Callable[[Collection[str]], Records]
    ) -> None:
        """List afresh the patients who have `changed` since the last entry that was seen."""
        with self._turn:
            patients, entry = changed(self._entry)
            if patients:
                self._relist(patients, history(patients))
            self._entry = entry

    def find(self, text: str, start: int, count: int) -> tuple[list[Listed], int, int]:
        """Some of the patients whose id holds `text`; how many there are; and how many are flagged.

        Flagged patients come first, after one whose id is exactly `text`.
        """
        with self._turn:
            rank = self._rank
            if text:
                holds = pc.match_substring(self._lowered, _lowered([text])[0].as_py())
                rank = np.where(as_numpy(holds), rank, WITHDRAWN)
            ranks = [np.flatnonzero(rank == each) for each in (FLAGGED, OPEN, CLOSED)]
            found, (exact,) = np.concatenate(ranks), places_of(self._ids, [text])
            if exact >= 0 and rank[exact] != WITHDRAWN:
                found = np.append(exact, found[found != exact])
            return list(map(self._row, found[start : start + count])), len(found), len(ranks[FLAGGED])

    def _row(self, place: int) -> Listed:
        flags, *figures = self._details[place].item()
        known = (None if math.isnan(each) else each for each in figures)
        return Listed(self._ids[place], bool(self._rank[place] == CLOSED), flags, *known)

    def _relist(self, patients: Collection[str], records: Records) -> None:
        """Those of `patients` who are not in `records` were withdrawn."""
        rank, details = _listed(self._model, records)
        if (new := places_of(self._ids, list(records.ids)) < 0).any():
            before = np.searchsorted(self._ids, records.ids[new])
            self._ids = np.insert(self._ids, before, records.ids[new])
            self._rank = np.insert(self._rank, before, rank[new])
            self._details = np.insert(self._details, before, details[new])
            self._lowered = _lowered(self._ids)
        places = places_of(self._ids, list(patients))
        self._rank[places[places >= 0]] = WITHDRAWN
        places = places_of(self._ids, list(records.ids))
        self._rank[places], self._details[places] = rank, details


def _lowered(ids: Collection[str] | Array) -> pa.Array:
    return pc.utf8_lower(pa.array(ids, pa.string()))


def has_news(model: Model, records: Records) -> Annotated[Array, "patient"]:
    """Whether something was recorded after the patient's last therapy and, with dates, recently enough to act on."""
    assert model.practice is not None
    therapy = records.have_role("therapy")
    latest = latest_times(records, ~therapy)
    age = records.clock.now() - latest
    recent = (age > -1) & (age <= model.practice.pace.longest_wait) if records.clock.dated else True
    return np.asarray(~np.isnan(latest) & ~(latest_times(records, therapy) >= latest) & recent)


def _listed(
    model: Model, records: Records
) -> tuple[Annotated[Array, "patient"], Annotated[Array, "patient"]]:
    """Each patient's rank and details."""
    rank = np.full(len(records), OPEN, np.int8)
    details = np.full(len(records), np.array((None, np.nan, np.nan, np.nan), _DETAILS))
    details["last"], flags = latest_times(records, slice(None)), {}
    if model.planner and len(records):
        plan = model.planner.utility.plan
        waiting = find_waiting(plan, records, None)
        details["visit"], details["score"] = waiting.visit, waiting.courses.last_score
        if records.clock.dated:
            rank[waiting.time + (plan.visits - waiting.visit) * plan.every < records.clock.now()] = CLOSED
        rank[(waiting.visit == plan.visits - 1) | (waiting.courses.ending == Ending.ENDED)] = CLOSED
        flags = dict(_warnings(model.planner, records, np.flatnonzero(rank == OPEN)))
    elif model.practice:
        flags = {place: [NEW_RECORD] for place in np.flatnonzero(has_news(model, records)).tolist()}
    for place, codes in flags.items():
        rank[place], details["flags"][place] = FLAGGED, codes
    return rank, details


def _warnings(planner: Planner, records: Records, in_care: Array) -> Iterator[tuple[int, list[str]]]:
    for start in range(0, len(in_care), _PATIENTS_AT_ONCE):
        some = in_care[start : start + _PATIENTS_AT_ONCE]
        for place, flags in zip(some.tolist(), planner.warnings(records.take(some)), strict=True):
            if flags:
                yield place, [flag.code for flag in flags]
