"""A model and a study's records, ready to answer; and replacing them when their files change."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np

from treatwise.errors import TreatwiseError
from treatwise.model.model import Model, load_model, timestamp
from treatwise.practice.precedents import Precedents
from treatwise.records.formats.files import SQLITE, files_in, kind_of
from treatwise.records.records import Records
from treatwise.records.sources import is_database
from treatwise.service.access.logs import describe_failure
from treatwise.service.histories import read_rows
from treatwise.service.worklist import Worklist
from treatwise.study import Study, load_study
from treatwise.study.plan import Plan

SECONDS_BETWEEN_LOOKS = 1.0
SECONDS_BETWEEN_DATABASE_READS = 600

_log = logging.getLogger("treatwise.service")


@dataclass(frozen=True, eq=False, repr=False)
class Served:
    """All that an answer rests on. A request keeps the one it began with, whatever is swapped in meanwhile."""

    model: Model
    study: Study
    records: Records
    precedents: Precedents
    worklist: Worklist
    read: str

    @classmethod
    def of(cls, model: Model, study: Study) -> "Served":
        """It has answered once by the time it is returned, so no caller waits for an import or a cache."""
        if model.planner and not (study.plan and study.outcome):
            raise TreatwiseError(
                "The model has a plan, and this study has none.", "Serve it with its own study."
            )
        records = model.read(study)
        served = cls(model, study, records, model.precedents(records), Worklist(model, records), timestamp())
        for some in (
            records.take(np.arange(len(records))[:1]),
            read_rows(study, model.schema, [("new", {})]),
        ):
            model.recommend(some, explain=served.precedents)
        _log.info("Model %s is ready, with %s patients.", model.version, f"{len(records):,}")
        return served

    @property
    def plan(self) -> Plan | None:
        return self.model.planner.objective.plan if self.model.planner else None

    @property
    def evidence(self) -> str | None:
        """The plan's verdict as it may be acted on: a `better` that is out of date is "not shown"."""
        verdict = self.model.card.verdict
        if self.plan is None:
            return None
        return (
            "not shown"
            if verdict is None or (verdict.stale and verdict.verdict == "better")
            else verdict.verdict
        )


class Watcher:
    """Keeps `served` current. If a new model or study cannot be loaded, the old stays and is `stale`."""

    def __init__(self, model: Path, study: Path) -> None:
        self._model, self._study = model, study
        self._loaded = self._seen = self._state(load_study(study))
        self.served = self._load()
        self.stale = False

    def watch(self, stop: threading.Event, swapping: Callable[[Served, Served], None]) -> None:
        while not stop.wait(SECONDS_BETWEEN_LOOKS):
            self.look(swapping)

    def look(self, swapping: Callable[[Served, Served], None]) -> None:
        """Reload once the files have changed and then kept still, so that none is read half written."""
        try:
            earlier, self._seen = self._seen, self._state(self.served.study)
            if self._seen != earlier or self._seen == self._loaded:
                return
            self._loaded, new = self._seen, self._load()
            swapping(self.served, new)
            self.served, self.stale = new, False
        except Exception as error:
            self.stale = True
            _log.error(
                "The new files are not in use; `treatwise recommend` on them says why. %s",
                describe_failure(error),
            )

    def _load(self) -> Served:
        return Served.of(load_model(self._model), load_study(self._study))

    def _state(self, study: Study) -> tuple[object, ...]:
        sources = {study.completed(section).source or "" for section in study.sections.values()} - {""}
        places = [
            self._study,
            *(study.folder / source for source in sorted(sources) if not is_database(source)),
        ]
        files = [Path(str(file)) for place in places for file in files_in(place)]
        # The service's own database may lie among the sources, and changes with every request.
        files = [file for file in files if not kind_of(file).startswith(SQLITE)]
        states = [(file, file.stat().st_mtime_ns) for file in (self._model, *files) if file.exists()]
        period = any(map(is_database, sources)) and time.time() // SECONDS_BETWEEN_DATABASE_READS
        return (*states, period, date.today())
