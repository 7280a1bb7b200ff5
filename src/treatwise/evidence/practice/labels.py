"""Scores label by label."""

import numpy as np

from treatwise.arrays import Array
from treatwise.evidence.disclosure import is_small
from treatwise.evidence.practice.comparing import Contest, count_patients
from treatwise.evidence.practice.resampling import interval
from treatwise.evidence.practice.results import LabelScores
from treatwise.findings import SMALLEST_GROUP
from treatwise.practice.decisions import Decisions


def label_scores(contest: Contest, main: str, rival: str | None) -> tuple[LabelScores, ...]:
    """The contest's ranked labels, but for those that too few patients were given or spared."""
    decisions, hierarchy = contest.decisions, contest.decisions.hierarchy
    listed = np.zeros(len(hierarchy.labels), dtype=bool)
    for label in contest.ranked_labels:
        sides = (decisions.chosen[:, label], decisions.known[:, label] & ~decisions.chosen[:, label])
        listed[label] = min(count_patients(decisions.patient[side]) for side in sides) >= SMALLEST_GROUP
    uncounted = _revealing(decisions, listed)
    return tuple(
        LabelScores(
            hierarchy.labels[label],
            bool(hierarchy.is_cluster[label]),
            None if uncounted[label] else int(decisions.chosen[:, label].sum()),
            interval(auroc, 0, 1),
            interval(auprc, 0, 1),
            interval(auprc - contest.areas[rival][place, 1]) if rival else None,
        )
        for place, label in enumerate(contest.ranked_labels)
        if listed[label]
        for auroc, auprc in [contest.areas[main][place]]
    )


def _revealing(decisions: Decisions, listed: Array) -> Array:
    """In each choice, the rarest listed label, if what the listed ones leave over is a small group.

    A cluster's features go with it, since their counts add up to its own.
    """
    hierarchy = decisions.hierarchy
    hidden = np.zeros_like(listed)
    for group in np.unique(hierarchy.group_of[listed]):
        labels = np.flatnonzero(listed & (hierarchy.group_of == group))
        chosen = decisions.chosen[:, labels]
        faced = decisions.chosen[:, hierarchy.cluster_of[labels[0]]] | (group == 0)
        if is_small(count_patients(decisions.patient[faced & ~chosen.any(axis=1)])):
            hidden[labels[chosen.sum(axis=0).argmin()]] = True
    return np.asarray(hidden | hidden[hierarchy.cluster_of])
