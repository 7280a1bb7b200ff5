"""What followed each recorded decision, valued as the study's objective values it.

In care, the outcome is the next score, whose noise averages out because no earlier choice saw it. A score
that prompted the end of care is never carried forward: what follows starts from the estimated severity.
"""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.evidence.off_policy.gains import Measure
from treatwise.evidence.off_policy.regression import Regression, predict
from treatwise.planning.problem.utility import Utility
from treatwise.planning.statespace.dynamics import Beliefs
from treatwise.planning.trajectories.courses import Courses, Ending

LEAST_CHANCE_OF_A_SCORE = 0.1


def leaving(courses: Courses, ending: Ending) -> Annotated[Array, "patient visit"]:
    """Marks the last visit of each course that has this ending."""
    return np.asarray(
        (courses.ending == ending)[:, None] & (np.arange(courses.visits) == courses.last[:, None])
    )


def remaining(utility: Utility) -> Annotated[Array, "visit"]:
    """How much the visits after each one count, together."""
    return np.asarray(utility.weights.sum() - utility.weights.cumsum())


def treatment_rewards(
    utility: Utility, courses: Courses, beliefs: Beliefs, scores: Annotated[Array, "patient visit"]
) -> Annotated[Array, "patient visit measure"]:
    """The cost of each visit's treatment, then the next of `scores` or all that follows drop-out."""
    reward = _charged(utility, courses.action)
    stayed = courses.in_care[:, 1:] * utility.weights[1:]
    reward[:, :-1, Measure.OUTCOME] = stayed * utility.improvement(scores[:, 1:], _baseline(courses, beliefs))
    reward[:, :-1, Measure.MISSED] = stayed * (courses.count[:, 1:] == 0)

    dropped = leaving(courses, Ending.DROPPED)
    kept = utility.after_dropout(utility.improvement(beliefs.mean, beliefs.intake))
    # Visits in care are measured from the first belief about the intake, so these must be too.
    kept = kept + utility.improvement(beliefs.intake, beliefs.mean[:, :1])
    reward[..., Measure.OUTCOME] += dropped * remaining(utility) * kept
    reward[..., Measure.PENALTY] += dropped * utility.forfeits
    reward[..., Measure.LOST] = dropped
    reward[..., Measure.AFTER_DROPOUT] = dropped * remaining(utility)
    return reward


def stop_rewards(
    utility: Utility, courses: Courses, beliefs: Beliefs
) -> Annotated[Array, "patient visit measure"]:
    """All that the study assumes would follow if care were ended at each visit."""
    stop = -1 if utility.plan.stop is None else utility.plan.stop
    reward, baseline = _charged(utility, np.full(courses.action.shape, stop)), _baseline(courses, beliefs)
    for visit in range(courses.visits - 1):
        since, weights = np.arange(1, courses.visits - visit), utility.weights[visit + 1 :]
        severity = utility.after_stop(beliefs.mean[:, [visit]], since)
        reward[:, visit, Measure.OUTCOME] = utility.improvement(severity, baseline) @ weights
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


def _charged(utility: Utility, action: Array) -> Annotated[Array, "patient visit measure"]:
    reward = np.zeros((*action.shape, len(Measure)))
    reward[..., Measure.COST] = np.append(utility.costs, 0)[action] * utility.discounts
    reward[..., Measure.PENALTY] = np.append(utility.charges - utility.costs, 0)[action] * utility.discounts
    return reward


def _baseline(courses: Courses, beliefs: Beliefs) -> Annotated[Array, "patient 1"]:
    """The first belief about each intake, moved so that on average it is the intake score."""
    first, scored = beliefs.mean[:, :1], courses.count[:, 0] > 0
    return np.asarray(first + (courses.score[:, :1] - first)[scored].sum() / max(scored.sum(), 1))
