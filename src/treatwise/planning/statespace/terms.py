"""The state-space model's terms: patients' encoded features, and the subgroups that are made of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.findings import SMALLEST_GROUP
from treatwise.planning.trajectories.courses import Courses
from treatwise.planning.trajectories.history import INTAKE_SCORE
from treatwise.practice.features.history import joined, trait_blocks
from treatwise.practice.features.vocabulary import Trait, usable_traits


@dataclass(frozen=True, eq=False)
class Terms:
    """What is fixed about a patient, as standardised terms. Term 0 is the constant.

    The facts are the constant, the intake score times `sign`, the encoded features, and which numbers are
    missing. A term is the product of two factors, each a fact as it is (`side` 0), above a `cut` (1) or not
    above it (-1).
    """

    traits: tuple[Trait, ...]
    sign: int
    typical: Annotated[Array, "fact"]
    limits: Annotated[Array, "2 fact"]
    fact: Annotated[Array, "term 2"]
    side: Annotated[Array, "term 2"]
    cut: Annotated[Array, "term 2"]
    centre: Annotated[Array, "term"]
    scale: Annotated[Array, "term"]

    def __len__(self) -> int:
        return len(self.centre)

    @cached_property
    def names(self) -> list[list[str]]:
        """The facts of the history that each term is made of."""
        encoded = [
            trait.name
            for trait in self.traits
            for _ in (("",) if trait.categories is None else trait.categories)
        ]
        names = [
            "",
            INTAKE_SCORE,
            *encoded,
            *(trait.name for trait in self.traits if trait.categories is None),
        ]
        return [[names[each] for each in pair if each] for pair in self.fact.tolist()]

    def facts(self, courses: Courses) -> Annotated[Array, "patient fact"]:
        """Missing numbers are typical, and extreme ones are drawn in, so that nothing is extrapolated."""
        raw = _raw_facts(self.traits, self.sign, courses)
        return np.asarray(np.clip(np.where(np.isnan(raw), self.typical, raw), *self.limits))

    def of(self, courses: Courses) -> Annotated[Array, "patient term"]:
        products = factors(self.facts(courses), self.fact, self.side, self.cut).prod(axis=-1)
        return np.asarray((products - self.centre) / self.scale)

    def adding(self, facts: Array, fact: Array, side: Array, cut: Array) -> "Terms":
        """These terms and more, standardised over the patients whose `facts` are given."""
        products = factors(facts, fact, side, cut).prod(axis=-1)
        old = (self.fact, self.side, self.cut, self.centre, self.scale)
        new = (fact, side, cut, products.mean(axis=0), products.std(axis=0))
        fact, side, cut, centre, scale = map(np.concatenate, zip(old, new, strict=True))
        return replace(self, fact=fact, side=side, cut=cut, centre=centre, scale=scale)


def factors(facts: Annotated[Array, "patient fact"], fact: Array, side: Array, cut: Array) -> Array:
    values = facts[:, fact]
    return np.where(side == 0, values, (values > cut) == (side > 0))


def _raw_facts(traits: tuple[Trait, ...], sign: int, courses: Courses) -> Annotated[Array, "patient fact"]:
    encoded = joined(trait_blocks(traits, courses.features, np.arange(len(courses))), len(courses))
    named, number = (
        np.array([(bool(each.name), not each.categorical) for each in encoded.columns], dtype=bool)
        .reshape(-1, 2)
        .T
    )
    intake = sign * courses.score[:, 0]
    return np.column_stack(
        [np.ones(len(courses)), intake, encoded.values[:, named], np.isnan(encoded.values[:, number])]
    )


def learn_terms(courses: Courses, sign: int) -> Terms:
    """The constant, and a linear term for each fact that varies and repeats no other."""
    traits = usable_traits(dict(sorted(courses.features.items())))
    raw = _raw_facts(traits, sign, courses)
    known = np.isfinite(raw)
    typical = np.where(known, raw, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    ranked = np.sort(np.where(known, raw, typical), axis=0)
    tail = min(SMALLEST_GROUP - 1, (len(courses) - 1) // 2)
    limits = ranked[[tail, -1 - tail]]
    none = np.zeros((1, 2), dtype=int)
    constant = Terms(traits, sign, typical, limits, none, none, none * 1.0, np.zeros(1), np.ones(1))

    facts, varying = constant.facts(courses), np.flatnonzero(limits[1] > limits[0])
    standard = (facts[:, varying] - facts[:, varying].mean(axis=0)) / facts[:, varying].std(axis=0)
    repeats = np.triu(np.abs(standard.T @ standard) > 0.999 * len(courses), 1).any(axis=0)
    fact = np.column_stack([varying, 0 * varying])[~repeats]
    return constant.adding(facts, fact, 0 * fact, 0.0 * fact)
