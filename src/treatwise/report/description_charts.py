"""The charts of `describe`: the flow between lines of therapy, and survival curves."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from treatwise.evidence.description.pathways import OTHERS, Pathways, Step
from treatwise.evidence.description.survival import Curve
from treatwise.report.drawing import COLOURS, MUTED, as_percent, label_axes, legend, line_style, shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

_MOST_LINES = 4
_BAR = 0.05
"""Of the distance between two lines."""
_TALLEST, _TEXT_LINE, _GAP, _HEADING = 3.2, 0.14, 0.09, 0.35
"""Inches: the first line's bars together, a line of a label, the space between bars, and the headings."""
_CHARACTERS = 112


def _label(step: Step, lines: int) -> str:
    width = _CHARACTERS // lines
    return textwrap.fill(f"{shortened(step.treatment, 2 * width + 10)} ({step.patients:,})", width)


def _layout(pathways: Pathways) -> tuple[dict[Step, float], float, float]:
    """The top of each bar, the inches of a patient, and the height of the whole. Each label has room."""
    named = [each.line for each in pathways.steps if each.treatment != OTHERS]
    lines = min(max(named, default=1), _MOST_LINES)
    steps = [each for each in pathways.steps if each.line <= lines]
    scale = _TALLEST / sum(each.patients for each in steps if each.line == steps[0].line)
    tops, reached = {}, dict.fromkeys(range(1, lines + 1), 0.0)
    for step in steps:
        room = max(step.patients * scale, _TEXT_LINE * (1 + _label(step, lines).count("\n")))
        tops[step] = reached[step.line] + (room - step.patients * scale) / 2
        reached[step.line] += room + _GAP
    return tops, scale, max(reached.values())


def pathways_height(pathways: Pathways) -> float:
    return _layout(pathways)[2] + _HEADING + 0.15


def draw_pathways(pathways: Pathways, canvas: "Canvas") -> None:
    """A Sankey diagram, in which a treatment keeps its colour from line to line."""
    tops, scale, height = _layout(pathways)
    lines, axes = max(each.line for each in tops), canvas.add_subplot()
    by_size = sorted(tops, key=lambda each: -each.patients)
    names = dict.fromkeys(each.treatment for each in by_size if each.treatment != OTHERS)
    colours = dict(zip(names, COLOURS[:-1], strict=False))
    at = {(each.line, each.treatment): each for each in tops}
    moves = [
        (at[move.line, move.source], at[move.line + 1, move.target], move.patients * scale)
        for move in pathways.transitions
        if (move.line + 1, move.target) in at
    ]
    leaving, arriving, along = dict(tops), dict(tops), np.linspace(0, 1, 24)
    for source, target, width in sorted(moves, key=lambda each: (tops[each[0]], tops[each[1]])):
        edge = leaving[source] + (arriving[target] - leaving[source]) * along**2 * (3 - 2 * along)
        colour = colours.get(source.treatment, MUTED)
        axes.fill_between(
            source.line + _BAR + (1 - _BAR) * along, edge, edge + width, color=colour, alpha=0.2, linewidth=0
        )
        leaving[source] += width
        arriving[target] += width
    for step, top in tops.items():
        size = step.patients * scale
        axes.bar(step.line, size, _BAR, top, align="edge", color=colours.get(step.treatment, MUTED))
        axes.text(
            step.line + _BAR + 0.02,
            top + size / 2,
            _label(step, lines),
            va="center",
            size=8.5,
            linespacing=1.1,
        )
    for line in range(1, lines + 1):
        axes.text(line, -_HEADING / 2, f"Line {line}", va="center", weight="bold")
    axes.set(xlim=(1, lines + 1), ylim=(height, -_HEADING))
    axes.set_axis_off()


def draw_survival(curves: Sequence[Curve], unit: str, canvas: "Canvas") -> None:
    axes, drawn = canvas.add_subplot(), []
    for place, curve in enumerate(curves):
        points = [(each.time, each.alive.estimate, each.alive.low, each.alive.high) for each in curve.points]
        time, alive, low, high = np.array([(0, 1, 1, 1), *points]).T
        style = line_style(place)
        axes.fill_between(time, low, high, color=style["color"], alpha=0.12, linewidth=0)
        drawn += axes.plot(time, alive, clip_on=False, **style)
    axes.set(xlim=(0, None), ylim=(0, 1))
    label_axes(axes, f"{unit.capitalize()}s", "Alive")
    as_percent(axes.yaxis)
    if len(curves) > 1:
        legend(canvas, drawn, [each.group for each in curves])
