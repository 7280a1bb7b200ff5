"""Tests that reveal a hidden marker only in part."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tests.clinics.charts import Interval, Rows


class Reading(NamedTuple):
    """One interval's lab rows. The other two fields are functions of those rows alone."""

    rows: Rows
    log_likelihood: np.ndarray  # patient level
    impression: np.ndarray  # patient: the value that the clinician takes the marker to have


Assay = Callable[[np.random.Generator, Interval, np.ndarray], Reading]


def noisy(marker: str, error: float) -> Assay:
    """One result per interval, with normal error. The clinician believes the latest."""

    def read(rng, interval, levels):
        patient = interval.everyone
        result = rng.normal(interval.now[marker], error).round(1)
        rows = Rows(patient, interval.days(rng, patient), pa.repeat(marker, len(patient)), result)
        return Reading(rows, -0.5 * ((result[:, None] - levels) / error) ** 2, result)

    return read


def ordered_when_ill(marker: str, test: str, rates: tuple[float, float]) -> Assay:
    """A Poisson number of tests, at `rates` when well and ill. That one was done tells all; its result, nothing."""
    rate = np.array(rates)

    def read(rng, interval, levels):
        counts = rng.poisson(rate[interval.now[marker].astype(int)])
        patient = np.repeat(interval.everyone, counts)
        result = rng.lognormal(2, 0.4, len(patient)).round(1)
        rows = Rows(patient, interval.days(rng, patient), pa.repeat(test, len(patient)), result)
        return Reading(rows, counts[:, None] * np.log(rate) - rate, (counts > 0).astype(float))

    return read
