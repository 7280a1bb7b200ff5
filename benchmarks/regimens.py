"""Whole regimens, label accuracy and expected totals, out of fold: on both cancer cohorts, and on generated
ones with ten lines of several drugs. Give a number of seeds; the default is three."""

import sys

import numpy as np
from side_by_side import ROOT, cohort, print_table

from treatwise.evidence.cross_validation import cross_validate
from treatwise.evidence.practice.metrics import metrics
from treatwise.evidence.splits import make_split
from treatwise.model.fitting import find_cases
from treatwise.records.read import read_records

sys.path.insert(0, str(ROOT))
from tests.many_lines import many_lines

SEEDS = range(int(sys.argv[1]) if sys.argv[1:] else 3)


def held_out(study, seed):
    records = read_records(study)
    cases = find_cases(study, records)
    split = make_split("patient", None, records, cases.decisions, seed)
    return cross_validate(cases, split, study.practice, False, seed, study.regimen_of)


def figures(run):
    decisions, probabilities, regimens = run.decisions, run.probabilities["default"], run.regimens
    ranks = {"default": regimens.rank, **run.regimen_ranks}
    expected, observed = (probabilities * decisions.known).sum(axis=0), decisions.chosen.sum(axis=0)
    clusters = decisions.hierarchy.is_cluster
    return {
        **{f"{name}, top {top}": (rank < top).mean() for name, rank in ranks.items() for top in (1, 3)},
        "mean probability of the first": regimens.probabilities[:, 0].mean(),
        "expected / observed, all labels": expected.sum() / observed.sum(),
        "expected / observed, clusters": expected[clusters].sum() / observed[clusters].sum(),
        "expected / observed, features": expected[~clusters].sum() / observed[~clusters].sum(),
        "worst label with 500 choices": np.abs(expected / observed - 1)[observed >= 500].max(),
        "sets covering": (run.sets >= decisions.chosen[:, clusters]).all(axis=1).mean(),
        **metrics(decisions, probabilities),
    }


for name in ("breast_cancer", "fifteen_cancers", "ten lines"):
    studies = [
        many_lines(seed=seed) if " " in name else cohort(name, regimen={"of": "drug"}) for seed in SEEDS
    ]
    found = [figures(held_out(study, seed)) for seed, study in zip(SEEDS, studies, strict=True)]
    table = {key: [each[key] for each in found] for key in found[0]}
    print_table(
        (name, "Mean", "Least", "Most"),
        *((key, *(f"{of(values):.4f}" for of in (np.mean, min, max))) for key, values in table.items()),
    )
    print(flush=True)
