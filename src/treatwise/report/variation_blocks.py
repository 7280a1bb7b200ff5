"""The report's part on where practice differs: funnel plots, and the units that stand out."""

import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from treatwise.evidence.practice.results import LabelVariation, UnitUse, Variation
from treatwise.evidence.practice.variation import ALPHA
from treatwise.report.document import Block, Cell, Column, Figure, Table, Text
from treatwise.report.drawing import COLOURS, FAINT, MUTED, grid, label_axes, panels, shortened
from treatwise.report.wording import FEW, counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

_MOST_PLOTS, _MOST_NAMED = 6, 4
_WIDENED = (
    " They are not all alike: use varies among them by more than chance. The limits are widened for that, so a "
    "level is flagged only if it is unusual even among these."
)
_COLUMNS = (
    Column("Label"),
    Column("Level"),
    Column("Observed"),
    Column("Expected", ",.1f"),
    Column("Ratio", ".2f"),
    Column("Lower limit", ",.1f"),
    Column("Upper limit", ",.1f"),
    Column("Use is"),
)


def variation_blocks(variation: Sequence[Variation]) -> Iterator[Block]:
    if variation:
        yield Text(
            "How often each label was chosen, against how often like patients were given it, by a model that knew "
            "neither these patients nor where they were treated. A difference is no fault: patients may differ in "
            "what was not recorded, and places in how they record."
        )
    for place, each in enumerate(variation):
        flagged = {unit.level for label in each.labels for unit in label.units if unit.flag}
        yield Text(
            f"Of {each.compared:,} levels that are large enough to compare, {len(flagged) or 'none'} "
            f"stand{'s' * (len(flagged) < 2)} out in any of {len(each.labels):,} labels. Were all alike, the chance "
            f"of any flag would be {ALPHA:.0%} at most.{_WIDENED * any(label.spread for label in each.labels)}",
            f"By {each.variable}",
        )
        rows = [_row(label, unit) for label in each.labels for unit in label.units]
        every = Table(f"variation-{place + 1}-all", f"Use by {each.variable}", _COLUMNS, rows)
        note = f"Counts are of decisions. One that concerns {FEW} patients, or would reveal one that does, is withheld."
        outliers = [row for row in rows if row[-1]]
        yield Table(
            f"variation-{place + 1}", "Use beyond the limits", _COLUMNS, outliers, note, True, data=every
        )
        if plotted := sorted(filter(_shown, each.labels), key=_interest, reverse=True)[:_MOST_PLOTS]:
            note = (
                "Each point is a level, and the bar behind it runs between its limits. Triangles are beyond them. "
                "Levels whose counts are withheld have a bar and no point. Labels with flags come first, then the "
                "commonest."
            )
            draw = partial(_draw_funnels, plotted)
            yield Figure(f"Funnel plots by {each.variable}", draw, 2.8 * grid(len(plotted))[0], note)


def _row(label: LabelVariation, unit: UnitUse) -> list[Cell]:
    ratio = None if unit.observed is None else unit.observed / unit.expected
    return [
        label.label,
        unit.level,
        counted(unit.observed),
        unit.expected,
        ratio,
        unit.low,
        unit.high,
        unit.flag or "",
    ]


def _shown(label: LabelVariation) -> list[UnitUse]:
    return [unit for unit in label.units if unit.observed is not None]


def _interest(label: LabelVariation) -> tuple[bool, float]:
    return any(unit.flag for unit in _shown(label)), sum(unit.expected for unit in label.units)


def _draw_funnels(labels: Sequence[LabelVariation], canvas: "Canvas") -> None:
    for axes, label in zip(panels(canvas, len(labels)), labels, strict=True):
        limits = [
            (unit.expected, unit.low / unit.expected, unit.high / unit.expected) for unit in label.units
        ]
        axes.vlines(*zip(*limits, strict=True), color=FAINT, linewidth=3.5)
        axes.axhline(1, color=MUTED, linewidth=0.7, linestyle="--")
        points = [(unit.expected, (unit.observed or 0) / unit.expected, unit) for unit in _shown(label)]
        named = [unit for _, _, unit in points if unit.flag][:_MOST_NAMED]
        right = 1.1 * max(unit.expected for unit in label.units)
        for expected, ratio, unit in points:
            marker = {"higher": "^", "lower": "v", None: "o"}[unit.flag]
            colour, size = (COLOURS[1], 6.5) if unit.flag else (COLOURS[0], 3.5)
            axes.plot(expected, ratio, marker, color=colour, markersize=size, clip_on=False)
            if unit in named:
                offset, side = ((5, 3), "left") if expected < right / 2 else ((-5, 3), "right")
                axes.annotate(
                    shortened(unit.level, 16), (expected, ratio), offset, textcoords="offset points", ha=side
                )
        axes.set(xlim=(0, right), ylim=(0, max(2.5, 1.2 * max(ratio for _, ratio, _ in points))))
        title = textwrap.fill(shortened(label.label.replace("/", ": "), 56), 30)
        label_axes(axes, "Expected", "Observed ÷ expected", title)
