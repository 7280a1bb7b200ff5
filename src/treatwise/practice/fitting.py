"""Fitting a practice model. Whatever needs held-out patients takes them from the training patients."""

from collections.abc import Callable
from operator import call
from typing import Annotated, Any

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.findings import Finding
from treatwise.parallel import run_all
from treatwise.practice.decisions import Decisions
from treatwise.practice.explain.explanation import typical_rows
from treatwise.practice.explain.likeness import learn_likeness
from treatwise.practice.features.inputs import Inputs
from treatwise.practice.features.timeline import Timeline
from treatwise.practice.features.vocabulary import learn_vocabulary
from treatwise.practice.models.blend import Blend, Weighting, fit_weights
from treatwise.practice.models.boosting import fit_trees, learned_labels, scout_trees
from treatwise.practice.models.conformal import calibrate_sets
from treatwise.practice.models.decoder import Decoder, base_logits
from treatwise.practice.models.linear import fit_linear
from treatwise.practice.models.network import Network
from treatwise.practice.paper.network import PaperNetwork
from treatwise.practice.predictor import Predictor
from treatwise.practice.therapies import TherapyPractice, learn_pace, read_histories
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
_INNER_FOLDS = 5
_ENOUGH_HELD_OUT = 1000
_SLOWEST_RATE, _QUICK_RATE = 0.06, 0.15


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
    records: Records, decisions: Decisions, settings: PracticeSettings, seed: int
) -> TherapyPractice:
    """Learn from `decisions` and their histories alone."""
    records = without_follow_up(records)
    treated = int(np.count_nonzero(np.diff(decisions.patient, prepend=-1)))
    _require_patients(treated)
    decisions = decisions.take(training_sample(decisions, np.arange(len(decisions)), seed)).narrowed()
    vocabulary = learn_vocabulary(records, decisions)
    timeline = Timeline(records, decisions.patient, decisions.time)
    inputs = read_histories(vocabulary, timeline, steps=settings.model != "default")
    predictor = fit_predictor(inputs, decisions, seed, settings.coverage, model=settings.model)
    return TherapyPractice(vocabulary, predictor, learn_pace(records, decisions), 1 - treated / len(records))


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
) -> Predictor:
    """Fit the named model. A `quick` default has fewer trees, and a linear model in place of the network."""
    patients, patient = np.unique(decisions.patient, return_inverse=True)
    _require_patients(len(patients))
    fold = np.random.default_rng(seed).permutation(len(patients))[patient] % _INNER_FOLDS
    fitted: Blend | PaperNetwork
    if model == "default":
        fitted, held, probabilities = _fit_blend(inputs, decisions, fold, seed, quick)
    else:
        from treatwise.practice.paper.fitting import fit_paper_network

        fitted = fit_paper_network(model, inputs, decisions, fold == 0, seed)
        held = np.flatnonzero(fold == 0)
        probabilities = fitted.predict(inputs.take(held))
    conformal = calibrate_sets(probabilities, decisions.take(held), coverage)
    likeness = learn_likeness(inputs, decisions)
    return Predictor(decisions.hierarchy, inputs.columns, fitted, conformal, likeness, typical_rows(inputs))


def _fit_blend(
    inputs: Inputs, decisions: Decisions, fold: Annotated[Array, "decision"], seed: int, quick: bool
) -> tuple[Blend, Array, Annotated[Array, "held label"]]:
    """The blend, the rows that were held out on the way, and its probabilities for those.

    Members are first fitted without an inner fold, or without each of several if one is too small. That
    settles the number of trees, the weights and the conformal threshold. The final members see every row.
    """
    folds = int(
        np.clip(np.ceil(_ENOUGH_HELD_OUT * _INNER_FOLDS / len(decisions)), 1, 2 if quick else _INNER_FOLDS)
    )
    helds = [fold == each for each in range(folds)]
    trainings = [*(~held for held in helds), np.ones(len(decisions), dtype=bool)]

    def fit_smooth() -> list[Network]:
        if quick:
            return [
                fit_linear(inputs.values[each], decisions.chosen[each], decisions.asked[each])
                for each in trainings
            ]
        from treatwise.practice.models.network_fitting import fit_networks

        return fit_networks(inputs.values, decisions, trainings, seed)

    def fit_boosted() -> tuple[Any, ...]:
        scouts = [scout_trees(inputs, decisions, held, seed) for held in helds]
        return scouts, fit_trees(inputs, decisions, scouts, _QUICK_RATE if quick else _SLOWEST_RATE, seed)

    jobs: list[Callable[[], Any]] = [fit_boosted, fit_smooth]
    (scouts, trees), (*inner, network) = run_all(call, jobs, "" if quick else "Learning usual practice")
    logits = np.concatenate(
        [
            np.stack([scout.logits, smooth.logits(inputs.values[held])], axis=2)
            for scout, smooth, held in zip(scouts, inner, helds, strict=True)
        ]
    )
    rows = np.concatenate([np.flatnonzero(held) for held in helds])
    base = base_logits(decisions)
    weights = fit_weights(logits, base, decisions.take(rows), learned_labels(decisions))
    weighting = Weighting(Decoder.observed(decisions), base, weights)
    return Blend(trees, network, weighting), rows, weighting.marginal(logits)
