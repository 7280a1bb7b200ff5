"""FHIR R4: bulk NDJSON, Bundles, or resources that are already parsed.

Each resource type is a table with the `COLUMNS` below; `Patient` has columns of its own.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.findings import Finding
from treatwise.records.formats import fhir_medications
from treatwise.records.formats.fhir_medications import Medications
from treatwise.records.formats.fhir_patients import Patients
from treatwise.records.formats.fhir_rows import ResourceRows
from treatwise.records.formats.fhir_statuses import UNKNOWN_MODIFIER
from treatwise.records.formats.fhir_values import Resource, every, local_name, reference_to, text
from treatwise.records.formats.fhir_versions import Stamp, seconds
from treatwise.records.formats.files import File, files_in, kind_of, opened
from treatwise.records.reshaping import ALIASES, BETWEEN_ALIASES, coded
from treatwise.records.table import Table, as_numpy, text_column
from treatwise.study.names import did_you_mean
from treatwise.study.source import Source

JSON = (".json", ".ndjson", ".jsonl")
DEEPEST = 8
LARGEST = 2**28
COLUMNS = (
    "patient",
    "time",
    "code",
    "name",
    "value",
    "unit",
    "text",
    "category",
    "route",
    "intent",
    "onset",
    "comparator",
)
ABSENT_MEDICATION = "medication not in the export"

_EFFECTIVE = ("effectiveDateTime", "effectivePeriod.start", "effectiveInstant", "effectiveTiming.event")
_EFFECTIVE_BY = ("effectiveTiming.repeat.boundsPeriod.start", "effectivePeriod.end")
_OCCURRENCE = ("occurrenceDateTime", "occurrencePeriod.start", "occurrenceTiming.event")
TYPES = {
    "AllergyIntolerance": ("code", ("recordedDate",)),
    "Condition": ("code", ("recordedDate",)),
    "DiagnosticReport": ("code", (*_EFFECTIVE, "issued", *_EFFECTIVE_BY)),
    "Encounter": ("type", ("period.start", "period.end")),
    "Immunization": ("vaccineCode", _OCCURRENCE),
    "MedicationAdministration": ("medicationCodeableConcept", (*_EFFECTIVE, *_EFFECTIVE_BY)),
    "MedicationDispense": ("medicationCodeableConcept", ("whenHandedOver", "whenPrepared")),
    "MedicationRequest": (
        "medicationCodeableConcept",
        (
            "authoredOn",
            "dispenseRequest.validityPeriod.start",
            "dosageInstruction.timing.repeat.boundsPeriod.start",
        ),
    ),
    "MedicationStatement": ("medicationCodeableConcept", (*_EFFECTIVE, "dateAsserted", *_EFFECTIVE_BY)),
    "Observation": ("code", (*_EFFECTIVE, "issued", *_EFFECTIVE_BY)),
    "Procedure": ("code", ("performedDateTime", "performedPeriod.start", "performedPeriod.end")),
    "ServiceRequest": ("code", ("authoredOn", *_OCCURRENCE)),
}
"""Where each type keeps its code, and its time in order of preference."""


def resources_in(place: File) -> Iterator[Resource]:
    """Files may have any name and mix types. A line need not be a resource, as in a log."""
    files = [file for file in files_in(place) if kind_of(file) in JSON or file == place]
    if not files:
        raise TreatwiseError("has no .json or .ndjson files.", "Check `source`.", place)
    for file in files:
        with opened(file) as stream:
            by_line = kind_of(file) != ".json" or _is_whole_object(stream.readline(LARGEST))
            stream.seek(0)
            read = partial(stream.readline if by_line else stream.read, LARGEST)
            for number, line in enumerate(iter(read, b""), 1):
                if len(line) == LARGEST:
                    raise TreatwiseError(
                        "has a resource or Bundle over 256 MB.", "Export it as NDJSON.", file
                    )
                try:
                    yield json.loads(line.strip() or "null") if by_line else json.loads(line)
                except (ValueError, RecursionError) as error:
                    row = number if by_line else getattr(error, "lineno", None)
                    raise TreatwiseError("is not valid JSON.", "Check that it is whole.", file, row) from None


def _is_whole_object(line: bytes) -> bool:
    """NDJSON is sometimes named .json. Its first line then closes every brace that it opens."""
    return line.rstrip().endswith(b"}") and line.count(b"{") == line.count(b"}")


@dataclass
class Fhir:
    """Resources are cut down to rows as they come. References are followed once all have come."""

    origin: str
    rows: defaultdict[str, ResourceRows] = field(default_factory=lambda: defaultdict(ResourceRows))
    patients: Patients = field(default_factory=Patients)
    medications: Medications = field(default_factory=Medications)

    @classmethod
    def of(cls, resources: Iterable[Any], origin: str) -> "Fhir":
        fhir = cls(origin)
        for resource in resources:
            fhir._add(resource, "", DEEPEST)
        return fhir

    def read(self, table: str | None, section: Source, wanted: Collection[str] | None) -> Table:
        known = {name.lower(): name for name in ("Patient", *TYPES)}
        kind = known.get((table or "").lower())
        if kind is None:
            remedy = did_you_mean(table or "", known.values()) or f"One of {', '.join(known.values())}."
            raise TreatwiseError("A FHIR section needs a resource type as its `table`.", remedy)
        origin = f"{self.origin}, {kind}"
        if kind == "Patient":
            return self.patients.table(origin)
        rows = self.rows[kind]
        described, reasons, incomplete = self._described(rows, section)
        columns = self._who_and_when(rows) | described
        columns |= {name: rows.own.whole()[name] for name in ("value", "text")}
        found = Table(pa.table({name: columns[name] for name in (*COLUMNS, ALIASES)}), origin)
        index, kept = np.asarray(rows.what.index), np.ones(len(found), dtype=bool)
        left_out = {
            reason: copies[np.asarray(rows.copies)] for reason, copies in rows.versions.outdated().items()
        }
        current = ~np.logical_or.reduce([*left_out.values()])
        left_out |= {each: current & (np.array(reasons) == each)[index] for each in set(reasons) - {""}}
        for reason, dropped in left_out.items():
            found, kept = found.noting(reason, int(dropped.sum())), kept & ~dropped
        findings = _findings(kind, found, bool((incomplete[index] & current).any()))
        return replace(found if kept.all() else found.take(kept), findings=findings).with_decimal(
            ".", ["value"]
        )

    def _add(self, resource: Any, full_url: str, depth: int) -> None:
        if not depth:
            raise TreatwiseError(
                f"has Bundles nested more than {DEEPEST} deep.", "Flatten them.", self.origin
            )
        kind = "" if isinstance(resource, list) else text(resource, "resourceType")
        if isinstance(resource, list):
            for each in resource:
                self._add(each, "", depth - 1)
        elif kind == "Bundle":
            entries = every(resource, "entry")
            for entry in entries[::-1] if text(resource, "type") == "history" else entries:  # newest first
                if text(entry, "request.method") == "DELETE":
                    self._delete(entry, resource)
                else:
                    self._add(entry.get("resource"), text(entry, "fullUrl"), depth - 1)
        elif kind == "Patient":
            self.patients.add(_names(resource, full_url), resource, full_url)
        elif kind in fhir_medications.KINDS:
            self.medications.add(_names(resource, full_url), resource, Stamp.of(resource.get("meta")))
        elif kind in TYPES:
            self.rows[kind].add(kind, resource, _name(kind, text(resource, "id"), full_url), *TYPES[kind])

    def _delete(self, entry: Resource, bundle: Resource) -> None:
        name = local_name(text(entry, "request.url"))
        when = text(entry, "response.lastModified") or text(bundle, "timestamp", "meta.lastUpdated")
        if (kind := name.partition("/")[0]) == "Patient" or kind in TYPES:
            (self.patients if kind == "Patient" else self.rows[kind]).versions.delete(
                name, Stamp(seconds(when))
            )

    def _who_and_when(self, rows: ResourceRows) -> dict[str, pa.Array]:
        """A row without a time of its own has that of its age at onset, or else of its encounter's end."""
        ends = self._ends({encounter for *_, encounter in rows.who.distinct if encounter})
        ids, onsets, times = [], [], []
        for subject, age, encounter in rows.who.distinct:
            id, birth = self.patients.id_and_birth(subject)
            ids.append(id)
            onsets.append(_date_at_age(birth, *age) if age else "")
            times.append(onsets[-1] or ends.get(encounter, ""))
        own, index = rows.own.whole(), np.asarray(rows.who.index)
        return {
            "patient": coded(ids, index),
            "time": _filled(own["time"], times, index),
            "onset": _filled(own["onset"], onsets, index),
        }

    def _ends(self, references: set[str]) -> dict[str, str]:
        if not references:
            return {}
        rows = self.rows["Encounter"]
        copies, ends = np.asarray(rows.copies), rows.own.whole()["end"].to_pylist()
        usable = np.array([not reason for _, reason, *_ in rows.what.distinct], dtype=bool)[
            np.asarray(rows.what.index)
        ]
        usable &= ~np.logical_or.reduce([*rows.versions.outdated().values()])[copies]
        by_name = {rows.versions.names[copies[row]]: ends[row] for row in np.flatnonzero(usable)}
        return {
            each: by_name.get(hash(each)) or by_name.get(hash(each.replace("urn:uuid:", "Encounter/")), "")
            for each in references
        }

    def _described(self, rows: ResourceRows, section: Source) -> tuple[dict[str, pa.Array], list[str], Array]:
        """The columns; and for each of `rows.what`, why it is left out and whether an absent medication matters."""
        described, reasons, incomplete = [], [], []
        for given, reason, *about in rows.what.distinct:
            found, whole = self.medications.described(given)
            name = found.name or found.code
            described.append((found.code, name, BETWEEN_ALIASES.join(found.aliases), *about))
            reasons.append(reason or ("" if whole or name else ABSENT_MEDICATION))
            incomplete.append(not whole and (section.selects_codes or not name))
        names = ("code", "name", ALIASES, "unit", "comparator", "category", "route", "intent")
        index = np.asarray(rows.what.index)
        columns = {
            name: coded([each[place] for each in described], index) for place, name in enumerate(names)
        }
        if rows.panels and section.selects_codes:
            columns[ALIASES] = _with_panels(columns[ALIASES], rows)
        return columns, reasons, np.array(incomplete, dtype=bool)


