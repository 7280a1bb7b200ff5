"""Words that the page and the cards share."""

from treatwise.practice.hierarchy import Hierarchy
from treatwise.records.clock import Clock
from treatwise.report.wording import spelled
from treatwise.service.messages import Answer


def when(clock: Clock, time: object) -> str:
    """A spelled time, as in "2024-03-31" or "week 3"."""
    return str(time).replace("T", " ") if clock.dated else f"{clock.unit} {time}"


def amount(value: float, currency: str) -> str:
    return f"{spelled(value, ',.0f' if abs(value) >= 10 else '.2f')} {currency}".rstrip()


def doubts(answer: Answer) -> list[str]:
    """What the model lacked or has too seldom seen, and what reading the history left out."""
    advice = answer.recommendation
    named = (("Not recorded", advice.missing), ("Unfamiliar to the model", advice.unfamiliar))
    return [
        *advice.cautions,
        *(f"{heading}: {'; '.join(each)}." for heading, each in named if each),
        *(each.message for each in answer.findings if each.severity == "warning"),
    ]


def label_names(hierarchy: Hierarchy) -> dict[str, str]:
    """Each label in words. Where there is only one choice to make, its values alone are named."""
    labels = dict(zip(hierarchy.labels, hierarchy.paths, strict=True))
    if len(hierarchy.clusters) == 1 and len(hierarchy.clusters[0].features) == 1:
        return {label: path[2] for label, path in labels.items() if path[1:]}
    return {
        label: f"{path[0]}, {path[1].replace('_', ' ')} {path[2]}" if path[1:] else path[0]
        for label, path in labels.items()
    }
