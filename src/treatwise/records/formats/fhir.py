"""FHIR R4: bulk NDJSON, Bundles, or resources that are already parsed.

Each resource type is a table with the `COLUMNS` below; `Patient` has `PATIENT_COLUMNS`.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import partial
from typing import Any

from treatwise.errors import TreatwiseError
from treatwise.records.formats.fhir_values import (
    Concept,
    at,
    concept,
    every,
    extension,
    label,
    local_name,
    text,
)
from treatwise.records.formats.files import File, files_in, kind_of, opened
from treatwise.records.reshaping import ALIASES, BETWEEN_ALIASES
from treatwise.records.table import Table, text_table
from treatwise.study.names import did_you_mean
from treatwise.study.source import Source

Resource = Mapping[str, Any]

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

_NOT_DONE = {"not-done", "not-taken", "cancelled", "declined", "draft", "intended", "planned", "preparation"}
_NOT_DONE |= {"refuted", "proposal", "option"}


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


@dataclass(frozen=True)
class _Medication:
    own: Concept
    ingredients: tuple[Concept | str, ...]


@dataclass
class Fhir:
    """Resources are cut down to rows as they come. References are followed once all have come."""

    origin: str
    rows: defaultdict[str, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))
    left_out: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    patients: dict[str, dict[str, str]] = field(default_factory=dict)
    medications: dict[str, _Medication] = field(default_factory=dict)
    encounter_ends: dict[str, str] = field(default_factory=dict)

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
            return replace(text_table(self.rows[kind], origin, PATIENT_COLUMNS), numbers=None)
        rows = text_table([self._resolved(row) for row in self.rows[kind]], origin, (*COLUMNS, ALIASES))
        return replace(rows, numbers=None, left_out=dict(self.left_out[kind]))

    def _add(self, resource: Any, full_url: str, depth: int) -> None:
        if not depth:
            raise TreatwiseError(
                f"has Bundles nested more than {DEEPEST} deep.", "Flatten them.", self.origin
            )
        kind = text(resource, "resourceType") if isinstance(resource, Mapping) else ""
        names = [name for name in (local_name(full_url), f"{kind}/{text(resource, 'id')}") if name]
        if isinstance(resource, list):
            for each in resource:
                self._add(each, "", depth - 1)
        elif kind == "Bundle":
            for entry in every(resource, "entry"):
                self._add(entry.get("resource"), text(entry, "fullUrl"), depth - 1)
        elif kind == "Patient":
            self.rows[kind].append(_patient(resource, full_url))
            self.patients |= dict.fromkeys(names, self.rows[kind][-1])
        elif kind == "Medication":
            self.medications |= dict.fromkeys(names, _medication(resource))
        elif kind in TYPES and (reason := _reason_to_leave_out(resource)):
            self.left_out[kind][reason] += 1
        elif kind in TYPES:
            self.rows[kind] += _rows(kind, resource)
            if kind == "Encounter":
                self.encounter_ends |= dict.fromkeys(names, text(resource, "period.end"))

    def _resolved(self, row: dict[str, Any]) -> dict[str, Any]:
        subject, found = row["subject"], self._concept(row["concept"], follow=True)
        patient = self.patients.get(subject, {})
        unlisted = subject.removeprefix("Patient/").removeprefix("urn:uuid:")
        onset = row["onset"] or _date_at_age(patient.get("birth_date", ""), *row["age"])
        return {column: row.get(column) for column in COLUMNS} | {
            "patient": patient.get("patient", "" if unlisted == subject else unlisted),
            "time": row["time"] or onset or self.encounter_ends.get(row["encounter"], ""),
            "onset": onset,
            "code": found.code,
            "name": found.name or row["display"] or found.code,
            ALIASES: BETWEEN_ALIASES.join(found.aliases),
        }

    def _concept(self, found: Concept | _Medication | str, follow: bool) -> Concept:
        """A mixture is named by its ingredients, and answers to their codes too."""
        if isinstance(found, str):
            found = self.medications.get(found, Concept())
        if isinstance(found, Concept):
            return found
        parts = [self._concept(each, follow=False) for each in found.ingredients] if follow else []
        name = found.own.name or " + ".join(sorted(filter(None, (part.name or part.code for part in parts))))
        return Concept(found.own.code, name, sum((part.aliases for part in parts), found.own.aliases))


def _patient(resource: Resource, full_url: str) -> dict[str, str]:
    def census(name: str) -> str:
        group = extension(resource, f"us-core-{name}")
        return text(extension(group, "ombCategory"), "valueCoding.display") or text(
            extension(group, "text"), "valueString"
        )

    return {
        "patient": text(resource, "id") or full_url.removeprefix("urn:uuid:"),
        "sex": text(resource, "gender"),
        "birth_date": text(resource, "birthDate"),
        "birth_year": text(resource, "birthDate")[:4],
        "race": census("race"),
        "ethnicity": census("ethnicity"),
        "marital_status": label(at(resource, "maritalStatus")),
        "language": label(at(resource, "communication.language")),
    }


def _medication(resource: Resource) -> _Medication:
    """Some systems code a medication without a display, and give its name among its identifiers."""
    own = concept(at(resource, "code"))
    names = [
        text(each, "value") for each in every(resource, "identifier") if text(each, "system").endswith("name")
    ]
    ingredients = tuple(
        local_name(text(each, "itemReference.reference")) or concept(at(each, "itemCodeableConcept"))
        for each in every(resource, "ingredient")
    )
    return _Medication(replace(own, name=own.name or "".join(names[:1])), ingredients)


def _reason_to_leave_out(resource: Resource) -> str:
    states = {text(resource, path) for path in ("status", "verificationStatus.coding.code", "intent")}
    if "entered-in-error" in states:
        return "entered in error"
    return "not done" if states & _NOT_DONE or at(resource, "doNotPerform") is True else ""


def _rows(kind: str, resource: Resource) -> list[dict[str, Any]]:
    """A row for the resource, or for each component of an observation."""
    code, times = TYPES[kind]
    age = at(resource, "onsetAge") or at(resource, "performedAge")
    row = {
        "subject": local_name(text(resource, "subject.reference", "patient.reference")),
        "time": text(resource, *times),
        "onset": text(resource, "onsetDateTime", "onsetPeriod.start"),
        "age": (text(age, "value"), text(age, "code")),
        "encounter": local_name(text(resource, "encounter.reference")) if kind == "Condition" else "",
        "concept": _what(resource, code),
        "display": text(resource, "medicationReference.display"),
        "category": label(at(resource, "category")) or text(resource, "class.code"),
        "route": label(at(resource, "dosageInstruction.route") or at(resource, "dosage.route")),
        "intent": label(at(extension(resource, "mcode-procedure-intent"), "valueCodeableConcept")),
    }
    own = _result(resource)
    parts = [
        row | _result(each) | {"concept": concept(at(each, "code"))} for each in every(resource, "component")
    ]
    return [row | own, *parts] if own["value"] or own["text"] or not parts else parts


def _what(resource: Resource, code: str) -> Concept | _Medication | str:
    """The concept, a contained medication, or the name of one that is elsewhere."""
    reference = text(resource, "medicationReference.reference")
    for contained in every(resource, "contained"):
        if reference == f"#{text(contained, 'id')}":
            return _medication(contained)
    if reference and not reference.startswith("#"):
        return local_name(reference)
    return concept(at(resource, code))


def _result(element: Resource) -> dict[str, str]:
    return {
        "value": text(element, "valueQuantity.value", "valueInteger"),
        "unit": text(element, "valueQuantity.code", "valueQuantity.unit"),
        "text": label(at(element, "valueCodeableConcept")) or text(element, "valueString", "valueBoolean"),
    }


def _date_at_age(birth: str, age: str, unit: str) -> str:
    """The last day at that age: an age in whole years does not say how early in the year it was known."""
    try:
        days = {"a": 365.25, "mo": 30.4375, "wk": 7, "d": 1}[unit] * (float(age) // 1 + 1) - 1
        return (date.fromisoformat(birth) + timedelta(days)).isoformat()
    except (KeyError, ValueError, OverflowError):
        return ""
