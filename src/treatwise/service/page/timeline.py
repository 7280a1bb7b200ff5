"""A patient's record, as rows to read and as lanes to draw."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from treatwise.records.records import Records
from treatwise.service.page.charts import Scale

MOST_MOMENTS = 60
_MOST_FACTS = 12


@dataclass(frozen=True)
class Moment:
    """What each source says at one time."""

    time: float
    score: str
    said: dict[str, str]


def moments(records: Records) -> tuple[list[Moment], int]:
    """The latest moments of one patient, newest first, and how many earlier ones there are."""
    times = np.unique(records.events.time)
    events = records.events.take(np.isin(records.events.time, times[-MOST_MOMENTS:]))
    rows = zip(events.time.tolist(), events.code.tolist(), events.value.tolist(), strict=True)
    found = []
    for time, own in groupby(rows, lambda row: row[0]):
        facts: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for _, place, value in own:
            code, source = records.codes[place], facts[records.codes[place].source]
            if code.kind == "number":
                source[code.category or code.column].append(f"{value:g}")
            elif code.kind == "category":
                source[code.column].append(code.category)
        scores = ", ".join(facts["outcome"]["score"])
        del facts["outcome"]
        said = {source: _joined(source, each) for source, each in facts.items() if each or source != "plan"}
        found.append(Moment(time, scores, said))
    return found[::-1], max(len(times) - MOST_MOMENTS, 0)


def lanes(records: Records, span: Scale) -> dict[tuple[str, bool], list[float]]:
    """For each source, and whether it is a therapy: where on `span` its rows are drawn."""
    return {
        (code.source, code.role == "therapy"): sorted({round(span(time), 1) for time in times.tolist()})
        for place, code in enumerate(records.codes)
        if code.kind == "row" and len(times := records.events.time[records.events.code == place])
    }


def _joined(source: str, facts: dict[str, list[str]]) -> str:
    named = [
        f"{column.replace('_', ' ')}: " * ((source, column) != ("plan", "treatment")) + _some(values, ", ")
        for column, values in facts.items()
    ]
    return _some(named, " · ")


def _some(facts: list[str], between: str) -> str:
    distinct = list(dict.fromkeys(facts))
    more = len(distinct) - _MOST_FACTS
    return between.join(distinct[:_MOST_FACTS]) + f" and {more} more" * (more > 0)
