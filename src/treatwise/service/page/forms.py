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
from treatwise.service.drift import features_of
from treatwise.service.served import Served

_CELL = "cell:"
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
    """An empty field is an absent one."""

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
    typed = parse_qsl((await request.body()).decode(errors="replace"))
    return Form([(name, value.strip()) for name, value in typed if value.strip()])


Typed = Annotated[Form, Depends(_form)]


def feature_fields(served: Served) -> list[Field]:
    return [Field(trait.name, trait.categories) for trait in served.model.traits]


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
