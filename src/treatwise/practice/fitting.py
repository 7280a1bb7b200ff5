"""Fitting a practice model. Whatever needs held-out patients takes them from the training patients."""

from collections.abc import Collection
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.findings import Finding
from treatwise.practice.decisions import Decisions
from treatwise.practice.explain.explanation import typical_rows
from treatwise.practice.explain.likeness import learn_likeness
from treatwise.practice.features.inputs import Inputs
from treatwise.practice.features.timeline import Timeline
from treatwise.practice.features.vocabulary import learn_vocabulary
from treatwise.practice.models.blend import Blend
from treatwise.practice.models.blend_fitting import fit_blend
from treatwise.practice.models.conformal import calibrate_sets
from treatwise.practice.models.members import inner_folds
from treatwise.practice.paper.network import PaperNetwork
from treatwise.practice.predictor import Predictor
from treatwise.practice.therapies import TherapyPractice, learn_pace, read_histories
from treatwise.practice.timing.fitting import fit_timing, waiting_time
from treatwise.records.follow_up import without_follow_up
from treatwise.records.records import Records
from treatwise.study.practice import ModelName, PracticeSettings

FEWEST_PATIENTS = 5
MOST_DECISIONS = 100_000
"""A larger cohort is learned from a random sample of whole patients, which bounds time and memory."""
SAMPLED = Finding(
    "sampled",
    f"Usual practice was learned from a random sample of patients with {MOST_DECISIONS:,} decisions.",
    "note",
)


def training_sample(
    decisions: Decisions, rows: Annotated[Array, "row"], seed: int
) -> Annotated[Array, "kept"]:
    """`rows`, or as many whole patients' among them as `MOST_DECISIONS` allows."""
    if len(rows) <= MOST_DECISIONS:
        return rows
    _, patient, counts = np.unique(decisions.patient[rows], return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(counts))
    kept = np.zeros(len(counts), dtype=bool)
    kept[order[counts[order].cumsum() - counts[order] < MOST_DECISIONS]] = True
    return np.asarray(rows[kept[patient]])


def fit_therapies(
    records: Records,
    decisions: Decisions,
    settings: PracticeSettings,
    seed: int,
    regimen_of: Collection[str] | None = None,
) -> TherapyPractice:
    """Learn which therapy is chosen from `decisions` and their histories alone, and when from all of `records`."""
    followed, whole, records = waiting_time(records), records, without_follow_up(records)
    treated = int(np.count_nonzero(np.diff(decisions.patient, prepend=-1)))
    _require_patients(treated)
    decisions = decisions.take(training_sample(decisions, np.arange(len(decisions)), seed)).narrowed()
    vocabulary = learn_vocabulary(records, decisions)
    timeline = Timeline(records, decisions.patient, decisions.time)
    inputs = read_histories(vocabulary, timeline, steps=settings.model != "default")
    within = decisions.hierarchy.in_regimen(regimen_of)
    predictor = fit_predictor(inputs, decisions, seed, settings.coverage, model=settings.model, within=within)
    timing = fit_timing(whole, followed, vocabulary, settings.starts_within, seed) if followed else None
    return TherapyPractice(
        vocabulary, predictor, learn_pace(records, decisions), 1 - treated / len(records), timing
    )


def _require_patients(patients: int) -> None:
    if patients < FEWEST_PATIENTS:
        raise TreatwiseError(
            f"Only {patients} patients with a decision are left to learn usual practice from.",
            f"At least {FEWEST_PATIENTS} are needed, and a few hundred for a model to rely on.",
        )


def fit_predictor(
    inputs: Inputs,
    decisions: Decisions,
    seed: int = 0,
    coverage: float = 0.9,
    quick: bool = False,
    model: ModelName = "default",
    within: Annotated[Array, "label"] | None = None,
) -> Predictor:
    """Fit the named model. A `quick` default has fewer trees, and a linear model in place of the network.

    Given the labels `within` a regimen, the default also learns whole regimens.
    """
    _require_patients(len(np.unique(decisions.patient)))
    fitted: Blend | PaperNetwork
    if model == "default":
        fitted, held, probabilities = fit_blend(inputs, decisions, seed, quick, within)
    else:
        from treatwise.practice.paper.fitting import fit_paper_network

        fold = inner_folds(decisions.patient, seed)
        fitted = fit_paper_network(model, inputs, decisions, fold == 0, seed)
        held = np.flatnonzero(fold == 0)
        probabilities = fitted.predict(inputs.take(held))
    conformal = calibrate_sets(probabilities, decisions.take(held), coverage)
    likeness = learn_likeness(inputs, decisions)
    return Predictor(decisions.hierarchy, inputs.columns, fitted, conformal, likeness, typical_rows(inputs))
