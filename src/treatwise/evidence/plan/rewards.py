"""What followed each recorded decision, valued as the study's objective values it.

In care, the outcome is the next score, whose noise averages out because no earlier choice saw it. A score
that prompted the end of care is never carried forward: what follows starts from the estimated severity.
"""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.evidence.plan.gains import Measure
from treatwise.evidence.plan.regression import Regression, predict
from treatwise.planning.courses import Courses, Ending
from treatwise.planning.dynamics import Beliefs
from treatwise.planning.objective import Objective

LEAST_CHANCE_OF_A_SCORE = 0.1


def leaving(courses: Courses, ending: Ending) -> Annotated[Array, "patient visit"]:
    """Marks the last visit of each course that has this ending."""
    return np.asarray(
        (courses.ending == ending)[:, None] & (np.arange(courses.visits) == courses.last[:, None])
    )


def remaining(objective: Objective) -> Annotated[Array, "visit"]:
    """How much the visits after each one count, together."""
    return np.asarray(objective.weights.sum() - objective.weights.cumsum())


def treatment_rewards(
    objective: Objective, courses: Courses, beliefs: Beliefs, scores: Annotated[Array, "patient visit"]
) -> Annotated[Array, "patient visit measure"]:
    """The cost of each visit's treatment, then the next of `scores` or all that follows drop-out."""
    reward = _charged(objective, courses.action)
    stayed = courses.in_care[:, 1:] * objective.weights[1:]
    reward[:, :-1, Measure.OUTCOME] = stayed * objective.improvement(
        scores[:, 1:], _baseline(courses, beliefs)
    )
    reward[:, :-1, Measure.MISSED] = stayed * (courses.count[:, 1:] == 0)

    dropped = leaving(courses, Ending.DROPPED)
    kept = objective.after_dropout(objective.improvement(beliefs.mean, beliefs.intake))
    # Visits in care are measured from the first belief about the intake, so these must be too.
    kept = kept + objective.improvement(beliefs.intake, beliefs.mean[:, :1])
    reward[..., Measure.OUTCOME] += dropped * remaining(objective) * kept
    reward[..., Measure.PENALTY] += dropped * objective.forfeits
    reward[..., Measure.LOST] = dropped
    reward[..., Measure.AFTER_DROPOUT] = dropped * remaining(objective)
    return reward


def stop_rewards(
    objective: Objective, courses: Courses, beliefs: Beliefs
) -> Annotated[Array, "patient visit measure"]:
    """All that the study assumes would follow if care were ended at each visit."""
    stop = -1 if objective.plan.stop is None else objective.plan.stop
    reward, baseline = _charged(objective, np.full(courses.action.shape, stop)), _baseline(courses, beliefs)
    for visit in range(courses.visits - 1):
        since, weights = np.arange(1, courses.visits - visit), objective.weights[visit + 1 :]
        severity = objective.after_stop(beliefs.mean[:, [visit]], since)
        reward[:, visit, Measure.OUTCOME] = objective.improvement(severity, baseline) @ weights
        reward[:, visit, Measure.SINCE_STOP] = since @ weights
    return reward


def weighted_scores(
    courses: Courses, beliefs: Beliefs, state: Annotated[Array, "patient visit feature"], part: Array
) -> Annotated[Array, "patient visit"]:
    """Scores with none missing: a forecast, plus its error divided by the chance of being scored.

    These are right on average if either the forecast or the chance is. Both are fitted on the other parts.
    """
    scores = beliefs.expected.copy()
    patient, visit = np.nonzero(courses.in_care[:, 1:])
    known, action = state[patient, visit], courses.action[patient, visit] + 1
    scored = courses.count[patient, visit + 1] > 0
    error = np.where(scored, (courses.score - beliefs.expected)[patient, visit + 1], 0)

    def fitted(target: Array, rows: Array, held: Array) -> Array:
        level = np.bincount(visit[rows], target[rows], courses.visits) + target[rows].sum() / max(
            rows.sum(), 1
        )
        level /= np.bincount(visit[rows], minlength=courses.visits) + 1
        regression = Regression.on(known[rows], action[rows], len(courses.actions) + 1)
        coefficients = regression.fit((target - level[visit])[rows, None])
        taken = np.eye(len(coefficients))[action[held]]
        return np.asarray(level[visit[held]] + predict(known[held], coefficients, taken)[:, 0])

    for each in np.unique(part):
        held = part[patient] == each
        chance = np.clip(fitted(scored * 1.0, ~held, held), LEAST_CHANCE_OF_A_SCORE, 1)
        forecast = fitted(error, ~held & scored, held)
        scores[patient[held], visit[held] + 1] += forecast + scored[held] / chance * (error[held] - forecast)
    return scores


def _charged(objective: Objective, action: Array) -> Annotated[Array, "patient visit measure"]:
    reward = np.zeros((*action.shape, len(Measure)))
    reward[..., Measure.COST] = np.append(objective.costs, 0)[action] * objective.discounts
    reward[..., Measure.PENALTY] = (
        np.append(objective.charges - objective.costs, 0)[action] * objective.discounts
    )
    return reward


def _baseline(courses: Courses, beliefs: Beliefs) -> Annotated[Array, "patient 1"]:
    """The first belief about each intake, moved so that on average it is the intake score."""
    first, scored = beliefs.mean[:, :1], courses.count[:, 0] > 0
    return np.asarray(first + (courses.score[:, :1] - first)[scored].sum() / max(scored.sum(), 1))
