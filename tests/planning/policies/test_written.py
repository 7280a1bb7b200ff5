import numpy as np
import pytest

import treatwise
from tests.planning.cohorts import lab_clinic, with_settings
from treatwise.evidence.plan.evaluate import evaluate_plan

RULES = {
    "by CRP": "CASE WHEN crp > 1 THEN 'Drug' ELSE 'none' END",
    "first visit only": "CASE WHEN visit = 0 THEN 'drug' END",
    "nothing said": "NULL",
}


def test_written_policies_and_their_contrasts_match_the_truth():
    study, crp = lab_clinic(1000, prompts=1.0)
    study = with_settings(study, policies=RULES)
    found, _ = evaluate_plan(study, treatwise.read_records(study), folds=np.arange(1000) % 2)
    worth = 100 * 2 * np.array([3, 2, 1])  # of giving the drug at each visit
    truth = {
        "by CRP": (crp > 1).mean(0) @ worth,
        "first visit only": worth @ [1, 0.5, 0.5],
        "always drug": worth.sum(),
    }
    truth |= dict.fromkeys(("usual", "nothing said"), worth.sum() / 2)
    known = [each for each in found.contrasts if {each.policy, each.against} <= truth.keys()]
    assert len(known) == 10
    for each in known:
        width = each.net_benefit.high - each.net_benefit.low
        assert width < 400
        assert each.net_benefit.estimate == pytest.approx(
            truth[each.policy] - truth[each.against], abs=0.75 * width
        )


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        ({"x": "'drgu'"}, "no action"),
        ({"x": "crp"}, "no action"),
        ({"x": "CASE WHEN crpp > 1 THEN 'drug' END"}, "Did you mean 'crp'"),
        ({"x": "(SELECT 'drug')"}, "no query inside"),
        ({"Always Drug": "'drug'"}, "Rename it"),
    ],
)
def test_a_policy_that_cannot_be_followed_is_refused(policies, message):
    with pytest.raises(treatwise.TreatwiseError, match=message):
        treatwise.check(with_settings(lab_clinic(50)[0], policies=policies))
