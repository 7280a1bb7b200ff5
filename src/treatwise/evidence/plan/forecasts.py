"""How well the planner forecasts each held-out score, beside forecasts that need no model."""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.estimate import Estimate
from treatwise.evidence.off_policy.intervals import mean_interval
from treatwise.evidence.plan.results import ForecastSkill
from treatwise.planning.statespace.forecasts import Forecasts
from treatwise.records.records import Events


def forecast_skill(forecasts: Forecasts, scores: Events) -> ForecastSkill:
    """Errors and coverage, with intervals that treat a patient's scores as dependent.

    `scores` are all the recorded ones.
    """
    patient = np.unique(forecasts.patient, return_inverse=True)[1]
    counts = np.bincount(patient)

    def mean(values: Array) -> Array:
        overall = values.mean()
        found = mean_interval(overall + np.bincount(patient, values - overall) / counts.mean())
        return np.array([found.estimate, found.low, found.high]).clip(min=0)

    rmse = {
        name: Estimate(*np.sqrt(mean((forecast - forecasts.observed) ** 2)).tolist())
        for name, forecast in {"planner": forecasts.mean, **_baselines(forecasts, scores)}.items()
    }
    inside = (forecasts.low <= forecasts.observed) & (forecasts.observed <= forecasts.high)
    coverage = Estimate(*mean(inside * 1.0).clip(max=1).tolist())
    return ForecastSkill(len(patient), rmse, coverage, float(np.mean(forecasts.high - forecasts.low)))


def _baselines(forecasts: Forecasts, scores: Events) -> dict[str, Annotated[Array, "score"]]:
    """From the patient's strictly earlier scores. With none, they borrow the planner's forecast."""
    first = np.searchsorted(scores.patient, forecasts.patient)
    # Complex numbers sort by their real part, then their imaginary one.
    end = np.searchsorted(scores.patient + 1j * scores.time, forecasts.patient + 1j * forecasts.time)
    running = np.append(0, scores.value.cumsum(dtype=float))
    earlier = {
        "last score": scores.value[end - 1],
        "mean of earlier scores": (running[end] - running[first]) / np.maximum(end - first, 1),
    }
    return {name: np.where(end > first, forecast, forecasts.mean) for name, forecast in earlier.items()}
