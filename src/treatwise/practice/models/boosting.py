"""Gradient boosting in which one tree serves every label.

LightGBM grows each tree on a single direction through the labels' gradients: in turn one label's own,
and the direction along which they vary most. Every label then takes a Newton step in each leaf, shrunk
by how little that tree says about it. Labels that go together share what is learned, and the work grows
with the number of rounds rather than with rounds times labels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import lightgbm
import numpy as np
from scipy import sparse

from treatwise.arrays import Array
from treatwise.practice.decisions import Decisions
from treatwise.practice.features.inputs import Inputs, columns_by_fact
from treatwise.practice.models.decoder import base_logits, log_loss, sigmoid
from treatwise.practice.models.trees import Profiles, Trees

MOST_LABELS = 128
STRETCH = 1.3
"""More rows, and shorter strides, bear a longer way than the scouts found."""
_FEWEST_CASES = 4
_LEAF_PENALTY = 6.0
_NOISE = 0.4
"""A label's steps are kept only as far as their chi-squared per leaf is above this."""
_OWN_STEP = 2.0
_SCOUT_RATE, _SCOUT_ROUNDS, _PATIENCE = 0.25, 600, 40
_MOST_ROUNDS, _ROUNDS_BY_ROOT, _FASTEST_RATE = 900, 72_000, 0.15
"""Final trees take the shortest strides that so many rounds allow: fewer rounds for more rows."""
_MOST_COLUMNS, _ROWS = 512, 256
_GROWER = {
    "objective": "none",
    "learning_rate": 1.0,
    "num_leaves": 24,
    "min_data_in_leaf": 6,
    "min_data_in_bin": 12,
    "bin_construct_sample_cnt": 20_000,
    "max_bin": 63,
    # By rows, a leaf costs only its own rows; and below 0.6 of the columns, each tree would copy the table.
    "force_row_wise": True,
    "feature_fraction": 0.7,
    "lambda_l2": 1.0,
    "use_missing": False,
    "num_threads": 1,
    "verbose": -1,
}


@dataclass(frozen=True, eq=False)
class Scouted:
    """Logits for the held-out rows at the best round, the rounds times rate that it took, and what helped."""

    logits: Annotated[Array, "held label"]
    distance: float
    gain: Annotated[Array, "column"]


def scout_trees(
    inputs: Inputs, decisions: Decisions, held: Annotated[Array, "decision"], seed: int
) -> Scouted:
    """Boost in long strides without the `held` rows, until they stop gaining."""
    booster = _Booster(inputs, decisions, ~held, seed)
    chosen, asked = booster.chosen[held], decisions.asked[held][:, booster.labels]
    best = booster.logits[held]
    lowest, rounds = log_loss(sigmoid(best), chosen, asked), 0
    for done in booster.rounds(_SCOUT_ROUNDS, _SCOUT_RATE):
        if done % 4 == 0 and (loss := log_loss(sigmoid(booster.logits[held]), chosen, asked)) < lowest:
            best, lowest, rounds = booster.logits[held], loss, done
        if done > rounds + _PATIENCE:
            break
    logits = np.tile(booster.base, (len(best), 1))
    logits[:, booster.labels] = best
    return Scouted(logits, rounds * _SCOUT_RATE, booster.gain())


def fit_trees(
    inputs: Inputs,
    decisions: Decisions,
    scouts: list[Scouted],
    slowest: float,
    seed: int,
    stretch: float = STRETCH,
) -> Trees:
    """Boost on every row, `stretch` times as far as the scouts went, in shorter strides and on their columns."""
    distance = stretch * float(np.mean([scout.distance for scout in scouts]))
    affordable = min(_MOST_ROUNDS, _ROUNDS_BY_ROOT / len(decisions) ** 0.5)
    rate = float(np.clip(distance / affordable, slowest, _FASTEST_RATE))
    gain = np.sum([scout.gain for scout in scouts], axis=0)
    columns = np.sort(np.argsort(-gain, kind="stable")[:_MOST_COLUMNS])
    booster = _Booster(inputs, decisions, np.ones(len(decisions), dtype=bool), seed, columns)
    for _ in booster.rounds(round(distance / rate), rate):
        pass
    return booster.trees()


