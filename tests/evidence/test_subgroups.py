from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.evidence.practice.cohorts import cohort
from treatwise.evidence.subgroups import find_subgroups
from treatwise.records.records import Column

sizes = st.lists(st.integers(0, 30), min_size=1, max_size=30)


@pytest.fixture(scope="module")
def case():
    return cohort(900, each=1)


def split(case, column, among=None):
    study, records = case
    among = np.ones(len(column.values), bool) if among is None else among
    return find_subgroups(study, replace(records, features={"x": column}), among)


@given(cells=sizes)
def test_subgroups_are_large_and_hold_everyone_once(case, cells):
    values = np.repeat(np.arange(len(cells)) - 1, cells)
    groups = split(case, Column(values, tuple(f"<{place}>" for place in range(len(cells) - 1))))
    assert all(group.members.sum() >= 11 for group in groups)
    assert not groups or (sum(group.members for group in groups) == 1).all()
    rare = [f"<{place}>" for place, size in enumerate(cells[1:]) if size < 11]
    assert not any(name in group.level for name in rare for group in groups)


def test_numbers_are_cut_in_thirds_and_a_few_missing_join_one(case):
    groups = split(case, Column(np.array([*range(1, 91), np.nan, np.nan])))
    assert {group.level: group.members.sum() for group in groups} == {
        "over 30, up to 60": 30,
        "over 60": 30,
        "up to 30 and others": 32,
    }


def test_only_the_patients_among_are_counted(case):
    column = Column(np.repeat([0, 1], 20), ("a", "b"))
    assert len(split(case, column)) == 2
    assert split(case, column, among=np.arange(40) < 25) == ()


def test_the_studys_own_subgroups_replace_the_features():
    study, records = cohort(patients=90)
    everyone = np.ones(90, bool)
    assert {group.variable for group in find_subgroups(study, records, everyone)} == {"age", "sex"}
    named = study.model_copy(update={"patients": study.patients.model_copy(update={"subgroups": ("sex",)})})
    grouped = replace(records, groups={"sex": records.features["sex"], "fold": records.features["age"]})
    assert {group.variable for group in find_subgroups(named, grouped, everyone)} == {"sex"}
