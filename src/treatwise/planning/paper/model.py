"""The paper's transition models and Gaussian effects, estimated from consecutive scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.planning.paper.personal import Classifier, Personal, fit_personal
from treatwise.planning.paper.states import States, states_for, steps_taken
from treatwise.planning.policies.baselines import normalised
from treatwise.planning.problem.utility import NetBenefit
from treatwise.planning.simulation import Response
from treatwise.planning.statespace.experience import missing_rate
from treatwise.planning.trajectories.chart import Chart
from treatwise.planning.trajectories.courses import Courses, earlier
from treatwise.records.records import Column

_POOLED = 2.0
"""Each estimate starts from that over all actions, with the weight of this many steps."""

_STEPS_OF_FIT = 20.0
"""A learned weight starts from 1, as if this many new steps had gone as the fit foresaw."""


@dataclass(frozen=True, eq=False)
class PaperModel:
    """A state is a class of change since intake or, if `paired`, that and the class of the latest step.

    `deltas` is the mean improvement of each state. `effect` and `effect_sd` describe the next step from each
    class, and `raw_effect` from any. Transitions are `counted` from so many `steps`, or `personal`; either is
    multiplied by weights, about the steps observed over those foreseen in the new courses that were `weighed`.
    """

    states: States
    paired: bool
    deltas: Annotated[Array, "state"]
    counted: Annotated[Array, "action state state"]
    steps: Annotated[Array, "action state"]
    effect: Annotated[Array, "action class"]
    effect_sd: Annotated[Array, "action class"]
    raw_effect: Annotated[Array, "action"]
    missing: float
    intake: float
    personal: Personal | None
    weighed: Annotated[Array, "2 action state state"]

    def state_of(self, courses: Courses) -> Annotated[Array, "patient visit"]:
        """The state that each score reveals; flat where there is none."""
        return _state_of(self.states, self.paired, courses)

    def transitions(self, courses: Courses) -> Annotated[Array, "patient action state state"]:
        """With a patient axis of length one unless they are personal."""
        observed, foreseen = self.weighed + _STEPS_OF_FIT
        return normalised(self._fitted(courses) * observed / foreseen)

    def _fitted(self, courses: Courses) -> Array:
        return self.personal.transitions(courses, self.states.count) if self.personal else self.counted[None]

    def beliefs(self, courses: Courses, transitions: Array) -> Annotated[Array, "patient visit state"]:
        """The state that each visit's score reveals or, without one, the belief that the transitions give."""
        beliefs = np.eye(len(self.deltas)).take(self.state_of(courses), axis=0)
        for visit in range(1, courses.visits):
            blind = np.flatnonzero(courses.count[:, visit] == 0)
            held, action = beliefs[blind, visit - 1], courses.action[blind, visit - 1]
            beliefs[blind, visit] = _moved(held, action, transitions, blind)
        return beliefs

    def baseline(self, courses: Courses) -> Annotated[Array, "patient visit"]:
        """The first score, from the visit at which it is known."""
        return np.where(courses.count.cumsum(axis=1) > 0, courses.first_score[:, None], self.intake)

    def expected(self, courses: Courses) -> Annotated[Array, "patient visit"]:
        """Each visit's score, as forecast at the visit before."""
        transitions, patients = self.transitions(courses), np.arange(len(courses))
        before = self.beliefs(courses, transitions)
        for visit in range(courses.visits - 1, 0, -1):
            before[:, visit] = _moved(
                before[:, visit - 1], courses.action[:, visit - 1], transitions, patients
            )
        return np.asarray(
            earlier(self.baseline(courses), self.intake) + self.states.sign * before @ self.deltas
        )

    def learned(self, courses: Courses, new: Annotated[Array, "patient visit"]) -> "PaperModel":
        """With its weights moved by the temporal differences of the steps that end at a `new` score."""
        return replace(self, weighed=self.weighed + self.differences(courses, new))

    def differences(self, courses: Courses, new: Array) -> Annotated[Array, "2 action state state"]:
        """The steps that end at a `new` score, counted as observed and as the fit foresaw them."""
        state, (before, after) = self.state_of(courses), steps_taken(courses)
        fitted, fresh = self._fitted(courses), new[after]
        cell = (courses.action[before][fresh], state[before][fresh])
        observed, foreseen = np.zeros_like(self.weighed)
        np.add.at(observed, (*cell, state[after][fresh]), 1)
        np.add.at(foreseen, cell, fitted[(before[0][fresh] % len(fitted), *cell)])
        return np.stack([observed, foreseen])

    def world(self, courses: Courses) -> "PaperWorld":
        """The paper's patient agents, starting from these patients' intakes."""
        return PaperWorld(
            self, courses.features, courses.chart, np.nan_to_num(courses.first_score, nan=self.intake)
        )


