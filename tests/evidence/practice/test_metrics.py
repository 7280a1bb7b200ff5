import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as peer

from tests.evidence.practice.cohorts import flat_decisions, with_cluster
from treatwise.evidence.practice.metrics import metrics, scored_labels
from treatwise.practice.decisions import find_decisions
from treatwise.records.folds import patient_folds
from treatwise.records.read import read_records
from treatwise.study import load_study


@given(st.integers(0, 10**6), st.integers(4, 19), st.integers(2, 6), st.sampled_from([0, 1, 6]))
def test_every_measure_equals_scikit_learns_with_and_without_ties(seed, rows, labels, digits):
    rng = np.random.default_rng(seed)
    chosen = rng.random((rows, labels)) < 0.4
    assume(chosen.any(axis=0).all() and not chosen.all(axis=0).any())
    probability = rng.random(chosen.shape).round(digits)
    some = chosen.any(axis=1)
    scores = metrics(flat_decisions(chosen), with_cluster(probability))
    del scores["top_choice"]
    assert scores == pytest.approx(
        {
            "auroc": peer.roc_auc_score(chosen, probability),
            "auprc": peer.average_precision_score(chosen, probability),
            "coverage_error": peer.coverage_error(chosen[some], probability[some]),
            "lrap": peer.label_ranking_average_precision_score(chosen[some], probability[some]),
            "brier": sum(map(peer.brier_score_loss, chosen.T, probability.T)),
        }
    )


@given(st.integers(0, 10**6))
def test_what_is_predicted_for_an_unknown_cell_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    chosen = rng.random((30, 4)) < 0.4
    known = chosen | (rng.random(chosen.shape) < 0.7)
    decisions, probability = flat_decisions(chosen, known), rng.random(chosen.shape)
    altered = np.where(known, probability, rng.random(chosen.shape))
    assert metrics(decisions, with_cluster(altered)) == metrics(decisions, with_cluster(probability))


def test_a_tie_for_first_place_shares_the_credit():
    chosen = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1]], dtype=bool)
    probability = np.array([[0.9, 0.1, 0], [0.5, 0.5, 0], [0.9, 0.1, 0]])
    assert metrics(flat_decisions(chosen), with_cluster(probability))["top_choice"] == pytest.approx(0.5)


def test_labels_need_twenty_positives_unless_none_has_them():
    chosen = np.arange(50)[:, None] < [20, 19, 0, 50]
    assert scored_labels(flat_decisions(chosen)).tolist() == [1]
    assert scored_labels(flat_decisions(chosen[1:])).tolist() == [1, 2]


def test_areas_are_absent_when_nothing_varies():
    scores = metrics(flat_decisions(np.ones((5, 1), bool)), np.ones((5, 2)))
    assert scores == {"coverage_error": 1, "lrap": 1, "brier": 0, "top_choice": 1}


@pytest.mark.parametrize(
    ("name", "labels", "reference"),
    [
        ("breast_cancer", 27, [0.452, 0.116, 13.197, 0.456, 2.549]),
        ("fifteen_cancers", 63, [0.455, 0.051, 23.002, 0.411, 2.719]),
    ],
)
def test_most_popular_scores_as_in_the_reference(shared, name, labels, reference):
    records = read_records(load_study(shared / "cohorts" / name / "study.toml"))
    decisions = find_decisions(records)
    fold = patient_folds(records)[decisions.patient]
    popular = np.array([decisions.chosen[fold != each].mean(axis=0) for each in range(5)])[fold]
    assert len(scored_labels(decisions)) == labels
    assert list(metrics(decisions, popular).values())[:5] == pytest.approx(reference, abs=0.001)
