"""What a FHIR resource's medication is: a concept of its own, one that it contains, or one elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from treatwise.records.formats.fhir_values import Concept, Resource, at, concept, every, local_name, text
from treatwise.records.formats.fhir_versions import Stamp

KINDS = ("Medication", "Substance")


class Reference(NamedTuple):
    name: str
    display: str


class Medication(NamedTuple):
    own: Concept
    ingredients: tuple[Concept | Reference, ...] = ()
    display: str = ""


def referred_to(resource: Resource) -> Medication | Reference:
    """The resource's `medicationReference`, followed if it leads to something that the resource contains."""
    reference, contained = _reference(at(resource, "medicationReference")), _contained(resource)
    if reference.name not in contained:
        return reference
    return _medication(contained[reference.name], contained)._replace(display=reference.display)


@dataclass
class Medications:
    """An export's medications and substances, each in its latest version."""

    _known: dict[str, tuple[Stamp, Medication]] = field(default_factory=dict)

    def add(self, names: list[str], resource: Resource, stamp: Stamp) -> None:
        for name in names:
            if name not in self._known or not stamp.precedes(self._known[name][0]):
                self._known[name] = stamp, _medication(resource, _contained(resource))

    def described(self, given: Concept | Medication | Reference) -> tuple[Concept, bool]:
        """The concept, and whether all that it refers to was found.

        A mixture is named by its ingredients, and answers to their codes too.
        """
        if isinstance(given, Concept):
            return given, True
        found = self._followed(given)
        parts = [self._followed(each) for each in found.ingredients]
        names = sorted(filter(None, (part.own.name or part.own.code or part.display for part in parts)))
        aliases = (*found.own.aliases, *(alias for part in parts for alias in part.own.aliases))
        whole = all(
            each.name in self._known for each in (given, *found.ingredients) if isinstance(each, Reference)
        )
        return Concept(found.own.code, found.own.name or " + ".join(names) or found.display, aliases), whole

    def _followed(self, given: Concept | Medication | Reference) -> Medication:
        if not isinstance(given, Reference):
            return given if isinstance(given, Medication) else Medication(given)
        found = self._known[given.name][1] if given.name in self._known else Medication(Concept())
        return found._replace(display=given.display)


def _reference(element: Any) -> Reference:
    return Reference(local_name(text(element, "reference")), text(element, "display"))


def _contained(resource: Resource) -> dict[str, Resource]:
    return {f"#{text(each, 'id')}": each for each in every(resource, "contained")}


def _medication(resource: Resource, contained: Mapping[str, Resource]) -> Medication:
    def ingredient(element: Resource) -> Concept | Reference:
        item = at(element, "itemReference") or at(element, "substanceReference")
        if item is None:
            return concept(at(element, "itemCodeableConcept") or at(element, "substanceCodeableConcept"))
        reference = _reference(item)
        return _own(contained[reference.name]) if reference.name in contained else reference

    return Medication(_own(resource), tuple(map(ingredient, every(resource, "ingredient"))))


def _own(resource: Resource) -> Concept:
    """Some systems code a medication without a display, and give its name among its identifiers."""
    own = concept(at(resource, "code"))
    names = (
        text(each, "value") for each in every(resource, "identifier") if text(each, "system").endswith("name")
    )
    return own._replace(name=own.name or next(names, ""))
