import pytest

import treatwise
from tests import small_registry
from treatwise.practice.decisions import find_decisions


def labelled(decisions, table, row):
    return {label for label, marked in zip(decisions.hierarchy.labels, table[row], strict=True) if marked}


def test_therapies_of_one_time_are_one_decision_and_an_empty_cell_is_unknown(tmp_path):
    drugs = [(10, "curative", "alpha"), (10, "palliative", "beta"), (30, "", "alpha"), (50, "", "alpha")]
    study = small_registry.one_patient(tmp_path, drugs=drugs, radiation=[(10, "external")], surgery=[(70,)])
    decisions = find_decisions(treatwise.read_records(treatwise.load_study(study)))

    assert decisions.time.tolist() == [10, 30, 50, 70]
    assert labelled(decisions, decisions.chosen, 0) == set(decisions.hierarchy.labels) - {"surgery"}
    assert labelled(decisions, ~decisions.known, 1) == {"drug/intent/curative", "drug/intent/palliative"}
    assert labelled(decisions, decisions.asked, 3) == {"drug", "radiation", "surgery"}
    assert decisions.first.tolist() == [True, False, False, False]
    assert decisions.change.tolist() == [False, True, False, True]
    assert decisions.take([1, 3]).narrowed().hierarchy.labels == (
        "drug",
        "radiation",
        "surgery",
        "drug/name/alpha",
    )


@pytest.mark.parametrize(("cohort", "count"), [("breast_cancer", 2087), ("fifteen_cancers", 8074)])
def test_the_public_cohorts_have_their_decisions(shared, cohort, count):
    records = treatwise.read_records(treatwise.load_study(shared / "cohorts" / cohort / "study.toml"))
    assert len(find_decisions(records)) == count
