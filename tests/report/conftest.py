import pytest

from treatwise.api import evaluate
from treatwise.demo.clinic import CLINICS
from treatwise.demo.clinic_files import clinic_study


@pytest.fixture(scope="session")
def clinic():
    """An evaluation with both halves."""
    return evaluate(clinic_study(CLINICS["demo"], 400))
