import jax
import numpy as np
import pytest

from tests.planning.made import changed, fitted, with_action
from treatwise.demo.clinic import CLINICS
from treatwise.planning import device
from treatwise.planning.valuation import situate

SEEN = CLINICS["demo"].courses(150, 3).seen_at(3)


@pytest.fixture
def planner(monkeypatch):
    monkeypatch.setattr(device, "DEVICE_BATCH", 200)
    demo = fitted("demo")
    plan = with_action(
        demo.objective.plan, "medication", only_if="score < 20 AND previous_action <> 'therapy'"
    )
    return demo.with_plan(changed(plan, after_stop=-0.3, discount=0.01))


def test_jax_agrees_with_numpy(planner):
    situation = situate(planner.grid, SEEN, planner.grid.dynamics.track(SEEN))
    here, there = situation.value(), situation.value(device=jax.devices("cpu")[0])
    np.testing.assert_allclose(there.value, here.value, rtol=1e-9, atol=1e-7)
    np.testing.assert_allclose(there.doubt, here.doubt, rtol=1e-9, atol=1e-7)


def test_only_many_patients_go_to_the_device(planner, monkeypatch):
    expected, sent, put = planner.decide(SEEN).action, [], jax.device_put
    monkeypatch.setattr(device, "_gpu", lambda: jax.devices("cpu")[0])
    monkeypatch.setattr(jax, "device_put", lambda *arguments: sent.append(1) or put(*arguments))
    planner.decide(SEEN.take(slice(1)))
    assert not sent
    np.testing.assert_array_equal(planner.decide(SEEN).action, expected)
    assert sent
