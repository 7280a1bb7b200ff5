"""How a patient's state, and much that is irrelevant, is written down as event rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

# For each kind of event, the column that names it. Only labs have a result.
NAME_COLUMN = {"labs": "test", "diagnoses": "code", "drugs": "drug"}


@dataclass(frozen=True)
class Interval:
    """The time between the last decision, or the start of the record, and the coming one."""

    since: np.ndarray  # patient: day
    until: np.ndarray  # patient: day
    now: dict[str, np.ndarray]  # each marker's value at the coming decision
    before: dict[str, np.ndarray]  # its value at the last decision, or 0 before intake

    def days(self, rng: np.random.Generator, patient: np.ndarray) -> np.ndarray:
        """A day for each row, strictly between the two visits."""
        return rng.integers(self.since[patient] + 1, self.until[patient])

    @property
    def everyone(self) -> np.ndarray:
        return np.arange(len(self.until))


class Rows(NamedTuple):
    patient: np.ndarray
    day: np.ndarray
    name: pa.Array
    result: np.ndarray | None = None


class Chart(NamedTuple):
    """Writes one interval's rows for the table `kind`."""

    kind: str
    write: Callable[[np.random.Generator, Interval], Rows]


def lab(marker: str, on: str = "any day") -> Chart:
    """The marker's exact value, on "any day" of the interval, or on its "first day" or "last day"."""

    def write(rng, interval):
        patient = interval.everyone
        day = {
            "any day": interval.days(rng, patient),
            "first day": interval.since,
            "last day": interval.until,
        }
        return Rows(patient, day[on], pa.repeat(marker, len(patient)), interval.now[marker])

    return Chart("labs", write)


def lab_pair(marker: str, test: str) -> Chart:
    """Two results, early and late in the interval, whose ratio is the marker. Their level means nothing."""

    def write(rng, interval):
        patients = len(interval.until)
        early = rng.lognormal(4, 0.6, patients).round(2)
        day = [interval.until - rng.integers(*span, patients) for span in [(25, 35), (1, 6)]]
        result = np.concatenate([early, (early * interval.now[marker]).round(4)])
        return Rows(np.tile(interval.everyone, 2), np.concatenate(day), pa.repeat(test, 2 * patients), result)

    return Chart("labs", write)


def irrelevant_labs(tests: int, share: float) -> Chart:
    """Tests of many scales, half of them skewed, each done in `share` of the intervals."""

    def write(rng, interval):
        patient, test = np.nonzero(rng.random((len(interval.until), tests)) < share)
        # The panel's shared factor lets the tests pass for a signal to a method that looks for variance.
        z = 0.6 * rng.normal(size=len(interval.until))[patient] + 0.8 * rng.normal(size=len(patient))
        result = 10.0 ** (test % 3) * np.where(test % 2, np.exp(0.7 * z), 6 + z)
        names = pa.array([f"assay_{number:03}" for number in range(tests)])
        return Rows(
            patient, interval.days(rng, interval.everyone)[patient], names.take(test), result.round(2)
        )

    return Chart("labs", write)


def diagnosis(marker: str, codes: Sequence[str]) -> Chart:
    """One of `codes`, written only once: in the interval in which a lifelong condition begins."""

    def write(rng, interval):
        day, code = interval.days(rng, interval.everyone), rng.integers(len(codes), size=len(interval.until))
        patient = np.flatnonzero(interval.now[marker] > interval.before[marker])
        return Rows(patient, day[patient], pa.array(codes).take(code[patient]))

    return Chart("diagnoses", write)


def dispensing(marker: str) -> Chart:
    """A row in every interval in which the patient takes the drug. Stopping leaves no row."""

    def write(rng, interval):
        patient = np.flatnonzero(interval.now[marker])
        return Rows(patient, interval.days(rng, interval.everyone)[patient], pa.repeat(marker, len(patient)))

    return Chart("drugs", write)


def irrelevant_codes(kind: str, names: Sequence[str], rate: float) -> Chart:
    """A mean of `rate` rows per interval, with the long-tailed frequencies of real codes."""

    def write(rng, interval):
        counts = rng.poisson(rate * rng.gamma(2, 0.5, len(interval.until)))
        patient = np.repeat(interval.everyone, counts)
        frequency = 1 / (np.arange(len(names)) + 5)
        code = rng.choice(len(names), len(patient), p=frequency / frequency.sum())
        return Rows(patient, interval.days(rng, patient), pa.array(names).take(code))

    return Chart(kind, write)