def learned_labels(decisions: Decisions) -> Annotated[Array, "learned"]:
    """The clusters and the commonest features, among those that are both taken and passed over."""
    asked = decisions.asked
    cases = np.minimum((decisions.chosen & asked).sum(axis=0), (~decisions.chosen & asked).sum(axis=0))
    ranked = np.lexsort((-cases, ~decisions.hierarchy.is_cluster))
    return np.sort(ranked[cases[ranked] >= _FEWEST_CASES][:MOST_LABELS])


class _Booster:
    """A boosting run. Rows outside `training` follow the trees, but have no say in them."""

    def __init__(
        self, inputs: Inputs, decisions: Decisions, training: Array, seed: int, columns: Array | None = None
    ) -> None:
        self.labels = learned_labels(decisions)
        self.base = base_logits(decisions.take(training)).astype(np.float32)
        self.chosen = decisions.chosen[:, self.labels].astype(np.float32, order="C")
        self.counted = (decisions.asked[:, self.labels] & training[:, None]).astype(np.float32, order="C")
        self.logits = np.tile(self.base[self.labels], (len(decisions), 1))
        self.profiles = _learn_profiles(inputs, self.chosen, training)
        self.random = np.random.default_rng(seed)
        self.levels: list[Array] = []
        self.steps: list[Array] = []
        settings = _GROWER | {"seed": seed}
        width = len(inputs.columns) + self.profiles.scores.shape[1]
        self.columns = np.arange(width) if columns is None else columns
        cells = np.empty((len(inputs), len(self.columns)), dtype=np.float32)
        for start in range(0, len(inputs), _ROWS):
            rows = slice(start, start + _ROWS)
            self.profiles.extend(inputs.values[rows]).take(self.columns, axis=1, out=cells[rows], mode="clip")
        table = lightgbm.Dataset(cells, np.zeros(len(cells)), params=settings)
        splittable = any(map(table.feature_num_bin, range(table.construct().num_feature())))
        self.grower = lightgbm.Booster(settings, table) if splittable and len(self.labels) else None
        self.scores = np.zeros(len(inputs))

    def rounds(self, count: int, rate: float) -> Iterator[int]:
        """Add up to `count` trees, yielding how many rounds are done after each."""
        if self.grower is None:
            return
        share = sigmoid(self.base[self.labels])
        information = self.counted.sum(axis=0) * share * (1 - share) + 1e-6
        attention = information.astype(np.float64) ** 0.3
        scale = (information / len(self.logits) + 0.01) ** -0.35
        passed = self.counted * (1 - self.chosen)
        gradient, hessian, spare = (np.empty_like(self.logits) for _ in range(3))
        for done in range(1, count + 1):
            # In place, since allocating these tables would take longer than the arithmetic.
            with np.errstate(over="ignore"):
                odds = np.exp(self.logits, out=spare)
            against = np.divide(self.counted, np.add(odds, 1, out=spare), out=spare)
            np.subtract(passed, against, out=gradient)
            np.multiply(np.subtract(1, against, out=hessian), against, out=hessian)
            if done % 2:
                own = self.random.choice(len(share), p=attention / attention.sum())
                leaf = self._grow(self.grower, gradient[:, own].copy(), hessian[:, own].copy())
            else:
                own = None
                start = self.random.standard_normal(len(share), dtype=np.float32) * scale
                direction = (gradient @ start) @ gradient * scale**2
                direction /= np.linalg.norm(direction) + 1e-12
                leaf = self._grow(self.grower, gradient @ direction, hessian @ direction**2)
            if leaf is not None:
                self.steps.append(rate * _leaf_steps(leaf, gradient, hessian, own))
                self.logits += self.steps[-1].take(leaf, axis=0, out=spare, mode="clip")
            yield done

    def _grow(self, grower: lightgbm.Booster, gradient: Array, hessian: Array) -> Array | None:
        """Grow a tree, and return each row's leaf; None if there is no split worth making.

        Asking LightGBM for the leaves would cost more than the tree. But it keeps every row's running
        score, and rows share a leaf exactly when their scores moved by the same amount.
        """
        if grower.update(fobj=lambda *_: (gradient, hessian)):
            return None
        before = self.scores
        grower.eval_train(self._note_scores)
        moved = (self.scores - before).astype(np.float32)
        self.levels.append(np.unique(moved))
        return np.searchsorted(self.levels[-1], moved)

    def _note_scores(self, scores: Array, _: lightgbm.Dataset) -> list[tuple[str, float, bool]]:
        self.scores = scores.copy()
        return []

    def gain(self) -> Annotated[Array, "column"]:
        return self.grower.feature_importance("gain") if self.grower else np.zeros(len(self.columns))

    def trees(self) -> Trees:
        """Read the trees out of LightGBM's text format, and give their leaves this run's steps."""
        roots, column, threshold = [], [np.zeros(0, dtype=np.int32)], [np.zeros(0)]
        children, steps = [np.zeros((0, 2), dtype=np.int32)], [np.zeros((0, len(self.labels)), np.float32)]
        blocks = self.grower.model_to_string().split("\nTree=")[1:] if self.grower else []
        parsed = (
            dict(line.split("=", 1) for line in each.split("\n\n")[0].split("\n")[1:]) for each in blocks
        )
        grown = (tree for tree in parsed if tree["num_leaves"] != "1")
        nodes = leaves = 0
        for tree, levels, step in zip(grown, self.levels, self.steps, strict=True):
            pairs = np.array([tree["left_child"].split(), tree["right_child"].split()], dtype=np.int32).T
            outputs = np.array(tree["leaf_value"].split(), dtype=float)
            roots.append(nodes)
            column.append(self.columns[np.array(tree["split_feature"].split(), dtype=int)].astype(np.int32))
            threshold.append(np.array(tree["threshold"].split(), dtype=float))
            children.append(np.where(pairs >= 0, pairs + nodes, pairs - leaves))
            steps.append(step[np.abs(outputs[:, None] - levels).argmin(axis=1)])
            nodes, leaves = nodes + len(pairs), leaves + len(outputs)
        return Trees(
            self.profiles,
            np.array(roots, dtype=np.int32),
            np.concatenate(column),
            np.concatenate(threshold),
            np.concatenate(children),
            np.concatenate(steps),
            self.labels,
            self.base,
        )


