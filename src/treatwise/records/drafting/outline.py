"""A study file in the making, and its text."""

import json
import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

from treatwise.study.names import tidy

WIDTH = 108
LISTS = ("features", "one_of", "any_of")


@dataclass
class Section:
    """`held_back` columns are written as comments, each with its reason. An `idle` section is all comment."""

    key: tuple[str, ...]
    settings: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    held_back: dict[str, str] = field(default_factory=dict)
    idle: bool = False

    def hold_back(self, column: str, reason: str) -> None:
        self.held_back[column] = reason
        for name in LISTS:
            if column in self.settings.get(name, ()):
                self.settings[name].remove(column)
        self.settings.get("split", {}).pop(column, None)


def as_toml(sections: list[Section]) -> str:
    return "\n\n".join("\n".join(_lines(section)) for section in sections) + "\n"


def _lines(section: Section) -> list[str]:
    lines = [f"[{'.'.join(map(_key, section.key))}]"] if section.key else []
    last_list = next((name for name in reversed(LISTS) if name in section.settings), None)
    for name, value in section.settings.items():
        if name == last_list and section.held_back:
            held = (f"    # {_value(column)},  # {tidy(why)}" for column, why in section.held_back.items())
            lines += [f"{name} = [", *(f"    {_value(column)}," for column in value), *held, "]"]
        elif value not in (None, [], {}):
            lines.append(f"{_key(name)} = {_value(value)}")
    notes = [f"# {line}" for note in section.notes for line in textwrap.wrap(tidy(note), WIDTH)]
    return notes + [f"# {line}" if section.idle else line for line in lines]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _value(name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_value(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
