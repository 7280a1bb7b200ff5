"""The labels of a study: clusters of therapy, and the values of each cluster's features."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.study.names import column_key


@dataclass(frozen=True)
class Feature:
    """A column of a cluster: multinomial if `one_of`, else a Bernoulli feature per value."""

    name: str
    one_of: bool
    values: tuple[str, ...]


@dataclass(frozen=True)
class Cluster:
    """A kind of therapy, chosen before its features are."""

    name: str
    features: tuple[Feature, ...] = ()


@dataclass(frozen=True)
class Hierarchy:
    """Fixes the order of labels: every cluster first, then each cluster's features' values."""

    clusters: tuple[Cluster, ...]

    @cached_property
    def paths(self) -> tuple[tuple[str, ...], ...]:
        """Each label as `(cluster,)` or `(cluster, column, value)`."""
        return (
            *((cluster.name,) for cluster in self.clusters),
            *(
                (cluster.name, feature.name, value)
                for cluster in self.clusters
                for feature in cluster.features
                for value in feature.values
            ),
        )

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Each label as `cluster` or `cluster/column/value`."""
        return tuple("/".join(path) for path in self.paths)

    @cached_property
    def is_cluster(self) -> Annotated[Array, "label"]:
        return np.arange(len(self.paths)) < len(self.clusters)

    @cached_property
    def cluster_of(self) -> Annotated[Array, "label"]:
        """The label of each label's cluster; a cluster's is itself."""
        place = {cluster.name: index for index, cluster in enumerate(self.clusters)}
        return np.array([place[path[0]] for path in self.paths], dtype=np.int32)

    @cached_property
    def group_of(self) -> Annotated[Array, "label"]:
        """Which choice each label answers: 0 for the choice of cluster, then a number per feature."""
        sizes = [len(feature.values) for cluster in self.clusters for feature in cluster.features]
        return np.repeat(np.arange(len(sizes) + 1), [len(self.clusters), *sizes])

    @cached_property
    def one_of(self) -> Annotated[Array, "group"]:
        """Whether each choice is declared multinomial, as the paper declares that of the cluster."""
        return np.array([True, *(each.one_of for cluster in self.clusters for each in cluster.features)])

    def in_regimen(self, of: Collection[str] | None) -> Annotated[Array, "label"]:
        """The clusters, and the values of the columns `of`: by default, of every `any_of` column."""
        if of is None:
            return np.asarray(self.is_cluster | ~self.one_of[self.group_of])
        named = set(map(column_key, of))
        return np.array([not path[1:] or column_key(path[1]) in named for path in self.paths], dtype=bool)

    def spell(self, labels: Iterable[str]) -> str:
        """What one decision chose, as in "systemic: hormone, tamoxifen". A lone cluster goes unnamed."""
        paths = dict(zip(self.labels, self.paths, strict=True))
        values: dict[str, list[str]] = {}
        for label in labels:
            cluster, *rest = paths.get(label) or label.split("/", 2)
            values.setdefault(cluster, []).extend(rest[1:])
        named = len(self.clusters) > 1
        return "; ".join(
            f"{name}: " * named + ", ".join(dict.fromkeys(own)) if own else name
            for name, own in values.items()
        )

    def keeping(self, kept: Annotated[Array, "label"]) -> "Hierarchy":
        """Every cluster, with only the feature values in `kept`; a feature left with none is dropped."""
        paths = {path for path, keep in zip(self.paths, kept, strict=True) if keep}

        def features(cluster: Cluster) -> Iterator[Feature]:
            for each in cluster.features:
                if values := tuple(v for v in each.values if (cluster.name, each.name, v) in paths):
                    yield Feature(each.name, each.one_of, values)

        return Hierarchy(tuple(Cluster(cluster.name, tuple(features(cluster))) for cluster in self.clusters))
