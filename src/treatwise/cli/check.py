"""`treatwise check`."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from treatwise.checking import Check

WIDTH = 100


def check(
    study: Annotated[Path, typer.Argument(help="The study file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
) -> None:
    """Say what was read, what was set aside and why, and what looks like later knowledge."""
    from treatwise import checking
    from treatwise.study import load_study

    result = checking.check(load_study(study))
    if as_json:
        typer.echo(json.dumps(asdict(result), indent=2))
    else:
        typer.echo("\n".join((*_summary(result), *_rows(result), *_doubts(result))))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _summary(result: "Check") -> Iterator[str]:
    yield result.name
    labels = f", with {_count(result.labels, 'label')}" if result.labels else ""
    yield (
        f"{_count(result.patients, 'patient')}; {_count(result.decisions, 'decision')} for "
        f"{result.patients_with_decisions:,} of them{labels}. Times are {result.time}."
    )
    if result.labels and result.plan_decisions is not None:
        yield f"{result.plan_decisions:,} treated visits for the plan."
    if result.features:
        features = ", ".join(f"{name} ({kind})" for name, kind in result.features.items())
        yield textwrap.fill(f"Features: {features}.", WIDTH, subsequent_indent="  ")


def _rows(result: "Check") -> Iterator[str]:
    accounts = {each.source: f"{each.read:>12,}{each.used:>12,}" for each in result.sources}
    names = dict.fromkeys([*accounts, *(each.source for each in result.set_aside)])
    width = max(map(len, ["Source", *names]))
    yield f"\n{'Source':<{width}}{'Rows read':>12}{'Used':>12}  Set aside"
    for name in names:
        start = f"{name:<{width}}{accounts.get(name, ''):>24}"
        reasons = [f"  {each.rows:,} {each.reason}" for each in result.set_aside if each.source == name]
        yield start + f"\n{' ' * len(start)}".join(reasons)


def _doubts(result: "Check") -> Iterator[str]:
    if result.findings:
        yield ""
    for finding in sorted(result.findings, key=lambda each: each.severity == "note"):
        yield textwrap.fill(f"{finding.severity.title()}: {finding.message}", WIDTH, subsequent_indent="  ")
    for (source, column), pairs in groupby(result.synonyms, lambda each: (each.source, each.column)):
        yield f"\nNear-identical spellings in '{column}' of '{source}'. Possible `synonyms`:"
        for pair in pairs:
            yield "  " + " = ".join(
                json.dumps(text, ensure_ascii=False) for text in (pair.spelling, pair.meaning)
            )
