"""Finished folds kept on disk, so that an interrupted evaluation takes up where it stopped."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

import joblib
from pydantic_core import PydanticSerializationError

from treatwise.errors import TreatwiseError
from treatwise.model.storage.file import Stored, read_model_file, write_model_file
from treatwise.parallel import run_all, run_each

T = TypeVar("T")
R = TypeVar("R")

_folder: ContextVar[Path | None] = ContextVar("folder", default=None)


@contextmanager
def resuming(folder: Path | str | None, *inputs: object) -> Iterator[None]:
    """Keep finished folds under `folder` until the block completes. They serve only the same `inputs`."""
    kept = Path(folder, f".unfinished-{joblib.hash(inputs)}") if folder else None
    token = _folder.set(kept)
    try:
        yield
    finally:
        _folder.reset(token)
    for earlier in Path(folder).glob(".unfinished-*") if folder else ():
        shutil.rmtree(earlier, ignore_errors=True)


def run_folds(
    stage: str, stored: Stored[R], job: Callable[[T], R], items: Sequence[T], description: str
) -> list[R]:
    """As `run_all`, but for the results that an earlier try at this `stage` left."""
    folder = _folder.get()
    if folder is None:
        return run_all(job, items, description, portable=True)
    done: dict[int, R] = {}
    for place in range(len(items)):
        with suppress(TreatwiseError):
            done[place] = read_model_file(folder / f"{stage}-{place}", stored)[0]
    left = [place for place in range(len(items)) if place not in done]
    results = run_each(job, [items[place] for place in left], description, portable=True)
    for place, result in zip(left, results, strict=True):
        done[place] = result
        with suppress(PydanticSerializationError):  # a plan with a classifier that only pickle could keep
            write_model_file(folder / f"{stage}-{place}", result, stored)
    return [done[place] for place in range(len(items))]
