"""Exact plans beside QuantEcon and pomdp-py, the paper's Table 2, and how the default plan's time grows."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from side_by_side import fastest, print_table, run_peer

from treatwise.demo.clinic import CLINICS, PAPER_PATIENTS
from treatwise.demo.clinic_files import clinic_study
from treatwise.planning.fitting import fit_planner
from treatwise.planning.paper.exact import BARRED, ExactProblem, option_values
from treatwise.planning.paper.model import fit_paper
from treatwise.planning.paper.policies import HardStop, PaperPolicy, RawEffect
from treatwise.planning.paper.results import paper_results
from treatwise.planning.simulation import simulate
from treatwise.records.read import read_records
from treatwise.study.plan import Action

MISSING, COSTS, WORTHS = 0.3, np.array([95.0, 80, 115]), 150 * np.array([-7, -2.5, 0, 2.5, 8])
FLAT = np.eye(5)[[2]]


def compare(work, peer, script, ours, **given):
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(Path(scratch, "given.npz"), missing=MISSING, **given)
        theirs = run_peer(script, Path(scratch, "given.npz"))
    np.testing.assert_allclose(ours(), theirs["values"], rtol=1e-9, atol=1e-9)
    seconds = fastest(ours, 7)
    return work, f"{seconds:.5f}", f"{peer}: {theirs['seconds']:.2f}", f"{theirs['seconds'] / seconds:,.0f}"


def personal_plans(horizon):
    transitions = np.random.default_rng(0).dirichlet(np.ones(5), (500, 3, 5))

    def ours():
        rewards, endings = [-COSTS[None, :, None]] * horizon, [WORTHS[None, None]] * (horizon + 1)
        return option_values(ExactProblem(transitions, rewards, endings, MISSING), FLAT.repeat(500, 0)).max(
            axis=1
        )

    work = f"500 personal exact plans, horizon {horizon}"
    given = {"transitions": transitions, "costs": COSTS, "final": WORTHS, "horizon": horizon}
    return compare(work, "QuantEcon", "quantecon_plans.py", ours, **given)


def one_decision(horizon=5):
    transitions = np.random.default_rng(0).dirichlet(np.ones(5), (4, 5))
    rewards = transitions @ WORTHS - np.append(COSTS, 0)[:, None]

    def ours():
        endings = [np.full((1, 1, 5), BARRED)] * horizon + [np.zeros((1, 1, 5))]
        return option_values(
            ExactProblem(transitions[None], [rewards[None]] * horizon, endings, MISSING), FLAT
        ).max(axis=1)

    given = {"transitions": transitions, "rewards": rewards, "horizon": horizon}
    return compare(f"One exact decision, horizon {horizon}", "pomdp-py", "pomdp_decision.py", ours, **given)


def table_2():
    utility, courses = CLINICS["demo"].objective, CLINICS["demo"].courses(PAPER_PATIENTS)

    def work():
        model = fit_paper(utility, courses.take(slice(500, None)))
        world = model.world(courses.take(np.tile(np.arange(500), 10)))
        for policy in (HardStop, RawEffect, PaperPolicy):
            paper_results(simulate(world, policy(model, utility), utility), utility)

    return "The paper's Table 2, fitting included", f"{fastest(work):.3f}", "", ""


@cache
def generated(patients, visits, treatments):
    """A clinic in which each region responds best to its own treatment, its records, and a plan fitted to them."""
    actions = {f"treatment {each}": Action(cost=80 + each) for each in range(treatments)}
    middle = (treatments - 1) / 2
    clinic = replace(
        CLINICS["no-effect"],
        plan=CLINICS["no-effect"].plan.model_copy(update={"actions": actions, "visits": visits}),
        change=lambda case: tuple(
            0.1 * (24 + 6 * (case["region"] == each) - case.severity) for each in range(treatments)
        ),
        habit=lambda case: tuple((each - middle) * (22 - case.severity) / 50 for each in range(treatments)),
    )
    study = clinic_study(clinic, patients)
    records = read_records(study)
    return clinic, records, fit_planner(study, records)


def default_plan(visits):
    _, records, planner = generated(1000, visits, 10)
    advising = fastest(lambda: planner.advise(records, np.array([0]), at=0), 7)
    return f"One patient's whole default advice, 10 actions, {visits} visits", f"{advising:.4f}", "", ""


def timings(patients, visits):
    clinic, records, planner = generated(patients, visits, 3)
    courses, near = (
        clinic.courses(patients),
        planner.with_plan(clinic.plan.model_copy(update={"look_ahead": 3})),
    )
    work = {
        "Fitting the plan": lambda: fit_planner(clinic, records),
        "Advice for everyone, at intake": lambda: planner.advise(records, at=0),
        "A decision for everyone, at intake": lambda: planner.choose(courses.seen_at(0)),
        "A decision for everyone, at the last chance": lambda: planner.choose(courses.seen_at(visits - 2)),
        "Simulating whole courses": lambda: clinic.value(planner, patients),
        "The same, looking 3 visits ahead": lambda: clinic.value(near, patients),
    }
    return {name: fastest(each, 2) for name, each in work.items()}


def growth(patients=500, visits=6):
    """Ten times the visits is ten times the decisions after intake, the horizon and the history."""
    base, *larger = (
        timings(*size) for size in ((patients, visits), (10 * patients, visits), (patients, 10 * visits - 9))
    )
    header = (
        "Work",
        f"Seconds for {patients} patients, {visits} visits",
        "× with 10 times the patients",
        "× with 10 times the later visits",
    )
    return header, *(
        (name, f"{took:.3f}", *(f"{each[name] / took:.1f}" for each in larger)) for name, took in base.items()
    )


if __name__ == "__main__":
    print_table(
        ("Work", "Seconds", "Peer's seconds, with equal values", "Times faster"),
        personal_plans(5),
        personal_plans(7),
        one_decision(),
        table_2(),
        *(default_plan(visits) for visits in (13, 52)),
    )
    print()
    print_table(*growth())
