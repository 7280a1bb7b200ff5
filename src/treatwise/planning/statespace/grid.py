"""Planning over beliefs that are held as a mean on a grid, at a cost that is linear in the horizon."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Annotated, NamedTuple

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.problem.utility import Utility
from treatwise.planning.statespace.dynamics import Dynamics
from treatwise.planning.statespace.experience import Experience
from treatwise.practice.models.decoder import sigmoid

LEVELS = 25


def locate(levels: Array, severity: Array) -> tuple[Array, Array]:
    """The level below each severity and the way from it to the next, continuing past the ends."""
    place = (severity - levels[0]) / (levels[1] - levels[0])
    below = place.clip(0, LEVELS - 2).astype(np.intp)
    return below, place - below


class Visit(NamedTuple):
    """A decision at one visit, as far as it is the same for every patient.

    `weight` is that of the next visit, and `counted` that of all later ones. `relapse` is what the study's
    `after_stop` adds to their weighted improvement. There is no `forfeit` where nobody can drop out.
    """

    levels: Annotated[Array, "level"]
    limits: tuple[float, float]
    basis: Annotated[Array, "shape level"]
    belief_transition: Annotated[Array, "level level"]
    weight: Array
    counted: Array
    forfeit: Array | None
    relapse: Annotated[Array, "level"]
    well: Annotated[Array, "level"]
    charges: Annotated[Array, "action 1 1"]
    for_the_well: Annotated[Array, "action"]
    stop: int | None


@dataclass(frozen=True, eq=False)
class Grid:
    """What every patient's problem shares."""

    utility: Utility
    dynamics: Dynamics
    experience: Experience

    @cached_property
    def levels(self) -> Annotated[Array, "level"]:
        low, high = np.clip(self.experience.span, *self.utility.outcome.range)
        return np.linspace(low, high, LEVELS)

    @cached_property
    def basis(self) -> Annotated[Array, "visit shape level"]:
        visits = np.arange(self.utility.plan.visits)[:, None]
        return np.ascontiguousarray(self.dynamics.basis.lasting(self.levels, visits).swapaxes(0, 1))

    @cached_property
    def belief_transition(self) -> Annotated[Array, "visit level level"]:
        """Turns the value of a belief after a visit's score into its expectation before, by quadrature."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        below, above = locate(
            self.levels, self.levels[:, None] + self.experience.spread[:, None, None] * nodes
        )
        belief_transition = np.zeros((len(below), LEVELS, LEVELS))
        visit, level = np.arange(len(below))[:, None, None], np.arange(LEVELS)[:, None]
        for side, share in ((below, 1 - above), (below + 1, above)):
            np.add.at(belief_transition, (visit, side, level), share * weights / weights.sum())
        return belief_transition

    @cached_property
    def counted_after(self) -> Annotated[Array, "visit"]:
        """The summed weight of the visits after each."""
        return self.utility.weights.sum() - self.utility.weights.cumsum()

    @cached_property
    def for_the_well(self) -> Annotated[Array, "action"]:
        return np.array([action.stop or action.maintenance for action in self.utility.plan.actions.values()])

    @property
    def values(self) -> int:
        """The size of one patient's table of options."""
        return LEVELS * len(self.utility.costs)

    @cached_property
    def visits(self) -> list[Visit]:
        utility, plan = self.utility, self.utility.plan
        return [
            Visit(
                levels=self.levels,
                limits=utility.outcome.range,
                basis=self.basis[visit],
                belief_transition=self.belief_transition[visit + 1],
                weight=utility.weights[visit + 1],
                counted=self.counted_after[visit],
                forfeit=utility.forfeits[visit]
                if self.dynamics.dropouts and visit < plan.visits - 2
                else None,
                relapse=self.relapse(self.levels, visit),
                well=self.probably_well(self.levels, self.experience.sd[visit]),
                charges=utility.discounts[visit] * utility.charges[:, None, None],
                for_the_well=self.for_the_well,
                stop=plan.stop,
            )
            for visit in range(plan.visits - 1)
        ]

    def wellness(self, severity: Array) -> Array:
        """How many points better than the cut-off; on a scale of whole numbers, it lies between two."""
        outcome = self.utility.outcome
        if outcome.well is None:
            return np.full_like(severity, -np.inf)
        return outcome.sign * (severity - outcome.well) + 0.5 * (
            self.experience.whole and outcome.well % 1 == 0
        )

    def probably_well(self, severity: Array, sd: Array) -> Array:
        return np.asarray(
            self.wellness(severity) >= NormalDist().inv_cdf(self.utility.plan.probably_well) * sd
        )

    def relapse(self, severity: Array, visit: int) -> Array:
        """The improvement on `severity` at the later visits, weighted and summed, if care ends at this one."""
        utility, now = self.utility, severity[..., None]
        if not utility.plan.after_stop:
            return np.zeros_like(severity)
        ahead = utility.after_stop(now, np.arange(1, utility.plan.visits - visit))
        return utility.improvement(ahead, now) @ utility.weights[visit + 1 :]


class Outlook(NamedTuple):
    """Each patient's own problem. The patient's axis is last but one; an axis of length one is shared.

    `next_severity` and `leaving` follow the present decision. Later, severity changes by `drift` and the
    log-odds of dropping out are `odds`, as coefficients of the shapes; the previous action adds `carry`.
    """

    worth: Annotated[Array, "patient 1"]
    severity: Annotated[Array, "patient 1"]
    intake: Annotated[Array, "patient 1"]
    well: Annotated[Array, "patient 1"]
    next_severity: Annotated[Array, "action patient 1"]
    leaving: Annotated[Array, "action patient 1"]
    drift: Annotated[Array, "action patient shape"]
    odds: Annotated[Array, "action patient shape"]
    carry: Annotated[Array, "action previous patient 1"]
    allowed: Annotated[Array, "step action previous patient level"]

    def take(self, patients: Array | slice) -> "Outlook":
        several = len(self.worth) > 1
        return Outlook(
            *(each if several and each.shape[-2] == 1 else each[..., patients, :] for each in self)
        )


