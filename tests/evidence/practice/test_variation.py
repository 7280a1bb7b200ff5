import numpy as np
from scipy.stats import binom

from treatwise.evidence.practice.funnel import funnels, measure_use
from treatwise.evidence.practice.variation import compare_units
from treatwise.practice.decisions import plain_decisions
from treatwise.records.records import Column

SITE = np.arange(3000) // 100
EVERY = np.ones(30, dtype=bool)


def funnel(*measured):
    return funnels([measure_use(*measured, EVERY)], 0.05)[0]


def sides(chosen, chance, patient=None):
    patient = np.arange(len(SITE)) if patient is None else patient
    return funnel(chosen, np.broadcast_to(chance, SITE.shape), patient, SITE).side


def test_limits_are_those_of_the_binomial():
    found = funnel(np.arange(3000) % 4 == 0, np.full(3000, 0.25), np.arange(3000), SITE)
    exact = binom.ppf([0.05 / 60, 1 - 0.05 / 60], 100, 0.25)
    np.testing.assert_allclose([found.low[0], found.high[0]], exact, atol=1)


def test_a_site_is_flagged_for_its_practice_and_not_for_its_patients():
    chance = np.where(SITE == 0, 0.55, 0.25)
    chosen = np.random.default_rng(0).random(len(SITE)) < chance
    assert sides(chosen, 0.25).tolist() == [1, *[0] * 29]
    assert not sides(chosen, chance).any()


def test_sites_that_all_differ_are_seldom_flagged():
    random = np.random.default_rng(0)
    runs = [random.random(len(SITE)) < random.beta(6, 14, 30)[SITE] for _ in range(30)]
    assert sum(sides(chosen, 0.3).any() for chosen in runs) <= 5


def test_one_patients_many_repeats_flag_no_site():
    chosen = (np.arange(len(SITE)) % 100 == 50) | (np.arange(len(SITE)) < 12)
    assert sides(chosen, 0.01)[0] == 1
    assert not sides(chosen, 0.01, np.maximum(np.arange(len(SITE)), 11)).any()


def test_small_counts_are_withheld_with_one_that_would_reveal_them():
    site = np.repeat(np.arange(5), [100, 100, 100, 100, 6])
    chosen = (np.arange(len(site)) % 100 < np.array([3, 20, 30, 40, 2])[site])[:, None]
    decisions = plain_decisions(np.arange(len(site)), np.zeros(len(site)), chosen, np.ones_like(chosen))
    found = compare_units("site", Column(site, tuple("abcde")), decisions, np.full(chosen.shape, 0.25), None)
    units = found.labels[0].units
    assert [(each.level, each.observed) for each in units] == [("a", None), ("b", None), ("c", 30), ("d", 40)]
    assert units[0].flag == "lower"
