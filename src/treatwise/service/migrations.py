"""Bringing an older database up to date, within the caller's transaction.

Each step spells out the tables as they were in its day, so that it stays right when `tables` moves on.
"""

import heapq
import json
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sql

Cells = dict[str, Any]

_LAYOUT_2 = (
    *(f"ALTER TABLE treatwise_entries ADD {name} TEXT" for name in ("act", "response", "note", "undoes")),
    "ALTER TABLE treatwise_entries ADD time DOUBLE PRECISION",
    "ALTER TABLE treatwise_shown ADD visit TEXT",
    "ALTER TABLE treatwise_shown ADD revision BIGINT",
    "ALTER TABLE treatwise_shown ADD counted BOOLEAN",
    "DROP INDEX IF EXISTS treatwise_shown_period",
    "CREATE TABLE treatwise_zone (name TEXT NOT NULL)",
    "CREATE TABLE treatwise_probe (filler TEXT NOT NULL)",
    "CREATE TABLE treatwise_models (version TEXT NOT NULL PRIMARY KEY, made TEXT NOT NULL)",
    "CREATE TABLE treatwise_watched (model TEXT NOT NULL, patient TEXT NOT NULL,"
    " scored DOUBLE PRECISION NOT NULL, PRIMARY KEY (model, patient))",
    "INSERT INTO treatwise_models SELECT model, min(made) FROM (SELECT model, made FROM treatwise_shown"
    " UNION ALL SELECT model, made FROM treatwise_forecasts) AS used GROUP BY model",
)
_RESPONSES_1 = """
    SELECT r.key, r.made, r.caller, r.outcome, r.slot, s.patient, s.time, s.history, s.channel, s.recommendation
    FROM treatwise_responses AS r JOIN treatwise_shown AS s ON s.id = r.shown ORDER BY r.number"""
_SHOWN_2 = """
    UPDATE treatwise_shown SET counted = (history <> 'what-if'), visit = 'at ' || CAST({moment} AS TEXT),
    revision = (SELECT coalesce(max(e.number), 0) FROM treatwise_entries AS e
                WHERE e.patient = treatwise_shown.patient AND e.made <= treatwise_shown.made)"""
_ENTRY_2 = ("made", "caller", "patient", "slot", "rows", "act", "response", "time")
_ONE_WRITE = timedelta(milliseconds=1)
"""Schema 1 stamped the entries of one write microseconds apart. Two writes have a model's answer between them."""


def migrate(connection: sql.Connection, version: int) -> None:
    for step in (_to_one_journal,)[version - 1 :]:
        step(connection)


def _to_one_journal(connection: sql.Connection) -> None:
    """Schema 1 gave a response an entry only if it named a treatment. Now each has one, in its place in time."""

    def read(query: str) -> list[Cells]:
        return [dict(row) for row in connection.execute(sql.text(query)).mappings()]

    entries, responses = read("SELECT * FROM treatwise_entries ORDER BY number"), read(_RESPONSES_1)
    examples = read("SELECT recommendation FROM treatwise_shown LIMIT 1")
    dated = any(isinstance(json.loads(each["recommendation"])["time"], str) for each in examples)
    for statement in _LAYOUT_2:
        connection.exec_driver_sql(statement)
    _link(entries, responses)
    answered = sorted((each for each in responses if each["outcome"] != "withdrawn"), key=_made)
    journal = [{name: each.get(name) for name in _ENTRY_2} for each in _journal(entries, answered, dated)]
    connection.exec_driver_sql("DELETE FROM treatwise_entries")
    if journal:
        connection.execute(sql.table("treatwise_entries", *map(sql.column, _ENTRY_2)).insert(), journal)
    connection.exec_driver_sql(_SHOWN_2.format(moment="round(time - 0.4999999)" if dated else "time"))


def _made(row: Cells) -> str:
    return str(row["made"])


def _link(entries: Sequence[Cells], responses: Sequence[Cells]) -> None:
    """Give each entry its act; and a decision's, the response that was written with it."""
    waiting: defaultdict[tuple[str, str], deque[str]] = defaultdict(deque)
    for response in responses:
        waiting[response["patient"], response["slot"]].append(response["key"])
    for earlier, entry in zip([None, *entries], entries, strict=False):
        together = (
            earlier is not None
            and (earlier["patient"], earlier["caller"]) == (entry["patient"], entry["caller"])
            and earlier["slot"] != entry["slot"]
            and datetime.fromisoformat(entry["made"]) - datetime.fromisoformat(earlier["made"]) < _ONE_WRITE
        )
        entry["act"] = earlier["act"] if earlier and together else f"entry-{entry['number']}"
        if entry["rows"] and (keys := waiting[entry["patient"], entry["slot"]]):
            entry["response"] = keys.popleft()


def _journal(entries: Sequence[Cells], responses: Sequence[Cells], dated: bool) -> Iterator[Cells]:
    """The entries, with new ones for the responses that had none, and for whatever later displaced those."""
    added: defaultdict[str, set[str]] = defaultdict(set)
    for row in heapq.merge(entries, responses, key=_made):
        own = added[row["patient"]]
        if "key" not in row:
            yield row
            if row["slot"] == "patient" and not row["rows"]:
                yield from ({**row, "slot": slot} for slot in sorted(own))
                own.clear()
            continue
        slot = f"response {float(math.floor(row['time'])) if dated else row['time']}"
        if row["history"] == "records" and row["channel"] != "cds":
            slot = f"decision {json.loads(row['recommendation'])['time']}, with no treatment"
        entry = {**row, "slot": slot, "act": f"response-{row['key']}"}
        if row["slot"] is None:
            own.add(slot)
            yield {**entry, "rows": "{}", "response": row["key"]}
        elif slot in own:
            own.remove(slot)
            yield entry
