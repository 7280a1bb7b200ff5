"""Each patient's own risk of each harm whose probability the study leaves to the records."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.findings import SMALLEST_GROUP
from treatwise.planning.problem.utility import NetBenefit
from treatwise.planning.problem.values import ByFact, summed
from treatwise.planning.regression.logistic import Chance
from treatwise.planning.regression.table import DecisionTable
from treatwise.practice.features.inputs import Inputs
from treatwise.practice.models.decoder import sigmoid


@dataclass(frozen=True, eq=False)
class HarmModel:
    name: str
    chance: Chance


def fit_harms(utility: NetBenefit, table: DecisionTable) -> tuple[HarmModel, ...]:
    """A harm that few patients had keeps the cohort's own rate under each action."""
    courses = table.courses
    return tuple(
        HarmModel(
            name,
            table.chance(courses.harmed[table.cell][:, place], table.treated & courses.decisions[table.cell]),
        )
        for place, name in enumerate(courses.harms)
        if courses.harms == utility.harms
        and utility.estimated[:, place].any()
        and courses.harmed[..., place].any(axis=1).sum() >= SMALLEST_GROUP
    )


def personal_risks(
    utility: NetBenefit, models: tuple[HarmModel, ...], inputs: Inputs
) -> Annotated[Array, "row action harm"]:
    risks = np.repeat(utility.risks[None], len(inputs), axis=0)
    for model, place in _placed(utility, models):
        learned = utility.estimated[:, place]
        risks[:, learned, place] = sigmoid(model.chance.log_odds(inputs.values))[:, learned]
    return risks


def harm_drivers(
    utility: NetBenefit, models: tuple[HarmModel, ...], inputs: Inputs, first: Array, second: Array
) -> ByFact:
    """What each fact adds to the lead of the `first` action over the `second`, through the cost of their harms."""
    prices = utility.harm_costs * utility.estimated
    return summed(
        *(
            (sign * prices[action, place], model.chance.by_fact(inputs, action))
            for model, place in _placed(utility, models)
            for sign, action in ((-1, first), (1, second))
        )
    )


def _placed(utility: NetBenefit, models: tuple[HarmModel, ...]) -> list[tuple[HarmModel, int]]:
    return [(model, utility.harms.index(model.name)) for model in models if model.name in utility.harms]
