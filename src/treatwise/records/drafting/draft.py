"""Recognising a source, and drafting its study file."""

import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

from treatwise.errors import TreatwiseError
from treatwise.records.checks.leakage import later_features
from treatwise.records.drafting.outline import Section, as_toml
from treatwise.records.drafting.standards import Export, outline_coded, outline_meds, outline_redcap
from treatwise.records.drafting.tidy_tables import Found, outline_tables
from treatwise.records.formats import files
from treatwise.records.formats.fhir import JSON
from treatwise.records.formats.files import File, files_in, kind_of, locate, stem_of
from treatwise.records.formats.redcap import Redcap, is_dictionary
from treatwise.records.formats.tables import read_table
from treatwise.records.formats.workbook import sheet_names
from treatwise.records.read import read_records
from treatwise.records.records import Records
from treatwise.records.sources import is_database
from treatwise.study import parse_study
from treatwise.study.names import category_key
from treatwise.study.source import Source

_ORDER = ("patients", "therapies", "events", "outcome", "plan")
_NOT_DATA = re.compile(r"(?i)meta_|licen[sc]e|readme|manifest|sha256")
_CBIOPORTAL = re.compile(r"data_(?:timeline_?|clinical_(?=patient))(.*)")
_BIOTAB = re.compile(r".*org_clinical_(.+)_[a-z]+")


@dataclass(frozen=True)
class Draft:
    """`fault` is what still stops the study from being read, where the data leave something open."""

    text: str
    fault: str | None = None


def draft_study(source: str, folder: Path) -> Draft:
    """The study file for a folder, an export, a file or a database URL, with paths relative to `folder`."""
    top = Section((), {"name": "Study"}, ["A draft. Only the columns that it names are read."])
    sections = _outline(source, top)
    if not any(section.key[0] == "therapies" for section in sections):
        remedy = "Name a table or column after the treatment it holds, or write the study file by hand."
        raise TreatwiseError(
            "has no table of timed treatments that can be recognised.", remedy, top.settings["name"]
        )
    sections = [top, *sorted(sections, key=lambda section: _ORDER.index(section.key[0]))]
    _name_apart(sections)
    _share_settings(top, sections[1:])
    fault = None
    try:
        _revise(sections, read_records(parse_study(tomllib.loads(as_toml(sections)))))
    except TreatwiseError as error:
        fault = str(error)
        top.notes.append(f"To settle before use: {fault}")
    for settings in (section.settings for section in sections):
        if "source" in settings and "://" not in settings["source"]:
            settings["source"] = Path(os.path.relpath(settings["source"], folder.resolve())).as_posix()
    return Draft(as_toml(sections), fault)


def _outline(source: str, top: Section) -> list[Section]:
    if is_database(source):
        return _outline_database(source, top)
    path = Path(source).expanduser().resolve()
    place = locate(str(path), Path())
    everything = files_in(place)
    stems = {stem_of(file).lower(): file for file in everything if kind_of(file) in files.TABLES}
    top.settings["name"] = path.name if path.is_dir() else stem_of(path)
    if "person" in stems and read_table(stems["person"], None, Source(), None).has("gender_concept_id"):
        local = [stem for stem in stems if stem.endswith("_concept") and "concept" not in stems]
        return list(outline_coded(_export(top, path, "omop", vocabulary=min(local, default=None))))
    if place.is_dir() and (place / "data").is_dir() and (place / "metadata").is_dir():
        return list(outline_meds(_export(top, path, "meds")))
    usable = [file for file in stems.values() if not _NOT_DATA.match(file.name) or file == place]
    if any(kind_of(file) == ".ndjson" or (kind_of(file) in JSON and not usable) for file in everything):
        return list(outline_coded(_export(top, path, "fhir")))
    if not usable and len(archives := [file for file in everything if kind_of(file) == ".zip"]) == 1:
        return _outline(str(archives[0]), top)
    for pattern, kind in ((_BIOTAB, "TCGA's biotab files"), (_CBIOPORTAL, "a cBioPortal study")):
        if named := {
            stem[1] or "timeline": file for file in usable if (stem := pattern.fullmatch(stem_of(file)))
        }:
            top.notes.append(f"Recognised as {kind}.")
            return outline_tables(list(_tables(named, path, top)), top)
    tables = list(_tables({stem_of(file): file for file in usable}, path, top))
    if any(is_dictionary(found.table) for found in tables):
        export, project = _export(top, path, "redcap"), Redcap.at(place, Source())
        top.settings |= {"time_unit": "visit"} if project.data.has("visit") else {}
        return list(outline_redcap(export, project))
    return outline_tables(tables, top)


def _revise(sections: list[Section], records: Records) -> None:
    """What only the records as a whole can show: what a feature gives away, and what kind the times are."""
    top, patients = sections[:2]
    for name, reason in later_features(records).items():
        patients.hold_back(name, f"may be later knowledge: {reason}")
    if records.clock.dated:
        top.settings.pop("time_unit", None)
    elif "time_unit" not in top.settings:
        top.settings["time_unit"] = "day"
        top.notes.append("Times are numbers. Correct `time_unit` if they do not count days.")


def _name_apart(sections: list[Section]) -> None:
    taken = {"", *_ORDER}
    for section in sections:
        if section.key[:1] in (("events",), ("therapies",)):
            stem = re.sub(r"\W+", "_", category_key(section.key[1])).strip("_")
            name = next(
                each for each in chain([stem], (f"{stem}_{n}" for n in count(2))) if each not in taken
            )
            section.key = (section.key[0], name)
            taken.add(name)


def _outline_database(source: str, top: Section) -> list[Section]:
    from treatwise.records.formats.database import read_database, shown, sqlite_url, table_names

    written = shown(source) if "://" in source else str(locate(str(Path(source).resolve()), Path()))
    url = source if "://" in source else sqlite_url(written)
    top.settings |= {"name": re.split("[/?]", written.split("?")[0])[-1], "source": written}
    top.notes += ["The password is read from TREATWISE_DB_PASSWORD."] * ("@" in written)
    names = table_names(url)
    if {"person", "drug_exposure"} <= {name.lower() for name in names}:
        top.settings["format"] = "omop"
        return list(outline_coded(Export({"source": source, "format": "omop"})))
    return outline_tables(
        [Found(name, {"table": name}, read_database(url, name, None, None)) for name in names], top
    )


def _export(top: Section, path: Path, format: str, **more: Any) -> Export:
    defaults = {"source": str(path), "format": format, **more}
    top.settings |= defaults
    return Export(defaults)


def _tables(found: dict[str, File], path: Path, top: Section) -> Iterator[Found]:
    for name, file in found.items():
        where = {"source": str(file)} if isinstance(file, Path) else {"source": str(path), "table": file.name}
        try:
            sheets = sheet_names(file) if kind_of(file) in files.WORKBOOKS and "table" not in where else []
            for sheet in sheets if len(sheets) > 1 else ():
                yield Found(sheet, {**where, "table": sheet}, read_table(file, sheet, Source(), None))
            if len(sheets) < 2:
                yield Found(name, where, read_table(file, None, Source(), None))
        except TreatwiseError as error:
            if len(found) == 1:
                raise
            top.notes.append(f"'{file.name}' is not used: it {error.problem}")


def _share_settings(top: Section, sections: list[Section]) -> None:
    """What all sections say alike moves to the top."""
    for key in ("source", "id", "time"):
        values = [section.settings[key] for section in sections if key in section.settings]
        if len(values) > 1 and len(set(values)) == 1:
            top.settings[key] = values[0]
            for section in sections:
                section.settings.pop(key, None)
