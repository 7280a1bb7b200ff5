"""`treatwise check`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

import treatwise
from treatwise.cli.shell import StudyFile


def check(
    study: StudyFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
) -> None:
    """Say what was read, what was set aside and why, and what looks like later knowledge."""
    result = treatwise.check(study)
    typer.echo(json.dumps(asdict(result), indent=2) if as_json else repr(result))
