"""How often sites are flagged: when they are shuffled, when all differ a little, and when one stands out."""

import numpy as np
from side_by_side import cohort, print_table

from treatwise.evidence.cross_validation import cross_validate
from treatwise.evidence.practice.variation import compare_units
from treatwise.evidence.splits import make_split
from treatwise.model.fitting import find_cases
from treatwise.practice.decisions import plain_decisions
from treatwise.practice.models.decoder import logit, sigmoid
from treatwise.records.read import read_records
from treatwise.records.records import Column

RUNS, SITES, EACH = 400, 30, 100
random = np.random.default_rng(0)


def flags(site, decisions, probabilities, of=None):
    found = compare_units("site", Column(site.astype(float)), decisions, probabilities, of)
    return {(label.label, unit.level) for label in found.labels for unit in label.units if unit.flag}


def shuffled(name, runs=100):
    """Of the cohort's own sites, which are the second part of each id; then how many its true sites flag."""
    study = cohort(name, regimen={"of": "drug"})
    records = read_records(study)
    cases = find_cases(study, records)
    split = make_split("patient", None, records, cases.decisions, 0)
    run = cross_validate(cases, split, study.practice, False, 0, study.regimen_of)
    site = np.unique([id.split("-")[1] for id in records.ids], return_inverse=True)[1]
    scored = run.decisions, run.probabilities["default"], study.regimen_of
    false = sum(bool(flags(random.permutation(site), *scored)) for _ in range(runs))
    return f"{false} of {runs}; the true sites raise {len(flags(site, *scored))} flags"


def generated(drugs, outlier=False, spread=0.0):
    """The first drug's chance is 25%, and 50% at an `outlier`. Expectations are pooled over all sites."""
    site = np.arange(SITES * EACH) // EACH
    usual = logit(0.25 / np.arange(1, drugs + 1))
    hits = 0
    for _ in range(RUNS):
        chance = sigmoid(usual + spread * random.normal(size=(SITES, drugs)))[site]
        chance[:EACH, 0] = 0.5 if outlier else chance[:EACH, 0]
        chosen = random.random(chance.shape) < chance
        decisions = plain_decisions(np.arange(len(site)), np.zeros(len(site)), chosen, np.ones_like(chosen))
        found = flags(site, decisions, np.tile(chosen.mean(axis=0), (len(site), 1)))
        hits += ("0", "0") in found if outlier else bool(found)
    return f"{hits / RUNS:.1%}"


print_table(
    ("Case", "Runs with a flag"),
    *((f"One site at 50%, {drugs} drugs", generated(drugs, outlier=True)) for drugs in (1, 5, 20)),
    ("Alike sites, 5 drugs", generated(5)),
    ("Log-odds of all sites spread by 0.4, 5 drugs", generated(5, spread=0.4)),
)
print_table(
    ("Case", "Runs with a flag"),
    *((f"{name}, sites shuffled", shuffled(name)) for name in ("breast_cancer", "fifteen_cancers")),
)
