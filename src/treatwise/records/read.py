"""From a study to its Records."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from treatwise.arrays import listed
from treatwise.records.assembly import assemble, named_columns, sections_read
from treatwise.records.formats.files import AbsentTable
from treatwise.records.records import Records
from treatwise.records.schema import Schema
from treatwise.records.selection import Selection
from treatwise.records.sources import Sources
from treatwise.records.table import Table
from treatwise.study import StudyOrPath, as_study
from treatwise.study.source import Source


def read_records(
    study: StudyOrPath,
    like: Schema | None = None,
    *,
    patients: object = None,
    sample: int = 0,
) -> Records:
    """Read every source of `study`. Each row is used, or counted under a reason in `set_aside`.

    With `like`, the schema of the records that a model was fitted on, these are new patients: columns are
    read as they were then, and tables of events and therapies may be absent.

    With the ids of `patients`, only their records are kept, and those of an even `sample` of at most so
    many. Every cell is still read, so spellings, refusals and the account of rows are the whole cohort's.
    """
    study = as_study(study)
    named = [] if patients is None else listed(patients)
    selection = None if patients is None else Selection(named, sample)

    def open_section(sources: Sources, name: str, section: Source) -> tuple[Table, Source] | None:
        try:
            section = sources.unclashed(name, section)
            return sources.open(name, section, named_columns(section)), section
        except AbsentTable:
            if like is None or name == "patients":
                raise
            return None

    with ThreadPoolExecutor(os.cpu_count()) as pool:  # Arrow parses without the interpreter lock
        opening = partial(open_section, Sources(study))
        tables = {name: pool.submit(opening, name, each) for name, each in sections_read(study).items()}
        del opening  # so that vocabularies and parsed exports are freed once the last table is open
        records = assemble(study, like, lambda name, _: tables.pop(name).result(), selection)
    for patient in named:
        records.find(patient)
    return records
