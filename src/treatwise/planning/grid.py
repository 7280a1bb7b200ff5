"""Planning over beliefs that are held as a mean on a grid, at a cost that is linear in the horizon.

A problem is solved where its outlook's arrays are: in NumPy, or on a device through JAX.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Annotated, Any

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.dynamics import Dynamics
from treatwise.planning.experience import Experience
from treatwise.planning.objective import Objective
from treatwise.practice.decoder import sigmoid

LEVELS = 25


@dataclass(frozen=True, eq=False)
class Grid:
    """What every patient's problem shares."""

    objective: Objective
    dynamics: Dynamics
    experience: Experience

    @cached_property
    def levels(self) -> Annotated[Array, "level"]:
        low, high = np.clip(self.experience.span, *self.objective.outcome.range)
        return np.linspace(low, high, LEVELS)

    @cached_property
    def shapes(self) -> Annotated[Array, "visit shape level"]:
        visits = np.arange(self.objective.plan.visits)[:, None]
        return np.ascontiguousarray(self.dynamics.shapes.lasting(self.levels, visits).swapaxes(0, 1))

    @cached_property
    def blur(self) -> Annotated[Array, "visit level level"]:
        """Turns the value of a belief after a visit's score into its expectation before, by quadrature."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        below, above = self.locate(self.levels[:, None] + self.experience.spread[:, None, None] * nodes)
        blur = np.zeros((len(below), LEVELS, LEVELS))
        visit, level = np.arange(len(below))[:, None, None], np.arange(LEVELS)[:, None]
        for side, share in ((below, 1 - above), (below + 1, above)):
            np.add.at(blur, (visit, side, level), share * weights / weights.sum())
        return blur

    @cached_property
    def counted_after(self) -> Annotated[Array, "visit"]:
        """The summed weight of the visits after each."""
        return self.objective.weights.sum() - self.objective.weights.cumsum()

    @cached_property
    def for_the_well(self) -> Annotated[Array, "action"]:
        return np.array(
            [action.stop or action.maintenance for action in self.objective.plan.actions.values()]
        )

    def locate(self, severity: Array) -> tuple[Array, Array]:
        """The level below each severity and the way from it to the next, continuing past the ends."""
        place = (severity - self.levels[0]) / (self.levels[1] - self.levels[0])
        below = place.clip(0, LEVELS - 2).astype(np.intp)
        return below, place - below

    def wellness(self, severity: Array) -> Array:
        """How many points better than the cut-off; on a scale of whole numbers, it lies between two."""
        outcome = self.objective.outcome
        if outcome.well is None:
            return np.full_like(severity, -np.inf)
        return outcome.sign * (severity - outcome.well) + 0.5 * (
            self.experience.whole and outcome.well % 1 == 0
        )

    def probably_well(self, severity: Array, sd: Array) -> Array:
        return np.asarray(
            self.wellness(severity) >= NormalDist().inv_cdf(self.objective.plan.probably_well) * sd
        )

    def after_stop(self, severity: Array, visit: int) -> Array:
        """Severity at the visits after this one, weighted and summed, if care ends here."""
        objective = self.objective
        if not objective.plan.after_stop:
            return severity * self.counted_after[visit]
        ahead = objective.after_stop(severity[..., None], np.arange(1, objective.plan.visits - visit))
        return ahead @ objective.weights[visit + 1 :]


@dataclass(frozen=True)
class Outlook:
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

    def take(self, patients: Array) -> "Outlook":
        parts = vars(self).values()
        shared = len(self.worth) > 1
        return Outlook(
            *(each if shared and each.shape[-2] == 1 else each[..., patients, :] for each in parts)
        )


@dataclass(frozen=True)
class Options:
    """Each action's net benefit, its slope in the change of severity, and what a drop-out would lose."""

    value: Annotated[Array, "action patient level"]
    by_change: Annotated[Array, "action patient level"]
    loss: Annotated[Array, "action patient level"]


@dataclass(frozen=True)
class Stage:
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

    @property
    def _xp(self) -> Any:
        return self.outlook.drift.__array_namespace__()

    def final(self) -> Array:
        """Beyond the horizon, severity is taken to stay as it is."""
        improvement = self.grid.objective.improvement(self.grid.levels, self.outlook.intake)
        return (self.outlook.worth * self.grid.counted_after[self.visit + self.steps] * improvement)[None]

    def backup(self, step: int, later: Array) -> Array:
        xp, grid, outlook, visit = self._xp, self.grid, self.outlook, self.visit + step
        change = outlook.drift @ grid.shapes[visit]
        leaving = (
            sigmoid(outlook.odds @ grid.shapes[visit]) if grid.dynamics.dropouts else np.zeros((1, 1, 1))
        )
        well = grid.probably_well(grid.levels, grid.experience.sd[visit])
        options = self._options(visit, later, grid.levels, grid.levels + change, leaving, well)
        values = options.value[:, None]
        if outlook.carry.shape[1] > 1:
            values = values + options.by_change[:, None] * outlook.carry
        allowed = outlook.allowed[min(step, len(outlook.allowed) - 1)]
        allowed = allowed & (well | ~grid.for_the_well[:, None, None, None])
        values = values + xp.where(allowed, 0, -np.inf)
        value = values.max(axis=0)
        stranded = ~allowed.any(axis=0)
        if self.stages is not None:
            self.stages[step] = Stage(xp.where(stranded, -1, values.argmax(axis=0)), change, leaving)
        return xp.where(stranded, self._ended(grid.levels, visit), value) if stranded.any() else value

    def present(self, later: Array) -> Options:
        """The options at the present visit, from the patient's own belief."""
        outlook = self.outlook
        return self._options(
            self.visit, later, outlook.severity, outlook.next_severity, outlook.leaving, outlook.well
        )

    def _ended(self, severity: Array, visit: int) -> Array:
        grid, outlook = self.grid, self.outlook
        summed = grid.objective.improvement(
            grid.after_stop(severity, visit), outlook.intake * grid.counted_after[visit]
        )
        return outlook.worth * summed

    def _options(
        self, visit: int, later: Array, severity: Array, reached: Array, leaving: Array, well: Array
    ) -> Options:
        grid, objective, outlook = self.grid, self.grid.objective, self.outlook
        xp, stop = self._xp, objective.plan.stop
        gain = (
            outlook.worth * objective.weights[visit + 1] * objective.improvement(grid.levels, outlook.intake)
        )
        table = later @ grid.blur[visit + 1] + gain
        below, above = grid.locate(reached.clip(*objective.outcome.range))
        below += np.arange(0, table.size, LEVELS).reshape(*table.shape[:2], 1)
        lower = table.take(below)
        rise = table.ravel()[1:].take(below) - lower
        value = lower + above * rise
        by_change = rise / (grid.levels[1] - grid.levels[0])
        loss = np.zeros((1, 1, 1))
        if grid.dynamics.dropouts and visit < objective.plan.visits - 2:
            lost = objective.after_dropout(objective.improvement(severity, outlook.intake))
            lost = outlook.worth * grid.counted_after[visit] * lost - objective.forfeits[visit]
            if stop is not None:
                # Ending care must gain nothing by forestalling a drop-out that would come to the same.
                lost = xp.where(well, self._ended(severity, visit), lost)
            loss = xp.maximum(value - lost, 0)
            value -= leaving * loss
            by_change *= 1 - leaving
        if stop is not None:
            stops = (np.arange(len(value)) == stop)[:, None, None]
            value, by_change = xp.where(stops, self._ended(severity, visit), value), by_change * ~stops
        value -= objective.discounts[visit] * objective.charges[:, None, None]
        return Options(value, by_change, loss)
