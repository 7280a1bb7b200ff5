"""A column of categories: one spelling for each, whatever the order of the rows."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from treatwise.arrays import Array
from treatwise.records.records import Column
from treatwise.records.spelling import is_missing
from treatwise.records.table import Cells
from treatwise.study.names import category_key, tidy

OTHER = "other"

_WHOLE_FLOAT = re.compile(r"-?\d+\.0")


def read_categories(
    cells: Cells, marks: Collection[str], synonyms: Mapping[str, str], known: Sequence[str] = ()
) -> Column:
    """Sorted categories. Each is spelled as in `known`, or by its synonym, or as most rows spell it."""
    texts = without_float_zeros([tidy(text) for text in cells.texts.to_pylist()])
    spelled = {category_key(text): text for text in (*synonyms.values(), *known) if text}
    texts = [f"{text}.0" if f"{text}.0" in spelled and text not in spelled else text for text in texts]
    signs = "+" in texts or "+" in spelled  # then "-" is a result, and no mark for a missing one
    keys: list[str | None] = []
    votes: Counter[str] = Counter()
    for text, count in zip(texts, cells.counts.tolist(), strict=True):
        key = category_key(text)
        key = category_key(synonyms[key]) if key in synonyms else key
        kept = key in spelled or (signs and key == "-") or (key and not is_missing(text, marks))
        keys.append(key if kept else None)
        if kept:
            votes[text] += count
    for text in sorted(votes, key=lambda text: (-votes[text], text)):
        spelled.setdefault(category_key(text), text)
    return named(Column(cells.index), [None if key is None else spelled[key] for key in keys])


def named(column: Column, names: Sequence[str | None]) -> Column:
    """`column`, whose values are places in `names`, as sorted categories. Equal names merge."""
    categories = sorted({name for name in names if name is not None})
    place = {name: index for index, name in enumerate(categories)}
    places = np.array([*(-1 if name is None else place[name] for name in names), -1], dtype=np.int32)
    return Column(places[column.values], tuple(categories))


def pooled(column: Column, kept: Collection[str]) -> Column:
    """`column` with every category but those `kept` as "other"."""
    other = next((name for name in kept if category_key(name) == OTHER), OTHER)
    return named(column, [name if name in kept else other for name in column.categories or ()])


def held_by(column: Column, patient: Array, least: int) -> tuple[str, ...]:
    """The categories that `least` patients or more have."""
    categories = column.categories or ()
    pairs = patient.astype(np.int64) * (len(categories) + 1) + (column.values + 1)
    pairs.sort()
    distinct = pairs[np.diff(pairs, prepend=-1) != 0] % (len(categories) + 1)
    patients = np.bincount(distinct, minlength=len(categories) + 1)[1:]
    return tuple(name for name, count in zip(categories, patients, strict=True) if count >= least)


def without_float_zeros(texts: list[str]) -> list[str]:
    """Whole numbers that were all saved as floats ("7.0"), as they were before."""
    if all(_WHOLE_FLOAT.fullmatch(text) for text in texts if text.lstrip("-")[:1].isdigit()):
        return [text.removesuffix(".0") if _WHOLE_FLOAT.fullmatch(text) else text for text in texts]
    return texts
