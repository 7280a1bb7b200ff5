"""Predicting each held-out decision with the study's model, and with everything it is compared to."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from operator import call
from typing import Annotated, get_args

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.evidence.held_out import HeldOut
from treatwise.evidence.practice.regimens import RankedRegimens, baseline_ranks, gathered, rank_regimens
from treatwise.evidence.resuming import run_folds
from treatwise.evidence.splits import Split
from treatwise.findings import Finding
from treatwise.model.cases import Cases, Reader, Rows
from treatwise.model.storage.file import Stored
from treatwise.practice.decisions import Decisions
from treatwise.practice.features.inputs import Inputs
from treatwise.practice.fitting import MOST_DECISIONS, SAMPLED, fit_predictor, training_sample
from treatwise.practice.hierarchy import Hierarchy
from treatwise.practice.models.baselines import at_random, most_popular, repeat_last
from treatwise.practice.models.blend_fitting import learn_catalogue
from treatwise.practice.models.decoder import sigmoid
from treatwise.practice.models.linear import fit_linear
from treatwise.practice.predictor import Predictor
from treatwise.study.names import category_key
from treatwise.study.practice import ModelName, PracticeSettings

_BASELINES = "baselines"
_SETS = "sets"
_CHUNK = 50_000

Within = Callable[[Hierarchy], Annotated[Array, "label"]]
"""Gives the labels that make a regimen."""


@dataclass(frozen=True, eq=False)
class _Predictions:
    """`tables` has "row label" probabilities by model, and under `_SETS` the main model's "row cluster" sets."""

    tables: dict[str, Array]
    regimens: RankedRegimens | None = None
    regimen_ranks: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Fold:
    """One part's rows, and the models' predictions for its `test` rows."""

    cases: Cases
    settings: PracticeSettings
    seed: int
    training: Rows
    test: Rows
    within: Within | None

    def predict(self, name: str) -> _Predictions:
        read = self.cases.learn_reader(self.training, steps=name not in ("default", _BASELINES))
        decisions = self.cases.decisions.take(self.training).narrowed()
        if name == _BASELINES:
            linear = fit_linear(read(self.training).values, decisions.chosen, decisions.known)
            logistic = _in_chunks(lambda inputs: sigmoid(linear.logits(inputs.values)), read, self.test)
            training, test = (self.cases.decisions.take(rows) for rows in (self.training, self.test))
            tables = {
                "most-popular": most_popular(training, test),
                "repeat-last": repeat_last(training, test),
                "logistic": _relabelled(logistic, decisions.hierarchy, training.hierarchy),
            }
            if not self.within:
                return _Predictions(tables)
            catalogue = learn_catalogue(training, self.within(training.hierarchy))
            return _Predictions(tables, None, baseline_ranks(catalogue, training, test, tables["logistic"]))
        coverage, quick = self.settings.coverage, self.cases.quick
        within = self.within(decisions.hierarchy) if self.within else None
        predictor = fit_predictor(read(self.training), decisions, self.seed, coverage, quick, name, within)  # type: ignore[arg-type]
        found = _predict(name, predictor, read, self.test, self.cases.decisions, self.within)
        return found if name == self.settings.model else _Predictions({name: found.tables[name]})


def cross_validate(
    cases: Cases,
    split: Split,
    settings: PracticeSettings,
    paper: bool,
    seed: int,
    regimen_of: Collection[str] | None = None,
) -> HeldOut:
    """Out-of-fold predictions of the study's model and the baselines and, if asked, the `paper`'s networks."""
    within = None if cases.quick else partial(Hierarchy.in_regimen, of=regimen_of)
    names = get_args(ModelName) if paper else (settings.model,)
    held_out = _hold_out(cases, split, settings, (*names, _BASELINES), seed, within)
    if paper:
        return replace(
            held_out, probabilities={**held_out.probabilities, "random": at_random(held_out.decisions, seed)}
        )
    return held_out


def out_of_fold(
    cases: Cases, split: Split, settings: PracticeSettings, seed: int
) -> Annotated[Array, "decision label"]:
    """The probabilities of the study's model alone, for the decisions that `cross_validate` scores."""
    return _hold_out(cases, split, settings, (settings.model,), seed, None, "expected").probabilities[
        settings.model
    ]


