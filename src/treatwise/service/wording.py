"""Words that the page and the cards share."""

from treatwise.model.recommendation import Recommendation
from treatwise.practice.hierarchy import Hierarchy
from treatwise.records.clock import Clock
from treatwise.report.wording import spelled
from treatwise.service.served import Served

EVIDENCE = {
    "better": "Overall, the plan is shown to beat usual care",
    "not shown": "The plan's benefit over usual care is not shown",
    "worse": "The plan did worse than usual care, so this advice is usual care",
}


def evidence_detail(served: Served) -> str:
    verdict = served.model.card.verdict
    if verdict is None:
        return "This plan has not been judged on held-out patients."
    return "The plan has changed since it was judged. The earlier finding: " * verdict.stale + verdict.reason


def when(clock: Clock, time: object) -> str:
    """A spelled time, as in "2024-03-31" or "week 3"."""
    return str(time).replace("T", " ") if clock.dated else f"{clock.unit} {time}"


def amount(value: float, currency: str) -> str:
    return f"{spelled(value, ',.0f' if abs(value) >= 10 else '.2f')} {currency}".rstrip()


def doubts(recommendation: Recommendation) -> list[str]:
    """What the model lacked, or has too seldom seen."""
    named = (("Not recorded", recommendation.missing), ("Unfamiliar to the model", recommendation.unfamiliar))
    return [*recommendation.cautions, *(f"{heading}: {'; '.join(each)}." for heading, each in named if each)]


def label_names(hierarchy: Hierarchy) -> dict[str, str]:
    """Each label in words. Where there is only one choice to make, its values alone are named."""
    labels = dict(zip(hierarchy.labels, hierarchy.paths, strict=True))
    if len(hierarchy.clusters) == 1 and len(hierarchy.clusters[0].features) == 1:
        return {label: path[2] for label, path in labels.items() if path[1:]}
    return {
        label: f"{path[0]}, {path[1].replace('_', ' ')} {path[2]}" if path[1:] else path[0]
        for label, path in labels.items()
    }
