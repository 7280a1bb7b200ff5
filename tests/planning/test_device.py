import subprocess
import sys

import jax
import numpy as np
import pytest

from tests.planning.made import changed, demo_records, fitted, with_action
from treatwise.demo.clinic import CLINICS
from treatwise.planning import device
from treatwise.planning.paper.model import fit_paper
from treatwise.planning.paper.policies import PaperPolicy, view_of
from treatwise.planning.simulation import simulate
from treatwise.planning.valuation import situate

CLINIC = CLINICS["demo"]
COURSES = CLINIC.courses(150, 3)
SEEN = COURSES.seen_at(3)
PLAN = with_action(CLINIC.plan, "medication", only_if="score < 20 AND previous_action <> 'therapy'")


@pytest.fixture
def sent(monkeypatch):
    """JAX's CPU stands in for a GPU, with batches of 64 patients. Lists the batches that it is sent."""
    sent, run = [], device._on_gpu
    for name, value in {"_LEAST_PATIENTS": 100, "_CACHED_VALUES": 3000, "_MOST_PATIENTS": 64}.items():
        monkeypatch.setattr(device, name, value)
    monkeypatch.setattr(device, "_gpu", lambda: jax.devices("cpu")[0])
    monkeypatch.setattr(device, "_on_gpu", lambda *arguments: sent.append(1) or run(*arguments))
    return sent


def test_the_grid_solver_agrees_with_numpy(sent):
    planner = fitted("demo").with_plan(changed(PLAN, after_stop=-0.3, discount=0.01))
    situation = situate(planner.grid, SEEN, planner.grid.dynamics.track(SEEN))
    here = situation.value()
    with device.gpu_for(len(SEEN)):
        there = situation.value()
    assert len(sent) == 3
    np.testing.assert_allclose(there.value, here.value, rtol=1e-9, atol=1e-7)
    np.testing.assert_allclose(there.doubt, here.doubt, rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("paper", [{}, {"classifier": "logistic", "objective": "net-benefit"}])
def test_the_exact_solver_agrees_with_numpy(sent, paper):
    objective = CLINIC.objective.with_plan(changed(PLAN, paper=paper))
    policy = PaperPolicy(fit_paper(objective, COURSES), objective)
    view = view_of(policy.model, objective, SEEN)
    here = policy.values(SEEN, view)
    with device.gpu_for(len(SEEN)):
        there = policy.values(SEEN, view)
    assert sent
    np.testing.assert_allclose(there, here, rtol=1e-10)


def test_only_a_simulation_of_many_patients_goes_to_the_device(sent, monkeypatch):
    planner = fitted("demo")
    planner.advise(demo_records(), at=0)
    simulate(CLINIC.world(99), planner, CLINIC.objective)
    assert not sent
    there = simulate(CLINIC.world(128), planner, CLINIC.objective)
    assert sent
    monkeypatch.setattr(device, "_gpu", lambda: None)
    here = simulate(CLINIC.world(128), planner, CLINIC.objective)
    np.testing.assert_array_equal(there.courses.action, here.courses.action)


def test_a_small_simulation_does_not_import_jax_even_beside_a_gpu(tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    script = """
import sys
from treatwise.demo.clinic import CLINICS
from treatwise.planning.paper.model import fit_paper
from treatwise.planning.paper.policies import PaperPolicy
clinic = CLINICS["no-effect"]
policy = PaperPolicy(fit_paper(clinic.objective, clinic.courses(3000)), clinic.objective)
clinic.value(policy, 1999)
assert "jax" not in sys.modules
clinic.value(policy, 2000)
assert "jax" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
