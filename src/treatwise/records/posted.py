"""Histories that arrive as values, not files. They go through the same steps as a study's own sources."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from treatwise.errors import TreatwiseError
from treatwise.records import facts
from treatwise.records.assembly import assemble, named_columns, sections_read
from treatwise.records.formats.tables import from_memory
from treatwise.records.records import Records
from treatwise.records.schema import Schema
from treatwise.records.sources import Sources
from treatwise.records.table import Table, text_table
from treatwise.study import Study
from treatwise.study.names import column_key, did_you_mean
from treatwise.study.sections import Patients
from treatwise.study.source import Source

_AS_POSTED: dict[str, Any] = {"id": "patient", "time": "time", "wide": {}, "where": {}, "unless": {}}
_AS_POSTED |= {"codes": (), "prefixes": (), "ancestors": (), "decimal": None, "format": None}


def posted_rows(study: Study, like: Schema, rows: Mapping[str, Any]) -> Records:
    """Records from rows by section: tables, or lists of dictionaries, with a "patient" and a "time".

    Other columns are named as in the study, or as in Records ("score", "treatment").
    Rows are taken as already selected and reshaped, and an absent column is empty.
    """
    study = study if study.patients else study.model_copy(update={"patients": Patients()})
    readable = sections_read(study)
    for name in sorted(rows.keys() - readable.keys()):
        remedy = did_you_mean(name, readable) or f"The sections with rows are {', '.join(readable)}."
        raise TreatwiseError(f"The study reads no rows for '{name}'.", remedy)

    def open_section(name: str, section: Source) -> tuple[Table, Source] | None:
        if not len(rows.get(name, ())):
            return None
        as_posted = section.model_copy(update=_AS_POSTED)
        return _with_study_names(from_memory(rows[name], name), section, as_posted), as_posted

    return _without_absences(assemble(study, like, like.clock.zone, open_section))


def fhir_records(study: Study, like: Schema, resources: Sequence[Mapping[str, Any]]) -> Records:
    """Records from parsed FHIR resources or Bundles, through the study's sections whose format is "fhir"."""
    sources = Sources(study, resources, like.clock.zone)

    def open_section(name: str, section: Source) -> tuple[Table, Source] | None:
        if section.format != "fhir":
            return None
        return sources.open(name, section, named_columns(section)), section

    return assemble(study, like, like.clock.zone, open_section)


def _with_study_names(table: Table, section: Source, as_posted: Source) -> Table:
    """A column that the section does not read is refused: it is probably a misspelt one that it does."""
    columns = named_columns(as_posted)
    other_names = {section.id_column: "patient", section.time_column: "time", **facts.columns_of(section)}
    meaning = {column_key(name): column for name, column in (other_names | {c: c for c in columns}).items()}
    given: dict[str, list[str | None]] = {}
    for name in table.data.column_names:
        if column_key(name) not in meaning:
            remedy = did_you_mean(name, columns) or f"The columns are {', '.join(columns)}."
            raise TreatwiseError(f"has a column '{name}' that the study does not read.", remedy, table.origin)
        cells = table.column(name).to_pylist()
        earlier = given.get(meaning[column_key(name)], cells)
        given[meaning[column_key(name)]] = [
            b if a is None else a for a, b in zip(cells, earlier, strict=True)
        ]
    rows = [dict(zip(given, cells, strict=True)) for cells in zip(*given.values(), strict=True)]
    return text_table(rows, table.origin, columns)


def _without_absences(records: Records) -> Records:
    """Posting nothing for a section says that there is nothing; only an absent file is worth a remark."""
    return replace(records, findings=tuple(each for each in records.findings if each.code != "absent-source"))
