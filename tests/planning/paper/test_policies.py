import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.planning.made import changed, demo_records, with_action
from treatwise.demo.clinic import CLINICS
from treatwise.errors import TreatwiseError
from treatwise.planning.fitting import fit_planner
from treatwise.planning.paper.model import fit_paper
from treatwise.planning.paper.policies import HardStop, PaperPolicy, RawEffect, view_of
from treatwise.planning.paper.results import paper_results
from treatwise.planning.simulation import simulate

CLINIC = CLINICS["demo"]
COURSES = CLINIC.courses(3000)
MODEL = fit_paper(CLINIC.objective, COURSES)


def utility(**settings):
    return CLINIC.objective.with_plan(changed(CLINIC.plan, **settings))


def searched(model, ending, belief, costs, left):
    """Every option's expected loss, by trying every action after every observation."""
    if not left:
        return [belief @ ending(costs)]
    losses = []
    for moves, cost in zip(model.counted, (95, 80, 115), strict=False):
        after = belief @ moves
        sequels = [(model.missing, after), *zip((1 - model.missing) * after, np.eye(len(after)), strict=True)]
        losses.append(
            sum(
                chance * min(searched(model, ending, each, [*costs, cost], left - 1))
                for chance, each in sequels
            )
        )
    return [*losses, belief @ ending(costs)]


@given(
    st.integers(0, 10**6),
    st.integers(1, 6),
    st.integers(1, 3),
    st.floats(0, 1),
    st.sampled_from(["cpuc", "scaled-cpuc", "net-benefit"]),
)
def test_the_mdp_equals_a_search_of_the_whole_tree(seed, visit, look_ahead, osf, kind):
    rng = np.random.default_rng(seed)
    aim = utility(look_ahead=look_ahead, counted="at_end", paper={"states": 3, "osf": osf, "objective": kind})
    model = replace(fit_paper(aim, COURSES), counted=rng.dirichlet(np.ones(3), (4, 3)), missing=rng.random())
    seen = COURSES.seen_at(visit).take(rng.choice(np.flatnonzero(COURSES.last > visit), 3))
    view, before = view_of(model, aim, seen), [(95, 80, 115)[each] for each in seen.action[1, :-1]]
    room = max(40 - seen.score[1, 0], 1)

    def ratio(costs, delta):
        return sum(costs) / delta if delta >= 1 else sum(costs) + (1 - delta) * sum(costs) / len(costs)

    def ending(costs):
        if kind == "net-benefit":
            return sum(costs[visit:]) - 30 * model.deltas
        scale = ratio([115] * 7, model.deltas[0]) if kind == "scaled-cpuc" else 1
        return np.array(
            [(1 - osf) * ratio(costs, each) / scale + osf * (room - each) / room for each in model.deltas]
        )

    expected = searched(model, ending, view.belief[1], before, min(look_ahead, 7 - visit))
    np.testing.assert_allclose(-PaperPolicy(model, aim).values(seen, view)[1], expected, atol=1e-8)


def test_the_three_policies_fall_in_the_papers_order():
    world = MODEL.world(CLINIC.courses(1500, 1))
    hard, raw, mdp = (
        paper_results(simulate(world, policy(MODEL, CLINIC.objective), CLINIC.objective), CLINIC.objective)
        for policy in (HardStop, RawEffect, PaperPolicy)
    )
    assert (hard.services, hard.full_course, raw.services, raw.full_course) == (3, 0, 7, 1)
    assert mdp.cpuc < hard.cpuc < raw.cpuc
    assert hard.final_change < raw.final_change


@pytest.mark.parametrize("policy", [HardStop, RawEffect, PaperPolicy])
def test_only_if_binds_the_papers_policies(policy):
    aim = CLINIC.objective.with_plan(
        with_action(CLINIC.plan, "therapy and medication", only_if="sex = 'male'")
    )
    courses = simulate(MODEL.world(COURSES.take(slice(300))), policy(MODEL, aim), aim).courses
    assert set(courses.features["sex"].values[(courses.action == 2).any(axis=1)]) == {1}


def test_a_look_ahead_too_large_to_search_is_refused():
    aim = utility(visits=30, look_ahead=25)
    with pytest.raises(TreatwiseError, match="too large"):
        PaperPolicy(MODEL, aim).choose(COURSES.seen_at(0))


@pytest.mark.parametrize(
    "settings", [{"transitions": "zeroth"}, {"transitions": "first"}, {"classifier": "logistic"}]
)
def test_the_preset_advises_what_its_policy_chooses(settings):
    clinic = replace(CLINIC, plan=changed(CLINIC.plan, model="paper", look_ahead=3, paper=settings))
    planner = fit_planner(clinic, COURSES.take(slice(600)))
    planner.check_storable()
    for advice in planner.advise(demo_records(), np.arange(15), at=33):
        json.dumps(asdict(advice), allow_nan=False)
        if allowed := [each for each in advice.options if each.allowed]:
            assert advice.action == min(allowed, key=lambda each: each.equation_1).action
            assert sum(each.chance_best for each in allowed) == pytest.approx(1)


@pytest.mark.parametrize("kind", ["cpuc", "net-benefit"])
def test_a_treatment_that_a_patient_may_never_have_is_as_good_as_useless(kind):
    plan = changed(CLINIC.plan, paper={"objective": kind})
    seen, aim = COURSES.seen_at(0).take(slice(40)), CLINIC.objective.with_plan
    ruled, dear, free = (
        PaperPolicy(MODEL, aim(with_action(plan, "medication", **settings)))
        for settings in ({"only_if": "sex = 'male'"}, {"cost": 1e9}, {})
    )
    ruled, dear, free = (
        each.values(seen, view_of(MODEL, each.utility, seen)) for each in (ruled, dear, free)
    )
    male = seen.features["sex"].values == 1
    np.testing.assert_allclose(ruled[male], free[male])
    np.testing.assert_allclose(ruled[~male][:, [0, 2]], dear[~male][:, [0, 2]])
