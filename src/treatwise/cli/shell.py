"""Arguments and messages that several commands share."""

import errno
import os
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from treatwise.errors import TreatwiseError
from treatwise.findings import Finding

StudyFile = Annotated[Path, typer.Argument(help="The study file.")]
ModelFile = Annotated[Path, typer.Argument(help="A model file, from `treatwise fit`.")]
Cluster = Annotated[str | None, typer.Option(help="The address of a Dask scheduler to do the work.")]
Seed = Annotated[int, typer.Option(help="Fixes every random choice.")]


def _require_writable(folder: Path) -> None:
    """Refuse, before any long work, a folder that can be neither written in nor made."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise TreatwiseError("is not a folder that can be written in.", "Choose another --out.", file=nearest)


def _folder(path: Path) -> Path:
    _require_writable(path)
    return path


ReportFolder = Annotated[
    Path, typer.Option(help="The folder for report.html and its files.", callback=_folder)
]


def warn(findings: Iterable[Finding]) -> None:
    """Print the warnings among `findings` on standard error."""
    for finding in dict.fromkeys(findings):
        if finding.severity == "warning":
            typer.echo(textwrap.fill(f"Warning: {finding.message}", 100, subsequent_indent="  "), err=True)


@contextmanager
def printing() -> Iterator[None]:
    """Turn a full disk behind standard output into a message."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        with suppress(OSError):  # or Python would try again as it ends, and complain
            sys.stdout.close()
        raise TreatwiseError(
            f"The output is incomplete: {error.strerror}.", "Send it to a disk with room."
        ) from error


def require_model_path(path: Path) -> None:
    """Refuse, before any long work, to write a model over something that is not one."""
    from treatwise.model.storage.file import is_model_file

    _require_writable(path.parent)
    if path.exists() and (path.is_dir() or path.stat().st_size) and not is_model_file(path):
        raise TreatwiseError(
            "this exists, and is not a model file.", "Choose another path, or remove it.", file=path
        )
