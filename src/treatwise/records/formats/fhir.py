"""FHIR R4: bulk NDJSON, Bundles, or resources that are already parsed.

Each resource type is a table with the `COLUMNS` below; `Patient` has `PATIENT_COLUMNS`.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.records.formats.fhir_rows import (
    Medication,
    Resource,
    ResourceRows,
    medication,
    patient_row,
    reason_to_leave_out,
)
from treatwise.records.formats.fhir_values import Concept, every, local_name, reference_to, text
from treatwise.records.formats.files import File, files_in, kind_of, opened
from treatwise.records.formats.growing import GrowingTable, Repeating
from treatwise.records.reshaping import ALIASES, BETWEEN_ALIASES, coded
from treatwise.records.table import Table, as_numpy, text_column
from treatwise.study.names import did_you_mean
from treatwise.study.source import Source

JSON = (".json", ".ndjson", ".jsonl")
DEEPEST = 8
LARGEST = 2**28
COLUMNS = ("patient", "time", "code", "name", "value", "unit", "text", "category", "route", "intent", "onset")
PATIENT_COLUMNS = (
    "patient",
    "sex",
    "birth_date",
    "birth_year",
    "race",
    "ethnicity",
    "marital_status",
    "language",
    "death_date",
    "deceased",
)

_EFFECTIVE = ("effectiveDateTime", "effectivePeriod.start", "effectiveInstant", "effectiveTiming.event")
_OCCURRENCE = ("occurrenceDateTime", "occurrencePeriod.start")
TYPES = {
    "AllergyIntolerance": ("code", ("recordedDate",)),
    "Condition": ("code", ("recordedDate",)),
    "DiagnosticReport": ("code", (*_EFFECTIVE, "issued")),
    "Encounter": ("type", ("period.start",)),
    "Immunization": ("vaccineCode", _OCCURRENCE),
    "MedicationAdministration": ("medicationCodeableConcept", _EFFECTIVE),
    "MedicationDispense": ("medicationCodeableConcept", ("whenHandedOver", "whenPrepared")),
    "MedicationRequest": (
        "medicationCodeableConcept",
        ("authoredOn", "dispenseRequest.validityPeriod.start"),
    ),
    "MedicationStatement": ("medicationCodeableConcept", (*_EFFECTIVE, "dateAsserted")),
    "Observation": ("code", (*_EFFECTIVE, "issued")),
    "Procedure": ("code", ("performedDateTime", "performedPeriod.start")),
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
    patients: GrowingTable = field(default_factory=lambda: GrowingTable(PATIENT_COLUMNS))
    ids_and_births: dict[str, tuple[str, str]] = field(default_factory=dict)
    medications: dict[str, Medication] = field(default_factory=dict)
    encounters: GrowingTable = field(default_factory=lambda: GrowingTable(("name", "end")))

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
            return Table(self.patients.whole(), origin)
        rows = self.rows[kind]
        columns = self._who_and_when(rows) | self._described(rows.what)
        columns |= {name: rows.own.whole()[name] for name in ("value", "text")}
        data = pa.table({name: columns[name] for name in (*COLUMNS, ALIASES)})
        return Table(data, origin, left_out=dict(rows.left_out))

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
            for entry in every(resource, "entry"):
                self._add(entry.get("resource"), text(entry, "fullUrl"), depth - 1)
        elif kind == "Patient":
            patient = patient_row(resource, full_url)
            self.patients.append([patient[column] for column in PATIENT_COLUMNS])
            for name in _names(resource, full_url):
                self.ids_and_births[name] = patient["patient"], patient["birth_date"]
        elif kind == "Medication":
            self.medications |= dict.fromkeys(_names(resource, full_url), medication(resource))
        elif kind in TYPES and (reason := reason_to_leave_out(resource)):
            self.rows[kind].left_out[reason] += 1
        elif kind in TYPES:
            self.rows[kind].add(kind, resource, *TYPES[kind])
            for name in _names(resource, full_url) if kind == "Encounter" else ():
                self.encounters.append((name, text(resource, "period.end")))

    def _who_and_when(self, rows: ResourceRows) -> dict[str, pa.Array]:
        """A row without a time of its own has that of its age at onset, or else of its encounter's end."""
        ends = self._ends({encounter for *_, encounter in rows.who.distinct if encounter})
        ids, onsets, times = [], [], []
        for subject, age, encounter in rows.who.distinct:
            unlisted = subject.removeprefix("Patient/").removeprefix("urn:uuid:")
            id, birth = self.ids_and_births.get(subject, ("" if unlisted == subject else unlisted, ""))
            ids.append(id)
            onsets.append(_date_at_age(birth, *age) if age else "")
            times.append(onsets[-1] or ends.get(encounter, ""))
        own, index = rows.own.whole(), np.asarray(rows.who.index)
        return {
            "patient": coded(ids, index),
            "time": _filled(own["time"], times, index),
            "onset": _filled(own["onset"], onsets, index),
        }

    def _ends(self, names: set[str]) -> dict[str, str]:
        if not names:
            return {}
        ends = self.encounters.whole()
        ends = ends.filter(pc.is_in(ends["name"], text_column(names)))
        return dict(zip(ends["name"].to_pylist(), ends["end"].to_pylist(), strict=True))

    def _described(self, what: Repeating) -> dict[str, pa.Array]:
        described = []
        for given, unit, display, *about in what.distinct:
            found = self._concept(given, follow=True)
            name = found.name or display or found.code
            described.append((found.code, name, BETWEEN_ALIASES.join(found.aliases), unit, *about))
        names = ("code", "name", ALIASES, "unit", "category", "route", "intent")
        index = np.asarray(what.index)
        return {name: coded([each[place] for each in described], index) for place, name in enumerate(names)}

    def _concept(self, found: Concept | Medication | str, follow: bool) -> Concept:
        """A mixture is named by its ingredients, and answers to their codes too."""
        if isinstance(found, str):
            found = self.medications.get(found, Concept())
        if isinstance(found, Concept):
            return found
        parts = [self._concept(each, follow=False) for each in found.ingredients] if follow else []
        name = found.own.name or " + ".join(sorted(filter(None, (part.name or part.code for part in parts))))
        return Concept(found.own.code, name, sum((part.aliases for part in parts), found.own.aliases))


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


def _date_at_age(birth: str, age: str, unit: str) -> str:
    """The last day at that age: an age in whole years does not say how early in the year it was known."""
    try:
        days = {"a": 365.25, "mo": 30.4375, "wk": 7, "d": 1}[unit] * (float(age) // 1 + 1) - 1
        return (date.fromisoformat(birth) + timedelta(days)).isoformat()
    except (KeyError, ValueError, OverflowError):
        return ""