def _findings(kind: str, table: Table, lacks_medications: bool) -> tuple[Finding, ...]:
    findings = []
    if lacks_medications:
        message = (
            f"Some {kind} resources refer to a medication that is not in the export. They cannot be selected by "
            "its code, and are set aside unless they name it. Export the Medication resources too."
        )
        findings.append(Finding("absent-medication", message))
    if UNKNOWN_MODIFIER in table.left_out:
        message = (
            f"Some {kind} resources are set aside for a modifier extension, which may reverse their meaning."
        )
        findings.append(Finding("modifier-extension", message))
    return tuple(findings)


def _with_panels(aliases: pa.Array, rows: ResourceRows) -> pa.Array:
    """Each row's aliases, and those of the panels that list it as a member."""
    panels = {hash(name): BETWEEN_ALIASES.join(codes) for name, codes in rows.panels.items() if name}
    names = np.asarray(rows.versions.names)[np.asarray(rows.copies)]
    texts, index = aliases.dictionary.to_pylist(), as_numpy(aliases.indices).astype(np.int64)
    for row in np.flatnonzero(np.isin(names, list(panels))):
        texts.append(texts[index[row]] + BETWEEN_ALIASES + panels[names[row]])
        index[row] = len(texts) - 1
    return coded(texts, index)


