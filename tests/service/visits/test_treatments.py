import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treatwise
from treatwise.practice.decisions import find_decisions
from treatwise.service.histories import read_whole
from treatwise.service.messages import Decision
from treatwise.service.served import Served
from treatwise.service.visits.treatments import choice_of, rows_of


@pytest.fixture(scope="module")
def served(registry):
    return Served.of(treatwise.load_model(registry.model), treatwise.load_study(registry.study))


@given(data=st.data())
def test_the_rows_of_a_choice_are_read_back_as_that_choice(served, data):
    hierarchy = served.model.predictor.hierarchy
    labels = data.draw(
        st.lists(
            st.sampled_from(range(len(hierarchy.labels))),
            min_size=1,
            unique_by=lambda label: (
                hierarchy.group_of[label],
                0 if hierarchy.one_of[hierarchy.group_of[label]] else label,
            ),
        )
    )
    therapies = [hierarchy.labels[label] for label in labels]
    chosen = choice_of(
        served,
        Decision(recommendation="1", outcome="overridden", reason="other", therapies=therapies),
        None,
        "",
    )
    decisions = find_decisions(
        read_whole(served.study, served.model.schema, [("7", rows_of(served, chosen, "2024-03-31"))])
    )
    assert len(decisions) == 1
    read = {decisions.hierarchy.labels[label] for label in np.flatnonzero(decisions.chosen[0])}
    assert read == {*therapies, *(label.partition("/")[0] for label in therapies)}
