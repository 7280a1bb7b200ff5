"""`only_if`: SQL conditions on a patient's features, `score`, `visit` and `previous_action`. NULL forbids."""

import json
import threading
from collections.abc import Iterator, Mapping
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.planning.trajectories.courses import NO_ACTION
from treatwise.records.records import Column
from treatwise.study.names import did_you_mean
from treatwise.study.plan import Plan

if TYPE_CHECKING:
    import duckdb

_SITUATION = ("score", "visit", "previous_action")
_MOST_TABULATED = 10_000
_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "512MB",
    "threads": 1,
    "lock_configuration": True,
}
_local = threading.local()


def _database() -> "duckdb.DuckDBPyConnection":
    """This thread's database, which can reach no file and no network: conditions travel in model files."""
    if not hasattr(_local, "database"):
        import duckdb

        _local.database = duckdb.connect(config=_SEALED)
    return _local.database


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(branch)


def _refusal(action: str, problem: str, remedy: str = "") -> TreatwiseError:
    return TreatwiseError(f"The `only_if` of '{action}' {problem}", remedy)


class _Reading(NamedTuple):
    """The columns that a condition reads, in lower case, and whether it calls a function, such as `now()`."""

    names: frozenset[str]
    calls: bool


@lru_cache(maxsize=1024)
def _read(action: str, condition: str) -> _Reading:
    """Refuses all but one plain expression."""
    import duckdb

    try:
        duckdb.SQLExpression(condition)
    except duckdb.Error as error:
        raise _refusal(action, f"is not a SQL condition: {str(error).splitlines()[0]}") from error
    ((text,),) = _database().execute("SELECT json_serialize_sql(?)", [f"SELECT ({condition}\n)"]).fetchall()
    nodes = list(_nodes(json.loads(text)))
    if nodes[0]["error"] or any(node.get("class") in ("SUBQUERY", "WINDOW", "STAR") for node in nodes):
        raise _refusal(action, "must be one condition on this patient, with no query inside it.")
    names = frozenset(node["column_names"][-1].lower() for node in nodes if node.get("class") == "COLUMN_REF")
    return _Reading(names, any(node.get("class") == "FUNCTION" for node in nodes))


def permitted(
    plan: Plan, features: Mapping[str, Column], score: Array, visit: Array, previous: Array
) -> Annotated[Array, "patient ... action"]:
    """Whether each action's condition holds.

    `score`, `visit` and `previous` have the same number of axes, of which the first is the patient's, and
    broadcast together. An axis of the result has length one unless some condition depends on it.
    """
    conditions = {name: action.only_if for name, action in plan.actions.items() if action.only_if}
    if not conditions:
        return np.ones((*(1,) * score.ndim, len(plan.actions)), dtype=bool)
    across = (-1, *(1,) * (score.ndim - 1))
    known = {
        name.lower(): Column(each.values.reshape(across), each.categories) for name, each in features.items()
    }
    situation = (Column(score), Column(visit), Column(previous, tuple(plan.actions)))
    known |= dict(zip(_SITUATION, situation, strict=True))
    needed: dict[str, Column] = {}
    for action, condition in conditions.items():
        for name in sorted(_read(action, condition).names):
            if name not in known:
                remedy = (
                    did_you_mean(name, known) or f"Use the patients' features, or {', '.join(_SITUATION)}."
                )
                raise _refusal(action, f"names '{name}', which is not a feature.", remedy)
            needed[name] = known[name]
    shape = np.broadcast_shapes((1,) * score.ndim, *(each.values.shape for each in needed.values()))
    kinds = tuple((name, each.categories) for name, each in needed.items() if each.categories is not None)
    few = len(kinds) == len(needed) > 0 and prod(len(each) + 1 for _, each in kinds) <= _MOST_TABULATED
    if few and not any(_read(*each).calls for each in conditions.items()):
        cell = tuple(each.values for each in needed.values())
        answers = [table[cell] for table in _tabulate(tuple(conditions.items()), kinds)]
    else:
        answers = _evaluate(conditions, needed, shape)
    holds = dict(zip(conditions, answers, strict=True))
    return np.stack([holds.get(name, np.ones(shape, dtype=bool)) for name in plan.actions], axis=-1)


@lru_cache(maxsize=64)
def _tabulate(
    conditions: tuple[tuple[str, str], ...], kinds: tuple[tuple[str, tuple[str, ...]], ...]
) -> list[Array]:
    """The answers for every combination of categories, each axis ending in NULL. A query takes a millisecond."""
    axes = np.ix_(*([*range(len(categories)), -1] for _, categories in kinds))
    columns = {name: Column(axis, categories) for (name, categories), axis in zip(kinds, axes, strict=True)}
    return _evaluate(dict(conditions), columns, np.broadcast_shapes(*(axis.shape for axis in axes)))


def _evaluate(conditions: dict[str, str], columns: dict[str, Column], shape: tuple[int, ...]) -> list[Array]:
    import duckdb
    import pyarrow as pa

    table = {"#": pa.nulls(int(np.prod(shape)))}
    for name, column in columns.items():
        values = np.broadcast_to(column.values, shape).ravel()
        if column.categories is None:
            table[name] = pa.array(values, mask=np.isnan(values))
        else:
            table[name] = pa.array(column.categories, pa.string()).take(pa.array(values, mask=values < 0))
    rows = _database().from_arrow(pa.table(table))
    answers: dict[str, Array] = {}
    for action, condition in conditions.items():
        if condition not in answers:
            try:
                answer = rows.select(f"({condition}\n) IS TRUE AS holds").fetchnumpy()["holds"]
                answers[condition] = np.asarray(answer).reshape(shape)
            except (duckdb.Error, ValueError) as error:
                # The database's own message may quote a patient's cell.
                raise _refusal(
                    action,
                    f"cannot be worked out ({type(error).__name__}).",
                    "Compare numbers with numbers, and categories with text in single quotes.",
                ) from None
    return [answers[condition] for condition in conditions.values()]


def check_rules(plan: Plan, features: Mapping[str, Column]) -> None:
    """Refuse a condition that cannot be worked out for these patients."""
    permitted(plan, features, np.zeros(1), np.zeros(1, dtype=int), np.full(1, NO_ACTION))
