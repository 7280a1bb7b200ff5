"""How the model is doing in use: agreement, overrides, drift in its inputs, and the error of its forecasts."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import sqlalchemy as sql

from treatwise.model.model import Model
from treatwise.records.records import Records
from treatwise.service.drift import Drift, find_drift, watched_traits
from treatwise.service.messages import REASONS
from treatwise.service.store import Row, Store, stamp
from treatwise.service.tables import FORECASTS, RESPONSES, SHOWN

_Z = 1.96


@dataclass(frozen=True)
class Share:
    """`count` out of `total`, with Wilson's 95% interval."""

    count: int
    total: int
    low: float
    high: float

    @classmethod
    def of(cls, holds: Sequence[bool]) -> "Share | None":
        count, total = sum(map(bool, holds)), len(holds)
        if not total:
            return None
        reach = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4)
        low, high = ((count + _Z**2 / 2 + side * reach) / (total + _Z**2) for side in (-1, 1))
        return cls(count, total, max(low, 0.0), min(high, 1.0))


@dataclass(frozen=True)
class Agreement:
    """A decision is a patient on a day or at a time, however often it was shown; its latest response stands.

    `accepted` is among those with a response, and `as_usual` among those whose treatment was stated.
    """

    model: str | None
    decisions: int
    accepted: Share | None
    as_usual: Share | None


@dataclass(frozen=True)
class ForecastError:
    """In points. `bias` is the mean of score less forecast; the intervals should have `covered` 90% of scores."""

    model: str
    mean_absolute: float
    bias: float
    covered: Share | None


@dataclass(frozen=True)
class Monitoring:
    """The last `days`. What-ifs are left out. `overrides` counts them by reason, and `changes` by treatment.

    `unfamiliar` is the share of the `patients` whose record held something that the model has too seldom seen.
    """

    days: int
    overall: Agreement
    by_model: tuple[Agreement, ...]
    overrides: dict[str, int]
    changes: dict[str, int]
    patients: int
    drift: tuple[Drift, ...]
    unfamiliar: Share | None
    forecasts: tuple[ForecastError, ...]


def forecast_rows(model: Model, records: Records, after: Mapping[str, float]) -> list[Row]:
    """Each score later than its patient's time in `after`, beside its forecast from the rows before it."""
    if model.planner is None or not len(records):
        return []
    found = model.planner.forecast(records)
    figures = {name: getattr(found, name).tolist() for name in ("time", "observed", "mean", "low", "high")}
    shared = {"made": stamp(), "model": model.version}
    return [
        {**shared, "patient": patient, **{name: values[row] for name, values in figures.items()}}
        for row, patient in enumerate(records.ids[found.patient])
        if figures["time"][row] > after.get(patient, math.inf)
    ]


def monitor(model: Model, store: Store, days: int) -> Monitoring:
    since = stamp(datetime.now(UTC) - timedelta(days))
    wanted = [
        SHOWN.c[name] for name in ("patient", "time", "model", "planned", "usual", "inputs", "unfamiliar")
    ]
    recent = sql.select(*wanted).where(SHOWN.c.made >= since, SHOWN.c.history != "what-if")
    shown = store.select(recent.order_by(SHOWN.c.made))
    responded = recent.join(RESPONSES).add_columns(
        *(RESPONSES.c[name] for name in ("outcome", "chosen", "reason"))
    )

    def by_decision(rows: Sequence[Any]) -> dict[tuple[str, float], Any]:
        return {(row.patient, row.time // 1 if model.schema.clock.dated else row.time): row for row in rows}

    standing = by_decision(store.select(responded.order_by(RESPONSES.c.made)))
    standing = {key: row for key, row in standing.items() if row.outcome != "withdrawn"}
    decisions = list((by_decision(shown) | standing).values())
    overridden = [row for row in standing.values() if row.outcome == "overridden"]
    reasons = Counter(REASONS.get(row.reason, row.reason or "No reason given") for row in overridden)
    patients = {row.patient: row for row in shown}.values()
    return Monitoring(
        days,
        _agreement(None, decisions),
        tuple(_agreement(version, rows) for version, rows in _by_model(decisions).items()),
        dict(reasons.most_common()),
        dict(Counter(_change(row) for row in overridden if row.chosen not in (None, "[]")).most_common()),
        len(patients),
        find_drift(watched_traits(model), [json.loads(row.inputs) for row in patients]),
        Share.of([row.unfamiliar for row in patients]),
        _errors(store.select(FORECASTS.select().where(FORECASTS.c.made >= since).order_by(FORECASTS.c.made))),
    )


def _by_model(rows: Sequence[Any]) -> dict[str, list[Any]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.model].append(row)
    return groups


def _agreement(version: str | None, rows: Sequence[Any]) -> Agreement:
    answered = [row for row in rows if hasattr(row, "outcome")]
    stated = [row for row in answered if row.chosen not in (None, "[]")]
    return Agreement(
        version,
        len(rows),
        Share.of([row.outcome == "accepted" for row in answered]),
        Share.of([row.usual in json.loads(row.chosen) for row in stated]),
    )


def _change(row: Any) -> str:
    given = [label for label in json.loads(row.chosen) if row.planned or "/" not in label]
    return f"{row.planned or row.usual or 'no action'} → {' and '.join(given)}"


def _errors(forecasts: Sequence[Any]) -> tuple[ForecastError, ...]:
    found = []
    for version, rows in _by_model(forecasts).items():
        errors = np.array([row.observed - row.mean for row in rows])
        covered = Share.of([row.low <= row.observed <= row.high for row in rows])
        found.append(ForecastError(version, float(np.abs(errors).mean()), float(errors.mean()), covered))
    return tuple(found)
