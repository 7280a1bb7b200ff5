"""The page's forms: their fields, and reading what was typed in them."""

import re
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from starlette.datastructures import ImmutableMultiDict

from treatwise.errors import TreatwiseError
from treatwise.records.assembly import sections_read
from treatwise.records.facts import columns_of
from treatwise.records.records import Records
from treatwise.service.access.roles import User
from treatwise.service.drift import features_of
from treatwise.service.served import Served
from treatwise.study.names import category_key

_CELL, _HELD = "cell:", "held:"
_MOST_CHOICES = 300


@dataclass(frozen=True)
class Field:
    """A column to type in. It has `choices` unless it is a number."""

    name: str
    choices: tuple[str, ...] | None

    @property
    def key(self) -> str:
        return _CELL + self.name


class Form(ImmutableMultiDict[str, str]):
    """An empty field is an absent one. The names of the cells that were sent empty are in `emptied`."""

    emptied: tuple[str, ...] = ()

    def some(self, *names: str) -> dict[str, str]:
        return {name: self[name] for name in names if name in self}

    @property
    def changes(self) -> dict[str, str]:
        """The cells that differ from what the form says it held, so that only the user's own changes are taken."""
        typed = {**dict.fromkeys(self.emptied, ""), **self.cells}
        return {name: cell for name, cell in typed.items() if f"={cell}" != self.get(_HELD + name)}

    @property
    def cells(self) -> dict[str, str]:
        return {key.removeprefix(_CELL): value for key, value in self.items() if key.startswith(_CELL)}

    def number(self, name: str) -> float | None:
        """Typed with a decimal point or comma."""
        if name not in self:
            return None
        if not re.fullmatch(r"[-+]?(\d+([.,]\d{0,2})?|\d*\.\d+)", self[name], re.ASCII):
            raise TreatwiseError(f"The {name} is not a number.", "Type digits, as in 12 or 12.5.")
        return float(self[name].replace(",", "."))


async def _form(request: Request) -> Form:
    typed = parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True)
    form = Form([(name, value.strip()) for name, value in typed if value.strip()])
    form.emptied = tuple(
        name.removeprefix(_CELL) for name, _ in typed if name.startswith(_CELL) and name not in form
    )
    return form


Typed = Annotated[Form, Depends(_form)]


def feature_fields(served: Served) -> list[Field]:
    return [Field(trait.name, trait.categories) for trait in served.model.traits]


def site_field(served: Served, user: User) -> list[Field]:
    """One, if the study has sites that are no feature. It offers those at which the user treats."""
    column, sites = served.study.patients and served.study.patients.site, served.records.groups.get("site")
    if not column or sites is None or column in served.records.features:
        return []
    own = user.roles.get("treat", frozenset())
    return [
        Field(
            column, tuple(each for each in sites.categories or () if own is None or category_key(each) in own)
        )
    ]


def typed_sites(served: Served, records: Records) -> dict[str, str]:
    """One patient's site, under the name of its column."""
    column, sites = served.study.patients and served.study.patients.site, records.groups.get("site")
    if not column or sites is None:
        return {}
    return {column: (*(sites.categories or ()), "")[sites.values[0]]}


def typed_features(records: Records) -> list[dict[str, str]]:
    """Each patient's features, as they would be typed."""
    return [
        {name: f"{value:.10g}" if isinstance(value, float) else value or "" for name, value in each.items()}
        for each in features_of(records)
    ]


def row_fields(served: Served) -> dict[str, list[Field]]:
    """For each section of timed rows but the score's, its columns."""
    schema, fields = served.model.schema, {}
    for name, section in sections_read(served.study).items():
        columns = columns_of(section)
        if name not in ("patients", "outcome"):
            choices = {key: schema.spellings.get(f"{name}/{column}") for key, column in columns.items()}
            if "treatment" in choices and name == "plan" and served.plan:
                choices["treatment"] = tuple(served.plan.actions)
            fields[name] = [Field(key, each and each[:_MOST_CHOICES]) for key, each in choices.items()]
    return fields
