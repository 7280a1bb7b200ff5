"""From exposures to lines of therapy, by the rules of OHDSI's TreatmentPatterns and one for missing ends."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np

from treatwise.arrays import Array
from treatwise.practice.pathways.exposures import Exposures
from treatwise.records.clock import Clock
from treatwise.study.pathways import PathwaySettings

USUAL_SPAN = 30
"""Days: TreatmentPatterns' default for each of its three windows."""


@dataclass(frozen=True)
class Rules:
    """`PathwaySettings`, with every span settled."""

    min_era_duration: float = 0
    era_collapse_size: float = USUAL_SPAN
    combination_window: float = USUAL_SPAN
    min_post_combination_duration: float = USUAL_SPAN
    filter_treatments: str = "changes"
    max_path_length: int = 5

    @classmethod
    def of(cls, settings: PathwaySettings, clock: Clock, combining: bool = True) -> "Rules":
        """Spans left unsaid are 0 unless time counts in days or longer, and for treatments that are never combined."""
        days = clock.days_a_unit or 0
        usual = USUAL_SPAN / days if days >= 1 and combining else 0
        settled: dict[str, Any] = {key: usual if value is None else value for key, value in settings}
        return cls(**settled)


class Span(NamedTuple):
    """An era of one treatment, or a line of one or more. `end` is infinite while nothing has ended it."""

    start: float
    end: float
    treatments: frozenset[int]


def find_lines(exposures: Exposures, rules: Rules) -> Iterator[tuple[int, list[Span]]]:
    """Each treated patient, with all their lines in order."""
    edges: Annotated[Array, "treated+1"] = np.flatnonzero(np.diff(exposures.patient, prepend=-1, append=-1))
    columns = [each.tolist() for each in (exposures.start, exposures.end, exposures.treatment)]
    for first, last in pairwise(edges.tolist()):
        given = list(zip(*(column[first:last] for column in columns), strict=True))
        if lines := lines_of(given, rules):
            yield int(exposures.patient[first]), lines


def lines_of(given: Sequence[tuple[float, float, int]], rules: Rules) -> list[Span]:
    """One patient's lines, from their exposures as (start, end or NaN, treatment) in order of start."""
    kept = [each for each in given if not each[1] - each[0] < rules.min_era_duration]
    eras = _switched(_collapsed(_ended(kept, rules.combination_window), rules.era_collapse_size), rules)
    lines = [line for run in _overlapping(eras) for line in _pieces(run, rules.min_post_combination_duration)]
    if rules.filter_treatments == "all":
        return lines
    runs = (list(run) for _, run in groupby(lines, lambda line: line.treatments))
    changes = [run[0]._replace(end=run[-1].end) for run in runs]
    if rules.filter_treatments == "changes":
        return changes
    return sorted({line.treatments: line for line in reversed(changes)}.values(), key=lambda line: line.start)


def _ended(given: Sequence[tuple[float, float, int]], window: float) -> Iterator[Span]:
    """An exposure with no end lasts until another treatment starts, more than `window` after it."""
    starts = [start for start, _, _ in given]
    for start, end, treatment in given:
        if math.isnan(end):
            later = (given[place] for place in range(bisect_right(starts, start + window), len(given)))
            end = next((time for time, _, other in later if other != treatment), math.inf)
        yield Span(start, end, frozenset([treatment]))


def _collapsed(exposures: Iterator[Span], gap: float) -> list[Span]:
    eras: list[Span] = []
    latest: dict[frozenset[int], int] = {}
    for each in exposures:
        place = latest.get(each.treatments)
        if place is not None and each.start - eras[place].end <= gap:
            eras[place] = eras[place]._replace(end=max(eras[place].end, each.end))
        else:
            latest[each.treatments] = len(eras)
            eras.append(each)
    return eras


def _switched(eras: list[Span], rules: Rules) -> list[Span]:
    """An era ends where a later one starts that outlasts it, if they overlap by less than the window."""

    def end(era: Span) -> float:
        brief = (
            other.start
            for other in eras
            if era.start < other.start < era.end < other.end
            and era.end - other.start < rules.combination_window
        )
        return min(brief, default=era.end)

    return sorted((era._replace(end=end(era)) for era in eras), key=lambda era: era[:2])


def _overlapping(eras: list[Span]) -> Iterator[list[Span]]:
    """Runs of eras that are joined by overlaps. Those that start together overlap, however short."""
    run: list[Span] = []
    reach = -math.inf
    for era in eras:
        if run and era.start >= reach and era.start > run[-1].start:
            yield run
            run = []
        run.append(era)
        reach = max(reach, era.end)
    if run:
        yield run


def _pieces(run: list[Span], shortest: float) -> list[Span]:
    """The run cut wherever an era starts or ends, less the short pieces; or whole, if all of them are short."""
    cuts = sorted({time for era in run for time in era[:2]})
    pieces = [
        Span(start, end, frozenset().union(*(era.treatments for era in run if era.start <= start < era.end)))
        for start, end in pairwise(cuts)
        if end - start >= shortest
    ]
    return pieces or [Span(cuts[0], cuts[-1], frozenset().union(*(era.treatments for era in run)))]
