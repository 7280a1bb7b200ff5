"""What each hand-set constant of the choice rule and the priors does to a plan's true gain.

Run as `python benchmarks/plan_constants.py [PATIENTS [SEEDS [NAME ...]]]`. Cohorts are small, since ample data
swamp any prior. Each figure is a change in the share of the possible gain, in percentage points, on the same
records and fresh patients: its mean over clinics, and the largest either way.
"""

import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
from joblib import Parallel, delayed

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import plan_events
from benchmarks.side_by_side import print_table
from treatwise.demo.clinic import CLINICS
from treatwise.demo.clinic_oracle import Oracle
from treatwise.planning.fitting import fit_planner
from treatwise.planning.regression import shrinkage

FRESH = 600
RULE, SEARCH, PRIORS = (
    f"treatwise.planning.{each}." for each in ("policies.safe", "regression.search", "regression.shrinkage")
)


def instead(prior, other):
    """With one prior in the place of another, in every family that has it."""
    replaced = (prior == shrinkage._EXPECTED).all(axis=1, keepdims=True)
    return {PRIORS + "_EXPECTED": np.where(replaced, other, shrinkage._EXPECTED)}


VARIANTS = {
    "as set": {},
    "margin 0": {RULE + "_MARGIN": 0},
    "margin 0.1": {RULE + "_MARGIN": 0.1},
    "caution 1": {RULE + "_CAUTION": 1},
    "least patients 5": {
        RULE + "LEAST_PATIENTS": 5,
        "treatwise.planning.statespace.valuation.LEAST_PATIENTS": 5,
    },
    "ramps tried 1": {SEARCH + "_RAMPS_TRIED": 1},
    "ramps tried 100": {SEARCH + "_RAMPS_TRIED": 100},
    "prior scales a third": {PRIORS + "_SCALES": shrinkage._SCALES / 3},
    "wide as likely": instead(shrinkage._WIDE, shrinkage._LIKELY),
    "likely as possible": instead(shrinkage._LIKELY, shrinkage._POSSIBLE),
    "possible as unlikely": instead(shrinkage._POSSIBLE, shrinkage._UNLIKELY),
    "unlikely as possible": instead(shrinkage._UNLIKELY, shrinkage._POSSIBLE),
}


def shares(name, with_events, patients, seed, variants):
    """The share gained in one clinic under each variant."""
    if with_events:
        clinic = plan_events.CLINICS[name]
        study, data = plan_events.recorded(clinic, patients, seed)
        possible = plan_events.possible_gain(clinic, seed, FRESH)
    else:
        study = clinic = CLINICS[name]
        data, usual = clinic.courses(patients, seed), clinic.value(clinic.usual, FRESH).net_benefit.mean()
        possible = clinic.value(Oracle(clinic), FRESH).net_benefit.mean() - usual
    found, usual_care = [], None
    for variant in variants:
        with ExitStack() as patched:
            for constant, value in VARIANTS[variant].items():
                patched.enter_context(patch(constant, value))
            planner = fit_planner(study, data, seed, usual_care)
            usual_care = planner.usual
            if with_events:
                found.append(plan_events.true_gain(clinic, [planner], data.schema, seed, FRESH))
            else:
                found.append(clinic.value(planner, FRESH).net_benefit.mean() - usual)
    return 100 * np.array(found) / possible


def main(patients=400, seeds=1, *names):
    variants, columns = ["as set", *(names or list(VARIANTS)[1:])], []
    for with_events, clinics in ((True, plan_events.CLINICS), (False, CLINICS.keys() - {"no-difference"})):
        cases = [
            (name, with_events, int(patients), seed, variants)
            for name in sorted(clinics)
            for seed in range(int(seeds))
        ]
        table = np.array(Parallel(n_jobs=-1)(delayed(shares)(*each) for each in cases))
        changes = (table - table[:, :1]).T
        columns.append([f"{table[:, 0].mean():.0f}% gained"])
        columns[-1] += [
            f"{each.mean():+.1f} ({each.min():+.0f} to {each.max():+.0f})" for each in changes[1:]
        ]
    print_table(
        ("Variant", "Clinics with events", "Clinics with one score"), *zip(variants, *columns, strict=True)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
