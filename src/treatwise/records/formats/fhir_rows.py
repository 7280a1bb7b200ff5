"""FHIR R4's resources, each cut down to the few elements that make a row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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
from treatwise.records.formats.growing import GrowingTable, Repeating

Resource = Mapping[str, Any]

_NOT_DONE = {"not-done", "not-taken", "cancelled", "declined", "draft", "intended", "planned", "preparation"}
_NOT_DONE |= {"refuted", "proposal", "option"}


class Medication(NamedTuple):
    own: Concept
    ingredients: tuple[Concept | str, ...]


@dataclass
class ResourceRows:
    """The rows of one resource type. What may refer to a later resource is kept once for all rows that say it."""

    who: Repeating = field(default_factory=Repeating)
    what: Repeating = field(default_factory=Repeating)
    own: GrowingTable = field(default_factory=lambda: GrowingTable(("time", "onset", "value", "text")))
    left_out: Counter[str] = field(default_factory=Counter)

    def add(self, kind: str, resource: Resource, code: str, times: Sequence[str]) -> None:
        """A row for the resource, or for each component of an observation."""
        onset = text(resource, "onsetDateTime", "onsetPeriod.start")
        time = text(resource, *times) or onset
        age = None if onset else at(resource, "onsetAge") or at(resource, "performedAge")
        who = (
            local_name(text(resource, "subject.reference", "patient.reference")),
            (text(age, "value"), text(age, "code")) if age else None,
            local_name(text(resource, "encounter.reference")) if kind == "Condition" and not time else "",
        )
        about = (
            text(resource, "medicationReference.display"),
            label(at(resource, "category")) or text(resource, "class.code"),
            label(at(resource, "dosageInstruction.route") or at(resource, "dosage.route")),
            label(at(extension(resource, "mcode-procedure-intent"), "valueCodeableConcept")),
        )
        parts: list[tuple[Concept | Medication | str, str, str, str]]
        parts = [(concept(at(each, "code")), *_result(each)) for each in every(resource, "component")]
        value, unit, words = _result(resource)
        if value or words or not parts:
            parts.insert(0, (_what(resource, code), value, unit, words))
        for found, value, unit, words in parts:
            self.who.append(who)
            self.what.append((found, unit, *about))
            self.own.append((time, onset, value, words))


def patient_row(resource: Resource, full_url: str) -> dict[str, str]:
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
        "death_date": text(resource, "deceasedDateTime"),
        "deceased": "yes"
        if resource.get("deceasedBoolean") is True or text(resource, "deceasedDateTime")
        else "no",
    }


def medication(resource: Resource) -> Medication:
    """Some systems code a medication without a display, and give its name among its identifiers."""
    own = concept(at(resource, "code"))
    names = [
        text(each, "value") for each in every(resource, "identifier") if text(each, "system").endswith("name")
    ]
    ingredients = tuple(
        local_name(text(each, "itemReference.reference")) or concept(at(each, "itemCodeableConcept"))
        for each in every(resource, "ingredient")
    )
    return Medication(own._replace(name=own.name or "".join(names[:1])), ingredients)


def reason_to_leave_out(resource: Resource) -> str:
    states = {text(resource, path) for path in ("status", "verificationStatus.coding.code", "intent")}
    if "entered-in-error" in states:
        return "entered in error"
    return "not done" if states & _NOT_DONE or at(resource, "doNotPerform") is True else ""


def _what(resource: Resource, code: str) -> Concept | Medication | str:
    """The concept, a contained medication, or the name of one that is elsewhere."""
    reference = text(resource, "medicationReference.reference")
    for contained in every(resource, "contained"):
        if reference == f"#{text(contained, 'id')}":
            return medication(contained)
    if reference and not reference.startswith("#"):
        return local_name(reference)
    return concept(at(resource, code))


def _result(element: Resource) -> tuple[str, str, str]:
    """The value, its unit, and the text."""
    return (
        text(element, "valueQuantity.value", "valueInteger"),
        text(element, "valueQuantity.code", "valueQuantity.unit"),
        label(at(element, "valueCodeableConcept")) or text(element, "valueString", "valueBoolean"),
    )
