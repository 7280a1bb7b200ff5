"""The sections that describe patients, their events and their therapies."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field, model_validator

from treatwise.study.names import column_key
from treatwise.study.settings import Settings
from treatwise.study.source import Name, Names, Source


def _named_once(columns: Iterable[str]) -> None:
    seen: set[str] = set()
    for column in columns:
        if column_key(column) in seen:
            raise ValueError(f"the column '{column}' is named twice. Name it once")
        seen.add(column_key(column))


class Featured(Source):
    """A source whose `features` are numbers or categories as their cells show, unless they are declared."""

    features: Names = ()
    categorical: Names = ()
    numeric: Names = ()

    @model_validator(mode="after")
    def _declares_its_own_features(self) -> Self:
        _named_once(self.features)
        _named_once((*self.categorical, *self.numeric))
        for column in (*self.categorical, *self.numeric):
            if column not in (*self.features, *getattr(self, "subgroups", ())):
                raise ValueError(f"'{column}' is given a type, but is not among the features. Add it there")
        return self


class Patients(Featured):
    """`[patients]`: a row per patient. `fold`, `site` and `subgroups` split the cohort, and feed no model."""

    fold: Name | None = None
    site: Name | None = None
    subgroups: Names = ()
    index_date: Name | None = None


class EventSource(Featured):
    """`[events.NAME]`: timed facts. In a table of measurements, `measure` and `unit` name each `value`.

    `same_day` says where a row stands if its order with that day's treatment is unknown.
    """

    split: dict[Name, Names] = Field(default_factory=dict)
    measure: Name | None = None
    value: Name | None = None
    unit: Name | None = None
    same_day: Literal["before", "after"] | None = None

    @model_validator(mode="after")
    def _measures_have_values(self) -> Self:
        if bool(self.measure) != bool(self.value) or (self.unit and not self.value):
            raise ValueError("`measure` (the test's name) and `value` (its result) go together. Give both")
        _named_once((*self.features, *filter(None, (self.measure, self.value))))
        if unknown := self.split.keys() - set(self.features):
            raise ValueError(f"'{min(unknown)}' is split, but is not among the features. Add it there")
        return self


class TherapySource(Source):
    """`[therapies.NAME]`: the starts of one cluster or, with `path`, of as many as the paths begin with."""

    one_of: Names = ()
    any_of: Names = ()
    split: dict[Name, Names] = Field(default_factory=dict)
    path: Name | None = None
    path_separator: Name = "|"
    levels: Names = ()
    end: Name | None = None
    drug_names: Name | None = None
    refill_within: float | None = Field(default=None, gt=0)
    rare_below: int | None = Field(default=None, ge=2)
    same_day: Literal["before", "after"] | None = None

    @property
    def columns(self) -> dict[str, bool]:
        """The features of the cluster, and whether each is multinomial."""
        return dict.fromkeys(self.one_of, True) | dict.fromkeys((*self.levels, *self.any_of), False)

    @model_validator(mode="after")
    def _is_a_hierarchy(self) -> Self:
        _named_once((*self.one_of, *self.any_of, *self.levels))
        if self.levels and not self.path:
            raise ValueError("`levels` names the parts of a `path`. Say which column holds the path")
        if unknown := self.split.keys() - {*self.one_of, *self.any_of}:
            raise ValueError(f"'{min(unknown)}' is split, but is not in `one_of` or `any_of`. Add it there")
        return self


class FollowUpSource(Source):
    """`[follow_up]`: when each patient was last seen, and the column that says whether that was their death.

    `died = true` says that every row is a death, and `complete` that every death up to `closed` is listed.
    """

    died: Name | Literal[True]
    complete: bool = False


class Regimen(Settings):
    """`[regimen]`: therapies that start `within` this long of a decision belong to that decision.

    A regimen is the clusters started and their values in the columns `of`: by default, every `any_of` column.
    """

    within: float | None = Field(default=None, gt=0)
    of: Names | None = None


class Card(Settings):
    """`[card]`: what only the study's author can tell the model card."""

    intended_use: str | None = None
    users: str | None = None
    population: str | None = None
    inputs: str | None = None
    limits: str | None = None
    data_source: str | None = None
    developer: str | None = None
    funding: str | None = None
    contact: str | None = None
    price_year: int | None = None
