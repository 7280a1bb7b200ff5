"""What the service keeps. A write is one transaction, and is on disk when its method returns."""

import hashlib
import json
import secrets
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module

import sqlalchemy as sql
from sqlalchemy.exc import SQLAlchemyError

from treatwise.errors import TreatwiseError
from treatwise.records.clock import Clock
from treatwise.service.tables import (
    ENTRIES,
    FORECASTS,
    MODELS,
    PROBE,
    RESPONSES,
    SHOWN,
    TOKENS,
    WATCHED,
    ZONE,
    open_database,
)
from treatwise.service.visits.journal import EMPTY, Entry, Journal, Response, Row, standing_in

_MOST_IN_A_QUERY = 1000
_PROBE_BYTES = 2**15
"""Several times a stored recommendation."""
_SECONDS_BETWEEN_PROBES = 10
_ANSWER = (*RESPONSES.c["key", "shown", "made", "caller", "outcome", "chosen", "reason", "comment"],)
_JOURNAL = (
    sql.select(
        ENTRIES,
        *(column.label(f"response_{column.name}") for column in _ANSWER),
        sql.func.coalesce(SHOWN.c.planned, SHOWN.c.usual).label("advised"),
        SHOWN.c.time.label("advised_for"),
        SHOWN.c.clinician,
    )
    .outerjoin_from(ENTRIES, RESPONSES, RESPONSES.c.key == ENTRIES.c.response)
    .outerjoin(SHOWN)
    .order_by(ENTRIES.c.number)
)


def stamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="microseconds")


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Store:
    """The database at `place`, a SQLite file or a PostgreSQL URL. Any thread may use it.

    Whoever reads a journal in order to add to it holds `editing` meanwhile.
    """

    def __init__(self, place: str, study: str, create: bool = True) -> None:
        self._engine = open_database(place, study, create)
        self._insert = import_module(f"sqlalchemy.dialects.{self._engine.name}").insert
        # SQLite's own writers wait by sleeping, for longer each time; this makes them queue.
        self._turn, self.editing = threading.Lock(), threading.Lock()
        self._probe_at = 0.0

    def close(self) -> None:
        self._engine.dispose()

    def select(self, query: sql.Select) -> Sequence[sql.Row]:
        with self._engine.connect() as connection:
            return connection.execute(query).all()

    def check(self) -> None:
        """Raises unless the database answers and has room. Room is tried after a failed write, and now and then."""
        self.select(sql.select(1))
        if time.monotonic() >= self._probe_at:
            self._add({PROBE: [{"filler": secrets.token_hex(_PROBE_BYTES // 2)}]})
            with self._writing() as connection:
                connection.execute(PROBE.delete())
            self._probe_at = time.monotonic() + _SECONDS_BETWEEN_PROBES

    def keep_shown(self, shown: Sequence[Row], watched: Sequence[Row] = ()) -> None:
        self._add({SHOWN: shown, WATCHED: watched})

    def shown(self, identifier: str) -> sql.Row | None:
        return next(iter(self.select(SHOWN.select().where(SHOWN.c.id == identifier))), None)

    def advised(self) -> list[str]:
        """The patients who were ever given real advice."""
        query = sql.select(SHOWN.c.patient).where(SHOWN.c.history != "what-if").distinct()
        return [row.patient for row in self.select(query)]

    def watched(self, model: str, patient: str | None = None) -> dict[str, float]:
        """For one patient or all, the time after which their scores are news to `model`."""
        query = WATCHED.select().where(WATCHED.c.model == model)
        query = query if patient is None else query.where(WATCHED.c.patient == patient)
        return {row.patient: row.scored for row in self.select(query)}

    def keep_model(self, version: str, watched: Sequence[Row]) -> None:
        self._add({MODELS: [{"version": version, "made": stamp()}], WATCHED: watched})

    def keep_zone(self, clock: Clock) -> None:
        """Refuses a clock by which the times of day that were entered would be other moments."""
        kept = next(iter(self.select(ZONE.select())), None)
        old, new = kept.name if kept else "UTC", "" if clock.zone.own_offsets else clock.zone.name
        if not clock.dated or (kept and old == new):
            return
        if old and clock.zone.name not in (None, old):
            times = (
                time for entry in standing_in(self.journals()) if entry.rows for time in entry.times(clock)
            )
            if any(time % 1 > 0 for time in times):
                raise TreatwiseError(
                    f"The service's database holds times of day in the zone {old}, and this model's is another.",
                    f'Set time_zone = "{old}" in the study and fit again, or give another database.',
                )
        with self._writing() as connection:
            connection.execute(ZONE.delete())
            connection.execute(ZONE.insert(), {"name": new})

    def keep_forecasts(self, forecasts: Sequence[Row]) -> None:
        """A score's first forecast stands, because a later model may have learned from that score."""
        self._add({FORECASTS: forecasts})

    def keep_response(self, response: Response) -> None:
        """One that no entry names, since a later one already stands."""
        self._add({RESPONSES: [_response_row(response, None)]})

    def append(
        self, entries: Sequence[Entry], forecasts: Sequence[Row] = (), rescored: Collection[float] = ()
    ) -> str:
        """Add one act to a patient's journal, and return its id.

        The forecasts of the scores that it changes, whose times are `rescored`, give way to `forecasts`.
        """
        patient, act = entries[0].patient, {"act": uuid.uuid4().hex, "made": stamp()}
        responses = [_response_row(each.response, each.slot) for each in entries if each.response]
        with self._writing() as connection:
            if rescored:
                own = (FORECASTS.c.patient == patient) & FORECASTS.c.time.in_(rescored)
                connection.execute(FORECASTS.delete().where(own))
            rows = [{**_entry_row(entry), **act} for entry in entries]
            self._insert_all(connection, {RESPONSES: responses, ENTRIES: rows, FORECASTS: forecasts})
        return act["act"]

    def journal(self, patient: str) -> Journal:
        return self.journals([patient]).get(patient, EMPTY)

    def journals(self, patients: Collection[str] | None = None) -> dict[str, Journal]:
        """The journals that are not empty, of these patients or of all."""
        wanted, found = list(() if patients is None else patients), defaultdict(list)
        some = (
            _JOURNAL.where(ENTRIES.c.patient.in_(wanted[start : start + _MOST_IN_A_QUERY]))
            for start in range(0, len(wanted), _MOST_IN_A_QUERY)
        )
        for query in [_JOURNAL] if patients is None else some:
            for row in self.select(query):
                found[row.patient].append(_entry_of(row))
        return {patient: Journal(tuple(entries)) for patient, entries in found.items()}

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

    def _add(self, tables: Mapping[sql.Table, Sequence[Row]]) -> None:
        if any(tables.values()):
            with self._writing() as connection:
                self._insert_all(connection, tables)

    def _insert_all(self, connection: sql.Connection, tables: Mapping[sql.Table, Sequence[Row]]) -> None:
        """A row whose key is already there is ignored."""
        for table, rows in tables.items():
            if rows:
                connection.execute(self._insert(table).on_conflict_do_nothing(), rows)

    @contextmanager
    def _writing(self) -> Iterator[sql.Connection]:
        try:
            with self._turn, self._engine.begin() as connection:
                yield connection
        except SQLAlchemyError:
            self._probe_at = 0.0
            raise


def _entry_row(entry: Entry) -> Row:
    plain = {name: getattr(entry, name) for name in ("patient", "slot", "caller", "time", "note", "undoes")}
    rows = None if entry.rows is None else json.dumps(entry.rows)
    return {**plain, "rows": rows, "response": entry.response and entry.response.key}


def _response_row(response: Response, slot: str | None) -> Row:
    chosen = None if response.chosen is None else json.dumps(response.chosen)
    return {**{each.name: getattr(response, each.name) for each in _ANSWER}, "chosen": chosen, "slot": slot}


def _entry_of(row: sql.Row) -> Entry:
    response = None
    if row.response:
        said = {each.name: getattr(row, f"response_{each.name}") for each in _ANSWER}
        said["chosen"] = said["chosen"] and tuple(json.loads(said["chosen"]))
        response = Response(**said, advised=row.advised, advised_for=row.advised_for, clinician=row.clinician)
    rows = None if row.rows is None else json.loads(row.rows)
    kept = (row.time, response, row.note, row.undoes, row.act, row.made, row.number)
    return Entry(row.patient, row.slot, rows, row.caller, *kept)
