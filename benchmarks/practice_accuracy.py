"""The paper's Tables 1 and 2 on both cancer cohorts, beside the default's mean over three seeds."""

import numpy as np
from side_by_side import cohort, print_table

import treatwise
from treatwise.evidence.practice.metrics import metrics
from treatwise.report.wording import model_name

MEASURES = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "coverage_error": "Coverage error",
    "lrap": "LRAP",
    "brier": "Brier",
}

for name in ("breast_cancer", "fifteen_cancers"):
    study = cohort(name, regimen={"of": "drug"})
    runs = [treatwise.evaluate(study, paper=seed == 0, seed=seed).held_out for seed in range(3)]
    scores = {name: [metrics(runs[0].decisions, table)] for name, table in runs[0].probabilities.items()}
    scores["default"] += [metrics(run.decisions, run.probabilities["default"]) for run in runs[1:]]
    print_table(
        (name, *MEASURES.values()),
        *(
            (model_name(name), *(f"{np.mean([each[key] for each in found]):.3f}" for key in MEASURES))
            for name, found in scores.items()
        ),
    )
    started = runs[0].decisions.chosen[:, runs[0].decisions.hierarchy.is_cluster]
    covered = np.mean([(run.sets >= started).all(axis=1).mean() for run in runs])
    each = ", ".join(f"{found['auprc']:.4f}" for found in scores["default"])
    print(f"\nThe default's AUPRC by seed: {each}. Its 90% sets covered {covered:.1%}.\n")
