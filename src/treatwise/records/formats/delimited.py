"""CSV, TSV and their relatives, read as text: what a cell means is decided later, in one place."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from treatwise.errors import TreatwiseError
from treatwise.records.formats.files import File, opened
from treatwise.records.formats.header import ROWS_SEARCHED, Header, find_header
from treatwise.records.table import Table, matching, unified
from treatwise.study.names import column_key
from treatwise.study.source import Source
from treatwise.study.text import encoding_of

SEPARATORS = ",\t;|"
BLOCK = 2**23
_TEXT = pa.dictionary(pa.int32(), pa.string())
_SAMPLE = 2**16
_INSIDE = r'([^"\t\r\n]|"")'
_OPEN_OVER_ROWS = rf'(\t"|(^|[\r\n])"{_INSIDE}){_INSIDE}*((\t{_INSIDE}*)+[\r\n]|([\r\n]{_INSIDE}*)+\t)'
"""A quote that opens a cell and is still open after both a tab and the end of a line."""


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: Header
    header_lines: int
    quoted: bool
    text: pa.DataType


def read_delimited(file: File, source: Source, wanted: Collection[str] | None, repetitive: bool) -> Table:
    lines, sample = _survey(file)
    encoding = source.encoding or encoding_of(sample, file)
    with _as_text(file, encoding) as text:
        head = list(islice(iter(lambda: text.readline(BLOCK), ""), ROWS_SEARCHED))
    if not "".join(head).strip("\ufeff \r\n"):
        raise TreatwiseError("is empty.", "Export it again; a table with no rows still has a header.", file)
    head[0] = head[0].removeprefix("\ufeff")
    separator = source.separator or _separator(head, wanted or [source.id_column], file)
    quoted = separator != "\t" or _quotes_enclose_cells(file, encoding)
    layout = _layout(head, separator, quoted, wanted, _TEXT if repetitive else pa.string())
    header, places = layout.header, layout.header.places(wanted)
    if layout.header_lines == len(head) < ROWS_SEARCHED:
        data = pa.table([pa.array([], pa.string())] * len(places), list(map(str, places)))
    else:
        data = _body(file, encoding, layout, places, lines)
    if f'{layout.separator} "' in "".join(head):
        data = pa.table([_unquoted(column) for column in data.columns], data.column_names)
    data = unified(data).rename_columns([header.names[place] for place in places])
    table = Table.numbered(data, str(file), first=header.end + 1)
    return replace(table, header=header.names, semicolons=layout.separator == ";")


def _survey(file: File) -> tuple[int, bytes]:
    """How many lines the file has, and the first stretch of whole lines that is not plain ASCII."""
    lines, sample, last = 0, b"", b"\n"
    with opened(file) as stream:
        while block := stream.read(2**18) + stream.readline(BLOCK):
            lines, last = lines + block.count(b"\n"), block[-1:]
            if not sample or (sample.isascii() and not block.isascii()):
                sample = block
    return lines + (last != b"\n"), sample.removesuffix(b"\n") if len(sample) % 2 else sample


@contextmanager
def _as_text(file: File, encoding: str) -> Iterator[io.TextIOWrapper]:
    try:
        with opened(file) as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
            yield text
    except (UnicodeError, LookupError, ValueError) as error:
        raise TreatwiseError(
            f"is not {encoding} text.", "Save it as UTF-8, or set `encoding`.", file
        ) from error


def _separator(head: list[str], wanted: Collection[str], file: File) -> str:
    """One of the marks in the line that has the `wanted` names, or in any line. The lines above it are titles."""
    names = set(map(column_key, wanted))
    cells = (re.split(f'["{SEPARATORS}]', line) for line in head)
    named = [len(names.intersection(map(column_key, each))) for each in cells]
    first = named.index(max(named))
    sample = "".join(head[first:])[:_SAMPLE].replace("\0", "")
    marks = [mark for mark in SEPARATORS if mark in (head[first] if any(named) else sample)]
    if len(marks) < 2:
        return "".join(marks) or ","
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=marks, method="consistency")
    if dialect is None:
        problem = f"could have its cells separated by {' or '.join(map(repr, marks))}."
        raise TreatwiseError(problem, "Set `separator`.", file)
    return str(dialect.delimiter or marks[0])


def _quotes_enclose_cells(file: File, encoding: str) -> bool:
    """Between tabs, quoting is optional: Athena's vocabularies, for one, have names that begin with a quote."""
    with _as_text(file, encoding) as text:
        blocks = iter(lambda: text.read(2**20) + text.readline(BLOCK), "")
        return not any(matching(pa.array([block]), _OPEN_OVER_ROWS)[0] for block in blocks if '"' in block)


