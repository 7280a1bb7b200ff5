"""What the training courses were like, as far as a plan must foresee it or knows its limits by it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.statespace.dynamics import Track
from treatwise.planning.statespace.linear_model import ADHERENCE, LASTING
from treatwise.planning.trajectories.courses import Courses, one_hot


@dataclass(frozen=True, eq=False)
class Experience:
    """`spread` is how far a visit's score typically moves a belief, and `sd` the doubt that it leaves.

    `foresight` gives the passing shapes that go with the lasting ones. `given` counts the patients who had
    each action. `whole` says that scores are whole numbers; `span` is the part of the scale in use.
    """

    patients: int
    given: Annotated[Array, "action"]
    missing: float
    whole: bool
    span: tuple[float, float]
    spread: Annotated[Array, "visit"]
    sd: Annotated[Array, "visit"]
    foresight: Annotated[Array, "passing lasting"]


def learn_experience(courses: Courses, some: Courses, track: Track) -> Experience:
    """`track` runs along `some`, a sample of `courses`."""
    in_care, gains = some.in_care.T, track.gains
    present = np.maximum(in_care.sum(axis=1), 1)
    spread, sd = (
        np.sqrt((each * in_care).sum(axis=1) / present) for each in (gains.before - gains.after, gains.after)
    )
    basis = track.basis.transpose(0, 2, 1)[in_care & (some.action.T >= 0)]
    lasting, passing = basis[:, :LASTING], basis[:, LASTING:ADHERENCE]
    foresight = np.linalg.solve(lasting.T @ lasting + np.eye(LASTING), lasting.T @ passing).T
    scores = courses.latest[courses.scored]
    margin = 0.5 * scores.std() + 1e-6
    return Experience(
        patients=int(courses.decided.any(axis=1).sum()),
        given=one_hot(courses.action, len(courses.actions)).any(axis=1).sum(axis=0),
        missing=missing_rate(courses),
        whole=bool((scores == scores.round()).mean() > 0.95),
        span=(float(np.quantile(scores, 0.005) - margin), float(np.quantile(scores, 0.995) + margin)),
        spread=spread,
        sd=sd,
        foresight=foresight,
    )


def missing_rate(courses: Courses) -> float:
    """The share of visits in care, after intake, that have no score."""
    later = courses.in_care[:, 1:]
    return float((later & (courses.count[:, 1:] == 0)).sum() / max(later.sum(), 1))
