import json
from pathlib import Path

import numpy as np
import pytest

from treatwise import load_model

RELEASED = sorted(Path(__file__).parents[1].glob("format-*/*"))


@pytest.mark.parametrize("folder", RELEASED, ids=lambda path: f"{path.parent.name}/{path.name}")
@pytest.mark.parametrize("saved_again", [False, True])
def test_files_of_every_released_format_open_and_give_their_answers(folder, saved_again, tmp_path):
    model, expected = load_model(folder / "fitted.model"), json.loads((folder / "answer.json").read_text())
    assert model.version == expected["version"]
    if saved_again:
        model.save(tmp_path / "again.model")
        model = load_model(tmp_path / "again.model")
    answers = model.recommend(folder / "study.toml")
    for answer, practice in zip(answers, expected["practice"], strict=True):
        assert {each.label: each.probability for each in answer.practice} == pytest.approx(practice, abs=1e-5)
    if model.planner:
        assert [each.plan.action for each in answers] == expected["actions"]
        assert [each.plan.belief.mean for each in answers] == pytest.approx(expected["beliefs"], abs=0.011)
        found = model.planner.forecast(model.read(folder / "study.toml"))
        forecasts = np.column_stack([found.mean, found.low, found.high])
        np.testing.assert_allclose(forecasts, np.reshape(expected["forecasts"], (-1, 3)), atol=1e-3)


@pytest.mark.parametrize(("name", "cause"), [("events", "without labs"), ("clinic", "since been corrected")])
def test_a_verdict_of_format_1_is_stale_and_asks_for_a_refit(name, cause):
    model = load_model(Path(__file__).parents[1] / "format-1" / name / "fitted.model")
    assert model.card.verdict.stale
    assert (model.evidence.verdict, model.evidence.stale) == ("not shown", True)
    assert cause in model.evidence.detail
    assert "Fit it again" in model.evidence.detail
