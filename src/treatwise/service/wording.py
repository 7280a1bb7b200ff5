"""Words that the page and the cards share."""

from treatwise.model.recommendation import Recommendation
from treatwise.practice.hierarchy import Hierarchy
from treatwise.records.clock import Clock
from treatwise.report.wording import spelled
from treatwise.service.messages import REASONS, Answer
from treatwise.service.served import Served
from treatwise.service.visits.journal import DECISION, Entry, Journal


def when(clock: Clock, time: object) -> str:
    """A spelled time, as in "2024-03-31" or "week 3"."""
    return str(time).replace("T", " ") if clock.dated else f"{clock.unit} {time}"


def words(name: str) -> str:
    """A column's or a section's name, as it is read aloud."""
    return name.replace("_", " ")


def readable(fact: str) -> str:
    """A fact's name, such as `metastasis/organ/liver`, in words. A category stays as it was written."""
    source, *rest = fact.split("/", 2)
    if not rest:
        return words(source)
    return f"{words(source)} ({' '.join([words(rest[0]), *rest[1:]])})"


def amount(value: float, currency: str) -> str:
    return f"{spelled(value, ',.0f' if abs(value) >= 10 else '.2f')} {currency}".rstrip()


def is_firm(advice: Recommendation) -> bool:
    """Whether the plan is shown to be better, by evidence that is neither fragile nor out of date."""
    evidence = advice.evidence
    return bool(evidence and evidence.verdict == "better" and not evidence.fragile and not evidence.stale)


def override_of(clock: Clock, entry: Entry) -> str:
    """An override, as a reminder for whoever is advised the same again."""
    said = entry.response
    assert said is not None
    reason = REASONS.get(said.reason or "", said.reason or "no reason given")
    then = when(clock, clock.spell(entry.happened(clock)))
    return f"On {then}, {said.author} overrode {said.advised}: {reason[:1].lower()}{reason[1:]}."


def doubts(answer: Answer) -> list[str]:
    """What the model lacked or has too seldom seen, and what reading the history left out."""
    advice = answer.recommendation
    unfamiliar = [
        words(name) + colon + value if colon and "/" not in name else readable(each)
        for each in advice.unfamiliar
        for name, colon, value in [each.partition(": ")]
    ]
    named = (("Not recorded", list(map(words, advice.missing))), ("Unfamiliar to the model", unfamiliar))
    return [
        *advice.cautions,
        *(f"{heading}: {'; '.join(each)}." for heading, each in named if each),
        *(each.message for each in answer.findings if each.severity == "warning"),
    ]


def unrecorded(served: Served, journal: Journal) -> list[str]:
    """A caution if the last decision was an override that the plan's records have no way to express."""
    clock = served.model.schema.clock
    last = max(journal.of_kind(DECISION), key=lambda entry: entry.happened(clock), default=None)
    if not (served.plan and last and last.response) or last.rows or last.response.chosen:
        return []
    then = when(clock, clock.spell(last.happened(clock)))
    return [
        f"None of the plan's treatments was given on {then}. "
        "The plan cannot see that, and may take the one before to continue."
    ]


def label_names(hierarchy: Hierarchy) -> dict[str, str]:
    """Each label in words. Where there is only one choice to make, its values alone are named."""
    labels = dict(zip(hierarchy.labels, hierarchy.paths, strict=True))
    if len(hierarchy.clusters) == 1 and len(hierarchy.clusters[0].features) == 1:
        return {label: path[2] for label, path in labels.items() if path[1:]}
    return {
        label: f"{words(path[0])}, {words(path[1])} {path[2]}" if path[1:] else words(path[0])
        for label, path in labels.items()
    }
