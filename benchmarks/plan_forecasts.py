"""Out-of-fold forecasts of the next score on the public cohorts, by the model that plans and by the paper's."""

import numpy as np
from side_by_side import COHORTS, print_table

from treatwise.planning.fitting import fit_planner
from treatwise.records.folds import patient_folds
from treatwise.records.read import read_records
from treatwise.study import load_study


def row(cohort, model):
    study = load_study(COHORTS / cohort)
    study = study.model_copy(update={"plan": study.plan.model_copy(update={"model": model})})
    records = read_records(study)
    folds = patient_folds(records)
    parts = [
        fit_planner(study, records.take(folds != each)).forecast(records.take(folds == each))
        for each in range(5)
    ]
    observed, mean, low, high = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("observed", "mean", "low", "high")
    )
    rmse, covered = np.sqrt(((observed - mean) ** 2).mean()), ((low <= observed) & (observed <= high)).mean()
    return cohort, model, f"{len(observed):,}", f"{rmse:.3f}", f"{covered:.1%}", f"{(high - low).mean():.2f}"


print_table(
    ("Cohort", "Model", "Scores", "RMSE", "90% intervals cover", "Mean width"),
    *(
        row(cohort, model)
        for cohort in ("opioid_treatment", "depression_cbt")
        for model in ("default", "paper")
    ),
)
