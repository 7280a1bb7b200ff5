"""`treatwise serve`."""

from pathlib import Path
from typing import Annotated

import typer

from treatwise.cli.shell import ModelFile, StudyFile

ServiceDatabase = Annotated[
    str | None, typer.Option(help="Add the scores and decisions in this database of `treatwise serve`.")
]


def serve(
    model: ModelFile,
    study: StudyFile,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Any but loopback needs authentication and TLS.")] = "127.0.0.1",
    config: Annotated[Path | None, typer.Option(help="A TOML file of users, TLS and CDS clients.")] = None,
    database: Annotated[
        str | None, typer.Option(help="A SQLite file or PostgreSQL URL. By default, MODEL.service.sqlite.")
    ] = None,
) -> None:
    """Start the clinician's page, the API and CDS Hooks."""
    from treatwise.service import serving

    serving.serve(model, study, port, host=host, config=config, database=database)
