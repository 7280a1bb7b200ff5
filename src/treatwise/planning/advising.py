"""Advice at each patient's open visit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning import wording
from treatwise.planning.advice import Advice
from treatwise.planning.appraisal import appraise, believed
from treatwise.planning.courses import NO_ACTION, Courses, Ending, carried
from treatwise.planning.flags import patient_flags
from treatwise.planning.grid import Grid
from treatwise.planning.paper.appraisal import paper_appraise, paper_band
from treatwise.planning.paper.policies import PaperPolicy, view_of
from treatwise.planning.policies import Policy
from treatwise.planning.schedule import lay_out, open_visits
from treatwise.records.records import Records
from treatwise.records.rules import as_known_at
from treatwise.study.plan import Plan

_BATCH_OPTIONS = 4000


@dataclass(frozen=True)
class Waiting:
    """Each patient's course so far, and the `visit` and `time` of the decision that they wait for."""

    courses: Courses
    visit: Annotated[Array, "patient"]
    time: Annotated[Array, "patient"]


def find_waiting(plan: Plan, records: Records, at: Array | float | None) -> Waiting:
    if at is not None:
        records = as_known_at(records, at)
    layout = lay_out(plan, records)
    courses = layout.courses
    visit, time = open_visits(plan, records, layout, at)
    # The patient is here, so they have not dropped out, and their last treatment has lasted until now.
    courses = replace(courses, action=carried(courses.action, courses.decided, NO_ACTION))
    return Waiting(courses, np.where(courses.ending == Ending.ENDED, courses.last, visit), time)


def advise(
    grid: Grid, paper: PaperPolicy | None, usual: Policy, waiting: Waiting, following: bool
) -> list[Advice]:
    """Patients are taken in batches that share a visit."""
    advice: dict[int, Advice] = {}
    ended, plan = waiting.courses.ending == Ending.ENDED, grid.objective.plan
    size = max(_BATCH_OPTIONS // (len(plan.actions) * plan.visits), 1)
    for key in np.unique(2 * waiting.visit + ended).tolist():
        alike = np.flatnonzero(2 * waiting.visit + ended == key)
        for patients in np.split(alike, range(size, len(alike), size)):
            seen, times = waiting.courses.take(patients).seen_at(key // 2), waiting.time[patients].tolist()
            advice.update(
                zip(
                    patients.tolist(),
                    _advise(grid, paper, usual, seen, times, key % 2 == 1, following),
                    strict=True,
                )
            )
    return [advice[patient] for patient in range(len(advice))]


def _advise(
    grid: Grid,
    paper: PaperPolicy | None,
    usual: Policy,
    seen: Courses,
    times: list[float],
    ended: bool,
    following: bool,
) -> Iterator[Advice]:
    objective, track = grid.objective, grid.dynamics.track(seen)
    band, well = believed(grid, track)
    if paper:
        view = view_of(paper.model, objective, seen)
        band = paper_band(paper, view.belief, view.baseline)
    beliefs = wording.beliefs_of(
        band, None if paper or objective.outcome.well is None else well, seen.last_score
    )
    patients = zip(times, beliefs, patient_flags(grid, seen, track), strict=True)
    if ended or seen.visits == objective.plan.visits:
        why = wording.ENDED if ended else wording.COMPLETE
        return (
            wording.closed_advice(objective, time, seen.visit, belief, flags, why)
            for time, belief, flags in patients
        )
    propensity = usual.choose(seen)
    appraisal = (
        paper_appraise(paper, seen, propensity, following)
        if paper
        else appraise(grid, seen, track, propensity, following)
    )
    words = wording.Wording(objective, seen.visit, appraisal, propensity, following)
    return (words.advice(patient, *each) for patient, each in enumerate(patients))
