"""What the service keeps. A write is one transaction, and is on disk when its method returns."""

import hashlib
import json
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

import sqlalchemy as sql

from treatwise.service.tables import ENTRIES, FORECASTS, RESPONSES, SHOWN, TOKENS, open_database

Row = Mapping[str, Any]
Rows = Mapping[str, Sequence[Row]]
"""A patient's rows by section, as `records.posted` takes them."""
_MOST_IN_A_QUERY = 1000


@dataclass(frozen=True)
class Entry:
    """Rows that someone entered. A patient's latest entry in a `slot` stands; one with no rows withdraws."""

    patient: str
    slot: str
    rows: Rows | None
    caller: str
    made: str = ""


def stamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="microseconds")


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Store:
    """The database at `place`, a SQLite file or a PostgreSQL URL. Any thread may use it."""

    def __init__(self, place: str, study: str, create: bool = True) -> None:
        self._engine = open_database(place, study, create)
        self._insert = import_module(f"sqlalchemy.dialects.{self._engine.name}").insert
        # SQLite's own writers wait by sleeping, for longer each time; this makes them queue.
        self._turn = threading.Lock()

    def close(self) -> None:
        self._engine.dispose()

    def select(self, query: sql.Select) -> Sequence[sql.Row]:
        with self._engine.connect() as connection:
            return connection.execute(query).all()

    def keep_shown(self, shown: Sequence[Row]) -> None:
        if shown:
            with self._writing() as connection:
                connection.execute(SHOWN.insert(), shown)

    def shown(self, identifier: str) -> sql.Row | None:
        return next(iter(self.select(SHOWN.select().where(SHOWN.c.id == identifier))), None)

    def first_shown(self, patient: str | None = None) -> dict[str, float]:
        """For one patient or all, the earliest time that real advice was shown for."""
        query = sql.select(SHOWN.c.patient, sql.func.min(SHOWN.c.time)).where(SHOWN.c.history != "what-if")
        query = query if patient is None else query.where(SHOWN.c.patient == patient)
        return {row[0]: row[1] for row in self.select(query.group_by(SHOWN.c.patient))}

    def keep(
        self,
        entries: Sequence[Entry] = (),
        responses: Sequence[Row] = (),
        forecasts: Sequence[Row] = (),
        rescored: Sequence[float] = (),
    ) -> None:
        """A response whose key is already here is ignored, and so is a second forecast of a score.

        The first stands because a later model may have learned from that score. The exception is a score
        that `entries` change: its time is among the `rescored`.
        """
        with self._writing() as connection:
            if rescored:
                own = (FORECASTS.c.patient == entries[0].patient) & FORECASTS.c.time.in_(rescored)
                connection.execute(FORECASTS.delete().where(own))
            written = {ENTRIES: list(map(_entry_row, entries)), RESPONSES: responses, FORECASTS: forecasts}
            for table, rows in written.items():
                if rows:
                    connection.execute(self._insert(table).on_conflict_do_nothing(), rows)

    def responses(self, patient: str) -> dict[float, sql.Row]:
        """For each time that the patient was advised on, the response that stands."""
        query = sql.select(RESPONSES, SHOWN.c.time).join(SHOWN).where(SHOWN.c.patient == patient)
        latest = {row.time: row for row in self.select(query.order_by(RESPONSES.c.made))}
        return {time: row for time, row in latest.items() if row.outcome != "withdrawn"}

    def decided(self, patient: str) -> dict[str, float]:
        """For each of the patient's entries that a decision made, the time that was advised on."""
        query = sql.select(RESPONSES.c.slot, SHOWN.c.time).join(SHOWN).where(SHOWN.c.patient == patient)
        times = {row.slot: row.time for row in self.select(query.order_by(RESPONSES.c.number))}
        return {entry.slot: times[entry.slot] for entry in self.entries([patient]) if entry.slot in times}

    def entries(self, patients: Collection[str] | None = None) -> list[Entry]:
        """The entries that stand, of these patients or of all."""
        everyone, wanted = ENTRIES.select().order_by(ENTRIES.c.number), list(patients or ())
        some = (
            everyone.where(ENTRIES.c.patient.in_(wanted[start : start + _MOST_IN_A_QUERY]))
            for start in range(0, len(wanted), _MOST_IN_A_QUERY)
        )
        queries = [everyone] if patients is None else some
        latest = {(row.patient, row.slot): row for query in queries for row in self.select(query)}.values()
        return [
            Entry(row.patient, row.slot, json.loads(row.rows), row.caller, row.made)
            for row in latest
            if row.rows
        ]

    def changed(self, after: int) -> tuple[set[str], int]:
        """The patients with an entry whose number is above `after`, and the highest number."""
        rows = self.select(sql.select(ENTRIES.c.patient, ENTRIES.c.number).where(ENTRIES.c.number > after))
        return {row.patient for row in rows}, max((row.number for row in rows), default=after)

    def spend_token(self, key: str, expires: float) -> bool:
        """Whether a token is new. It is remembered until it expires, through restarts."""
        with self._writing() as connection:
            connection.execute(TOKENS.delete().where(TOKENS.c.expires < time.time()))
            statement = self._insert(TOKENS).on_conflict_do_nothing().returning(TOKENS.c.key)
            return connection.execute(statement, {"key": key, "expires": expires}).first() is not None

    @contextmanager
    def _writing(self) -> Iterator[sql.Connection]:
        with self._turn, self._engine.begin() as connection:
            yield connection


def _entry_row(entry: Entry) -> Row:
    return {**vars(entry), "made": stamp(), "rows": entry.rows and json.dumps(entry.rows)}
