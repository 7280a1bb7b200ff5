"""Fixtures for the whole suite."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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
