import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from treatwise.errors import TreatwiseError
from treatwise.evidence.plan.economics import acceptability, frontier, sampling_draws


def standing(points):
    return {each.policy: (each.status, each.ratio, each.against) for each in frontier(points)}


def test_strict_and_extended_dominance_and_ratios():
    points = {"none": (0, 0), "weak": (1, 300), "good": (4, 400), "wasteful": (3, 500), "best": (5, 900)}
    assert standing(points) == {
        "none": ("frontier", None, None),
        "weak": ("extendedly dominated", None, None),
        "good": ("frontier", 100, "none"),
        "wasteful": ("dominated", None, None),
        "best": ("frontier", 500, "good"),
    }


def test_one_policy_may_dominate_all_the_others():
    found = standing({"a": (1, 30), "b": (5, 10), "c": (2, 20)})
    assert [status for status, *_ in found.values()] == ["frontier", "dominated", "dominated"]
    assert found["b"] == ("frontier", None, None)


def test_of_tied_effects_the_cheaper_wins_and_twins_stand_alike():
    found = standing({"dear": (2, 20), "cheap": (2, 10), "twin": (2, 10)})
    assert [policy for policy, (status, *_) in found.items() if status == "frontier"] == ["cheap", "twin"]


@pytest.mark.parametrize("point", [(1, math.nan), (math.nan, 1), (1, math.inf)])
def test_a_figure_that_is_not_a_number_is_an_error(point):
    with pytest.raises(TreatwiseError, match="'b' is not a number"):
        frontier({"a": (0, 0), "b": point})


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 9)), min_size=1, max_size=7, unique=True))
def test_the_frontier_is_what_is_best_at_some_worth(points):
    slopes = [(c - d, a - b) for (a, c), (b, d) in itertools.permutations(points, 2) if a > b and c > d]
    best = set()
    for cost, outcome in [(1, 1000), (1000, 1), *slopes]:
        benefit = [cost * a - outcome * c for a, c in points]
        best |= {str(place) for place, value in enumerate(benefit) if value == max(benefit)}
    found = frontier({str(place): point for place, point in enumerate(points)})
    assert {each.policy for each in found if each.status == "frontier"} == best


def test_acceptability_matches_the_normal_closed_form():
    scores = np.random.default_rng(0).normal([1, 100], [10, 500], (400, 2))
    draws = sampling_draws(scores, 20_000, seed=0)
    worths, nothing = np.array([0.0, 100, 400]), np.zeros(len(draws))
    found = acceptability(np.c_[nothing, draws[:, 0]], np.c_[nothing, draws[:, 1]], worths)
    benefit = worths * scores[:, :1] - scores[:, 1:]
    assert found[:, 1] == pytest.approx(norm.cdf(benefit.mean(0) / benefit.std(0) * 20), abs=0.01)


def test_a_gain_of_nothing_is_drawn_as_exactly_nothing():
    scores = np.random.default_rng(0).normal(size=(50, 5)) * [1, 0, 300, 0, 1]
    assert not sampling_draws(scores, 100, seed=0)[:, [1, 3]].any()


def test_identical_policies_share_their_chance():
    draws = sampling_draws(np.random.default_rng(0).normal(size=(50, 1)).repeat(2, 1), 100, seed=0)
    assert acceptability(draws, np.ones_like(draws), np.array([0.0, 10])) == pytest.approx(0.5)
