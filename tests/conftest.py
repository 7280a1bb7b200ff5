"""Fixtures for the whole suite."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import treatwise
from tests import small_registry

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public cohorts, exports and known answers."""
    folder = Path(os.environ.get("TREATWISE_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "cohorts").is_dir():
        pytest.skip("the public data are absent: set TREATWISE_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def small_study(tmp_path_factory):
    """The path of the small registry's study file."""
    return small_registry.write(tmp_path_factory.mktemp("small"), small_registry.generate())


@pytest.fixture(scope="session")
def small_model(small_study):
    return treatwise.fit(treatwise.load_study(small_study))
