"""`treatwise init`."""

from pathlib import Path
from typing import Annotated

import typer


def init(
    path: Annotated[str, typer.Argument(help="A folder, an export, a file or a database URL.")],
    out: Annotated[
        Path | None, typer.Option(help="The study file to write. By default it is printed.")
    ] = None,
) -> None:
    """Draft a commented study file from a folder or export."""
    from treatwise.atomic import write_atomically
    from treatwise.errors import TreatwiseError
    from treatwise.records.drafting.draft import draft_study

    if out and out.exists():
        raise TreatwiseError("already exists.", "Choose another name, or delete it first.", out)
    draft = draft_study(path, out.absolute().parent if out else Path.cwd())
    if out:
        write_atomically(out, draft.text)
        typer.echo(f"Wrote {out}. Read its comments, then run: treatwise check {out}", err=True)
    else:
        typer.echo(draft.text, nl=False)
    if draft.fault:
        raise TreatwiseError(f"The draft needs your help. {draft.fault}")
