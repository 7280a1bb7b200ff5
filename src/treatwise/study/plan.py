"""The `[outcome]` and `[plan]` sections: what is measured, what can be done, and what each is worth."""

from typing import Literal, Self

from pydantic import Field, model_validator

from treatwise.study.names import category_key
from treatwise.study.settings import Settings
from treatwise.study.source import Names, Source

MOST_VISITS = 400
MOST_ACTIONS = 50


class Outcome(Source):
    """The score. `well`, or better, counts as well; a change of `reliable_change` is more than noise."""

    value: str
    range: tuple[float, float]
    better: Literal["lower", "higher"]
    well: float | None = None
    reliable_change: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        low, high = self.range
        if low >= high:
            raise ValueError("`range` must be the lowest possible score, then the highest")
        if self.well is not None and not low <= self.well <= high:
            raise ValueError("`well` must lie within `range`")
        return self

    @property
    def sign(self) -> int:
        """What turns a change of score into an improvement."""
        return 1 if self.better == "higher" else -1

    @property
    def reliable(self) -> float:
        """`reliable_change` or, where none is stated, an eighth of the scale."""
        return self.reliable_change or (self.range[1] - self.range[0]) / 8


class Harm(Settings):
    """An adverse event of one visit's treatment. With no `probability`, it is estimated from the records."""

    cost: float = Field(ge=0)
    probability: float | None = Field(default=None, ge=0, le=1)


class Action(Settings):
    """Something that can be done at a visit.

    With no `cost`, it is averaged from the plan's cost column. `stop` ends care. `maintenance` is offered
    only to a patient who is probably well, and may state its `change` of score per visit instead of having
    it learned. Where treatments come from `[therapies]`, `therapies` lists the labels that make up the
    action; by default, its own name.
    """

    cost: float | None = Field(default=None, ge=0)
    only_if: str | None = Field(default=None, min_length=1, max_length=2000)
    stop: bool = False
    maintenance: bool = False
    change: float | None = None
    harms: dict[str, Harm] = Field(default_factory=dict)
    therapies: Names | None = None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.stop and self.maintenance:
            raise ValueError("an action cannot be both `stop` and `maintenance`")
        if self.change is not None and not self.maintenance:
            raise ValueError("only a `maintenance` action states its `change`; for `stop`, set `after_stop`")
        return self


class PaperSettings(Settings):
    """Bennett and Doub's planner. `thresholds` are the states' inner and outer edges, in points of change."""

    states: Literal[3, 5] = 5
    thresholds: tuple[float, float] | None = None
    transitions: Literal["zeroth", "first", "global"] = "global"
    classifier: Literal["logistic", "committee"] | None = None
    objective: Literal["cpuc", "scaled-cpuc", "net-benefit"] = "cpuc"
    osf: float = Field(default=0.94, ge=0, le=1)
    hard_stop_after: int = Field(default=3, ge=1)

    @model_validator(mode="after")
    def _check_states(self) -> Self:
        if self.thresholds and not 0 < self.thresholds[0] < self.thresholds[1]:
            raise ValueError("`thresholds` must be two positive changes, the smaller first")
        if self.classifier and self.transitions != "global":
            raise ValueError('a `classifier` needs `transitions = "global"`')
        return self


class Plan(Source):
    """The schedule, the actions and the objective. Visits are numbered from 0, the intake."""

    # Columns. With no `treatment`, treatments come from the study's therapies.
    treatment: str | None = None
    cost: str | None = None
    adherence: str | None = None
    ended: str | None = None
    adverse_event: str | None = None

    visits: int = Field(ge=2, le=MOST_VISITS)
    every: float = Field(default=1, gt=0)
    actions: dict[str, Action] = Field(min_length=1, max_length=MOST_ACTIONS)

    worth: float = Field(gt=0)
    currency: str = ""
    counted: Literal["throughout", "at_end"] = "throughout"
    discount: float = Field(default=0, ge=0, lt=1)
    after_stop: float = 0
    after_dropout: Literal["intake", "last"] = "intake"
    dropout_cost: float = Field(default=0, ge=0)
    risk_limit: float | None = Field(default=None, ge=0, le=1)

    confidence: float = Field(default=0.9, ge=0.5, lt=1)
    support: float = Field(default=0.01, ge=0, lt=1)
    probably_well: float = Field(default=0.75, ge=0.5, lt=1)
    look_ahead: int | None = Field(default=None, ge=1)
    receding: bool = True

    model: Literal["default", "paper"] = "default"
    paper: PaperSettings = PaperSettings()

    @model_validator(mode="after")
    def _check_actions(self) -> Self:
        stops = sum(action.stop for action in self.actions.values())
        if stops > 1:
            raise ValueError("only one action may have `stop = true`")
        if stops == len(self.actions):
            raise ValueError("`actions` needs a treatment besides the one that ends care")
        if len({category_key(name) for name in self.actions}) < len(self.actions):
            raise ValueError("two actions have names that differ only in case or spaces")
        for name, action in self.actions.items():
            if action.cost is None and not action.stop and self.cost is None:
                raise ValueError(f"action '{name}' needs a `cost`, or the plan a `cost` column to average")
            if self.adverse_event is None and any(h.probability is None for h in action.harms.values()):
                raise ValueError(
                    f"the harms of '{name}' need a `probability`, or the plan an `adverse_event` column"
                )
        return self

    @property
    def stop(self) -> int | None:
        """The place of the action that ends care."""
        return next((place for place, action in enumerate(self.actions.values()) if action.stop), None)