class Stakes(NamedTuple):
    """The worth, for one visit, of a point, of the improvement so far, and of what a drop-out keeps."""

    worth: Annotated[Array, "patient 1"]
    improved: Annotated[Array, "patient level"]
    kept: Annotated[Array, "patient level"]

    def ended(self, visit: Visit) -> Annotated[Array, "patient level"]:
        """The value of care being over."""
        return visit.counted * self.improved + self.worth * visit.relapse


class Options(NamedTuple):
    """Each action's net benefit, its slope in the change of severity, and what a drop-out would lose."""

    value: Annotated[Array, "action patient level"]
    by_change: Annotated[Array, "action patient level"]
    loss: Annotated[Array, "action patient level"]


class Stage(NamedTuple):
    """One later decision, as the plan would make it."""

    best: Annotated[Array, "previous patient level"]
    change: Annotated[Array, "action patient level"]
    leaving: Annotated[Array, "action patient level"]


@dataclass(frozen=True)
class GridProblem:
    """A value function is [previous action, patient, level]: the net benefit still to come.

    Given a dictionary of `stages`, solving fills it with each later step's decisions.
    """

    grid: Grid
    outlook: Outlook
    visit: int
    steps: int
    stages: dict[int, Stage] | None = None

    def final(self) -> Array:
        """Beyond the horizon, severity is taken to stay as it is."""
        return self._stakes.improved[None] * self.grid.counted_after[self.visit + self.steps]

    def backup(self, step: int, later: Array) -> Array:
        outlook, visit = self.outlook, self.grid.visits[self.visit + step]
        now = outlook._replace(allowed=outlook.allowed[min(step, len(outlook.allowed) - 1)])
        value, stage = _backup(later, visit, now, self._stakes, self.stages is not None)
        if self.stages is not None and stage:
            self.stages[step] = stage
        return value

    def present(self, later: Array) -> Options:
        """The options at the present visit, from the patient's own belief."""
        outlook, relapse = self.outlook, self.grid.relapse(self.outlook.severity, self.visit)
        visit = self.grid.visits[self.visit]._replace(relapse=relapse, well=outlook.well)
        table, stakes = _arrival(later, visit, self._stakes), self._stakes_at(outlook.severity)
        return _options(table, visit, stakes, outlook.next_severity, outlook.leaving)

    @cached_property
    def _stakes(self) -> Stakes:
        return self._stakes_at(self.grid.levels)

    def _stakes_at(self, severity: Array) -> Stakes:
        utility, worth = self.grid.utility, self.outlook.worth
        improved = worth * utility.improvement(severity, self.outlook.intake)
        return Stakes(worth, improved, utility.after_dropout(improved))


def _backup(
    later: Array, visit: Visit, outlook: Outlook, stakes: Stakes, staged: bool
) -> tuple[Array, Stage | None]:
    """`outlook.allowed` is this step's alone. Where nothing is allowed, care is over."""
    change = outlook.drift @ visit.basis
    leaving = np.zeros((1, 1, 1)) if visit.forfeit is None else sigmoid(outlook.odds @ visit.basis)
    options = _options(_arrival(later, visit, stakes), visit, stakes, visit.levels + change, leaving)
    allowed = outlook.allowed & (visit.well | ~visit.for_the_well[:, None, None, None])
    values = options.value[:, None] + np.where(allowed, 0, -np.inf)
    if outlook.carry.shape[1] > 1:
        values = values + options.by_change[:, None] * outlook.carry
    stranded = ~allowed.any(axis=0)
    stage = Stage(np.where(stranded, -1, values.argmax(axis=0)), change, leaving) if staged else None
    return np.where(stranded, stakes.ended(visit), values.max(axis=0)), stage


def _arrival(later: Array, visit: Visit, stakes: Stakes) -> Annotated[Array, "action patient level"]:
    """The value of arriving at the next visit at each level, before its score is seen."""
    return later @ visit.belief_transition + visit.weight * stakes.improved


def _options(arrival: Array, visit: Visit, stakes: Stakes, reached: Array, leaving: Array) -> Options:
    below, above = locate(visit.levels, reached.clip(*visit.limits))
    below += np.arange(0, arrival.size, LEVELS).reshape(*arrival.shape[:2], 1)
    lower = arrival.take(below)
    rise = arrival.ravel()[1:].take(below) - lower
    value, by_change = lower + above * rise, rise / (visit.levels[1] - visit.levels[0])
    loss = np.zeros((1, 1, 1))
    if visit.forfeit is not None:
        lost = visit.counted * stakes.kept - visit.forfeit
        if visit.stop is not None:
            # Ending care must gain nothing by forestalling a drop-out that would come to the same.
            lost = np.where(visit.well, stakes.ended(visit), lost)
        loss = np.maximum(value - lost, 0)
        value -= leaving * loss
        by_change *= 1 - leaving
    if visit.stop is not None:
        stops = (np.arange(len(value)) == visit.stop)[:, None, None]
        value, by_change = np.where(stops, stakes.ended(visit), value), by_change * ~stops
    value -= visit.charges
    return Options(value, by_change, loss)
