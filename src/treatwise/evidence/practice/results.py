"""What an evaluation of the practice model found. A count is None where it would give a small group away."""

from dataclasses import dataclass

from treatwise.estimate import Estimate
from treatwise.evidence.held_out import SplitKind
from treatwise.evidence.practice.metrics import Measure
from treatwise.findings import Finding

Scores = dict[Measure, Estimate]

BASELINES = ("most-popular", "repeat-last", "logistic")


@dataclass(frozen=True)
class Comparison:
    """Models scored on the same decisions. `labels` is how many AUROC and AUPRC are averaged over.

    `gains` are the study's model's paired differences from each other model, positive when it is better.
    """

    decisions: int | None
    patients: int | None
    labels: int
    scores: dict[str, Scores]
    gains: dict[str, Scores]


@dataclass(frozen=True)
class LabelScores:
    """One label under the study's model, and its gain in AUPRC over the strongest baseline."""

    label: str
    path: tuple[str, ...]
    is_cluster: bool
    chosen: int | None
    auroc: Estimate
    auprc: Estimate
    gain: Estimate | None


@dataclass(frozen=True)
class CalibrationBin:
    """Predictions from `low` up to `high`: their mean, and how often the label was in fact chosen."""

    low: float
    high: float
    predicted: float
    observed: Estimate


@dataclass(frozen=True)
class Calibration:
    """A reliability curve. `error` is the gap between predicted and observed, averaged over predictions."""

    bins: tuple[CalibrationBin, ...]
    error: float


@dataclass(frozen=True)
class SetScores:
    """Conformal sets of clusters. A set covers a decision if it holds every cluster started."""

    target: float
    coverage: Estimate
    size: Estimate
    clusters: int


@dataclass(frozen=True)
class SubgroupScores:
    variable: str
    level: str
    comparison: Comparison
    coverage: Estimate | None


@dataclass(frozen=True)
class PracticeEvidence:
    """The study's model, `main`, on held-out decisions. `rival` is the baseline with the best AUPRC.

    A part is None or empty where it does not apply or describes too few patients. `never_treated` is the
    share of patients with no therapy, who are in no figure here. `all_ranked` is whether every decision
    chose a scored label, and so counts in the measures of ranking.
    """

    split_kind: SplitKind
    split_description: str
    main: str
    rival: str | None
    overall: Comparison | None
    clusters: Comparison | None = None
    first_decisions: Comparison | None = None
    changes: Comparison | None = None
    labels: tuple[LabelScores, ...] = ()
    cluster_calibration: Calibration | None = None
    feature_calibration: Calibration | None = None
    sets: SetScores | None = None
    subgroups: tuple[SubgroupScores, ...] = ()
    never_treated: float | None = None
    all_ranked: bool = True
    findings: tuple[Finding, ...] = ()

    def __repr__(self) -> str:
        scores = self.overall.scores[self.main] if self.overall else {}
        figures = "".join(f", {measure} {score:.3f}" for measure, score in scores.items())
        return f"PracticeEvidence({self.main}{figures})"
