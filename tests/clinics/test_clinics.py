"""The generator against its own bookkeeping, and against answers worked out from its tables."""

import tomllib
from functools import reduce

import numpy as np
import pyarrow.compute as pc
import pytest

from tests.clinics.belief import Belief
from tests.clinics.catalogue import CLINICS, NULL_CLINICS
from tests.clinics.simulator import simulate
from tests.clinics.solver import action_values

EVERY = CLINICS | NULL_CLINICS


def fixed(action):
    return lambda tables, visit, time: np.full(len(time), action)


def standard_error(values):
    return values.std() / np.sqrt(len(values))


def by_visit(tables, column):
    return tables["visits.csv"][column].to_numpy().reshape(len(tables["patients.csv"]), -1)


@pytest.mark.parametrize("name", CLINICS)
def test_the_true_plan_clearly_beats_usual_care_and_every_fixed_action(name):
    clinic = CLINICS[name]
    best, usual = (clinic.value(policy, 500, 0) for policy in ("best", "usual"))
    assert (best - usual).mean() > 10 * usual.std() / np.sqrt(4000)
    for action in range(len(clinic.actions)):
        gain = best - clinic.value(fixed(action), 500, 0)
        assert gain.mean() > 4 * standard_error(gain)


@pytest.mark.parametrize("name", ["inert", "inert_rough", "break_even"])
def test_every_policy_ties_in_an_exact_null(name):
    clinic = NULL_CLINICS[name]
    usual = clinic.value("usual", 100, 0)
    for policy in ["best", *map(fixed, range(len(clinic.actions)))]:
        np.testing.assert_allclose(clinic.value(policy, 100, 0), usual, atol=1e-8)


def test_expert_care_leaves_little_to_gain():
    best, usual = (NULL_CLINICS["expert"].value(policy, 4000, 0) for policy in ("best", "usual"))
    assert 0 < (best - usual).mean() < usual.std() / np.sqrt(4000)


@pytest.mark.parametrize("name", EVERY)
def test_tables_and_study_agree_with_the_truth(name):
    clinic = EVERY[name]
    cohort = simulate(clinic.design, "usual", 1000, (0,), events=True)
    tables, study = cohort.ledger.tables(), tomllib.loads(clinic.study)
    plan, outcome = study["plan"], study["outcome"]
    assert set(tables) == {each["source"] for each in [study["patients"], plan, *study["events"].values()]}
    assert tuple(plan["actions"]) == clinic.actions

    treatment = by_visit(tables, "treatment")
    cost = sum(action["cost"] * (treatment == key).sum(1) for key, action in plan["actions"].items())
    improvement = (cohort.severity - cohort.severity[:, :1]) * (1 if outcome["better"] == "higher" else -1)
    points = improvement.sum(1) if plan["counted"] == "throughout" else improvement[:, -1]
    np.testing.assert_allclose(cohort.net_benefit, plan["worth"] * points - cost, atol=1e-6)

    score = by_visit(tables, "score")
    error = (score - cohort.severity)[~np.isnan(score)]
    assert not np.isnan(score[:, 0]).any()
    assert abs(error.mean()) < 4 * standard_error(error)
    assert np.isin(score, outcome["range"]).mean() < 0.001


@pytest.mark.parametrize("name", EVERY)
def test_a_policy_sees_exactly_the_rows_recorded_by_then(name):
    design, seen = EVERY[name].design, []
    usual = simulate(design, "usual", 40, (0,), events=True)

    def replay(tables, visit, time):
        seen.append((tables, time))
        return usual.ledger.actions[visit]

    assert np.array_equal(simulate(design, replay, 40, (0,), events=True).net_benefit, usual.net_benefit)
    final = usual.ledger.tables()
    for visit, (tables, time) in enumerate(seen):
        assert np.array_equal(by_visit(tables, "day")[:, -1], time)
        np.testing.assert_array_equal(by_visit(tables, "score"), by_visit(final, "score")[:, : visit + 1])
        assert set(by_visit(tables, "treatment")[:, -1]) == {None}
        for kind in design.event_kinds:
            rows = final[f"{kind}.csv"]
            decision = time[rows["patient"].cast("int64").to_numpy()]
            known = rows["day"].to_numpy() < decision + (design.same_day == "before")
            assert tables[f"{kind}.csv"].equals(rows.filter(known))


@pytest.mark.parametrize("name", [name for name, clinic in EVERY.items() if not clinic.design.assay])
def test_the_true_plan_earns_what_backward_induction_promises(name):
    design = EVERY[name].design
    start = reduce(np.multiply.outer, [marker.start for marker in design.markers.values()])
    best = EVERY[name].value("best", 3000, 1)
    assert abs(best.mean() - (start * action_values(design)[0].max(-1)).sum()) < 4 * standard_error(best)


@pytest.mark.parametrize("name", ["reversal", "two_tests", "delayed", "same_day_before", "same_day_after"])
def test_the_true_plan_can_be_followed_from_the_tables(name):
    clinic = CLINICS[name]
    q = action_values(clinic.design)

    def from_latest_results(tables, visit, time):
        levels = []
        for test, marker in clinic.design.markers.items():
            results = tables["labs.csv"].filter(pc.field("test") == test)["result"].to_numpy()
            levels.append(np.searchsorted(marker.levels, results.reshape(len(time), -1)[:, -1]))
        return q[visit][tuple(levels)].argmax(1)

    assert np.array_equal(clinic.value(from_latest_results, 200, 0), clinic.value("best", 200, 0))


def test_the_filter_matches_the_joint_normal_density_of_two_scores():
    design = CLINICS["noisy_trait"].design
    scale, marker = design.scale, design.markers["clearance"]
    belief, untested = Belief(design, 1), np.zeros((1, len(marker.levels)))
    belief.observe(0, untested, np.array([40.0]))
    belief.advance(0, np.array([1]), np.zeros(1))
    belief.observe(1, untested, np.array([47.0]))

    loading = scale.spread * np.array([1, 1 - design.regression])
    covariance = np.outer(loading, loading) + np.diag(scale.noise**2 + np.array([0, scale.process_noise**2]))
    residual = np.array([40, 47]) - scale.centre - np.outer(design.effect(marker.levels)[1], [0, 1])
    weight = marker.start * np.exp(-0.5 * (residual @ np.linalg.inv(covariance) * residual).sum(1))
    np.testing.assert_allclose(belief.chances(1)[0], weight / weight.sum())


@pytest.mark.parametrize(
    ("name", "sign"), [("reversal", -1), ("expert", -1), ("inert", 1), ("inert_rough", 1)]
)
def test_a_regression_blind_to_events_is_misled(name, sign):
    clinic = EVERY[name]
    tables = clinic.records(2000, 0)
    score = clinic.design.scale.sign * by_visit(tables, "score")
    treated = by_visit(tables, "treatment")[:, :-1] == clinic.actions[-1]
    rows = np.column_stack(
        [np.ones(treated.size), score[:, :-1].ravel(), treated.ravel(), score[:, 1:].ravel()]
    )
    rows = rows[~np.isnan(rows).any(1)]
    assert sign * np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0][-1] > 1


@pytest.mark.parametrize("policy", ["optimal", fixed(2), fixed(-1), fixed(0.5)])
def test_a_malformed_policy_is_refused(policy):
    with pytest.raises(ValueError, match="A policy"):
        CLINICS["reversal"].value(policy, 5, 0)
