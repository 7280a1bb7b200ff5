"""A folder of results: written whole or not at all, with nothing left over from an earlier run."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from treatwise.atomic import replacing
from treatwise.errors import TreatwiseError
from treatwise.report.document import Section
from treatwise.report.spreadsheets import write_table

Writer = Callable[[Path], object]

_OURS = re.compile(r"(predictions|forecasts|tables/[a-z0-9-]+)\.csv")


def as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """Plain lists, dictionaries and numbers, with null for whatever is not finite."""
    return dict(json.loads(to_json(values, inf_nan_mode="null", fallback=lambda number: number.item())))


def write_folder(
    folder: Path,
    page: str,
    results: Mapping[str, Any],
    sections: Sequence[Section],
    rows: Mapping[str, Writer],
) -> Path:
    """Write report.html, results.json, the sections' tables and the files of `rows`. Return the page's path.

    No file takes its place until all are written. Then those that only the last run listed are removed.
    """
    writers: dict[str, Writer] = {**rows, "report.html": partial(_write_text, page)}
    for section in sections:
        for key, table in section.tables.items():
            writers[f"tables/{re.sub('[^a-z0-9]+', '-', key.lower())}.csv"] = partial(write_table, table)
    stale = [
        name
        for name in earlier_results(folder).get("files", ())
        if _OURS.fullmatch(str(name)) and name not in writers
    ]
    listing = json.dumps({**results, "files": sorted(writers)}, indent=1, allow_nan=False)
    writers = {"results.json": partial(_write_text, listing), **writers}
    with ExitStack() as pending:
        for name, write in writers.items():
            write(pending.enter_context(replacing(folder / name)))
    for name in stale:
        try:
            (folder / name).unlink(missing_ok=True)
        except OSError as error:
            problem = f"is left from an earlier run and cannot be removed ({error.strerror})."
            raise TreatwiseError(
                problem, "Close or delete it: the new results are written.", folder / name
            ) from error
    return folder / "report.html"


def _write_text(text: str, path: Path) -> None:
    path.write_text(text, encoding="utf-8")


def earlier_results(folder: Path) -> dict[str, Any]:
    """The results.json that treatwise wrote in `folder`, or nothing if there is none."""
    try:
        results = json.loads((folder / "results.json").read_bytes())
    except (OSError, ValueError):
        return {}
    return (
        results
        if isinstance(results, dict) and "treatwise" in results and isinstance(results.get("files"), list)
        else {}
    )
