"""Fitting the default on fifteen_cancers beside one LightGBM per label, and how long commands take to start."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from side_by_side import COHORTS, fastest, print_table, run_peer

import treatwise
from treatwise.evidence.practice.metrics import metrics
from treatwise.model.fitting import find_cases
from treatwise.records.folds import patient_folds


def command(*arguments):
    line = [Path(sys.executable).with_name("treatwise"), *arguments]
    return lambda: subprocess.run(line, check=True, capture_output=True)


path, plan = COHORTS / "fifteen_cancers" / "study.toml", COHORTS / "opioid_treatment" / "study.toml"
study = treatwise.load_study(path)
records = treatwise.read_records(study)
cases = find_cases(study, records)
decisions, everyone = cases.decisions, np.arange(len(cases.decisions))

with tempfile.TemporaryDirectory() as scratch:
    model, given = Path(scratch, "model"), Path(scratch, "given.npz")
    np.savez(given, inputs=cases.learn_reader(everyone, False)(everyone).values, chosen=decisions.chosen)
    ours = fastest(command("fit", path, "--out", model), 2)
    theirs = fastest(lambda: run_peer("lightgbm_per_label.py", given), 2)

    fold, predicted = patient_folds(records)[decisions.patient], np.zeros(decisions.chosen.shape)
    for test in (fold == each for each in np.unique(fold)):
        inputs = cases.learn_reader(everyone[~test], False)(everyone).values
        np.savez(given, inputs=inputs[~test], chosen=decisions.chosen[~test], test=inputs[test])
        predicted[test] = run_peer("lightgbm_per_label.py", given)
    default = treatwise.evaluate(study).held_out.probabilities["default"]
    print_table(
        ("Fitting fifteen_cancers, whole command", "Seconds", "AUPRC", "Brier"),
        *(
            (name, f"{seconds:.1f}", *(f"{metrics(decisions, table)[key]:.3f}" for key in ("auprc", "brier")))
            for name, seconds, table in (
                ("treatwise", ours, default),
                ("One LightGBM per label", theirs, predicted),
            )
        ),
    )

    command("fit", plan, "--out", Path(scratch, "plan"))()
    starts = {
        "`--help`": command("--help"),
        "`recommend`, one patient of fifteen_cancers": command(
            "recommend", model, path, "--patient", records.ids[0]
        ),
        "`recommend`, one patient of opioid_treatment": command(
            "recommend", Path(scratch, "plan"), plan, "--patient", "10"
        ),
        f"`recommend --json`, all {len(records):,} of fifteen_cancers": command(
            "recommend", model, path, "--json"
        ),
    }
    print()
    print_table(
        ("From a cold start", "Seconds"), *((name, f"{fastest(run):.2f}") for name, run in starts.items())
    )
