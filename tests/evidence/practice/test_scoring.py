import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from tests.evidence.practice.cohorts import cohort, held_out, scored
from treatwise.errors import TreatwiseError
from treatwise.evidence.practice.metrics import metrics
from treatwise.evidence.practice.scoring import score_practice


@pytest.fixture(scope="module")
def case():
    study, records = cohort(600, untreated=200)
    predictions = held_out(records)
    return study, records, predictions, score_practice(predictions, records, study)


def codes(evidence):
    return {finding.code for finding in evidence.findings}


def with_default(predictions, probabilities):
    return replace(predictions, probabilities={**predictions.probabilities, "default": probabilities})


def test_each_slice_has_the_plain_metrics_of_its_decisions(case):
    _, records, predictions, evidence = case
    decisions, sex = predictions.decisions, records.features["sex"]
    women = next(each.comparison for each in evidence.subgroups if each.level == "f")
    for comparison, rows in [
        (evidence.overall, np.ones(len(decisions), bool)),
        (evidence.first_decisions, decisions.first),
        (evidence.changes, decisions.change),
        (women, sex.values[decisions.patient] == sex.categories.index("f")),
    ]:
        assert comparison.decisions == rows.sum()
        for model, scores in comparison.scores.items():
            expected = metrics(decisions.take(rows), predictions.probabilities[model][rows])
            assert {measure: each.estimate for measure, each in scores.items()} == pytest.approx(expected)


def test_gains_are_positive_when_better_on_every_measure(case):
    evidence = case[-1]
    assert evidence.rival == "logistic"
    assert all(gain.low > 0 for gains in evidence.overall.gains.values() for gain in gains.values())


def test_differences_are_paired(case):
    study, records, predictions, _ = case
    evidence = score_practice(
        with_default(predictions, predictions.probabilities["logistic"]), records, study
    )
    assert {(gain.low, gain.high) for gain in evidence.overall.gains["logistic"].values()} == {(0, 0)}


def test_labels_sets_and_the_untreated(case):
    *_, predictions, evidence = case
    decisions, probability = predictions.decisions, predictions.probabilities["default"]
    assert [each.label for each in evidence.labels] == list(decisions.hierarchy.labels)
    assert [each.chosen for each in evidence.labels] == decisions.chosen.sum(axis=0).tolist()
    expected = average_precision_score(decisions.chosen, probability, average=None)
    assert [each.auprc.estimate for each in evidence.labels] == pytest.approx(expected)
    assert evidence.sets.coverage.estimate == pytest.approx(predictions.sets[decisions.chosen[:, :2]].mean())
    assert evidence.sets.size.estimate == pytest.approx(predictions.sets.sum(axis=1).mean())
    assert evidence.never_treated == 0.25


def test_overconfidence_and_short_sets_are_found(case):
    study, records, predictions, evidence = case
    assert not codes(evidence) & {"miscalibrated", "sets_undercover"}
    probability = predictions.probabilities["default"]
    bold = replace(with_default(predictions, probability**4), sets=probability[:, :2] > 0.8)
    doubted = score_practice(bold, records, study)
    assert codes(doubted) >= {"miscalibrated", "sets_undercover"}
    assert doubted.feature_calibration.error > 5 * evidence.feature_calibration.error


@pytest.mark.parametrize("bad", [np.nan, 1.2, -0.1])
def test_impossible_probabilities_are_an_error(case, bad):
    study, records, predictions, _ = case
    probability = predictions.probabilities["default"].copy()
    probability[3, 1] = bad
    with pytest.raises(TreatwiseError, match="'default'"):
        score_practice(with_default(predictions, probability), records, study)


@pytest.mark.parametrize(
    ("shape", "code"),
    [
        ({"patients": 12, "each": 1}, "rare_labels_scored"),
        ({"patients": 8}, "too_few_patients"),
        ({"drugs": ("a",), "operated": 0}, "no_ranked_labels"),
        ({"drugs": ("",)}, "clusters_only"),
        ({"drugs": ("a", "b", "")}, "unknown_cells"),
        ({"drugs": ("a", "b") * 100 + ("rare",)}, "labels_left_out"),
    ],
)
def test_awkward_cohorts_give_finite_figures_that_say_what_was_left_out(shape, code):
    evidence = scored(**shape)
    json.dumps(asdict(evidence), allow_nan=False)
    assert code in codes(evidence)


def test_a_rare_label_is_neither_named_nor_left_to_subtraction():
    evidence = scored(drugs=("a", "a", "a", "b", "b", "c") * 20 + ("rare",), operated=0)
    assert "rare" not in json.dumps(asdict(evidence))
    counted = {each.label[-1]: each.chosen is not None for each in evidence.labels}
    assert counted == {"a": False, "b": True, "c": False}  # the commonest's would follow from a share
