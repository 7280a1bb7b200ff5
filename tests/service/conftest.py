"""Models that are fitted once, on small generated cohorts."""

import pytest

from tests.postgres import PASSWORD, postgres  # noqa: F401
from tests.service.running import Fitted, running
from treatwise.demo.clinic_files import write_clinic
from treatwise.demo.registry import write_registry


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    """A plan in days from intake, served with 60 new patients who await a decision."""
    folder = tmp_path_factory.mktemp("clinic")
    study = write_clinic(folder, patients=1500)
    return Fitted.of(folder, study, folder / "today" / "study.toml").judged(folder, "better")


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    """Usual practice alone, with dates."""
    folder = tmp_path_factory.mktemp("registry")
    return Fitted.of(folder, write_registry(folder, patients=150))


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TREATWISE_DB_PASSWORD", PASSWORD)
    return str(tmp_path / "kept.sqlite") if request.param == "sqlite" else request.getfixturevalue("postgres")


@pytest.fixture
def client(clinic, tmp_path):
    with running(clinic, tmp_path) as client:
        yield client
