"""The facts behind a prediction, in words that a clinician can check against the record."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.features import history
from treatwise.practice.features.inputs import Input, Inputs, columns_by_fact
from treatwise.practice.predictor import Predictor
from treatwise.records.clock import Clock

_FACTS_PER_LABEL = 4
_LABELS = 4
_SMALLEST_EFFECT = 0.01


@dataclass(frozen=True)
class Reason:
    """`effect` is how much likelier `label` is than it would be were `fact` as it is for typical patients."""

    label: str
    fact: str
    value: str
    effect: float


def find_reasons(
    predictor: Predictor,
    row: Inputs,
    probabilities: Annotated[Array, "label"],
    given: int | None,
    clock: Clock,
) -> tuple[Reason, ...]:
    """Explain the leading cluster, and the leading value of its likeliest features."""
    moved = predictor.effects(row, given)
    reasons, places = [], columns_by_fact(row.columns)
    for label in _leading_labels(predictor, probabilities):
        strongest = sorted(moved, key=lambda fact: -abs(moved[fact][label]))[:_FACTS_PER_LABEL]
        reasons += [
            Reason(
                predictor.hierarchy.labels[label],
                fact,
                spell(row.columns, row.values[0], places[fact], clock),
                round(effect, 4),
            )
            for fact in strongest
            if abs(effect := float(moved[fact][label])) >= _SMALLEST_EFFECT
        ]
    return tuple(reasons)


def _leading_labels(predictor: Predictor, probabilities: Array) -> list[int]:
    hierarchy = predictor.hierarchy
    cluster = np.argmax(probabilities[hierarchy.is_cluster])
    leading: dict[int, int] = {0: int(cluster)}
    for label in np.argsort(-probabilities, kind="stable"):
        if hierarchy.cluster_of[label] == cluster:
            leading.setdefault(hierarchy.group_of[label], int(label))
    return list(leading.values())[:_LABELS]


def spell(inputs: tuple[Input, ...], row: Annotated[Array, "input"], places: Array, clock: Clock) -> str:
    """The `places` of a row that hold one fact, as a phrase."""
    columns = [inputs[place] for place in places]
    cells = {
        each.name: each.origin + each.unit * cell
        for each, cell in zip(columns, row[places].tolist(), strict=True)
    }
    unit = "day" if clock.dated else clock.unit
    if categories := [column.name for column in columns if column.categorical]:
        held = next((name for name in categories if cells[name] == 1), "none of the usual values")
        return held or "not recorded"
    if history.COUNT in cells:
        if not (count := cells[history.COUNT]):
            return "never recorded"
        value = f"{_number(cells[history.VALUE])}, " if history.VALUE in cells else ""
        times = "once" if count == 1 else f"{count:,.0f} times, last"
        return f"{value}recorded {times} {_duration(cells[history.SINCE], unit)} before"
    name, cell = next(iter(cells.items()))
    if np.isnan(cell):
        return "none" if name in history.DURATIONS else "not recorded"
    if name == history.CALENDAR and clock.dated:
        return str(clock.spell(np.floor(cell)))
    return _duration(cell, unit) if name in history.DURATIONS else _number(cell)


def _number(value: float) -> str:
    """Four digits, or as many as spare a clinician an exponent. A year keeps its form."""
    return f"{value:,.0f}" if abs(value) >= 9999.5 else f"{value:.4g}"


def _duration(length: float, unit: str) -> str:
    return f"{round(length, 2):,g} {unit}{'s' * (length != 1)}"
