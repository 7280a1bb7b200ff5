"""The records as a trial of policies: each patient beside models that were fitted without them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Annotated

import numpy as np

from treatwise.arrays import Array, thinned
from treatwise.errors import TreatwiseError
from treatwise.evidence.off_policy.intervals import instability
from treatwise.evidence.resuming import run_folds
from treatwise.findings import SMALLEST_GROUP
from treatwise.model.storage.file import Stored
from treatwise.model.storage.schema import PLANNER
from treatwise.parallel import run_all
from treatwise.planning.fitting import fit_planner
from treatwise.planning.paper.personal import Classifier
from treatwise.planning.planner import Planner
from treatwise.planning.policies.baselines import Policy, replay
from treatwise.planning.problem.utility import Utility, state_utility
from treatwise.planning.statespace.dynamics import Beliefs
from treatwise.planning.trajectories.courses import Courses
from treatwise.planning.trajectories.schedule import Planned, sections

MOST_VISITS = 400_000
"""Of a larger cohort, evenly spaced patients are scored. Everyone is still learned from."""
_PROBES = 100

Parts = Sequence[tuple[Annotated[Array, "patient"], Annotated[Array, "patient"]]]
"""Pairs of masks: the patients to learn from, and those to score."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A `planner` that has not seen the `test` patients. `train` are others, that more may be learned from."""

    planner: Planner
    train: Annotated[Array, "patient"]
    test: Annotated[Array, "patient"]


@dataclass(frozen=True, eq=False)
class Choices:
    """A policy's chances at the recorded visits, and what learning it does to the variance of its value."""

    chances: Annotated[Array, "patient visit action"]
    inflation: float


@dataclass(frozen=True, eq=False)
class CrossFit:
    """The `courses` of the scored patients, who are at `places` in the cohort, each with a `part`'s fit.

    `fits` give the policies that are judged. Beliefs and usual care come from `local` planners, which differ
    from those only when one plan is tried in another time or place: its own usual care would be the wrong one.
    """

    utility: Utility
    courses: Courses
    places: Annotated[Array, "patient"]
    part: Annotated[Array, "patient"]
    fits: tuple[Fit, ...]
    local: tuple[Planner, ...]

    @cached_property
    def beliefs(self) -> Beliefs:
        parts = run_all(lambda part: self.local[part].believe(self.held_out(part)), range(len(self.fits)))
        return Beliefs(
            *(self._joined([getattr(each, field.name) for each in parts]) for field in fields(Beliefs))
        )

    @cached_property
    def usual(self) -> Annotated[Array, "patient visit action"]:
        """The propensities."""
        parts = range(len(self.fits))
        return self._joined(run_all(lambda part: replay(self.local[part].usual, self.held_out(part)), parts))

    def held_out(self, part: int) -> Courses:
        return self.courses.take(self.part == part)

    def follow(self, policies: Sequence[Policy]) -> Choices:
        """What each part's policy would choose for its own patients; a few others show how the parts differ."""
        probes = np.arange(len(self.part))[thinned(len(self.part), _PROBES)]

        def choose(part: int) -> Array:
            return replay(
                policies[part], self.courses.take(np.append(probes, np.flatnonzero(self.part == part)))
            )

        chosen = run_all(choose, range(len(policies)), portable=True)
        decided = self.courses.decided[probes]
        departures = np.stack([(each[: len(probes)] - self.usual[probes])[decided] for each in chosen])
        return Choices(self._joined([each[len(probes) :] for each in chosen]), instability(departures))

    def _joined(self, parts: list[Array]) -> Array:
        return np.concatenate(parts)[np.argsort(np.argsort(self.part, kind="stable"))]


def fold_parts(folds: Annotated[Array, "patient"], among: Annotated[Array, "patient"]) -> Parts:
    return [(among & (folds != fold), among & (folds == fold)) for fold in np.unique(folds[among])]


def fit_folds(
    study: Planned,
    courses: Courses,
    folds: Annotated[Array, "patient"],
    seed: int,
    parts: Parts | None = None,
    planner: Planner | None = None,
    classifier: Classifier | None = None,
) -> CrossFit:
    """Cross-fit over `parts`, by default the `folds`. A given `planner`, or a lone part's, is judged as it is."""

    def fit(patients: Array) -> Planner:
        return fit_planner(study, courses.take(patients), seed, classifier=classifier)

    started = courses.last >= 0
    parts = [(train & started, test & started) for train, test in parts or () if (test & started).any()]
    if len(parts) == 1:
        ((train, started),) = parts
        planner = planner or fit(train)
    if planner or not parts:
        parts = fold_parts(folds, started)
    if len(parts) < 2 or sum(test.sum() for _, test in parts) < 2 * SMALLEST_GROUP:
        raise TreatwiseError(
            "Too few held-out patients have a course of care to judge a plan on.",
            f"It takes {2 * SMALLEST_GROUP}, in two folds or more.",
        )
    local = run_folds(
        "plan", Stored(Planner, PLANNER), fit, [train for train, _ in parts], "Fitting held-out plans"
    )
    tests = np.array([test for _, test in parts])
    places = np.nonzero(tests)[1]  # part by part, so that folds dealt in turn are thinned alike
    places = np.sort(places[thinned(len(places) * courses.visits, MOST_VISITS)])
    present, part = np.unique(tests.argmax(axis=0)[places], return_inverse=True)
    fits = tuple(Fit(planner or local[each], *parts[each]) for each in present)
    utility = state_utility(*sections(study), courses)
    return CrossFit(utility, courses.take(places), places, part, fits, tuple(local[each] for each in present))