def _layout(
    head: list[str], separator: str, quoted: bool, wanted: Collection[str] | None, text: pa.DataType
) -> _Layout:
    csv.field_size_limit(BLOCK * ROWS_SEARCHED)
    reader = csv.reader(
        head, delimiter=separator, skipinitialspace=separator != " ", quotechar='"' if quoted else None
    )
    rows, lines = zip(*((row or [""], reader.line_num) for row in reader), strict=True)
    header = find_header(rows, wanted)
    return _Layout(separator, header, lines[header.end - 1], quoted, text)


def _body(file: File, encoding: str, layout: _Layout, places: list[int], lines: int) -> pa.Table:
    """A quote left open would swallow rows, and is refused."""
    data, uneven = _parse(file, encoding, layout, places)
    swallowed = data is None or lines > layout.header_lines + len(data) + len(uneven)
    if swallowed and layout.quoted and (row := _row_of_open_quote(file, encoding, layout.separator)):
        remedy = 'Close the quote, or write a quote inside a cell as "".'
        raise TreatwiseError("has a quotation mark that is not closed.", remedy, file, row)
    if data is None:
        remedy = "Check that it is a table in one encoding, and that no row is longer than 8 MB."
        raise TreatwiseError("cannot be read as a table.", remedy, file)
    return _with_uneven_rows(data, uneven, layout, places, file) if uneven else data


def _parse(
    file: File, encoding: str, layout: _Layout, places: list[int]
) -> tuple[pa.Table | None, list[arrow_csv.InvalidRow]]:
    uneven: list[arrow_csv.InvalidRow] = []

    def put_by(row: arrow_csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    names = [str(place) for place in range(len(layout.header.names))]
    reading = arrow_csv.ReadOptions(
        use_threads=False,  # only then does Arrow number the uneven rows
        block_size=BLOCK,
        skip_rows=layout.header_lines,
        column_names=names,
        encoding="utf8" if codecs.lookup(encoding).name in ("ascii", "utf-8", "utf-8-sig") else encoding,
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=layout.separator,
        quote_char=layout.quoted and '"',
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=put_by,
    )
    converting = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(names, layout.text), include_columns=[names[place] for place in places]
    )
    try:
        with opened(file) as stream:
            return arrow_csv.read_csv(stream, reading, parsing, converting), uneven
    except (pa.ArrowException, UnicodeError):
        return None, uneven


def _row_of_open_quote(file: File, encoding: str, separator: str) -> int | None:
    with _as_text(file, encoding) as text:
        row = 1
        try:
            for _ in csv.reader(text, delimiter=separator, strict=True):
                row += 1
        except csv.Error:
            return row
    return None


def _with_uneven_rows(
    data: pa.Table, uneven: list[arrow_csv.InvalidRow], layout: _Layout, places: list[int], file: File
) -> pa.Table:
    """Short rows get empty cells at the end, as spreadsheets leave them. Long rows are ambiguous."""
    width = len(layout.header.names)
    rows = np.array([row.number for row in uneven]) - layout.header_lines - 1
    reader = csv.reader(
        (row.text for row in uneven),
        delimiter=layout.separator,
        skipinitialspace=True,
        quotechar='"' if layout.quoted else None,
    )
    padded = [cells + [""] * width for cells in reader]
    for row, cells in zip(rows.tolist(), padded, strict=True):
        if "".join(cells[width:]).strip():
            problem = f"has {len(cells) - width} cells, and the header has {width}."
            remedy = f"Put quotes around any cell that holds {layout.separator!r}, or set `separator`."
            raise TreatwiseError(problem, remedy, file, layout.header.end + 1 + row)
    more = pa.table(
        [pa.array([cells[place] for cells in padded], layout.text) for place in places], data.column_names
    )
    order = np.concatenate([np.delete(np.arange(len(data) + len(rows)), rows), rows])
    return pa.concat_tables([data, more]).take(np.argsort(order))


def _unquoted(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow sees no quotes after a space, as in `7, "low dose"`."""
    return pc.replace_substring_regex(column.cast(pa.string()), r'^ +"(.*)" *$', r"\1")
