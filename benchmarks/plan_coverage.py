"""Do the intervals cover the true gain of the cross-fitted plans, and is the verdict right?

Run as `python benchmarks/plan_coverage.py [SEEDS] [PATIENTS] [CLINIC ...]`. Every kind of generated clinic is
drawn SEEDS times. The truth is each fold's plan and usual care, simulated in the clinic on fresh patients.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed

from treatwise.demo.clinic import CLINICS
from treatwise.estimate import Estimate
from treatwise.evidence.plan.folds import fit_folds
from treatwise.evidence.plan.judging import judge_plans

FRESH_PATIENTS = 1000

_DEMO, _ALIKE, _DROPOUT = CLINICS["demo"], CLINICS["no-difference"], CLINICS["dropout"]
KINDS = CLINICS | {
    "no-difference, 14 visits": replace(
        _ALIKE,
        plan=_ALIKE.plan.model_copy(update={"visits": 14}),
        leaving=lambda case: (0.04 * np.exp((20 - case.severity) / 10),) * 3,
    ),
    "noise, never stopped": replace(
        CLINICS["noise"], habit=lambda case: (*_DEMO.habit(case)[:3], -np.inf), intake=(23, 3)
    ),
    "dropout, paper's plan": replace(_DROPOUT, plan=_DROPOUT.plan.model_copy(update={"model": "paper"})),
}


@dataclass(frozen=True)
class Result:
    verdict: str
    gain: Estimate
    true_gain: float
    outcome_gain: Estimate
    true_outcome_gain: float


def holds(interval, truth):
    return interval.low - 1e-6 <= truth <= interval.high + 1e-6


def try_clinic(clinic, patients, seed, folds=5):
    held = fit_folds(clinic, clinic.courses(patients, seed), np.arange(patients) % folds, seed)
    judged, truths = judge_plans(held), []
    for part, planner in enumerate(held.planners):
        fresh = (FRESH_PATIENTS, 1_000_000 + folds * seed + part)
        plan, usual = clinic.value(planner, *fresh), clinic.value(clinic.usual, *fresh)
        truths.append([np.mean(plan.net_benefit - usual.net_benefit), np.mean(plan.outcome - usual.outcome)])
    values, (gain, outcome) = judged.plan.robust.values(), np.mean(truths, axis=0).round(6)
    return Result(judged.judgement.verdict, values.net_benefit_gain, gain, values.outcome_gain, outcome)


def line(name, results):
    def count(test):
        return sum(map(test, results))

    cells = (
        name,
        len(results),
        f"{np.mean([each.true_gain for each in results]):.0f}",
        f"{np.mean([each.gain.estimate for each in results]):.0f}",
        f"{np.mean([each.gain.high - each.gain.low for each in results]):.0f}",
        count(lambda each: holds(each.gain, each.true_gain)),
        count(lambda each: holds(each.outcome_gain, each.true_outcome_gain)),
        count(lambda each: each.verdict == "better"),
        count(lambda each: each.verdict == "worse"),
        count(
            lambda each: {"better": each.true_gain <= 0, "worse": each.true_gain >= 0}.get(each.verdict, 0)
        ),
    )
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(seeds=8, patients=1500, *names):
    print(
        "| Clinic | Runs | True gain | Estimate | Width | Covered | Outcome covered | Better | Worse | Wrong |"
    )
    print("|---" * 10 + "|")
    everything = []
    for name in names or KINDS:
        first = 1000 * list(KINDS).index(name)
        jobs = (delayed(try_clinic)(KINDS[name], int(patients), first + seed) for seed in range(int(seeds)))
        results = Parallel(n_jobs=-1)(jobs)
        line(name, results)
        everything += results
    line("All", everything)


if __name__ == "__main__":
    main(*sys.argv[1:])
