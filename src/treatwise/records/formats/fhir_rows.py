"""FHIR R4's resources, each cut down to the few elements that make a row."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from treatwise.records.formats.fhir_medications import Medication, Reference, referred_to
from treatwise.records.formats.fhir_statuses import reason_to_leave_out
from treatwise.records.formats.fhir_values import (
    Concept,
    Resource,
    at,
    concept,
    every,
    extension,
    label,
    local_name,
    text,
)
from treatwise.records.formats.fhir_versions import Stamp, Versions
from treatwise.records.formats.growing import GrowingTable, Repeating

_AGES = {"onsetAge", "performedAge", "onsetRange", "performedRange"}
_VALUES = {f"value{kind}" for kind in ("CodeableConcept", "String", "Boolean", "Integer", "Ratio", "Range")}


class _Result(NamedTuple):
    value: str = ""
    words: str = ""
    unit: str = ""
    comparator: str = ""


@dataclass
class ResourceRows:
    """The rows of one resource type. What may refer to a later resource is kept once for all rows that say it.

    `copies` gives each row's place among the `versions`. A resource that is left out has one row, with the
    reason. `panels` has, by a member's name, the codes of the observations that only group others.
    """

    versions: Versions = field(default_factory=Versions)
    copies: "array[int]" = field(default_factory=lambda: array("i"))
    who: Repeating = field(default_factory=Repeating)
    what: Repeating = field(default_factory=Repeating)
    own: GrowingTable = field(default_factory=lambda: GrowingTable(("time", "onset", "value", "text", "end")))
    panels: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def add(self, kind: str, resource: Resource, name: str, code: str, times: Sequence[str]) -> None:
        """A row for the resource, or for each component of an observation."""
        subject = local_name(text(resource, "subject.reference", "patient.reference"))
        copy = self.versions.add(name, subject, Stamp.of(resource.get("meta")))
        onset = text(resource, "onsetDateTime", "onsetPeriod.start", "onsetPeriod.end")
        time = text(resource, *times) or onset
        age = None if onset else _age(resource)
        encounter = (
            local_name(text(resource, "encounter.reference")) if kind == "Condition" and not time else ""
        )
        end = text(resource, "period.end") if kind == "Encounter" else ""
        about = (
            label(at(resource, "category")) or text(resource, "class.code"),
            label(at(resource, "dosageInstruction.route") or at(resource, "dosage.route")),
            label(at(extension(resource, "mcode-procedure-intent"), "valueCodeableConcept")),
        )
        reason = reason_to_leave_out(kind, resource)
        for found, result in [(Concept(), _Result())] if reason else self._parts(resource, code):
            self.copies.append(copy)
            self.who.append((subject, age, encounter))
            self.what.append((found, reason, result.unit, result.comparator, *about))
            self.own.append((time, onset, result.value, result.words, end))

    def _parts(self, resource: Resource, code: str) -> list[tuple[Concept | Medication | Reference, _Result]]:
        """A panel's parts answer to its code too, unless it has a result of its own, such as a total score."""
        if "medicationReference" in resource:
            return [(referred_to(resource), _Result())]
        own, result = concept(at(resource, code)), _result(resource)
        has_result = bool(result.value or result.words or "dataAbsentReason" in resource)
        panel = () if has_result else own.aliases
        for member in every(resource, "hasMember") if panel else ():
            name = local_name(text(member, "reference"))
            for each in (name, name.replace("urn:uuid:", "Observation/")):
                self.panels[each] = tuple(dict.fromkeys((*self.panels.get(each, ()), *panel)))
        parts: list[tuple[Concept | Medication | Reference, _Result]] = []
        for component in every(resource, "component"):
            found = concept(at(component, "code"))
            parts.append((found._replace(aliases=found.aliases + panel), _result(component)))
        return [(own, result), *parts] if result.value or result.words or not parts else parts


def _age(resource: Resource) -> tuple[str, str] | None:
    """The age at which it happened, with its unit: of a range, the highest."""
    if _AGES.isdisjoint(resource):
        return None
    paths = ("onsetAge", "performedAge", "onsetRange.high", "performedRange.high")
    age = next(filter(None, (at(resource, path) for path in paths)), None)
    return text(age, "value"), text(age, "code")


def _result(element: Resource) -> _Result:
    if (quantity := element.get("valueQuantity")) is not None:
        return _Result(
            text(quantity, "value"), "", text(quantity, "code", "unit"), text(quantity, "comparator")
        )
    if _VALUES.isdisjoint(element):
        return _Result()
    words = label(at(element, "valueCodeableConcept")) or text(element, "valueString", "valueBoolean")
    for path, ends, between in (
        ("valueRatio", ("numerator", "denominator"), ":"),
        ("valueRange", ("low", "high"), " to "),
    ):
        if path in element:
            words = between.join(text(element, f"{path}.{end}.value") or "?" for end in ends)
    return _Result(text(element, "valueInteger"), words)
