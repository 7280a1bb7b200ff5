"""How much of the possible gain over usual care the default plan gets, in clinics whose truth is known.

Run as `python benchmarks/plan_gain.py [PATIENTS [SEEDS]]`. Each seed's plan is fitted to new records. Every
policy then treats the same fresh patients, and the possible gain is that of a planner given the true model.
"""

import sys

import numpy as np
from side_by_side import print_table

from treatwise.demo.clinic import CLINICS
from treatwise.demo.clinic_oracle import Oracle
from treatwise.planning.fitting import fit_planner

FRESH = 5000
patients = int(sys.argv[1]) if sys.argv[1:] else 4000
seeds = range(100, 100 + (int(sys.argv[2]) if sys.argv[2:] else 5))


def row(name, clinic):
    usual = clinic.value(clinic.usual, FRESH).net_benefit.mean()
    possible = clinic.value(Oracle(clinic), FRESH).net_benefit.mean() - usual
    planners = (fit_planner(clinic, clinic.courses(patients, seed)) for seed in seeds)
    shares = np.array([clinic.value(each, FRESH).net_benefit.mean() - usual for each in planners]) / possible
    return f"`{name}`", clinic.title, f"{possible:.0f}", f"{shares.mean():.0%}", f"{shares.min():.0%}"


print_table(
    ("Clinic", "Truth", "Possible gain", "Share gained", f"Worst of {len(seeds)}"),
    *(row(name, clinic) for name, clinic in CLINICS.items() if name != "no-difference"),
)
