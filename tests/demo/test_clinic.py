import numpy as np
import pytest

from treatwise.demo.clinic import CLINICS
from treatwise.demo.clinic_files import write_clinic
from treatwise.demo.clinic_oracle import Oracle
from treatwise.planning.policies.baselines import Always
from treatwise.planning.trajectories.schedule import lay_out, open_visits
from treatwise.records.read import read_records
from treatwise.study import load_study


@pytest.mark.parametrize("name", ["demo", "adherence"])
def test_the_files_hold_the_clinic_and_patients_who_await_a_decision(tmp_path, name):
    clinic = CLINICS[name]
    study = load_study(write_clinic(tmp_path, clinic, 200))
    courses, truth = lay_out(study.plan, read_records(study)).courses, clinic.courses(200)
    assert study.synthetic
    assert study.plan.actions == clinic.plan.actions
    for part in ("score", "action", "adherence", "harmed"):
        np.testing.assert_equal(getattr(courses, part), getattr(truth, part))
    today = read_records(load_study(tmp_path / "today"))
    visit, _ = open_visits(study.plan, today, lay_out(study.plan, today), None)
    assert set(visit) == set(range(7))


def test_the_demo_has_the_papers_shape_and_confounded_care():
    courses = CLINICS["demo"].courses(3000)
    assert np.isnan(courses.score[:, 1:][courses.in_care[:, 1:]]).mean() == pytest.approx(0.3, abs=0.02)
    assert np.nanmean(courses.score[courses.action == 2]) < np.nanmean(courses.score[courses.action == 1]) - 3


@pytest.mark.parametrize("name", ["additive", "delayed"])
def test_the_oracle_beats_every_fixed_treatment(name):
    clinic = CLINICS[name]
    fixed = [
        Always(action, lambda seen: np.ones((len(seen), len(seen.actions)), dtype=bool))
        for action in range(3)
    ]
    best, *others = (clinic.value(policy, 400).net_benefit.mean() for policy in (Oracle(clinic), *fixed))
    assert best > max(others) + 100
