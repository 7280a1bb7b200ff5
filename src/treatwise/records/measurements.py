"""The test that each row of a table of measurements names."""

import re

import numpy as np

from treatwise.arrays import Array
from treatwise.records.categories import named
from treatwise.records.columns import ColumnReader
from treatwise.records.records import Column
from treatwise.records.reshaping import coded, combinations
from treatwise.records.spelling import is_missing
from treatwise.records.table import Table
from treatwise.study.sections import EventSource

COMPARATOR = "comparator"
"""The column in which FHIR and OMOP say that a value is only a bound."""

_MEGA = re.compile(r"M(U|IU|\[[iI]?U\]|Bq|Hz|J|V|W|Ohm|Pa)(?![A-Za-z])")


def read_tests(name: str, section: EventSource, table: Table, patient: Array, reader: ColumnReader) -> Column:
    """Each test is named with its unit, so that results in different units are never mixed."""
    measure = str(section.measure)
    if section.unit:
        trained = reader.like.spellings.get(f"{name}/{measure}", ()) if reader.like else ()

        def with_unit(test: str, unit: str) -> str:
            """FHIR's units go by case, and categories do not: MU is a thousand million mU."""
            plain = test if is_missing(unit) or not test else f"{test} ({unit})"
            marked = section.format == "fhir" and test and _MEGA.match(unit) and plain not in trained
            return f"{test} ({unit}, capital M)" if marked else plain

        for column in (measure, section.unit):
            table.column(column)
        distinct, index = combinations(table, (measure, section.unit))
        table = table.with_column(measure, coded([with_unit(*each) for each in distinct], index))
    return reader.categories(name, table.cells(measure), section, patient)


def read_bounds(section: EventSource, table: Table, test: Column) -> dict[str, Column]:
    """For "<0.1", a category such as "PSA <" to stand beside the number. Nothing, where no result is a bound."""
    if section.format not in ("fhir", "omop") or COMPARATOR in section.features or not table.has(COMPARATOR):
        return {}
    cells, tests = table.cells(COMPARATOR), test.categories or ()
    signs = [text if text in ("<", "<=", ">", ">=") else "" for text in cells.texts.to_pylist()]
    if not any(signs):
        return {}
    bounds = [f"{each} {sign}" if sign else None for each in tests for sign in signs]
    return {
        COMPARATOR: named(
            Column(np.where(test.values < 0, -1, test.values * len(signs) + cells.index)), bounds
        )
    }
