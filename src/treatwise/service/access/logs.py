"""The access log: who saw which patient. It holds no clinical value, query, body or token."""

import json
import logging
import traceback
from collections.abc import Iterable
from pathlib import Path

from treatwise.service.store import stamp

_log = logging.getLogger("treatwise.service.access")


def log_access(
    caller: str | None, address: str, method: str, route: str, status: int, patients: Iterable[str]
) -> None:
    """One line of JSON, so that no name or id can forge another."""
    said = {"time": stamp(), "caller": caller, "address": address, "method": method, "route": route}
    _log.info(json.dumps({**said, "status": status, "patients": list(dict.fromkeys(patients))}))


def describe_failure(error: BaseException) -> str:
    """An error's type and where it arose. Its message may quote a patient's value."""
    frames = traceback.extract_tb(error.__traceback__)[-8:]
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    return f"{type(error).__name__} at {places}"
