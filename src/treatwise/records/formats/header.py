"""Where the column names are, in a sheet that may begin with titles, notes or several header rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from treatwise.study.names import column_key, tidy
from treatwise.study.source import ROW_NUMBER

ROWS_SEARCHED = 100


@dataclass(frozen=True)
class Header:
    """`names` has one for each column. `end` rows come before the data; `matches` are wanted names found."""

    names: tuple[str, ...]
    end: int
    matches: int

    def places(self, wanted: Collection[str] | None) -> list[int]:
        """The `wanted` columns, or all that have a name. Never none: a table needs one to have a length.

        Numbering the rows takes every column, or sections would disagree about which rows are empty.
        """
        keys = set(map(column_key, self.names if wanted is None or ROW_NUMBER in wanted else wanted))
        return [place for place, name in enumerate(self.names) if name and column_key(name) in keys] or [0]


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str] | None) -> Header:
    """The first row with the most `wanted` names or, failing that, the first that is about as full as any.

    cBioPortal's "#" lines are notes. TCGA's header runs on to a row of "CDE_ID:" cells.
    """
    keys = set(map(column_key, wanted or ()))
    matches = [len(keys.intersection(map(column_key, row))) if keys else 0 for row in rows]
    filled = [0 if row and row[0].startswith("#") else sum(map(bool, map(str.strip, row))) for row in rows]
    best, fullest = max(matches), max(filled)
    place = max(range(len(rows)), key=lambda row: (matches[row] == best, filled[row] > 0.7 * fullest))
    codes = [
        row for row in range(place, min(place + 3, len(rows))) if "".join(rows[row][:1])[:7] == "CDE_ID:"
    ]
    return Header(tuple(map(tidy, rows[place])), max([place, *codes]) + 1, best)