@dataclass(frozen=True)
class PaperWorld:
    """The next score is Gaussian, given the action and the class of change so far. Nobody drops out."""

    model: PaperModel
    features: Mapping[str, Column]
    chart: Chart | None
    intake: Annotated[Array, "patient"]

    @property
    def first_score(self) -> Annotated[Array, "patient"]:
        return self.intake

    @property
    def missing(self) -> float:
        return self.model.missing

    def respond(self, severity: Array, seen: Courses, action: Array, rng: np.random.Generator) -> Response:
        model, states = self.model, self.model.states
        cell = (action, states.of(states.sign * (severity[:, -1] - severity[:, 0])))
        luck = model.effect_sd[cell] * rng.standard_normal(len(action))
        return Response(
            states.sign * model.effect[cell], luck, np.zeros(len(action)), np.full(len(action), np.nan)
        )

    def measure(self, severity: Array, rng: np.random.Generator) -> Array:
        return severity


def _moved(
    held: Annotated[Array, "patient state"], action: Array, transitions: Array, patients: Array
) -> Array:
    """These patients' beliefs a visit later. An unknown action leaves a belief as it is."""
    moved = np.einsum("ps,pst->pt", held, transitions[patients % len(transitions), action])
    return np.where(action[:, None] >= 0, moved, held)


def _state_of(states: States, paired: bool, courses: Courses) -> Annotated[Array, "patient visit"]:
    since_intake = states.of(states.deltas(courses))
    return since_intake * states.count + states.of(states.steps(courses)) if paired else since_intake


def _table(cell: tuple[Array, ...], shape: tuple[int, ...], values: Array | None = None) -> Array:
    return np.bincount(np.ravel_multi_index(cell, shape), values, int(np.prod(shape))).reshape(shape) * 1.0


def _chances(counts: Annotated[Array, "action given outcome"], otherwise: Array) -> Array:
    """Row frequencies, drawn towards those over all actions, which are `otherwise` where nothing was seen."""
    return normalised(counts + _POOLED * normalised(counts.sum(axis=0) + 1e-6 * otherwise))


def _means(cell: tuple[Array, ...], shape: tuple[int, ...], values: Array) -> Array:
    count, total = _table(cell, shape), _table(cell, shape, values)
    pooled = (total.sum(axis=0) + 1e-6 * values.mean()) / (count.sum(axis=0) + 1e-6)
    return np.asarray((total + _POOLED * pooled) / (count + _POOLED))


def _count_transitions(
    order: str, states: States, courses: Courses
) -> Annotated[Array, "action state state"]:
    """Global: from the change since intake. Zeroth and first order: the class of the next step comes from the
    action alone, or with the class of the last step, and then moves the change since intake as steps do."""
    size, (before, after) = states.count, steps_taken(courses)
    level, step = states.of(states.deltas(courses)), states.of(states.steps(courses))
    action, shape = courses.action[before], (len(courses.actions), size, size)
    if order == "global":
        return _chances(_table((action, level[before], level[after]), shape), np.eye(size))
    moves = _table((level[before], step[after], level[after]), (size,) * 3)
    moves = normalised(moves + 1e-6 * np.eye(size)[:, None])
    steps = _chances(_table((action, step[before] * (order == "first"), step[after]), shape), np.ones(size))
    if order == "zeroth":
        return np.asarray(np.einsum("ad,sdt->ast", steps[:, 0], moves))
    return np.asarray(np.einsum("acd,sdt->asctd", steps, moves).reshape(-1, size**2, size**2))


def fit_paper(
    utility: NetBenefit, courses: Courses, classifier: Classifier | None = None, seed: int = 0
) -> PaperModel:
    """The model of `utility.plan.paper`. With a classifier, given or named there, it has three states."""
    settings, (before, after) = utility.plan.paper, steps_taken(courses)
    if not len(before[0]):
        raise TreatwiseError(
            "No treatment has a score at its own visit and at the next, which the paper's model needs.",
            "Check `every` under [plan].",
        )
    chosen = settings.classifier if classifier is None else classifier
    states = states_for(utility.outcome, settings, settings.states if chosen is None else 3)
    order = settings.transitions if chosen is None else "global"
    deltas, action, actions = states.deltas(courses), courses.action[before], len(courses.actions)
    level, step, known = states.of(deltas), deltas[after] - deltas[before], np.isfinite(deltas)
    total, count = (np.bincount(level[known], each, states.count) for each in (deltas[known], None))
    means = (total + 1e-6 * states.nominal) / (count + 1e-6)
    cell, shape = (action, level[before]), (actions, states.count)
    effect, paired = _means(cell, shape, step), order == "first"
    counted = _count_transitions(order, states, courses)
    return PaperModel(
        states=states,
        paired=paired,
        deltas=means.repeat(states.count if paired else 1),
        counted=counted,
        steps=_table((action, _state_of(states, paired, courses)[before]), counted.shape[:2]) + _POOLED,
        effect=effect,
        effect_sd=np.sqrt(_means(cell, shape, (step - effect[cell]) ** 2)),
        raw_effect=_means((action,), (actions,), step),
        missing=missing_rate(courses),
        intake=float(np.nanmean(courses.first_score)),
        personal=None if chosen is None else fit_personal(chosen, states, courses, seed),
        weighed=np.zeros((2, *counted.shape)),
    )
