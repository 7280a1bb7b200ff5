"""Numbers as people spell them."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treatwise.arrays import Array
from treatwise.records.spelling import is_missing_number
from treatwise.records.table import Cells, as_numpy
from treatwise.study.names import category_key
from treatwise.study.source import Source

_PLAIN = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_WRAPPING = re.compile(r"^'?(?:[<>≤≥]=? ?)?(?:[$€£¥] ?)?| ?[$€£¥%]$")
_SPELLED = {
    decimal: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+)(?:[{decimal}]\d*)?|[{decimal}]\d+)"
        r"(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for decimal, thousands in (".,", ",.")
}
_FLAGS = dict.fromkeys(("1", "1.0", "yes", "y", "true", "t", "x", "checked"), 1.0)
_FLAGS |= dict.fromkeys(("0", "0.0", "no", "n", "false", "f", "unchecked"), 0.0)
LARGEST = 1e30


@dataclass(frozen=True, eq=False)
class Numbers:
    """What each distinct text of `cells` says: a number, or NaN where it is missing or is `stray` text.

    `doubtful` texts would be other numbers under another decimal mark, or lack the column's percent sign.
    """

    cells: Cells
    values: Annotated[Array, "text"]
    stray: Annotated[Array, "text"]
    doubtful: Annotated[Array, "text"]

    def by_row(self, remedy: str | None = "") -> Annotated[Array, "row"]:
        """The column's numbers. Stray text is refused with `remedy` or, if that is None, gives NaN."""
        if remedy is not None and self.stray.any():
            advice = f"Correct it, or list it under `missing` or `synonyms`. {remedy}"
            raise self.cells.refuse(self.stray, "is not a number.", advice.strip())
        if self.doubtful.any():
            raise self.cells.refuse(
                self.doubtful,
                "can be read as two different numbers.",
                'Set decimal = "." or decimal = ",", and write the whole column in one way.',
            )
        return self.values[self.cells.index]


def read_numbers(cells: Cells, source: Source, synonyms: Mapping[str, str] | None = None) -> Numbers:
    """The decimal mark is the one that the column's cells agree on. "> 89" and "$89" read as 89."""
    texts = cells.texts
    if synonyms:
        texts = pa.array([synonyms.get(category_key(text), text) for text in texts.to_pylist()], pa.string())
    plain = as_numpy(pc.match_substring_regex(texts, _PLAIN))
    values = np.full(len(texts), np.nan)
    values[plain] = as_numpy(texts.filter(plain).cast(pa.float64()))
    places = np.flatnonzero(~plain)
    if source.decimal == "," or cells.table.semicolons or _has_comma(texts.take(places)):
        places = np.arange(len(texts))
    others = texts.take(places).to_pylist()
    stray, doubtful = np.zeros((2, len(texts)), dtype=bool)
    values[places], doubtful[places] = _read_spelled(others, source.decimal, cells.table.semicolons)
    values[~(np.abs(values) < LARGEST)] = np.nan
    unread = np.flatnonzero(np.isnan(values))
    stray[unread] = [not is_missing_number(text, source.missing) for text in texts.take(unread).to_pylist()]
    if any(text.endswith("%") for text in others):
        doubtful |= ~as_numpy(pc.ends_with(texts, "%")) & (values != 0) & ~np.isnan(values)
    if source.missing:
        marks = _read_spelled(list(source.missing), source.decimal, semicolons=False)[0]
        values[np.isin(values, marks)] = np.nan
    return Numbers(cells, values + 0.0, stray, doubtful)


def read_flags(cells: Cells, source: Source, synonyms: Mapping[str, str]) -> Annotated[Array, "row"]:
    """1 for yes, 0 for no, and NaN where missing."""
    keys = [category_key(synonyms.get(category_key(text), text)) for text in cells.texts.to_pylist()]
    stray = np.array([key not in _FLAGS and not is_missing_number(key, source.missing) for key in keys], bool)
    if stray.any():
        raise cells.refuse(stray, "is neither yes nor no.", 'Map it to "yes" or "no" under `synonyms`.')
    return np.array([_FLAGS.get(key, np.nan) for key in keys])[cells.index]


def _has_comma(texts: pa.Array) -> bool:
    return any("," in text for text in texts.to_pylist())


def _read_spelled(texts: list[str], decimal: str | None, semicolons: bool) -> tuple[Array, Array]:
    bare = [_WRAPPING.sub("", unicodedata.normalize("NFKC", text).replace("−", "-")) for text in texts]
    point, comma = (np.array([_read(text, mark) for text in bare], dtype=float) for mark in ".,")
    only_point, only_comma = (np.isnan(comma) > np.isnan(point)), (np.isnan(point) > np.isnan(comma))
    differ = np.abs(point - comma) > 0
    if decimal:
        return (point if decimal == "." else comma), np.zeros_like(differ)
    if only_point.any() != only_comma.any():
        return (point if only_point.any() else comma), np.zeros_like(differ)
    usual = np.array([not semicolons and "," not in text for text in bare], dtype=bool)
    return np.where(only_comma, comma, point), differ & (only_comma.any() | ~usual)


def _read(text: str, decimal: str) -> float:
    if not _SPELLED[decimal].fullmatch(text):
        return np.nan
    number = float(re.sub(rf"[^-+\deE{decimal}]", "", text).replace(",", "."))
    return number if abs(number) < LARGEST else np.nan
