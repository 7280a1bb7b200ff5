"""Bayesian regression on a basis and an action: `y = terms · (shared + own[action])`, under sparse priors."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.regression.basis import Role
from treatwise.planning.regression.shrinkage import Family, shrink

_MOST_OWN = 300
"""Actions share out this many coefficients of their own, which bounds the time of a fit."""


@dataclass(frozen=True, eq=False)
class ActionRegression:
    """`covariance` is that of each action's coefficients of the `modifiers`, less the average action's.

    It is for the first output. A basis that has grown since the fit has terms that are not used.
    """

    coefficients: Annotated[Array, "action term output"]
    modifiers: Annotated[Array, "modifier"]
    covariance: Annotated[Array, "action modifier action modifier"]

    def predict(self, terms: Annotated[Array, "row term"]) -> Annotated[Array, "row action output"]:
        return np.asarray(np.tensordot(terms[:, : self.coefficients.shape[1]], self.coefficients, (1, 1)))

    def contrast_covariance(self, terms: Array) -> Annotated[Array, "row action action"]:
        some = terms[:, self.modifiers].astype(float)
        actions = len(self.covariance)
        halves = np.tensordot(some, self.covariance, (1, 1)).reshape(
            len(some), actions**2, len(self.modifiers)
        )
        return np.asarray(halves @ some[:, :, None]).reshape(len(some), actions, actions)

    def parts(self, terms: Array, action: Annotated[Array, "row"]) -> Annotated[Array, "row term"]:
        """Each term's part in the first output."""
        parts = np.zeros(terms.shape)
        used = self.coefficients.shape[1]
        parts[:, :used] = terms[:, :used] * self.coefficients[action, :, 0]
        return parts


class ActionDesign:
    """The columns of that model for some rows: the shared ones, then each action's own."""

    def __init__(self, terms: Array, role: Annotated[Array, "term"], action: Array, actions: int) -> None:
        width = len(role)
        ranked = np.argsort(-np.where(np.arange(width) == 0, len(Role), role), kind="stable")
        self.modifiers = np.sort(ranked[role[ranked] != Role.TREATMENT][: max(_MOST_OWN // actions, 1)])
        own = np.where(role[self.modifiers] == Role.EFFECT, Family.SUBGROUP, Family.MODIFIER)
        own[0] = Family.EFFECT
        self.family = np.append(np.full(width, Family.BASELINE), np.tile(own, actions))
        self._rows = [np.flatnonzero(action == each) for each in range(actions)]
        self._terms = [terms[rows].astype(float) for rows in self._rows]
        self._term = np.append(np.arange(width), self.modifiers)
        places = width + np.arange(actions * len(own)).reshape(actions, -1)
        self._columns = [np.append(np.arange(width), each) for each in places]
        self._width, self.size = width, len(action)

    def gram(self, weights: Annotated[Array, "row"]) -> Annotated[Array, "column column"]:
        gram = np.zeros((len(self.family),) * 2)
        for rows, terms, columns in zip(self._rows, self._terms, self._columns, strict=True):
            scaled = terms * np.sqrt(weights[rows, None])
            gram[np.ix_(columns, columns)] += (scaled.T @ scaled)[np.ix_(self._term, self._term)]
        return gram

    def moments(self, targets: Annotated[Array, "row ..."]) -> Annotated[Array, "column ..."]:
        moments = np.zeros((len(self.family), *targets.shape[1:]))
        for rows, terms, columns in zip(self._rows, self._terms, self._columns, strict=True):
            moments[columns] += (terms.T @ targets[rows])[self._term]
        return moments

    def fitted(self, coefficients: Annotated[Array, "column ..."]) -> Annotated[Array, "row ..."]:
        fitted = np.zeros((self.size, *coefficients.shape[1:]))
        for rows, terms, each in zip(self._rows, self._terms, self._by_action(coefficients), strict=True):
            fitted[rows] = terms @ each
        return fitted

    def regression(self, coefficients: Array, covariance: Array, offset: Array | float) -> ActionRegression:
        table = self._by_action(coefficients.reshape(len(coefficients), -1))
        table[:, 0] += offset
        own = covariance[self._width :, self._width :].reshape((len(table), len(self.modifiers)) * 2)
        shares = np.array([len(rows) for rows in self._rows]) / max(self.size, 1)
        own = own - np.tensordot(shares, own, (0, 0))
        own = own - np.tensordot(own, shares, (2, 0))[:, :, None]
        return ActionRegression(table, self.modifiers, own)

    def _by_action(self, coefficients: Array) -> Annotated[Array, "action term ..."]:
        table = np.repeat(coefficients[None, : self._width], len(self._rows), axis=0)
        table[:, self.modifiers] += coefficients[self._width :].reshape(len(table), -1, *table.shape[2:])
        return table


def fit_linear(
    design: ActionDesign, targets: Annotated[Array, "row output"], gram: Array | None = None
) -> tuple[ActionRegression, Annotated[Array, "output"]]:
    """The regression and each output's residual variance. The priors are learned on the first output.

    Every output is then the same linear function of its targets, so outputs that add up have fits that do.
    """
    gram = design.gram(np.ones(design.size)) if gram is None else gram
    mean = targets.sum(axis=0) / max(design.size, 1)
    moments, first = design.moments(targets - mean), targets[:, 0] - mean[0]
    # The noise is what a light ridge leaves, over the degrees of freedom that it leaves; never quite nothing.
    ridge = np.linalg.inv(gram + np.eye(len(gram)))
    left = first - design.fitted(ridge @ moments[:, 0])
    total = first @ first / max(design.size, 1) or 1.0
    variance = (left @ left + total) / (max(design.size - np.vdot(ridge, gram), 0) + 1)
    _, covariance = shrink(gram / variance, moments[:, 0] / variance, design.family, float(np.sqrt(variance)))
    coefficients = covariance @ moments / variance
    residuals = targets - mean - design.fitted(coefficients)
    return design.regression(coefficients, covariance, mean), (residuals**2).sum(axis=0) / max(design.size, 1)
