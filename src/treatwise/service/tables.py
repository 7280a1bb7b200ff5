"""The service's database: its tables, and opening it. The layout is a stored format, with a version."""

import os
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from treatwise.errors import TreatwiseError
from treatwise.records.formats.database import answering, engine_for, shown
from treatwise.service.migrations import migrate

VERSION = 2
"""Raise this with any change to the columns, and add a step to `migrations`."""
_SET_UP_LOCK = 0x7477_7365

_ALL = sql.MetaData()


def _table(name: str, *columns: Any) -> sql.Table:
    return sql.Table(f"treatwise_{name}", _ALL, *columns)


def _text(*names: str, nullable: bool = False) -> list[sql.Column[str]]:
    return [sql.Column(name, sql.Text, nullable=nullable) for name in names]


def _numbers(*names: str) -> list[sql.Column[Any]]:
    return [sql.Column(name, sql.Double, nullable=False) for name in names]


def _serial() -> sql.Column[int]:
    return sql.Column("number", sql.BigInteger().with_variant(sql.Integer, "sqlite"), primary_key=True)


# A response counts while the entry that names it stands. A recommendation's `revision` is that of the journal
# that it rests on; it is `counted` if its `visit` took place, though nobody responded.
# `made` is UTC in ISO 8601, which sorts as text. `time` is on the records' clock.
SCHEMA = _table("schema", sql.Column("version", sql.Integer, primary_key=True), *_text("study"))
SHOWN = _table(
    "shown",
    sql.Column("id", sql.Text, primary_key=True),
    *_text("made", "caller", "channel", "history", "patient", "model", "usual", "inputs", "recommendation"),
    *_numbers("time"),
    sql.Column("unfamiliar", sql.Boolean, nullable=False),
    *_text("planned", "verdict", "clinician", "visit", nullable=True),
    sql.Column("revision", sql.BigInteger),
    sql.Column("counted", sql.Boolean),
    sql.Index("treatwise_shown_patient", "patient"),
    # Monitoring reads this alone, and so none of the rows' long texts.
    sql.Index(
        "treatwise_shown_period",
        "made",
        "history",
        "patient",
        "time",
        "model",
        "planned",
        "usual",
        "unfamiliar",
        "visit",
        "counted",
        "channel",
        "id",
    ),
)
RESPONSES = _table(
    "responses",
    _serial(),
    sql.Column("key", sql.Text, nullable=False, unique=True),
    sql.Column("shown", sql.Text, sql.ForeignKey(SHOWN.c.id), nullable=False, index=True),
    *_text("made", "caller", "outcome"),
    *_text("chosen", "reason", "comment", "slot", nullable=True),
)
ENTRIES = _table(
    "entries",
    _serial(),
    *_text("made", "caller", "patient", "slot"),
    *_text("rows", "act", "response", "note", "undoes", nullable=True),
    sql.Column("time", sql.Double),
    sql.Index("treatwise_entries_patient", "patient"),
)
FORECASTS = _table(
    "forecasts",
    *_text("patient", "made", "model"),
    *_numbers("time", "observed", "mean", "low", "high"),
    sql.PrimaryKeyConstraint("patient", "time"),
    sql.Index("treatwise_forecasts_made", "made"),
)
# The time of a patient's last score when a model first had them in its care. It cannot have learned from later ones.
WATCHED = _table(
    "watched", *_text("model", "patient"), *_numbers("scored"), sql.PrimaryKeyConstraint("model", "patient")
)
MODELS = _table("models", sql.Column("version", sql.Text, primary_key=True), *_text("made"))
# The zone that times with an offset are moved to before they are entered; empty if they stay as written.
ZONE = _table("zone", *_text("name"))
PROBE = _table("probe", *_text("filler"))
TOKENS = _table(
    "tokens", sql.Column("key", sql.Text, primary_key=True), sql.Column("expires", sql.Double, index=True)
)


def open_database(place: str, study: str, create: bool) -> sql.Engine:
    """The database in a SQLite file or at a PostgreSQL URL, once it is known to be `study`'s and readable."""
    place = place.removeprefix("sqlite:///")
    if "://" in place and not place.startswith("postgres"):
        raise TreatwiseError(
            "is not a database that the service can use.", "Give a file, or PostgreSQL.", shown(place)
        )
    url = place if "://" in place else _sqlite_url(Path(place), create)
    engine = engine_for(url, pool_pre_ping="://" in place)
    sql.event.listen(engine, "connect", _sync_sqlite if engine.name == "sqlite" else _sync_postgres)
    try:
        with answering(url), engine.connect() as connection:
            _settle(connection, shown(url), study, create)
    except TreatwiseError:
        engine.dispose()
        raise
    return engine


def _sqlite_url(path: Path, create: bool) -> str:
    """A new file is for its owner alone: it will hold patients' values."""
    try:
        os.close(os.open(path, os.O_RDWR | os.O_CREAT if create else os.O_RDONLY, 0o600))
    except OSError as error:
        raise TreatwiseError(
            f"cannot be opened ({error.strerror}).", "Give another database.", path
        ) from None
    return sql.URL.create("sqlite", database=str(path.absolute())).render_as_string()


def _sync_sqlite(connection: Any, _: object) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA busy_timeout = 10000")


def _sync_postgres(connection: Any, _: object) -> None:
    """A server may be set to acknowledge a commit before it is on disk."""
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.commit()


def _version(connection: sql.Connection) -> int:
    return int(connection.execute(sql.select(sql.func.max(SCHEMA.c.version))).scalar_one())


def _settle(connection: sql.Connection, name: str, study: str, create: bool) -> None:
    sqlite = connection.dialect.name == "sqlite"
    exists = sql.inspect(connection).has_table(SCHEMA.name)
    if create or (exists and _version(connection) < VERSION):
        connection.exec_driver_sql(
            "BEGIN IMMEDIATE" if sqlite else f"SELECT pg_advisory_xact_lock({_SET_UP_LOCK})"
        )
    if not sql.inspect(connection).has_table(SCHEMA.name):
        if not create:
            raise TreatwiseError("is not a database of `treatwise serve`.", "Check the path.", name)
        _ALL.create_all(connection)
        connection.execute(SCHEMA.insert(), {"version": VERSION, "study": study})
    version = _version(connection)
    if version > VERSION:
        problem = f"has schema version {version}, and this treatwise reads up to {VERSION}."
        raise TreatwiseError(problem, "Upgrade treatwise.", name)
    if (own := connection.execute(sql.select(SCHEMA.c.study)).scalar()) != study:
        problem = f"holds the patients of the study '{own}', and this one is '{study}'."
        raise TreatwiseError(
            problem, "Give another database or, if it is the same study, restore its `name`.", name
        )
    if version < VERSION:
        migrate(connection, version)
        connection.execute(SCHEMA.update().values(version=VERSION))
    for table in _ALL.sorted_tables if create or version < VERSION else ():
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    connection.commit()
    if create and sqlite:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
