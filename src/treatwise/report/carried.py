"""What a model carries over from an evaluation's results."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from treatwise.errors import TreatwiseError
from treatwise.findings import FRAGILE, Finding
from treatwise.model.card import Validation, Verdict


@dataclass(frozen=True)
class Carried:
    """`cautions` qualify the `verdict`. `provenance` says what was evaluated."""

    validation: Validation
    verdict: Verdict | None
    cautions: tuple[Finding, ...]
    provenance: dict[str, Any]


def carried(results: Mapping[str, Any], origin: object = None) -> Carried:
    """From results as results.json holds them. `origin` is their folder, for the message."""
    try:
        verdict = None
        if results["verdict"]:
            gains = {key: results["policies"]["planned"][key] for key in ("outcome_gain", "net_benefit_gain")}
            verdict = {
                key: results[key] for key in ("verdict", "reason", "harm_possible") if key in results
            } | gains
        cautions = [each for each in results["findings"] if each["code"] == FRAGILE]
        found = {"validation": results["validation"], "verdict": verdict, "cautions": cautions}
        return TypeAdapter(Carried).validate_python(found | {"provenance": results["provenance"] or {}})
    except (ValidationError, LookupError, TypeError):
        remedy = "Name a folder that `treatwise evaluate` wrote."
        raise TreatwiseError("holds no evaluation's results.json.", remedy, origin) from None
