import itertools
import shutil
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from tests.service.running import process, stored, wait_for
from treatwise.errors import TreatwiseError
from treatwise.records.clock import Clock
from treatwise.records.zones import AS_WRITTEN, Zone
from treatwise.service.store import Store
from treatwise.service.tables import ENTRIES, RESPONSES, SHOWN, VERSION
from treatwise.service.visits.journal import Entry


def test_killing_the_service_loses_nothing_that_it_acknowledged(clinic, database):
    shown, scores, decisions, stop = [], [], [], threading.Event()

    def write(client, patient):
        with suppress(httpx.TransportError):
            for step in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                scores.append(
                    (patient, client.send_json("scores", patient=patient, time=step / 64, score=9)["slot"])
                )
                shown.append(identifier := client.advice(patient, explain=False)["id"])
                client.send_json(
                    "decisions",
                    recommendation=identifier,
                    outcome="overridden",
                    reason="other",
                    time=step / 64,
                )
                decisions.append(identifier)

    for kill in (1, 2):
        with process(clinic, "--database", database) as client, ThreadPoolExecutor(4) as pool:
            stop.clear()
            writers = [pool.submit(write, client, f"N000{kill}{each}") for each in range(4)]
            try:
                wait_for(lambda: len(decisions) >= 15 * kill or any(each.done() for each in writers))  # noqa: B023
            finally:
                client.process.kill()
                stop.set()
            for writer in writers:
                writer.result()
    assert len(decisions) >= 30
    assert set(shown) <= {row.id for row in stored(database, clinic, SHOWN)}
    assert set(scores) <= {(row.patient, row.slot) for row in stored(database, clinic, ENTRIES)}
    assert set(decisions) <= {row.shown for row in stored(database, clinic, RESPONSES)}


def test_a_token_is_spent_once_even_after_reopening(database):
    for expected in (True, False):
        with closing(Store(database, "A generated outpatient clinic")) as store:
            assert store.spend_token("jti", 2e10) is expected


def test_a_write_is_whole_or_absent(tmp_path):
    with closing(Store(str(tmp_path / "kept.sqlite"), "study")) as store:
        with pytest.raises(Exception, match="NOT NULL"):
            store.append([Entry("7", "score 0", {"outcome": []}, "ann")], [{"patient": "7", "time": 0}])
        assert not store.journals()


def test_a_database_without_an_index_gains_it(tmp_path):
    path = tmp_path / "kept.sqlite"
    Store(str(path), "study").close()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("DROP INDEX treatwise_shown_period")
        Store(str(path), "study").close()
        assert connection.execute(
            "SELECT 1 FROM sqlite_master WHERE name = 'treatwise_shown_period'"
        ).fetchall()


def test_the_file_is_its_owners_alone_whatever_its_name(tmp_path):
    Store(str(tmp_path / "a?b #1%20.sqlite"), "study").close()
    (made,) = tmp_path.iterdir()
    assert stat.S_IMODE(made.stat().st_mode) == 0o600 and made.stat().st_size


def test_other_databases_are_refused_and_left_alone(tmp_path, clinic):
    path = tmp_path / "kept.sqlite"
    Store(str(path), "study").close()
    with pytest.raises(TreatwiseError, match="holds the patients of the study 'study'"):
        Store(str(path), "another")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE treatwise_schema SET version = version + 1")
    with pytest.raises(TreatwiseError, match=f"schema version {VERSION + 1}.*Upgrade"):
        Store(str(path), "study")
    with pytest.raises(TreatwiseError, match="cannot be opened"):
        Store(str(tmp_path / "absent.sqlite"), "study", create=False)
    other = shutil.copy(clinic.model, tmp_path)
    with pytest.raises(TreatwiseError, match="not a database"):
        Store(other, "study")
    assert (tmp_path / clinic.model.name).read_bytes() == clinic.model.read_bytes()


@pytest.mark.parametrize("zone", [Zone("America/Chicago"), Zone("-08:00", own_offsets=True)])
def test_entered_times_of_day_are_never_read_in_another_zone(tmp_path, zone):
    def holding(time):
        store = Store(str(tmp_path / f"{len(time)}.sqlite"), "study")
        store.append([Entry("A", "rows", {"labs": [{"time": time}]}, "someone")])
        return closing(store)

    with holding("2024-03-01") as store:
        store.keep_zone(Clock(dated=True, zone=zone))
    with holding("2024-03-01T02:00:00") as store:
        with pytest.raises(TreatwiseError, match="in the zone UTC"):
            store.keep_zone(Clock(dated=True, zone=zone))
        store.keep_zone(Clock(dated=True))
        store.keep_zone(Clock(dated=True, zone=AS_WRITTEN))
