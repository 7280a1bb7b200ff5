"""A part's schema: the names that a file has for its fields, whatever the code calls them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Field:
    """The `attribute` that holds a stored field, and the schema of its value unless that is a plain one."""

    attribute: str
    part: "Part | OneOf | None" = None


class Part:
    """Fields by their stored names. Those listed in `plain`, and parts given bare, have attributes of that name.

    A schema also serves a list of its part, and None.
    """

    def __init__(self, plain: str = "", **others: "Field | Part | OneOf") -> None:
        self.fields = {name: Field(name) for name in plain.split()}
        self.fields |= {
            name: each if isinstance(each, Field) else Field(name, each) for name, each in others.items()
        }
        self._stored = {field.attribute: name for name, field in self.fields.items()}

    def of(self, value: Mapping[str, Any]) -> "Part":
        return self

    def stored_name(self, attribute: str) -> str:
        if attribute not in self._stored:
            raise NotImplementedError(f"The model file's schema has no field for '{attribute}'.")
        return self._stored[attribute]


class OneOf:
    """Parts that are told apart by their field `kind`."""

    def __init__(self, **kinds: Part) -> None:
        self.kinds = kinds

    def of(self, value: Mapping[str, Any]) -> Part:
        return self.kinds[value["kind"]]


def as_stored(value: Any, schema: Part | OneOf | None) -> Any:
    """Plain values that are keyed by attribute, under the names of the file."""
    if schema is None or value is None:
        return value
    if isinstance(value, list):
        return [as_stored(each, schema) for each in value]
    part = schema.of(value)
    named = {part.stored_name(attribute): each for attribute, each in value.items()}
    return {name: as_stored(each, part.fields[name].part) for name, each in named.items()}


def as_attributes(value: Any, schema: Part | OneOf | None) -> Any:
    """The inverse of `as_stored`. A name that the schema lacks raises KeyError."""
    if schema is None or value is None:
        return value
    if isinstance(value, list):
        return [as_attributes(each, schema) for each in value]
    fields = schema.of(value).fields
    return {fields[name].attribute: as_attributes(each, fields[name].part) for name, each in value.items()}
