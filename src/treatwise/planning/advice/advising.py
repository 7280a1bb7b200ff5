"""Advice at each patient's open visit."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, TypeVar

import numpy as np

from treatwise.arrays import Array
from treatwise.findings import Finding
from treatwise.planning.advice import wording
from treatwise.planning.advice.flags import patient_flags
from treatwise.planning.advice.options import Advice
from treatwise.planning.paper.appraisal import paper_appraise, paper_band
from treatwise.planning.paper.policies import PaperPolicy, view_of
from treatwise.planning.policies.baselines import Policy
from treatwise.planning.policies.safe import Bar
from treatwise.planning.statespace.appraisal import appraise, believed
from treatwise.planning.statespace.grid import Grid
from treatwise.planning.statespace.valuation import barred
from treatwise.planning.trajectories.courses import NO_ACTION, Courses, Ending, carried
from treatwise.planning.trajectories.rows import numbers
from treatwise.planning.trajectories.schedule import lay_out, open_visits
from treatwise.records.records import Records
from treatwise.records.rules import as_known_at
from treatwise.study.plan import Plan

T = TypeVar("T")

_BATCH_OPTIONS = 4000


@dataclass(frozen=True)
class Waiting:
    """Each patient's course so far, and the `visit` and `time` of the decision that they wait for.

    A patient who has `returned` has a score after the end of their course.
    """

    courses: Courses
    visit: Annotated[Array, "patient"]
    time: Annotated[Array, "patient"]
    returned: Annotated[Array, "patient"]

    def take(self, patients: Array) -> "Waiting":
        return Waiting(
            self.courses.take(patients), self.visit[patients], self.time[patients], self.returned[patients]
        )


def find_waiting(plan: Plan, records: Records, at: Array | float | None) -> Waiting:
    if at is not None:
        records = as_known_at(records, at)
    layout = lay_out(plan, records)
    courses = layout.courses
    visit, time = open_visits(plan, records, layout, at)
    # The patient is here, so they have not dropped out, and their last treatment has lasted until now.
    courses = replace(courses, action=carried(courses.action, courses.decided, NO_ACTION))
    scores = np.bincount(numbers(records, "outcome", "score").patient, minlength=len(records))
    visit = np.where(courses.ending == Ending.ENDED, courses.last, visit)
    return Waiting(courses, visit, time, scores > courses.count.sum(axis=1))


def advise(
    grid: Grid, paper: PaperPolicy | None, usual: Policy, waiting: Waiting, following: bool
) -> list[Advice]:
    return _for_each(waiting, partial(_advise, grid, paper, usual, following))


def warn(grid: Grid, paper: PaperPolicy | None, waiting: Waiting) -> list[list[Finding]]:
    """The warnings among the flags of `advise`. They need no plan."""
    return _for_each(waiting, partial(_warn, grid, paper))


def _for_each(waiting: Waiting, job: Callable[[Waiting, Courses, bool], Iterable[T]]) -> list[T]:
    """`job` gets batches that are alike in their visit, what was seen by then, and whether a decision is due."""
    answers: dict[int, T] = {}
    courses, ended = waiting.courses, waiting.courses.ending == Ending.ENDED
    size = max(_BATCH_OPTIONS // (len(courses.actions) * courses.visits), 1)
    kind = 2 * waiting.visit + ended
    for alike in (np.flatnonzero(kind == each) for each in np.unique(kind)):
        visit = int(waiting.visit[alike[0]])
        due = not ended[alike[0]] and visit < courses.visits - 1
        for patients in np.split(alike, range(size, len(alike), size)):
            some = waiting.take(patients)
            answers.update(zip(patients.tolist(), job(some, some.courses.seen_at(visit), due), strict=True))
    return [answers[patient] for patient in range(len(answers))]


def _warn(
    grid: Grid, paper: PaperPolicy | None, alike: Waiting, seen: Courses, due: bool
) -> Iterator[list[Finding]]:
    track = grid.dynamics.track(seen)
    flags = patient_flags(grid, seen, track, alike.returned)
    if due:
        bars = view_of(paper.model, grid.utility, seen).bars if paper else barred(grid, seen, track)
        for patient in np.flatnonzero((bars != Bar.NONE).all(axis=1)):
            flags[patient].append(wording.NOTHING)
    return ([flag for flag in each if flag.severity == "warning"] for each in flags)


def _advise(
    grid: Grid,
    paper: PaperPolicy | None,
    usual: Policy,
    following: bool,
    alike: Waiting,
    seen: Courses,
    due: bool,
) -> Iterator[Advice]:
    utility, track = grid.utility, grid.dynamics.track(seen)
    band, well = believed(grid, track)
    if paper:
        view = view_of(paper.model, utility, seen)
        band = paper_band(paper, view.belief, view.baseline)
    beliefs = wording.beliefs_of(
        band, None if paper or utility.outcome.well is None else well, seen.last_score
    )
    patients = zip(
        alike.time.tolist(), beliefs, patient_flags(grid, seen, track, alike.returned), strict=True
    )
    if not due:
        why = wording.ENDED if alike.courses.ending[0] == Ending.ENDED else wording.COMPLETE
        return (
            wording.closed_advice(utility, time, seen.visit, belief, flags, why)
            for time, belief, flags in patients
        )
    propensity = usual.choose(seen)
    appraisal = (
        paper_appraise(paper, seen, propensity, following)
        if paper
        else appraise(grid, seen, track, propensity, following)
    )
    words = wording.Wording(utility, seen.visit, appraisal, propensity, following)
    return (words.advice(patient, *each) for patient, each in enumerate(patients))
