"""Similar past patients, looked up in a study's records. They are never part of a model."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.decisions import Decisions
from treatwise.records.clock import Clock

MOST_SEARCHED = 50_000
"""In a larger cohort, an even sample of this many decisions is searched."""
_SHOWN = 5


@dataclass(frozen=True)
class SimilarPatient:
    """Another patient's decision. `similarity` is 1 if alike in all that matters, 0 if as far as most are."""

    patient: str
    time: int | float | str
    similarity: float
    given: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Precedents:
    """Past decisions, each with its place from `Predictor.place`."""

    decisions: Decisions
    places: Annotated[Array, "decision feature"]
    ids: Annotated[Array, "patient"]
    clock: Clock

    def nearest(
        self, place: Annotated[Array, "feature"], patient: str, time: float
    ) -> tuple[SimilarPatient, ...]:
        """The closest decision of each of a few other patients; with dates, among those before `time`."""
        decisions = self.decisions
        if not len(decisions):
            return ()
        distance = np.einsum("df,df->d", self.places, self.places) - 2 * self.places @ place + place @ place
        distance = distance.clip(0).round(5)
        usual = float(np.median(distance)) or 1.0
        earlier = np.flatnonzero(decisions.time < time) if self.clock.dated else np.arange(len(decisions))
        found: dict[str, SimilarPatient] = {}
        for row in earlier[np.argsort(distance[earlier], kind="stable")]:
            other = self.ids[decisions.patient[row]]
            if other != patient and other not in found:
                given = tuple(
                    decisions.hierarchy.labels[label] for label in np.flatnonzero(decisions.chosen[row])
                )
                similarity = round(max(0.0, 1 - float(distance[row]) / usual), 2)
                found[other] = SimilarPatient(other, self.clock.spell(decisions.time[row]), similarity, given)
            if len(found) == _SHOWN:
                break
        return tuple(found.values())
