"""Patients' features as numbers, and the subgroups that are made of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.findings import SMALLEST_GROUP
from treatwise.planning.trajectories.courses import Courses, one_hot
from treatwise.practice.features.inputs import Input
from treatwise.records.records import Column
from treatwise.study.names import category_key

_MOST_CATEGORIES = 30


@dataclass(frozen=True)
class Encoding:
    """A column per number (NaN where missing) and per common category."""

    numbers: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]

    @property
    def columns(self) -> tuple[Input, ...]:
        kinds = ((name, each) for name, categories in self.categories.items() for each in categories)
        return (
            *(Input(name, name) for name in self.numbers),
            *(Input(f"{name} = {each}", name, categorical=True) for name, each in kinds),
        )

    def encode(self, courses: Courses) -> Annotated[Array, "patient column"]:
        features = courses.features
        if absent := sorted({*self.numbers, *self.categories} - features.keys()):
            raise TreatwiseError(
                f"The plan was fitted with the feature '{absent[0]}', which these records lack.",
                "Add it to `features` under [patients].",
            )
        parts = [features[name].values[:, None] for name in self.numbers]
        parts += [
            one_hot(self._places(name, features), len(known)) for name, known in self.categories.items()
        ]
        return np.hstack([np.zeros((len(courses), 0)), *parts])

    def unfamiliar(self, features: Mapping[str, Column]) -> dict[str, Annotated[Array, "patient"]]:
        """For each feature, who has a category that was rare or absent in training."""
        return {
            name: (features[name].values >= 0) & (self._places(name, features) < 0)
            for name, known in self.categories.items()
            if known
        }

    def _places(self, name: str, features: Mapping[str, Column]) -> Annotated[Array, "patient"]:
        known = {category_key(each): place for place, each in enumerate(self.categories[name])}
        column = features[name]
        places = [known.get(category_key(each), -1) for each in column.categories or ()]
        return np.array([*places, -1])[column.values]


def learn_encoding(features: Mapping[str, Column]) -> Encoding:
    categories = {}
    for name, column in features.items():
        if column.categories is not None:
            counts = np.bincount(column.values[column.values >= 0], minlength=len(column.categories))
            common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])
            categories[name] = tuple(
                column.categories[each] for each in common if counts[each] >= SMALLEST_GROUP
            )
    return Encoding(tuple(name for name in features if name not in categories), categories)


@dataclass(frozen=True, eq=False)
class Terms:
    """What is fixed about a patient, as standardised terms. Term 0 is the constant.

    The facts are the constant, the intake score, the encoded features, and which numbers are missing. A term
    is the product of two factors, each a fact as it is (`side` 0), above a `cut` (1) or not above it (-1).
    """

    encoding: Encoding
    typical: Annotated[Array, "fact"]
    limits: Annotated[Array, "2 fact"]
    fact: Annotated[Array, "term 2"]
    side: Annotated[Array, "term 2"]
    cut: Annotated[Array, "term 2"]
    centre: Annotated[Array, "term"]
    scale: Annotated[Array, "term"]

    def __len__(self) -> int:
        return len(self.centre)

    def facts(self, courses: Courses) -> Annotated[Array, "patient fact"]:
        """Missing numbers are typical, and extreme ones are drawn in, so that nothing is extrapolated."""
        raw = _raw_facts(self.encoding, courses)
        return np.asarray(np.clip(np.where(np.isnan(raw), self.typical, raw), *self.limits))

    def of(self, courses: Courses) -> Annotated[Array, "patient term"]:
        products = factors(self.facts(courses), self.fact, self.side, self.cut).prod(axis=-1)
        return np.asarray((products - self.centre) / self.scale)

    def adding(self, facts: Array, fact: Array, side: Array, cut: Array) -> "Terms":
        """These terms and more, standardised over the patients whose `facts` are given."""
        products = factors(facts, fact, side, cut).prod(axis=-1)
        old = (self.fact, self.side, self.cut, self.centre, self.scale)
        new = (fact, side, cut, products.mean(axis=0), products.std(axis=0))
        return Terms(
            self.encoding, self.typical, self.limits, *map(np.concatenate, zip(old, new, strict=True))
        )


def factors(facts: Annotated[Array, "patient fact"], fact: Array, side: Array, cut: Array) -> Array:
    values = facts[:, fact]
    return np.where(side == 0, values, (values > cut) == (side > 0))


def _raw_facts(encoding: Encoding, courses: Courses) -> Annotated[Array, "patient fact"]:
    encoded = encoding.encode(courses)
    missing = np.isnan(encoded[:, : len(encoding.numbers)])
    return np.column_stack([np.ones(len(courses)), courses.score[:, 0], encoded, missing])


def learn_terms(courses: Courses) -> Terms:
    """The constant, and a linear term for each fact that varies and repeats no other."""
    encoding = learn_encoding(courses.features)
    raw = _raw_facts(encoding, courses)
    known = np.isfinite(raw)
    typical = np.where(known, raw, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    ranked = np.sort(np.where(known, raw, typical), axis=0)
    tail = min(SMALLEST_GROUP - 1, (len(courses) - 1) // 2)
    limits = ranked[[tail, -1 - tail]]
    none = np.zeros((1, 2), dtype=int)
    constant = Terms(encoding, typical, limits, none, none, none * 1.0, np.zeros(1), np.ones(1))

    facts, varying = constant.facts(courses), np.flatnonzero(limits[1] > limits[0])
    standard = (facts[:, varying] - facts[:, varying].mean(axis=0)) / facts[:, varying].std(axis=0)
    repeats = np.triu(np.abs(standard.T @ standard) > 0.999 * len(courses), 1).any(axis=0)
    fact = np.column_stack([varying, 0 * varying])[~repeats]
    return constant.adding(facts, fact, 0 * fact, 0.0 * fact)
