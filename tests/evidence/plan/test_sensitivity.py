import numpy as np
import pytest

from treatwise.evidence.off_policy.estimators import Episodes, Influence
from treatwise.evidence.off_policy.gains import Comparison, Measure
from treatwise.evidence.plan.sensitivity import DROPOUT, RELAPSE, confounding, vary


def comparison(gain, **exposures):
    scores = np.zeros((400, len(Measure)))
    noise = np.random.default_rng(0).normal(size=400)
    scores[:, Measure.OUTCOME] = gain + noise - noise.mean()
    for measure, visits in exposures.items():
        scores[:, Measure[measure]] = visits
    return Comparison(scores, 0 * scores, worth=10)


@pytest.mark.parametrize(("visits", "way"), [(2, "worse"), (-2, "better")])
def test_the_tipping_point_uses_up_the_lower_bound(visits, way):
    plan = comparison(1, SINCE_STOP=visits)
    found = vary(plan, RELAPSE, step=1, limit=40)
    assert found.tipping_point == pytest.approx(plan.gain().low / 10 / visits, abs=1e-4)
    assert way in found.conclusion
    assert found.gains[-1].estimate == pytest.approx(10 - 10 * visits, abs=1e-3)


def test_there_is_no_tipping_point_without_exposure_or_without_a_finding():
    assert vary(comparison(1), DROPOUT, 1, 40).tipping_point is None
    assert "already holds zero" in vary(comparison(0, AFTER_DROPOUT=1), DROPOUT, 1, 40).conclusion


def test_the_bound_reaches_the_bias_of_a_real_hidden_confounder():
    random, patients = np.random.default_rng(0), 100_000
    hidden = random.choice([-1, 1], patients)
    treated = random.random(patients) < 0.5 + 0.1 * hidden  # explains 4% of the choice
    result = 0.2 * hidden + random.normal(0, np.sqrt(0.96), patients)  # and of the result; no true effect
    reward = np.zeros((patients, 1, len(Measure)))
    reward[:, 0, Measure.OUTCOME] = result
    scores = Influence.of(0 * reward[:, 0], 2.0 * treated[:, None], reward)
    episodes = Episodes(None, None, treated[:, None] * 1, reward, None, 2)
    found = confounding(Comparison(scores.values, reward[:, 0], worth=1), episodes, scores)
    assert found.gains[0].low > 0
    assert np.interp(0.04, found.strengths, [each.estimate for each in found.gains]) == pytest.approx(
        0, abs=0.006
    )
