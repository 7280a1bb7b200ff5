import pytest

from treatwise.cli.recommend import recommend


@pytest.mark.parametrize("explain", [None, False])
def test_named_patients_get_the_answer_of_the_whole_study(
    small_model, small_study, tmp_path, monkeypatch, capsys, explain
):
    monkeypatch.setattr("treatwise.model.model.MOST_SEARCHED", 50)
    small_model.save(tmp_path / "model")
    named = ["P0-0005", "P0-0007"]  # every fifth patient is searched for similar ones
    recommend(tmp_path / "model", small_study, named, explain=explain, as_json=True)
    whole = small_model.recommend(small_model.read(small_study), named, explain=explain)
    assert capsys.readouterr().out.splitlines() == [each.as_json() for each in whole]
    assert small_model.recommend(small_study, named, explain=explain) == whole
    assert bool(whole[0].grounds.similar) == (explain is None)
