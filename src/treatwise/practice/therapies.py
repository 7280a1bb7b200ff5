"""The practice model of a study's `[therapies]`: a vocabulary for its histories, and a predictor."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.decisions import Decisions
from treatwise.practice.features.history import describe, with_steps
from treatwise.practice.features.inputs import Inputs
from treatwise.practice.features.timeline import Timeline
from treatwise.practice.features.vocabulary import Vocabulary
from treatwise.practice.predictor import Predictor
from treatwise.practice.timing.model import Timing
from treatwise.records.records import Records

_MINUTES_A_DAY = 1440


@dataclass(frozen=True)
class Pace:
    """When decisions come: the median time of a first one and between two, and the longest usual wait.

    A wait runs from the patient's last record or, if there is none, from their origin.
    """

    first: float
    gap: float
    longest_wait: float
    whole_days: bool

    def default_time(self, records: Records) -> Annotated[Array, "patient"]:
        """Today, with dates. Otherwise each patient's last record plus the median gap between decisions."""
        if records.clock.dated:
            ticks = 1 if self.whole_days else _MINUTES_A_DAY
            return np.full(len(records), np.floor(records.clock.now() * ticks) / ticks)
        last = np.append(records.events.time, np.nan)[records.starts[1:] - 1]
        return np.where(np.diff(records.starts) > 0, last + self.gap, self.first)


def waits(timeline: Timeline) -> Annotated[Array, "moment"]:
    """How long each moment comes after the patient's last record or, failing that, their origin."""
    last = np.append(timeline.records.events.time, np.nan)[timeline.end - 1]
    since = np.where(timeline.end > timeline.start, last, timeline.records.origin[timeline.patient])
    return np.asarray(np.nan_to_num(timeline.time - since))


def learn_pace(records: Records, decisions: Decisions) -> Pace:
    gaps = np.diff(decisions.time)[np.diff(decisions.patient) == 0]
    waited = waits(Timeline(records, decisions.patient, decisions.time).take(slice(None)))
    return Pace(
        float(np.quantile(decisions.time[decisions.first], 0.5, method="lower")),
        float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 1.0,
        float(np.quantile(waited, 0.995)),
        bool((decisions.time % 1 == 0).all()),
    )


@dataclass(frozen=True, eq=False)
class TherapyPractice:
    """`never_treated` is the share of the cohort who started no therapy, of whom `predictor` says nothing.

    `timing`, which needs follow-up, is learned from all patients.
    """

    vocabulary: Vocabulary
    predictor: Predictor
    pace: Pace
    never_treated: float
    timing: Timing | None = None

    def inputs(self, timeline: Timeline) -> Inputs:
        return read_histories(self.vocabulary, timeline, self.predictor.model.kind == "paper")


def read_histories(vocabulary: Vocabulary, timeline: Timeline, steps: bool) -> Inputs:
    inputs = describe(vocabulary, timeline)
    return with_steps(inputs, vocabulary, timeline) if steps else inputs
