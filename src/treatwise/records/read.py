"""From a study to its Records."""

from collections.abc import Mapping
from typing import Any

from treatwise.records.assembly import assemble, named_columns
from treatwise.records.formats.files import AbsentTable
from treatwise.records.records import Records
from treatwise.records.schema import Schema
from treatwise.records.sources import Sources
from treatwise.records.table import Table
from treatwise.study import StudyOrPath, as_study
from treatwise.study.source import Source


def read_records(
    study: StudyOrPath, like: Schema | None = None, extra: Mapping[str, Any] | None = None
) -> Records:
    """Read every source of `study`. Each row is used, or counted under a reason in `set_aside`.

    With `like`, the schema of the records that a model was fitted on, these are new patients: columns are
    read as they were then, and tables of events and therapies may be absent. `extra` holds further rows by
    section, as `posted.posted_rows` takes them.
    """
    study = as_study(study)
    records = read_sources(Sources(study), like)
    if not extra:
        return records
    from treatwise.records.merge import merge
    from treatwise.records.posted import posted_rows

    return merge(records, posted_rows(study, records.schema, extra))


def read_sources(sources: Sources, like: Schema | None) -> Records:
    def open_section(name: str, section: Source) -> tuple[Table, Source] | None:
        try:
            return sources.open(name, section, named_columns(section)), section
        except AbsentTable:
            if like is None or name == "patients":
                raise
            return None

    return assemble(sources.study, like, open_section)
