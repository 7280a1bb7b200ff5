"""New scores beside the served model's forecasts of them, as they are stored for monitoring."""

import math
from collections.abc import Mapping

import numpy as np

from treatwise.model.model import Model
from treatwise.records.records import Records
from treatwise.service.histories import latest_times, of_patients
from treatwise.service.served import Served
from treatwise.service.store import Row, stamp


def forecast_rows(model: Model, records: Records, after: Mapping[str, float] | None = None) -> list[Row]:
    """Each score, beside its forecast from the rows before it; with `after`, only those later than that."""
    if model.planner is None or not len(records):
        return []
    found = model.planner.forecast(records)
    figures = {name: getattr(found, name).tolist() for name in ("time", "observed", "mean", "low", "high")}
    shared = {"made": stamp(), "model": model.version}
    return [
        {**shared, "patient": patient, **{name: values[row] for name, values in figures.items()}}
        for row, patient in enumerate(records.ids[found.patient])
        if after is None or figures["time"][row] > after.get(patient, math.inf)
    ]


def new_forecast_rows(served: Served, records: Records, advised: Mapping[str, float]) -> list[Row]:
    """The scores that follow both a patient's first advice and the last score in the served study.

    The model may have learned from the study's own, and advice can be asked for any time in the past.
    """
    own = of_patients(served.records, advised)
    last = dict(zip(own.ids, latest_times(own, own.have_role("outcome")), strict=True))
    after = {patient: np.fmax(time, last.get(patient, time)) for patient, time in advised.items()}
    newer = latest_times(records, records.have_role("outcome")) > [
        after.get(each, math.inf) for each in records.ids
    ]
    return forecast_rows(served.model, records.take(newer), after)
