import pytest

from treatwise.demo.clinic import CLINICS
from treatwise.demo.clinic_files import clinic_study
from treatwise.records.read import read_records


@pytest.fixture(scope="session")
def demo():
    """A small demo clinic, as a study and its records."""
    study = clinic_study(CLINICS["demo"], 900)
    return study, read_records(study)
