import pandas as pd
import pytest

from treatwise.demo.registry import write_registry
from treatwise.practice.decisions import find_decisions
from treatwise.records.checks.review import review
from treatwise.records.read import read_records
from treatwise.study import load_study


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_registry(tmp_path_factory.mktemp("registry"))


def test_it_has_the_papers_shape_and_says_that_it_is_synthetic(path):
    study = load_study(path)
    records = read_records(study)
    decisions = find_decisions(records)
    assert study.synthetic
    assert records.clock.dated
    assert "site" in records.groups
    assert not records.set_aside
    assert not [each for each in (*records.findings, *review(records)) if each.severity == "warning"]
    assert len(records) == 2869
    assert len(decisions) == pytest.approx(16_314, rel=0.03)
    assert [[len(each.values) for each in cluster.features] for cluster in decisions.hierarchy.clusters] == [
        [3, 3],
        [6, 13, 4],
        [10],
    ]
    assert sum(len(column.categories or [0]) for column in records.features.values()) == pytest.approx(
        118, abs=8
    )
    assert sum(code.role == "event" and code.kind == "category" for code in records.codes) == pytest.approx(
        189, abs=8
    )


def test_time_matters_to_what_follows_surgery(path):
    def table(name):
        return pd.read_csv(path.parent / f"{name}.csv", parse_dates=["date"]).sort_values("date")

    surgery = table("surgery").assign(operated=lambda rows: rows.date)
    after = pd.merge_asof(table("radiotherapy"), surgery, on="date", by="patient", allow_exact_matches=False)
    days, brachytherapy = (after.date - after.operated).dt.days, after.type == "brachytherapy"
    assert brachytherapy[days < 35].mean() > 3 * brachytherapy[days.between(35, 120)].mean()


def test_order_matters_to_which_metastasis_is_answered(path):
    metastases, systemic = (pd.read_csv(path.parent / f"{name}.csv") for name in ("metastasis", "systemic"))
    pairs = (
        systemic.reset_index().merge(metastases, on="patient").query("date_y < date_x").sort_values("date_y")
    )
    histories = pairs.groupby("index").agg(organs=("organ", tuple), drug=("type", "first"))
    share = (histories.drug == "bone-modifying").groupby(histories.organs).mean().to_dict()
    assert share["liver", "bone"] > 1.5 * share["bone", "liver"]


def test_a_seed_fixes_the_cohort(tmp_path):
    texts = [(write_registry(tmp_path, 50, seed).parent / "systemic.csv").read_text() for seed in (1, 2, 1)]
    assert texts[0] == texts[2] != texts[1]