def validate(
    predictor: Predictor, read: Reader, cases: Cases, split: Split, name: ModelName, seed: int
) -> HeldOut:
    """A fitted model's predictions for other patients. Baselines are cross-validated on those patients."""
    settings = PracticeSettings(model=name, coverage=predictor.conformal.coverage)
    within = None
    if predictor.catalogue:
        paths = compress(predictor.hierarchy.paths, predictor.catalogue.within)
        within = partial(Hierarchy.in_regimen, of={column for path in paths for column in path[1:2]})
    baselines = _hold_out(cases, split, settings, (_BASELINES,), seed, within)
    hierarchy = cases.decisions.hierarchy
    found = _predict(name, predictor, read, np.arange(len(cases.decisions)), cases.decisions, within)
    findings = [
        Finding(
            "local-baselines",
            f"The baselines were learned from this study's own patients ({split.description}); the model was not.",
            "note",
        ),
        Finding(
            "overlap-unchecked",
            "A model holds no ids, so nothing has checked that these patients are new to it. Any that it "
            "learned from make its scores look better than they are.",
            "note",
        ),
    ]
    if unknown := int((_places(predictor.hierarchy, hierarchy) < 0).sum()):
        message = f"The model has never seen {unknown} of this study's labels, and gives them no probability."
        findings.append(Finding("unknown-labels", message))
    return replace(
        baselines,
        part=np.zeros_like(baselines.part),
        split_kind="external",
        split_description="validation of a saved model on this study's patients",
        probabilities={name: found.tables[name], **baselines.probabilities},
        sets=found.tables[_SETS],
        regimens=found.regimens,
        findings=tuple(findings),
    )


def _hold_out(
    cases: Cases,
    split: Split,
    settings: PracticeSettings,
    names: tuple[str, ...],
    seed: int,
    within: Within | None,
    stage: str = "practice",
) -> HeldOut:
    decisions = cases.decisions
    folds, findings = [], list(split.findings)
    for training, test in split.parts:
        rows = np.flatnonzero(training[decisions.patient] & (decisions.time < split.until))
        if test[decisions.patient].any():
            sample = training_sample(decisions, rows, seed)
            folds.append(
                _Fold(cases, settings, seed, sample, np.flatnonzero(test[decisions.patient]), within)
            )
    if not folds or not all(len(fold.training) for fold in folds):
        raise TreatwiseError("Too few patients have a decision to hold any out.", "See `treatwise check`.")
    if any(len(fold.training) >= MOST_DECISIONS for fold in folds):
        findings.append(SAMPLED)

    jobs = [partial(fold.predict, name) for name in names for fold in folds]
    found = run_folds(stage, Stored(_Predictions), call, jobs, "Predicting held-out patients' therapies")
    rows = np.concatenate([fold.test for fold in folds])
    order = np.argsort(rows)
    tables = _joined([each.tables for each in found], order)
    regimens = [each.regimens for each in found if each.regimens]
    sets = tables.pop(_SETS, np.zeros((len(rows), 0), dtype=bool))
    part = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])[order]
    scored = decisions.take(rows[order])
    return HeldOut(
        scored,
        part,
        split.kind,
        split.description,
        settings.model,
        tables,
        sets,
        settings.coverage,
        tuple(findings),
        gathered(regimens, order) if len(regimens) == len(folds) else None,
        _joined([each.regimen_ranks for each in found], order),
    )


def _joined(parts: list[dict[str, Array]], order: Array) -> dict[str, Array]:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: np.concatenate([part[name] for part in parts if name in part])[order] for name in names}


def _predict(
    name: str, predictor: Predictor, read: Reader, rows: Rows, decisions: Decisions, within: Within | None
) -> _Predictions:
    hierarchy, catalogue = decisions.hierarchy, predictor.catalogue
    whole = _in_chunks(lambda inputs: np.hstack(predictor.predict_whole(inputs)), read, rows)
    own, joint = np.split(whole, [len(predictor.hierarchy.labels)], axis=1)
    sets = np.column_stack([predictor.sets(own), np.zeros(len(own), dtype=bool)])
    places, marginal = (
        _places(predictor.hierarchy, hierarchy),
        _relabelled(own, predictor.hierarchy, hierarchy),
    )
    tables = {name: marginal, _SETS: sets[:, places[hierarchy.is_cluster]]}
    if not (catalogue and within):
        return _Predictions(tables)
    given = decisions.chosen[rows]
    return _Predictions(
        tables,
        rank_regimens(catalogue, predictor.regimens, joint, marginal, given, within(hierarchy), places),
    )


def _in_chunks(predict: Callable[[Inputs], Array], read: Reader, rows: Rows) -> Annotated[Array, "row label"]:
    chunks = (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))
    return np.concatenate([predict(read(chunk)).astype(np.float32) for chunk in chunks])


def _relabelled(probabilities: Array, own: Hierarchy, wanted: Hierarchy) -> Annotated[Array, "row label"]:
    """Probabilities for the labels of `wanted`. A label that the model never saw has none."""
    return np.pad(probabilities, ((0, 0), (0, 1)))[:, _places(own, wanted)]


def _places(own: Hierarchy, wanted: Hierarchy) -> Annotated[Array, "label"]:
    place = {tuple(map(category_key, path)): index for index, path in enumerate(own.paths)}
    return np.array([place.get(tuple(map(category_key, path)), -1) for path in wanted.paths])