def _leaf_steps(
    leaf: Array, gradient: Array, hessian: Array, own: int | None
) -> Annotated[Array, "leaf label"]:
    """Newton steps, with James-Stein shrinkage for each label but the one that the tree was grown for."""
    rows = len(leaf)
    member = sparse.csc_array((np.ones(rows, dtype=np.float32), leaf, np.arange(rows + 1)))
    slope, curvature = member @ gradient, member @ hessian
    step = -slope / (curvature + _LEAF_PENALTY)
    signal = -(slope * step).sum(axis=0) + 1e-9
    noise = (curvature / (curvature + _LEAF_PENALTY)).sum(axis=0)
    kept = np.clip(1 - _NOISE * noise / signal, 0, 1)
    if own is not None:
        kept[own] = _OWN_STEP
    return np.asarray(step * kept)


def _learn_profiles(inputs: Inputs, chosen: Array, training: Array) -> Profiles:
    """For each fact with many categories: their order, and the two main ways in which their labels differ."""
    columns = np.array([place for place, each in enumerate(inputs.columns) if each.categorical], dtype=int)
    member = np.nan_to_num(inputs.values[:, columns][training])
    labels = chosen[training]
    labels = (labels - labels.mean(axis=0)) / np.sqrt(labels.std(axis=0) + 0.05)
    counts = member.sum(axis=0)[:, None]
    means = member.T @ labels / (counts + 20)
    scores = [np.zeros((len(columns), 0))]
    for own in columns_by_fact(tuple(inputs.columns[place] for place in columns)).values():
        if len(own) >= 5:
            axes = np.linalg.svd(means[own] * np.sqrt(counts[own]), full_matrices=False)[2][:2]
            scores.append(np.zeros((len(columns), 1 + len(axes))))
            scores[-1][own] = np.column_stack([np.arange(1, len(own) + 1), means[own] @ axes.T])
    return Profiles(columns, np.concatenate(scores, axis=1, dtype=np.float32))
