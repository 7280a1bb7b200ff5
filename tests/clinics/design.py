"""A clinic's true model, and the study file that describes its records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tests.clinics.assays import Assay
from tests.clinics.charts import NAME_COLUMN, Chart
from tests.clinics.markers import Marker

# Takes the markers' values by name and gives a number, or an array, for each action.
PerAction = Callable[..., Sequence]


@dataclass(frozen=True)
class Scale:
    """The outcome. All but `better` and `noise_shape` are in points."""

    better: str
    range: tuple[float, float]
    centre: float  # mean true severity at intake
    spread: float  # its standard deviation
    noise: float  # standard deviation of a score about true severity
    process_noise: float  # standard deviation of an interval's unexplained change
    noise_shape: str = "normal"  # or "laplace" or "skewed"

    @property
    def sign(self) -> int:
        return 1 if self.better == "higher" else -1


@dataclass(frozen=True, eq=False)
class Design:
    """True severity is `centre + sign × (baseline + improvement)`. Improvement starts at 0, and

        improvement' = persistence × improvement − regression × baseline + age's drift
                       + effect(markers)[action] + prognosis(markers) + mediated(markers') + process noise.

    Usual care is a softmax of `habit(markers)`, tilted towards later actions by a bad last score, with a floor.
    Either `charts` record every marker exactly before each decision, or there is one marker, which treatment
    does not move, and `assay` records it in part. `habit` then gets the clinician's impression of it.
    """

    scale: Scale
    costs: dict[str, float]
    visits: int
    every: int
    worth: float
    persistence: float
    markers: dict[str, Marker]
    charts: Sequence[Chart]
    effect: PerAction
    habit: PerAction
    prognosis: Callable = lambda **_: 0
    mediated: Callable = lambda **_: 0
    assay: Assay | None = None
    counted: str = "throughout"
    same_day: str | None = None
    regression: float = 0.1
    urgency: float = 0.5  # log odds of the last action over the first, per `spread` of a bad score
    floor: float = 0.06  # the least chance of any action
    missed: float = 0.08  # the chance of missing a score after an average one
    jitter: int = 2  # days either side of the schedule

    @property
    def event_kinds(self) -> list[str]:
        return sorted({chart.kind for chart in self.charts} | ({"labs"} if self.assay else set()))

    def counts(self, visit: int) -> bool:
        """Whether the improvement at this visit is part of net benefit."""
        return visit == self.visits - 1 or (visit > 0 and self.counted == "throughout")

    def response(self, values: dict[str, np.ndarray]) -> np.ndarray:
        """`effect + prognosis`, with the actions along a new last axis."""
        return per_action(self.effect, values) + np.asarray(self.prognosis(**values))[..., None]


def per_action(function: PerAction, values: dict[str, np.ndarray]) -> np.ndarray:
    shape = np.broadcast_shapes(*(value.shape for value in values.values()))
    return np.stack([np.broadcast_to(each, shape) for each in function(**values)], -1).astype(float)


def study_text(design: Design) -> str:
    scale = design.scale
    lines = ['id = "patient"', 'time = "day"', "synthetic = true"]
    lines += ["", "[patients]", 'source = "patients.csv"', 'features = ["age", "sex"]']
    for kind in design.event_kinds:
        lines += ["", f"[events.{kind}]", f'source = "{kind}.csv"']
        if kind == "labs":
            lines += ['measure = "test"', 'value = "result"']
            lines += [f'same_day = "{design.same_day}"'] if design.same_day else []
        else:
            lines += [f'features = ["{NAME_COLUMN[kind]}"]']
    lines += ["", "[outcome]", 'source = "visits.csv"', 'value = "score"', f"range = {list(scale.range)}"]
    # Jacobson and Truax's reliable change: 1.96 standard errors of the difference of two scores.
    lines += [f'better = "{scale.better}"', f"reliable_change = {1.96 * 2**0.5 * scale.noise:.2g}"]
    lines += ["", "[plan]", 'source = "visits.csv"', 'treatment = "treatment"', f"visits = {design.visits}"]
    lines += [f"every = {design.every}", f"worth = {design.worth}", f'counted = "{design.counted}"']
    lines += ["", "[plan.actions]"]
    lines += [f'"{action}" = {{ cost = {cost} }}' for action, cost in design.costs.items()]
    return "\n".join(lines) + "\n"
