"""Usual care: the practice model, predicting the action from what the clinician had seen."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.policies.baselines import normalised
from treatwise.planning.statespace.terms import Encoding, learn_encoding
from treatwise.planning.trajectories.courses import Courses, carried, earlier, last_marked, one_hot
from treatwise.practice.decisions import Decisions
from treatwise.practice.features.inputs import Input, Inputs
from treatwise.practice.hierarchy import Cluster, Feature, Hierarchy
from treatwise.practice.predictor import Predictor

_MOST_VISITS = 200_000
_HISTORY = (
    Input("visit", "visit"),
    Input("latest score", "score"),
    Input("visits since a score", "missed scores"),
    Input("intake score", "intake score"),
    Input("mean score so far", "score"),
    Input("change since intake", "change of score"),
    Input("change since the score before", "change of score"),
    Input("visits on the previous action", "previous action"),
    Input("last adherence", "adherence"),
    Input("adverse events so far", "adverse events"),
)


def _are_decisions(courses: Courses) -> Annotated[Array, "patient visit"]:
    return np.asarray(courses.decided & (courses.action >= 0))


def visit_decisions(courses: Courses) -> Decisions:
    """Every treated visit, as a decision within one cluster, at the source's own time."""
    cell = np.nonzero(_are_decisions(courses))

    def labels(action: Array) -> Array:
        return np.column_stack([action >= 0, one_hot(action, len(courses.actions))])

    hierarchy = Hierarchy((Cluster("treatment", (Feature("action", True, courses.actions),)),))
    chosen = labels(courses.action[cell])
    return Decisions(
        hierarchy, cell[0], courses.time[cell], chosen, np.ones_like(chosen), labels(courses.previous[cell])
    )


@dataclass(frozen=True)
class VisitEncoder:
    """Describes a visit by the patient's features, the scores up to it and the treatments before it."""

    encoding: Encoding

    def decision_inputs(self, courses: Courses) -> Inputs:
        """A row for each of `visit_decisions`."""
        return self.inputs(courses, *np.nonzero(_are_decisions(courses)))

    def inputs(self, courses: Courses, patient: Array, visit: Array) -> Inputs:
        scored, previous, visits = courses.scored, courses.previous, np.arange(courses.visits)
        latest, scores = carried(courses.latest, scored), scored.cumsum(axis=1)
        intake = np.where(scores > 0, courses.first_score[:, None], np.nan)
        history = (
            np.broadcast_to(visits, scored.shape),
            latest,
            visits - last_marked(scored),
            intake,
            np.nan_to_num(courses.score).cumsum(axis=1) / np.where(scores > 0, scores, np.nan),
            latest - intake,
            carried(latest - earlier(latest, np.nan), scored),
            visits - np.maximum(earlier(last_marked(courses.action != previous), 0), 0),
            earlier(carried(courses.adherence, np.isfinite(courses.adherence)), np.nan),
            earlier(courses.harmed.sum(axis=2).cumsum(axis=1), 0),
        )
        parts = [each[patient, visit] for each in history]
        parts += [
            one_hot(previous[patient, visit], len(courses.actions)),
            self.encoding.encode(courses)[patient],
        ]
        actions = (Input(f"previous action = {name}", "previous action", True) for name in courses.actions)
        return Inputs(
            np.column_stack(parts).astype(np.float32), (*_HISTORY, *actions, *self.encoding.columns)
        )


def learn_encoder(courses: Courses) -> VisitEncoder:
    return VisitEncoder(learn_encoding(courses.features))


@dataclass(frozen=True, eq=False)
class UsualCare:
    """What clinicians do, as a policy. Like them, it is not bound by `only_if`."""

    encoder: VisitEncoder
    predictor: Predictor

    def choose(self, seen: Courses) -> Annotated[Array, "patient action"]:
        inputs = self.encoder.inputs(seen, np.arange(len(seen)), np.full(len(seen), seen.visit))
        return normalised(self.predictor.predict(inputs.values)[:, 1:].astype(float))


def fit_usual_care(courses: Courses, seed: int = 0) -> UsualCare:
    from treatwise.practice.fitting import fit_predictor

    courses = courses.sample(_MOST_VISITS)
    encoder = learn_encoder(courses)
    inputs, decisions = encoder.decision_inputs(courses), visit_decisions(courses)
    return UsualCare(encoder, fit_predictor(inputs, decisions, seed=seed, quick=True))
