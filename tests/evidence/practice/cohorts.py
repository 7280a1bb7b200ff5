"""Small cohorts with made-up predictions, whose quality a test chooses."""

import numpy as np
import pyarrow as pa

from treatwise.evidence.held_out import HeldOut
from treatwise.evidence.practice.scoring import score_practice
from treatwise.practice.decisions import Decisions, find_decisions
from treatwise.practice.hierarchy import Cluster, Feature, Hierarchy
from treatwise.records.read import read_records
from treatwise.study.load import parse_study


def flat_decisions(chosen, known=None, patient=None):
    """Decisions in one cluster, whose feature labels are the columns of `chosen`."""
    values = tuple(map(str, range(chosen.shape[1])))
    hierarchy = Hierarchy((Cluster("therapy", (Feature("kind", False, values),)),))
    known = np.ones_like(chosen) if known is None else known
    patient = np.arange(len(chosen)) if patient is None else patient
    chosen, known = with_cluster(chosen), with_cluster(known)
    return Decisions(hierarchy, patient, np.arange(len(chosen)), chosen, known, np.zeros_like(chosen))


def with_cluster(cells):
    return np.column_stack([np.ones(len(cells), cells.dtype), cells])


def cohort(
    patients=150, each=3, drugs=("a", "b", "c"), untreated=0, ids=None, sex=None, operated=0.3, **keys
):
    """A study and its records: `each` decisions a patient, for a drug or else for surgery."""
    rng = np.random.default_rng(0)
    everyone = patients + untreated
    ids = np.array(ids or [f"patient{number:04}" for number in range(everyone)])
    who, day = np.repeat(ids[:patients], each), np.tile(np.arange(each) * 30, patients)
    surgery = rng.random(len(who)) < operated
    drug = np.resize(drugs, len(who)) if len(drugs) > 20 else rng.choice(drugs, len(who))
    tables = {
        "patients": {
            "patient": ids,
            "age": rng.integers(20, 90, everyone),
            "sex": sex or rng.choice(["f", "m"], everyone),
        },
        "systemic": {"patient": who[~surgery], "day": day[~surgery], "drug": drug[~surgery]},
    }
    therapies = {"systemic": {"source": "systemic", "one_of": ["drug"]}}
    if surgery.any():
        tables["surgery"] = {"patient": who[surgery], "day": day[surgery]}
        therapies["surgery"] = {"source": "surgery"}
    settings = {
        "id": "patient",
        "time": "day",
        "patients": {"source": "patients", "features": ["age", "sex"]},
    }
    study = parse_study(
        {**settings, "therapies": therapies, **keys}, tables={k: pa.table(v) for k, v in tables.items()}
    )
    return study, read_records(study)


def guesses(chosen, skill, seed=0):
    """Calibrated probabilities from a signal that lies `skill` standard deviations higher when chosen."""
    share = chosen.mean(axis=0).clip(1e-3, 1 - 1e-3)
    signal = skill * (chosen - 0.5) + np.random.default_rng(seed).normal(size=chosen.shape)
    return 1 / (1 + (1 - share) / share * np.exp(-skill * signal))


def held_out(records, skill=2.0, logistic=0.7, **others):
    decisions = find_decisions(records)
    skills = {"default": skill, "most-popular": 0, "repeat-last": 0.2, "logistic": logistic, **others}
    probabilities = {
        name: guesses(decisions.chosen, each, seed) for seed, (name, each) in enumerate(skills.items())
    }
    sets = probabilities["default"][:, decisions.hierarchy.is_cluster] > 0.15
    return HeldOut(
        decisions, decisions.patient % 5, "patient", "Five folds", "default", probabilities, sets, 0.9
    )


def scored(**shape):
    study, records = cohort(**shape)
    return score_practice(held_out(records), records, study)