def _filled(column: pa.ChunkedArray, texts: list[str], index: Array) -> pa.ChunkedArray | pa.Array:
    """The column, with `texts[index]` in its empty cells."""
    if not any(texts):
        return column
    own = column.combine_chunks()
    places = as_numpy(own.indices)
    empty = as_numpy(pc.equal(own.dictionary, ""))[places]
    both = pa.concat_arrays([own.dictionary, text_column(texts)])
    return pa.DictionaryArray.from_arrays(np.where(empty, len(own.dictionary) + index, places), both)


def _names(resource: Resource, full_url: str) -> list[str]:
    """What other resources may call this one."""
    return list(filter(None, (local_name(full_url), reference_to(resource))))


def _name(kind: str, id: str, full_url: str) -> str:
    """What all versions of a resource are called. An id beside a URN of its own need not be unique."""
    if full_url.startswith("urn:") and full_url != f"urn:uuid:{id}":
        return full_url
    return f"{kind}/{id}" if id else local_name(full_url)


def _date_at_age(birth: str, age: str, unit: str) -> str:
    """The last day at that age: an age in whole years does not say how early in the year it was known."""
    try:
        days = {"a": 365.25, "mo": 30.4375, "wk": 7, "d": 1}[unit] * (float(age) // 1 + 1) - 1
        return (date.fromisoformat(birth) + timedelta(days)).isoformat()
    except (KeyError, ValueError, OverflowError):
        return ""
