"""Predictions for decisions that no part of the model was learned from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from treatwise.arrays import Array
from treatwise.evidence.practice.regimens import RankedRegimens
from treatwise.evidence.splits import SplitKind
from treatwise.findings import Finding
from treatwise.practice.decisions import Decisions


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each model's marginal probabilities for the decisions that were scored.

    `main` names the study's own model, whose conformal `sets` aim to hold every cluster started at a
    share `coverage` of decisions. `part` is the fold or site that each decision was held out with.
    `regimens` are the main model's, if it names any, and `regimen_ranks` say where the baselines put the one given.
    """

    decisions: Decisions
    part: Annotated[Array, "decision"]
    split_kind: SplitKind
    split_description: str
    main: str
    probabilities: Mapping[str, Annotated[Array, "decision label"]]
    sets: Annotated[Array, "decision cluster"]
    coverage: float
    findings: tuple[Finding, ...] = ()
    regimens: RankedRegimens | None = None
    regimen_ranks: Mapping[str, Annotated[Array, "decision"]] = field(default_factory=dict)
