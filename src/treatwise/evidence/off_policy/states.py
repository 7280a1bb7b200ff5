"""What was known at each visit, summed up in a few standardised numbers for the estimators' regressions."""

from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.statespace.dynamics import Beliefs
from treatwise.planning.statespace.terms import learn_terms
from treatwise.planning.trajectories.courses import Courses, carried, earlier, one_hot

_MOST_FACTS = 30


def describe(
    courses: Courses,
    beliefs: Beliefs,
    usual: Annotated[Array, "patient visit action"],
    planned: Annotated[Array, "patient visit action"],
) -> Annotated[Array, "patient visit feature"]:
    """The belief, the scores and treatments so far, the patient, and what usual care and the plan would do.

    Usual care's chances stand for the reasons for a treatment, and the plan's for whatever subgroups it has
    found, so that neither needs to be linear in the rest. How often the plan was followed so far is there
    because that is how its patients would differ most from those recorded.
    """
    scored, visits = courses.count > 0, np.arange(1, courses.visits + 1)
    seen = np.where(scored, courses.score, beliefs.mean)
    previous = one_hot(courses.previous, len(courses.actions))
    progress = beliefs.mean - earlier(beliefs.mean, 0)
    taken = np.nan_to_num(earlier(courses.adherence - 1, 0))
    facts = _facts(courses)
    return standardised(
        courses.in_care,
        *severity_terms(courses, beliefs),
        beliefs.sd,
        scored,
        courses.decided,
        earlier(seen, 0),
        seen.cumsum(1) / visits,
        scored.cumsum(1) / visits,
        taken.cumsum(1) / visits,
        previous,
        previous.cumsum(1) / visits[:, None],
        (previous * progress[..., None]).cumsum(1),
        usual,
        planned,
        planned * (beliefs.mean - beliefs.mean.mean())[..., None],
        (planned * previous).sum(-1),
        earlier((planned * one_hot(courses.action, len(courses.actions))).sum(-1), 0).cumsum(1) / visits,
        np.broadcast_to(facts[:, None], (*scored.shape, facts.shape[1])),
    )


def severity_terms(courses: Courses, beliefs: Beliefs) -> list[Annotated[Array, "patient visit"]]:
    """Estimated severity as a broken line, with the latest score and the severity at intake."""
    knots = np.quantile(beliefs.mean[courses.in_care], [0.25, 0.5, 0.75])
    scored = courses.count > 0
    latest = np.where(scored.cumsum(1) > 0, carried(courses.latest, scored), beliefs.mean)
    return [beliefs.mean, *(np.maximum(beliefs.mean - knot, 0) for knot in knots), latest, beliefs.intake]


def standardised(among: Annotated[Array, "patient visit"], *terms: Array) -> Array:
    """The constant 1, then each term that varies `among` those visits, with mean 0 and SD 1 there."""
    columns = np.concatenate([np.atleast_3d(term) for term in terms], axis=-1, dtype=np.float32)
    centre, scale = columns[among].mean(0, dtype=float), columns[among].std(0, dtype=float)
    varies = scale > 1e-6 * (1 + np.abs(centre))
    standard = np.ones((*among.shape, 1 + varies.sum()))
    standard[..., 1:] = np.clip((columns[..., varies] - centre[varies]) / scale[varies], -6, 6)
    return standard


def _facts(courses: Courses) -> Annotated[Array, "patient fact"]:
    """The patients' features or, if they are many, their principal components."""
    facts = learn_terms(courses).of(courses)[:, 1:]
    if facts.shape[1] > _MOST_FACTS:
        facts = facts @ np.linalg.eigh(facts.T @ facts).eigenvectors[:, -_MOST_FACTS:]
    return np.asarray(facts)
