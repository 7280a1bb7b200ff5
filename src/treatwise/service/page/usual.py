"""Usual practice as the page sets it out: clusters, then each one's features, then their values."""

from dataclasses import dataclass, field

from treatwise.model.recommendation import Recommendation
from treatwise.practice.hierarchy import Hierarchy


@dataclass(frozen=True)
class Branch:
    """A cluster. Its features' values are `(label, value, probability)`, the likeliest first."""

    name: str
    probability: float
    one_of: dict[str, bool]
    features: dict[str, list[tuple[str, str, float]]] = field(default_factory=dict)


def branches(hierarchy: Hierarchy, recommendation: Recommendation) -> list[Branch]:
    paths = dict(zip(hierarchy.labels, hierarchy.paths, strict=True))
    kinds = {
        cluster.name: {each.name: each.one_of for each in cluster.features} for cluster in hierarchy.clusters
    }
    found: dict[str, Branch] = {}
    for each in recommendation.practice:
        cluster, *rest = paths[each.label]
        if rest:
            found[cluster].features.setdefault(rest[0], []).append((each.label, rest[1], each.probability))
        else:
            found[cluster] = Branch(cluster, each.probability, kinds[cluster])
    return list(found.values())
