"""AUROC, AUPRC, coverage error and LRAP beside scikit-learn's, and what their intervals add."""

import tempfile
import time

import numpy as np
from sklearn import metrics as peer

from treatwise.demo.registry import write_registry
from treatwise.evidence.practice.comparing import Contest
from treatwise.evidence.practice.metrics import FEWEST_POSITIVES, metrics, scored_labels
from treatwise.evidence.practice.resampling import RESAMPLES, resampler_for
from treatwise.practice.decisions import find_decisions
from treatwise.records.read import read_records
from treatwise.study import load_study

MEASURES = (
    peer.roc_auc_score,
    peer.average_precision_score,
    peer.coverage_error,
    peer.label_ranking_average_precision_score,
)


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def row(patients):
    with tempfile.TemporaryDirectory() as folder:
        decisions = find_decisions(read_records(load_study(write_registry(folder, patients))))
    noise = np.random.default_rng(0).normal(size=decisions.chosen.shape)
    probabilities = (1 / (1 + np.exp(2 - 2 * decisions.chosen - noise))).astype(np.float32)
    labels = scored_labels(decisions)
    contest = Contest(
        decisions, {"model": probabilities}, resampler_for(decisions.patient, 0), labels, FEWEST_POSITIVES
    )
    theirs = seconds(
        lambda: [each(decisions.chosen[:, labels], probabilities[:, labels]) for each in MEASURES]
    )
    ours = seconds(lambda: metrics(decisions, probabilities))
    resampled = seconds(lambda: contest.compare("model"))
    return f"| {len(decisions):,} | {theirs:.2f} | {ours:.3f} | {theirs / ours:.0f} | {resampled:.2f} |"


if __name__ == "__main__":
    print(
        f"| Decisions | scikit-learn, once (CPU s) | treatwise, once | Ratio | treatwise, {RESAMPLES} "
        "resamples |"
    )
    print("|---|---|---|---|---|")
    for patients in (2869, 28_690):
        print(row(patients), flush=True)
