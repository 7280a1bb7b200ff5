"""What the reader should know about a set of practice scores."""

from collections.abc import Iterator

from treatwise.evidence.practice.comparing import Contest
from treatwise.evidence.practice.metrics import FEWEST_POSITIVES
from treatwise.evidence.practice.results import PracticeEvidence
from treatwise.findings import Finding

_FEW_PATIENTS = 100
_CALIBRATION_SLACK = 0.05


def left_out(contest: Contest) -> Iterator[Finding]:
    """What the overall scores do not cover."""
    features = int((~contest.decisions.hierarchy.is_cluster).sum())
    ranked = len(contest.ranked_labels)
    if not ranked:
        message = "No label was both chosen and passed over, so AUROC and AUPRC are undefined and left out."
        yield Finding("no_ranked_labels", message)
    elif contest.decisions.hierarchy.is_cluster[contest.labels].all():
        yield Finding(
            "clusters_only", "No feature of a therapy varies, so the scores are of clusters.", "note"
        )
    elif contest.fewest_positives < FEWEST_POSITIVES:
        message = (
            f"No feature label was chosen {FEWEST_POSITIVES} times, so the scores are over all {ranked} that "
            "were chosen at all, and their intervals are rough."
        )
        yield Finding("rare_labels_scored", message)
    elif ranked < features:
        message = (
            f"The scores leave out {features - ranked} of {features} feature labels, which were chosen fewer "
            f"than {FEWEST_POSITIVES} times or at every decision."
        )
        yield Finding("labels_left_out", message, "note")
    if not contest.decisions.known[:, contest.labels].all():
        message = (
            "Where a therapy's cell was empty, its labels are left out of the scores, not counted as "
            "unchosen."
        )
        yield Finding("unknown_cells", message, "note")


def doubts(evidence: PracticeEvidence, patients: int) -> Iterator[Finding]:
    """Shortcomings that the intervals establish."""
    if patients < _FEW_PATIENTS:
        message = (
            f"Fewer than {_FEW_PATIENTS} patients were scored, and with so few the intervals may be too "
            "narrow."
        )
        yield Finding("few_patients", message)
    for kind, curve in (
        ("clusters", evidence.cluster_calibration),
        ("features", evidence.feature_calibration),
    ):
        misses = {
            max(each.observed.low - each.predicted, each.predicted - each.observed.high): each
            for each in (curve.bins if curve else ())
        }
        if max(misses, default=0) > _CALIBRATION_SLACK:
            worst = misses[max(misses)]
            message = (
                f"Some probabilities of {kind} are off: those given about {worst.predicted:.0%} were chosen "
                f"{worst.observed.estimate:.0%} of the time."
            )
            yield Finding("miscalibrated", message)
    if (sets := evidence.sets) is None:
        return
    if sets.coverage.high < sets.target:
        message = (
            f"The sets of likely clusters aim to be right {sets.target:.0%} of the time, but reached "
            f"{sets.coverage:.0%}."
        )
        yield Finding("sets_undercover", message)
    elif short := [
        f"{each.variable} {each.level} ({each.coverage.estimate:.0%})"
        for each in evidence.subgroups
        if each.coverage and each.coverage.high < sets.target - _CALIBRATION_SLACK
    ]:
        message = f"The sets of likely clusters fall well short of {sets.target:.0%} for: {'; '.join(short)}."
        yield Finding("sets_undercover_subgroup", message)
