"""The patient list: who needs a look first."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treatwise.arrays import Array
from treatwise.model.model import Model
from treatwise.planning.advising import find_waiting
from treatwise.planning.courses import Ending
from treatwise.records.records import Records
from treatwise.records.table import as_numpy

NEW_RECORD = "new_record"
FLAGGED, OPEN, CLOSED = range(3)
_PATIENTS_AT_ONCE = 5000


@dataclass(frozen=True)
class Listed:
    """`rank` is FLAGGED, OPEN or CLOSED. `last` is the time of the latest record; `flags` are their codes."""

    patient: str
    rank: int
    flags: list[str]
    last: float | None
    visit: int | None
    score: float | None


class Worklist:
    """A row per patient, kept up with the service's entries by `catch_up`."""

    def __init__(self, model: Model, records: Records) -> None:
        self._model, self._table = model, _in_order(_listed(model, records))
        self._revisions: dict[str, int] = {}
        self._turn = threading.Lock()

    def catch_up(self, revisions: dict[str, int], history: Callable[[Collection[str]], Records]) -> None:
        """List afresh the patients whose count of entries has changed."""
        with self._turn:
            if changed := [patient for patient, _ in revisions.items() - self._revisions.items()]:
                others = self._table.filter(pc.invert(pc.is_in(self._table["patient"], pa.array(changed))))
                self._table = _in_order(pa.concat_tables([others, _listed(self._model, history(changed))]))
            self._revisions = revisions

    def find(self, text: str, start: int, count: int) -> tuple[list[Listed], int, int]:
        """Some of the patients whose id holds `text`, flagged first; how many there are; and how many are flagged."""
        found = self._table.filter(pc.match_substring(self._table["patient"], text, ignore_case=True))
        rows = [Listed(**row) for row in found.slice(start, count).to_pylist()]
        return rows, len(found), int((as_numpy(found["rank"]) == FLAGGED).sum())


def has_news(model: Model, records: Records) -> Annotated[Array, "patient"]:
    """Whether something was recorded after the patient's last therapy and, with dates, recently enough to act on."""
    assert model.practice is not None
    therapy = records.have_role("therapy")
    latest = _latest(records, ~therapy)
    age = records.clock.now() - latest
    recent = (age > -1) & (age <= model.practice.pace.longest_wait) if records.clock.dated else True
    return np.asarray(~np.isnan(latest) & ~(_latest(records, therapy) >= latest) & recent)


def _latest(records: Records, chosen: Array | slice) -> Annotated[Array, "patient"]:
    latest = np.full(len(records), np.nan)
    np.fmax.at(latest, records.events.patient[chosen], records.events.time[chosen])
    return latest


def _listed(model: Model, records: Records) -> pa.Table:
    flags: dict[int, list[str]] = {}
    rank, (visit, score) = np.full(len(records), OPEN), np.full((2, len(records)), np.nan)
    if model.planner and len(records):
        plan = model.planner.objective.plan
        waiting = find_waiting(plan, records, None)
        visit, score = waiting.visit, waiting.courses.last_score
        if records.clock.dated:
            rank[waiting.time + (plan.visits - visit) * plan.every < records.clock.now()] = CLOSED
        rank[(visit == plan.visits - 1) | (waiting.courses.ending == Ending.ENDED)] = CLOSED
        in_care = np.flatnonzero(rank == OPEN)
        for start in range(0, len(in_care), _PATIENTS_AT_ONCE):
            some = in_care[start : start + _PATIENTS_AT_ONCE]
            for place, advice in zip(some.tolist(), model.planner.advise(records, some), strict=True):
                if codes := [flag.code for flag in advice.flags if flag.severity == "warning"]:
                    flags[place] = codes
    elif model.practice:
        flags = {place: [NEW_RECORD] for place in np.flatnonzero(has_news(model, records)).tolist()}
    rank[list(flags)] = FLAGGED
    lists = pa.array([*flags.values(), []], pa.list_(pa.string()))
    return pa.table(
        {
            "patient": pa.array(records.ids, pa.string()),
            "rank": rank,
            "flags": lists.take(np.where(rank == FLAGGED, np.cumsum(rank == FLAGGED) - 1, len(flags))),
            "last": pa.array(_latest(records, slice(None)), from_pandas=True),
            "visit": pa.array(visit, from_pandas=True).cast(pa.int64()),
            "score": pa.array(score, pa.float64(), from_pandas=True),
        }
    )


def _in_order(table: pa.Table) -> pa.Table:
    return table.sort_by([("rank", "ascending"), ("patient", "ascending")])
