"""The paper's figures: cost per unit change, its five result columns, and how good a classifier is."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.paper.model import PaperModel
from treatwise.planning.paper.states import steps_taken
from treatwise.planning.problem.utility import NetBenefit
from treatwise.planning.simulation import Simulated
from treatwise.planning.trajectories.courses import Courses


def cpuc(cost: Array, services: Array | int, delta: Array) -> Array:
    """Cost per unit change: cost / Δ if Δ ≥ 1, else cost + (1 - Δ) × cost per service."""
    return np.asarray(cost / np.maximum(delta, 1) + np.maximum(1 - delta, 0) * cost / np.maximum(services, 1))


@dataclass(frozen=True)
class PaperColumns:
    """The five columns of Bennett and Doub's tables. Change is from intake, and positive when better.

    A service is a treated visit, and `full_course` the share of patients who were treated at every one.
    """

    cpuc: float
    final_change: float
    final_change_sd: float
    services: float
    full_course: float


def course_results(courses: Courses, delta: Annotated[Array, "patient"], utility: NetBenefit) -> PaperColumns:
    """The five columns, for courses that end with an improvement of `delta`."""
    treated = (courses.action >= 0) & (courses.action != utility.plan.stop)
    services, cost = treated.sum(axis=1), (utility.costs[courses.action] * treated).sum(axis=1)
    return PaperColumns(
        cpuc=float(cpuc(cost, services, delta).mean()),
        final_change=float(delta.mean()),
        final_change_sd=float(delta.std()),
        services=float(services.mean()),
        full_course=float((services == courses.visits - 1).mean()),
    )


def paper_results(simulated: Simulated, utility: NetBenefit) -> PaperColumns:
    """The five columns of a simulation, by each patient's true change at their last visit in care."""
    courses, severity = simulated.courses, simulated.severity
    delta = utility.improvement(severity[np.arange(len(courses)), courses.last], severity[:, 0])
    return course_results(courses, delta, utility)


@dataclass(frozen=True)
class Discrimination:
    """Of the next state. `auc` is the mean over states of each against the rest; None with only one state."""

    accuracy: float
    auc: float | None
    steps: int


def discrimination(model: PaperModel, courses: Courses) -> Discrimination:
    """How well the transitions foretell the steps of `courses`, which should be of other patients."""
    from sklearn.metrics import roc_auc_score

    state, transitions = model.state_of(courses), model.transitions(courses)
    before, after = steps_taken(courses)
    chances = transitions[before[0] % len(transitions), courses.action[before], state[before]]
    reached = state[after]
    seen = np.unique(reached)
    areas = [roc_auc_score(reached == each, chances[:, each]) for each in seen if len(seen) > 1]
    right = (chances.argmax(axis=1) == reached).sum()
    return Discrimination(
        float(right / max(len(reached), 1)), float(np.mean(areas)) if areas else None, len(reached)
    )
