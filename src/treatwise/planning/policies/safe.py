"""The choice: usual care, unless the records support another action and show it to be better."""

from dataclasses import dataclass
from enum import IntEnum
from statistics import NormalDist
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.policies.baselines import best_of
from treatwise.planning.problem.conditions import permitted
from treatwise.planning.problem.utility import Utility
from treatwise.planning.statespace.experience import Experience
from treatwise.planning.trajectories.courses import Courses, one_hot

LEAST_PATIENTS = 20
"""To be supported, an action was given to this many patients, and would be if all were like this one."""

_MARGIN = 0.02
"""The share of a reliable change that is too small to matter: the margin of non-inferiority."""

_LIKELY = 0.5
"""An action that leads by this many standard errors is likely better."""


class Bar(IntEnum):
    """Why an action is not allowed."""

    NONE = 0
    ONLY_IF = 1
    RISK = 2
    NOT_WELL = 3
    UNSUPPORTED = 4
    INTAKE = 5


@dataclass(frozen=True)
class Valuation:
    """Each action's value from this visit on, and the covariance of its errors that comes from fitting.

    `stake` is the value of a point of improvement that lasts for the rest of the course.
    """

    value: Annotated[Array, "patient action"]
    covariance: Annotated[Array, "patient action action"]
    stake: Annotated[Array, "patient"]

    def lead_over(self, other: Annotated[Array, "patient"]) -> tuple[Array, Array]:
        """By how much each action's value exceeds the `other` action's, and the standard error of that."""
        patients, own = np.arange(len(other)), np.einsum("paa->pa", self.covariance)
        variance = own - 2 * self.covariance[patients, other] + own[patients, other][:, None]
        return self.value - self.value[patients, other][:, None], np.sqrt(np.maximum(variance, 0))


@dataclass(frozen=True)
class Choice:
    """`action` is what is advised, `usual` the likeliest allowed action in usual care, and `best` the allowed
    one of highest value. Each is -1 where nothing is allowed."""

    action: Annotated[Array, "patient"]
    usual: Annotated[Array, "patient"]
    best: Annotated[Array, "patient"]
    bars: Annotated[Array, "patient action"]

    @property
    def undecided(self) -> Array:
        """The places of the patients who are allowed more than one action. Only they need a plan to choose."""
        return np.flatnonzero((self.bars == Bar.NONE).sum(axis=1) > 1)

    def take(self, patients: Array) -> "Choice":
        return Choice(*(each[patients] for each in vars(self).values()))


def barred_by_rules(utility: Utility, seen: Courses, score: Array) -> Annotated[Array, "patient action"]:
    """Each action's Bar from `only_if`, at the estimate `score` (NULL before any), and the risk limit."""
    score = np.where(seen.ever_scored, score, np.nan)
    holds = permitted(utility.plan, seen.features, score, np.array([seen.visit]), seen.previous[:, -1])
    bars = np.where(holds, np.where(utility.within_risk, Bar.NONE, Bar.RISK), Bar.ONLY_IF)
    return np.broadcast_to(bars, (len(seen), len(seen.actions)))


def usual_choice(
    utility: Utility, experience: Experience, bars: Array, propensity: Annotated[Array, "patient action"]
) -> Choice:
    """Usual care's choice within the rules' `bars`, to which it adds what the records do not support."""
    stated = np.isfinite(utility.stated)
    # Among actions that usual care never takes, going on with care comes before ending it.
    usual = best_of(propensity - 1e-9 * stated, bars == Bar.NONE)
    least = max(utility.plan.support, LEAST_PATIENTS / max(experience.patients, 1))
    supported = (
        ((propensity >= least) & (experience.given >= LEAST_PATIENTS)) | stated | one_hot(usual, len(stated))
    )
    return Choice(usual, usual, usual, np.where((bars == Bar.NONE) & ~supported, Bar.UNSUPPORTED, bars))


def make_choice(utility: Utility, valuation: Valuation, start: Choice) -> Choice:
    """From the `usual_choice`, move to an action that is likely better and confidently no worse.

    A move to cheaper care is allowed half the doubt: clinicians give more to those who seem worse in ways
    that the records miss, which flatters giving less. But once all the doubt is within the margin, any
    expected gain is enough for it.
    """
    plan, value, usual, bars = utility.plan, valuation.value, start.usual, start.bars
    lead, error = valuation.lead_over(usual)
    cheaper = utility.costs < utility.costs[usual][:, None]
    z_dearer, z_cheaper = (NormalDist().inv_cdf(1 - (1 - plan.confidence) / share) for share in (1, 2))
    margin = _MARGIN * utility.outcome.reliable * valuation.stake[:, None]
    excess_doubt = np.where(cheaper, z_cheaper, z_dearer) * error - margin
    needed = np.where(cheaper & (excess_doubt < 0), 0, np.maximum(excess_doubt, _LIKELY * error))
    shown = (lead > needed + 1e-9 * plan.worth) & (bars == Bar.NONE)
    action = np.where(shown.any(axis=1), best_of(value, shown), usual)
    return Choice(action, usual, best_of(value, bars == Bar.NONE), bars)
