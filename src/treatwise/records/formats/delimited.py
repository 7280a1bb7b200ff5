"""CSV, TSV and their relatives, read as text: what a cell means is decided later, in one place."""

import csv
import io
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
from treatwise.records.table import Table, unified
from treatwise.study.source import Source
from treatwise.study.text import encoding_of

SEPARATORS = ",\t;|"
BLOCK = 2**23
_TEXT = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: Header
    header_lines: int
    even_rows: int
    quoted: bool = True
    text: pa.DataType = _TEXT


def read_delimited(file: File, source: Source, wanted: Collection[str] | None, repetitive: bool) -> Table:
    lines, sample = _survey(file)
    encoding = source.encoding or encoding_of(sample, file)
    with _as_text(file, encoding) as text:
        head = list(islice(iter(lambda: text.readline(BLOCK), ""), ROWS_SEARCHED))
    if not "".join(head).strip("\ufeff \r\n"):
        raise TreatwiseError("is empty.", "Export it again; a table with no rows still has a header.", file)
    head[0] = head[0].removeprefix("\ufeff")
    layouts = [_layout(head, separator, wanted) for separator in source.separator or SEPARATORS]
    layout = max(layouts, key=lambda each: (each.header.matches, each.even_rows, len(each.header.names)))
    layout = layout if repetitive else replace(layout, text=pa.string())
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


def _layout(head: list[str], separator: str, wanted: Collection[str] | None) -> _Layout:
    csv.field_size_limit(BLOCK * ROWS_SEARCHED)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=separator != " ")
    rows, lines = zip(*((row or [""], reader.line_num) for row in reader), strict=True)
    header = find_header(rows, wanted)
    even = sum(len(row) == len(header.names) > 1 for row in rows)
    return _Layout(separator, header, lines[header.end - 1], even)


def _body(file: File, encoding: str, layout: _Layout, places: list[int], lines: int) -> pa.Table:
    """A quote left open would swallow rows. It is refused, except between tabs, where quoting is optional."""
    data, uneven = _parse(file, encoding, layout, places)
    swallowed = data is None or lines > layout.header_lines + len(data) + len(uneven)
    if swallowed and (row := _row_of_open_quote(file, encoding, layout.separator)):
        if layout.separator != "\t":
            remedy = 'Close the quote, or write a quote inside a cell as "".'
            raise TreatwiseError("has a quotation mark that is not closed.", remedy, file, row)
        layout = replace(layout, quoted=False)
        data, uneven = _parse(file, encoding, layout, places)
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
        encoding="utf8" if encoding == "utf_8" else encoding,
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
