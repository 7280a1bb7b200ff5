"""The marks that mean "missing", and a study's synonyms."""

import re
from collections.abc import Collection, Mapping

from treatwise.errors import TreatwiseError
from treatwise.study.names import category_key, column_key, tidy

_MISSING = re.compile(
    r"|n/a|n\.a|nan|nat|null|\(null\)|<null>|<na>|\\n|\.|-+|\?|#n/a|#(null|value|ref|div/0|num)!|#name\?"
    r"|\[(not (available|applicable|evaluated|reported|requested)|unknown|discrepancy|pending|completed|null)\]"
    r"|'--"
)
_NOT_A_NUMBER = {"na", "none", "nil", "missing", "unknown", "unk", "nd", "n.d", "not done", "not recorded"}
_NOT_A_NUMBER |= {"not available", "not applicable", "not reported", "k.a"}


def is_missing(text: str, marks: Collection[str] = ()) -> bool:
    """Whether a category is a usual missing-value mark or one of `marks`. "None", "No" and "Na" are not."""
    key = category_key(text)
    return text in ("NA", "na") or bool(_MISSING.fullmatch(key)) or key in map(category_key, marks)


def is_missing_number(text: str, marks: Collection[str] = ()) -> bool:
    """Where a number or a date belongs, words such as "none" and "unknown" are missing too."""
    return is_missing(text, marks) or category_key(text) in _NOT_A_NUMBER


def synonyms_of(column: str, table: Mapping[str, object]) -> dict[str, str]:
    """The meaning of each spelling's key in `column`: from entries for every column, then from its own."""
    meanings = _meanings({key: entry for key, entry in table.items() if not isinstance(entry, Mapping)})
    for key, entry in table.items():
        if isinstance(entry, Mapping) and column_key(key) == column_key(column):
            meanings |= _meanings(entry)
    return meanings


def _meanings(entries: Mapping[str, object]) -> dict[str, str]:
    meanings: dict[str, str] = {}
    for key, entry in entries.items():
        pairs = [(each, key) for each in (key, *entry)] if isinstance(entry, tuple) else [(key, str(entry))]
        for spelling, meaning in pairs:
            if category_key(meanings.setdefault(category_key(spelling), tidy(meaning))) != category_key(
                meaning
            ):
                raise TreatwiseError(f"`synonyms` gives '{spelling}' two meanings.", "Keep one.")
    return meanings
