"""An adaptive basis, as in Friedman's MARS: each term is a product of up to three ramps over the inputs."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.features.encoding import Ramps
from treatwise.practice.features.inputs import Inputs
from treatwise.practice.features.vocabulary import FEWEST_PATIENTS

DEGREE = 3
_TAIL = 0.002
"""A line is level beyond this share of rows at either end, so that no outlier is extrapolated from."""


class Factor(NamedTuple):
    """A ramp over one input, less its mean. A narrow one is a step, and one that starts part-way a hinge."""

    column: int
    low: float
    width: float
    if_missing: float
    centre: float


class Role(IntEnum):
    """Why a term is there: it was GIVEN, or was found to predict the TREATMENT, the OUTCOME or an EFFECT."""

    GIVEN = 0
    TREATMENT = 1
    OUTCOME = 2
    EFFECT = 3


Term = tuple[Factor, ...]


@dataclass(frozen=True, eq=False)
class AdaptiveBasis:
    """Standardised terms, of which the first is the constant. A term's spare `factors` are -1."""

    ramps: Ramps
    factors: Annotated[Array, "term degree"]
    role: Annotated[Array, "term"]
    centre: Annotated[Array, "term"]
    scale: Annotated[Array, "term"]

    def __len__(self) -> int:
        return len(self.role)

    @property
    def terms(self) -> dict[Term, Role]:
        factors = [
            Factor(*each) for each in zip(*(part.tolist() for part in vars(self.ramps).values()), strict=True)
        ]
        products = (tuple(factors[place] for place in each if place >= 0) for each in self.factors.tolist())
        return dict(zip(products, map(Role, self.role.tolist()), strict=True))

    @property
    def columns(self) -> Annotated[Array, "term degree"]:
        """The input behind each factor, or -1."""
        return np.append(self.ramps.column, -1)[self.factors]

    def of(self, values: Annotated[Array, "row input"]) -> Annotated[Array, "row term"]:
        return np.asarray((products(self.ramps, self.factors, values) - self.centre) / self.scale)

    def by_fact(
        self, inputs: Inputs, parts: Annotated[Array, "row term"]
    ) -> dict[str, Annotated[Array, "row"]]:
        """Each term's part in a prediction, shared equally among the facts that it is made of."""
        shares: dict[str, Array] = {}
        for part, columns in zip(parts.T, self.columns.tolist(), strict=True):
            facts = [inputs.columns[each].fact for each in columns if each >= 0]
            for fact in facts:
                shares[fact] = shares.get(fact, 0) + part / len(facts)
        return shares


def products(ramps: Ramps, factors: Array, values: Array) -> Annotated[Array, "row term"]:
    encoded = np.ones((len(ramps.column) + 1, len(values)), dtype=np.float32)
    encoded[:-1] = ramps.encode(values).T
    product = encoded[factors[:, 0]]
    for places in factors.T[1:]:
        product[places >= 0] *= encoded[places[places >= 0]]
    return product.T


def laid_out(terms: list[Term]) -> tuple[Ramps, Annotated[Array, "term degree"]]:
    place = {
        factor: index for index, factor in enumerate(dict.fromkeys(each for term in terms for each in term))
    }
    column, *rest = np.array(list(place), dtype=np.float32).reshape(-1, len(Factor._fields)).T
    factors = [[*(place[each] for each in term), *[-1] * (DEGREE - len(term))] for term in terms]
    return Ramps(column.astype(np.int32), *rest), np.array(factors).reshape(-1, DEGREE)


def basis_of(terms: dict[Term, Role], values: Annotated[Array, "row input"]) -> AdaptiveBasis:
    """`terms`, standardised over these rows."""
    ramps, factors = laid_out(list(terms))
    raw = products(ramps, factors, values)
    centre, scale = raw.mean(axis=0, dtype=float), raw.std(axis=0, dtype=float)
    centre[0], scale[scale < 1e-6] = 0, 1
    role = np.array(list(terms.values()), dtype=np.int8)
    return AdaptiveBasis(ramps, factors, role, centre.astype(np.float32), scale.astype(np.float32))


def span(ordered: Annotated[Array, "row"]) -> tuple[float, float]:
    """The range of sorted cells without its tails, whose ends are no one patient's extreme."""
    tail = min(max(int(_TAIL * len(ordered)), FEWEST_PATIENTS - 1), (len(ordered) - 1) // 2)
    return float(ordered[tail]), float(ordered[-1 - tail])


def lines(values: Annotated[Array, "row input"], columns: Array) -> dict[Term, Role]:
    """The constant, and a line in each of `columns` that varies. A missing cell is average."""
    terms: dict[Term, Role] = {(): Role.GIVEN}
    for column in columns.tolist():
        cells = np.sort(values[~np.isnan(values[:, column]), column])
        low, high = span(cells) if len(cells) else (0, 0)
        if high > low:
            mean = np.clip((cells - low) / (high - low), 0, 1).mean()
            terms[(Factor(column, *np.array([low, high - low, mean, mean], np.float32).tolist()),)] = (
                Role.GIVEN
            )
    return terms
