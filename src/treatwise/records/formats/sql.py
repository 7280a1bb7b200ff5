"""A study's `query` over its files, in a DuckDB that can reach neither files, extensions nor the network."""

import re
from collections.abc import Callable

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treatwise.errors import TreatwiseError
from treatwise.records.dates import SECONDS_A_DAY
from treatwise.records.numbers import read_numbers
from treatwise.records.spelling import is_missing
from treatwise.records.table import Cells, Table, as_numpy
from treatwise.records.times import read_times
from treatwise.study.names import column_key
from treatwise.study.source import Source

SEALED: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_FILE = re.compile(r"""\b(?:from|join)\s+['"]([^'"]+\.\w+)['"]""", re.IGNORECASE)
_UNKNOWN_TABLE = re.compile(r'Table with name "?(.+?)"? does not exist')


def run_query(section: Source, name: str, open_table: Callable[[str], Table]) -> Table:
    """Each table that the query names is read by `open_table`, so by the same rules as any other."""
    query, origin = str(section.query), f"the query of '{name}'"
    with duckdb.connect(config=SEALED) as database:
        try:
            database.execute("SET TimeZone = 'UTC'; SET lock_configuration = true")
            if database.extract_statements(query)[-1].type != duckdb.StatementType.SELECT:
                raise TreatwiseError("is not a SELECT.", "A query can only read.", origin)
            tables: dict[str, Table] = {}
            data = _answer(database, query, section, open_table, tables)
        except (duckdb.Error, IndexError) as error:
            problem = " ".join(str(error).split("\n\n")[0].split())
            raise TreatwiseError(
                f"failed: {problem}", "The section's own table is `source`.", origin
            ) from None
    return Table(data, origin)


def _answer(
    database: duckdb.DuckDBPyConnection,
    query: str,
    section: Source,
    open_table: Callable[[str], Table],
    tables: dict[str, Table],
) -> pa.Table:
    needed = _FILE.findall(query)
    while True:
        for name in needed:
            tables[name] = open_table(name)
            database.register(name, _typed(tables[name], section))
        try:
            return database.sql(query).to_arrow_table()
        except duckdb.CatalogException as error:
            needed = [name for name in _UNKNOWN_TABLE.findall(str(error)) if name not in tables]
            if not needed:
                raise


def _typed(table: Table, section: Source) -> pa.Table:
    """Text columns of numbers or dates get those types, and missing marks are NULL. Ids stay text."""
    columns = {}
    for name in filter(None, table.data.column_names):
        column = table.column(name)
        if pa.types.is_string(getattr(column.type, "value_type", column.type)) and not pa.types.is_nested(
            column.type
        ):
            cells = table.cells(name)
            is_id = column_key(name) == column_key(section.id or "patient")
            column = _text(cells, section) if is_id else _as_it_looks(cells, section)
        columns[name] = column
    return pa.table(columns)


def _text(cells: Cells, section: Source) -> pa.Array:
    texts = [
        None if is_missing(text, section.missing) and text != "-" else text
        for text in cells.texts.to_pylist()
    ]
    return pa.array(texts, pa.string()).take(cells.index)


def _as_it_looks(cells: Cells, section: Source) -> pa.Array:
    numbers = read_numbers(cells, section)
    codes = as_numpy(pc.match_substring_regex(cells.texts, r"^(0\d+|-?\d{16,})$")).any()
    try:
        if numbers.stray.any() or codes:
            days = read_times(cells, section, expect_dates=True).values
            if np.isnan(days).all():
                return _text(cells, section)
            moments = pa.array(np.round(days * SECONDS_A_DAY * 1000), from_pandas=True).cast(pa.int64())
            return moments.cast(pa.timestamp("ms"))
        values = pa.array(numbers.by_row(), from_pandas=True)
    except TreatwiseError:
        return _text(cells, section)  # refused later, if the study goes on to use it
    if values.null_count == len(values):
        return pa.nulls(len(values))
    return (
        values.cast(pa.int64())
        if not np.nansum(np.abs(numbers.values) % 1 + (np.abs(numbers.values) > 2**53))
        else values
    )
