"""FHIR R4's data types, read from plain JSON. An element of the wrong shape is an absent one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Concept:
    """What a CodeableConcept says. `aliases` are its codings, each as `code` and as `system|code`."""

    code: str = ""
    name: str = ""
    aliases: tuple[str, ...] = ()


def at(element: Any, path: str) -> Any:
    """The element at a dotted path, taking the first of any list on the way."""
    for key in path.split("."):
        element = element[0] if isinstance(element, list) and element else element
        element = element.get(key) if isinstance(element, Mapping) else None
    return element


def every(element: Any, path: str) -> list[Mapping[str, Any]]:
    found = at(element, path)
    return [each for each in found if isinstance(each, Mapping)] if isinstance(found, list) else []


def text(element: Any, *paths: str) -> str:
    """The first of `paths` that holds a primitive value."""
    for path in paths:
        found = at(element, path)
        found = found[0] if isinstance(found, list) and found else found
        if isinstance(found, str | int | float) and found != "":
            return str(found).lower() if isinstance(found, bool) else str(found)
    return ""


def concept(element: Any) -> Concept:
    codings = every(element, "coding")
    codes = [(text(coding, "system"), text(coding, "code")) for coding in codings if text(coding, "code")]
    name = next(filter(None, (text(coding, "display") for coding in codings)), text(element, "text"))
    aliases = tuple(alias for system, code in codes for alias in (code, f"{system}|{code}"))
    return Concept(codes[0][1] if codes else "", name, aliases)


def label(element: Any) -> str:
    found = concept(element)
    return found.name or found.code


def extension(element: Any, name: str) -> Mapping[str, Any] | None:
    return next((each for each in every(element, "extension") if text(each, "url").endswith(name)), None)


def local_name(reference: str) -> str:
    """`Type/id`, from a relative, absolute or versioned reference. A URN stays as it is."""
    return "/".join(reference.split("/_history/")[0].split("/")[-2:])
