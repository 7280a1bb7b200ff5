import numpy as np
import pytest

from tests.planning.cohorts import long, planned, study, visits, with_settings

PLAN = {
    "adverse_event": "event",
    "risk_limit": 0.1,
    "actions": {"drug": {"cost": 0, "harms": {"bleed": {"cost": 2500}}}, "none": {"cost": 0}},
}


def bleeding(recorded_as):
    """The drug helps everyone, and makes 30% of those with poor kidneys bleed at each visit."""
    rng = np.random.default_rng(0)
    poor, given = rng.random((1000, 1)) < 0.2, rng.random((1000, 3)) < 0.5
    bled = np.pad(given & (rng.random(given.shape) < np.where(poor, 0.3, 0.005)), ((0, 0), (0, 1)))
    tables = {"visits": visits(-1.0 * given, given, rng, event=np.where(bled, "bleed", ""))}
    if recorded_as == "feature":
        return study(tables | {"patients": long(kidney=np.where(poor, "poor", "good"))}, PLAN), poor[:, 0]
    tables["labs"] = long(time=-1, kidney=np.where(poor, 25, 80) + rng.normal(0, 5, poor.shape))
    return study(tables, PLAN, events={"labs": {"source": "labs", "features": ["kidney"]}}), poor[:, 0]


@pytest.mark.parametrize(
    ("recorded_as", "model"), [("feature", "default"), ("test", "default"), ("feature", "paper")]
)
def test_the_limit_applies_to_each_patients_own_risk(recorded_as, model):
    cohort, poor = bleeding(recorded_as)
    planner, records = planned(with_settings(cohort, plan={"model": model}))
    drug = [each.options[0] for each in planner.advise(records, at=30)]
    assert np.mean([each.allowed for each in drug] == ~poor) > 0.99
    assert np.mean([each.risk for each in drug if each.allowed]) < 0.02


def test_without_a_limit_the_cost_of_a_patients_own_risk_decides():
    cohort, poor = bleeding("feature")
    planner, records = planned(with_settings(cohort, plan={"risk_limit": None}))
    advice = planner.advise(records, at=0)
    assert ([each.action == "none" for each in advice] == poor).all()
    first = advice[poor.argmax()]
    assert first.options[0].risk == pytest.approx(0.3, abs=0.06)
    assert (first.drivers[0].fact, first.drivers[0].value) == ("kidney", "poor")
