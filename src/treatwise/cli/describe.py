"""`treatwise describe`."""

import typer

import treatwise
from treatwise.cli.shell import ReportFolder, StudyFile


def describe(study: StudyFile, out: ReportFolder) -> None:
    """Describe the patients, their treatment pathways and their survival. No model is fitted."""
    description = treatwise.describe(study)
    typer.echo(f"{description}\n\nReport: {description.write(out)}")
