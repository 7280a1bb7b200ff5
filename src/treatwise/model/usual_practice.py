"""The practice half of a recommendation, for therapies and for a plan's actions alike."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.model.recommendation import Grounds, Probability
from treatwise.practice.explain.precedents import Precedents
from treatwise.practice.explain.reasons import find_reasons
from treatwise.practice.features.inputs import Inputs
from treatwise.practice.hierarchy import Hierarchy
from treatwise.practice.predictor import Predictor
from treatwise.records.records import Records
from treatwise.study.names import category_key


def find_cluster(hierarchy: Hierarchy, name: str | None) -> int | None:
    if name is None:
        return None
    names = [cluster.name for cluster in hierarchy.clusters]
    for place, each in enumerate(names):
        if category_key(each) == category_key(name):
            return place
    raise TreatwiseError(f"'{name}' is not a cluster of this model.", f"Give one of: {', '.join(names)}.")


def usual_practice(
    predictor: Predictor,
    inputs: Inputs,
    records: Records,
    time: Annotated[Array, "patient"],
    never_treated: float | None,
    cluster: int | None,
    precedents: Precedents | None,
) -> Iterator[tuple[tuple[Probability, ...], Grounds]]:
    """The ranked labels and their grounds, for each patient. With `precedents`, they are explained too."""
    hierarchy = predictor.hierarchy
    marginal = predictor.predict(inputs)
    probabilities = predictor.given(marginal, cluster)
    given = None if cluster is None else hierarchy.labels[cluster]
    shown = (
        np.arange(len(hierarchy.labels))
        if cluster is None
        else np.flatnonzero(hierarchy.cluster_of == cluster)
    )
    order = shown[_ranking(hierarchy, probabilities, shown)]
    ranked = np.take_along_axis(probabilities.astype(float), order, axis=1).round(6)
    labels, sets = np.array(hierarchy.labels, dtype=object), predictor.sets(marginal)
    condition = f"if {given or ('treatment is given' if never_treated is None else 'a therapy is started')}"
    condition += " is started now" if given else " now"
    for row, patient in enumerate(records.ids):
        reasons = similar = None
        if precedents is not None:
            own = inputs.take(np.array([row]))
            reasons = find_reasons(predictor, own, probabilities[row], cluster, records.clock)
            similar = precedents.nearest(predictor.place(own)[0], patient, time[row])
        likeliest = np.argsort(-marginal[row, : sets.shape[1]], kind="stable")
        likely = tuple(labels[likeliest[sets[row, likeliest]]])
        yield (
            tuple(map(Probability, labels[order[row]], ranked[row].tolist())),
            Grounds(condition, never_treated, given, likely, predictor.conformal.coverage, reasons, similar),
        )


def _ranking(hierarchy: Hierarchy, probabilities: Array, shown: Array) -> Annotated[Array, "row shown"]:
    """Clusters from the likeliest down, each followed by its features, each with its likeliest value first."""
    cluster = hierarchy.cluster_of[shown]
    keys = (-probabilities[:, shown], hierarchy.group_of[shown], cluster, -probabilities[:, cluster])
    return np.lexsort(np.broadcast_arrays(*keys), axis=1)
