import signal
import socket
import stat
from dataclasses import replace
from pathlib import Path
from shutil import copy

import pytest

from tests.service.running import process
from treatwise.errors import TreatwiseError
from treatwise.service.serving import serve


def test_it_starts_with_no_set_up_and_stops_cleanly(clinic, tmp_path):
    with process(replace(clinic, model=copy(clinic.model, tmp_path / "m"))) as client:
        assert client.origin.startswith("http://127.0.0.1:") and client.advice("N00001")["id"]
        client.process.send_signal(signal.SIGINT)
        assert client.process.wait(30) == 0
    assert stat.S_IMODE(Path(tmp_path, "m.service.sqlite").stat().st_mode) == 0o600


def test_what_cannot_be_served_is_refused_before_anything_is_written(clinic, registry, tmp_path):
    database = str(tmp_path / "kept.sqlite")
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(TreatwiseError, match="another with --port"),
    ):
        serve(clinic.model, clinic.study, taken.getsockname()[1], database=database)
    with pytest.raises(TreatwiseError, match="needs authentication"):
        serve(clinic.model, clinic.study, 0, host="192.0.2.1", database=database)
    with pytest.raises(TreatwiseError, match="this study has none"):
        serve(clinic.model, registry.study, 0, database=database)
    assert not list(tmp_path.iterdir())
