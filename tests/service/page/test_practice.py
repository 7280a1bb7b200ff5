"""The pages of a study without a plan, whose patients are followed up."""

import pyarrow.csv
import pytest

from tests.practice.timing.test_timing import waiting_tables
from tests.service.page.tab import Tab
from tests.service.running import Fitted, running
from treatwise.records.follow_up import follow_up
from treatwise.service.visits.journal import DECISION

STUDY = """
patients = { source = "patients.csv", features = "fast" }
therapies.drug = { source = "drug.csv" }
follow_up = { source = "follow_up.csv", died = "died" }
"""


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("followed")
    for name, table in waiting_tables(600).items():
        pyarrow.csv.write_csv(table, folder / f"{name}.csv")
    (folder / "study.toml").write_text(STUDY)
    with running(Fitted.of(folder, folder / "study.toml"), folder) as client:
        records = client.service.watcher.served.records
        client.dead = set(records.ids[follow_up(records).died])
        yield client


def test_a_patient_who_has_died_is_shown_so_and_takes_no_decision(followed):
    patient = min(followed.dead)
    tab = Tab(followed, patient)
    assert "has died" in tab.text
    assert not tab.offers("Record")
    assert not tab.offers("Start")
    answer = followed.advice(patient)
    assert answer["recommendation"]["practice"] == []
    followed.send_json("decisions", 422, recommendation=answer["id"], outcome="accepted")


def test_the_list_is_ordered_by_the_chance_that_each_patients_own_page_gives(followed):
    served = followed.service.watcher.served
    rows, count, _ = served.worklist.find("", 1, 1000, by_start=True)
    assert {row.patient for row in rows[count - len(followed.dead) :]} == followed.dead
    assert all(row.start is None and not row.flags for row in rows if row.patient in followed.dead)
    chances = [row.start for row in rows if row.start is not None]
    assert chances == sorted(chances, reverse=True) == [row.start for row in rows[: len(chances)]]
    assert chances[0] > chances[-1]
    starts = followed.advice(rows[0].patient)["recommendation"]["starts_within"]
    assert starts[0]["probability"] == pytest.approx(chances[0], abs=1e-5)
    tab = Tab(followed).go("/").follow("Order by the chance")
    assert tab.between("About", "%").split()[0] == rows[0].patient
    assert "Within" in tab.follow(rows[0].patient).text


def test_one_click_records_a_whole_regimen(registry, tmp_path):
    with running(registry, tmp_path) as client:
        regimens = client.advice("R0002")["recommendation"]["regimens"]
        tab = Tab(client, "R0002")
        assert tab.text.index("whole regimens") < tab.text.index("Each choice")
        tab.press("Record", len(regimens) - 1).confirm()
        (entry,) = client.service.store.journal("R0002").of_kind(DECISION)
        assert entry.response.outcome == "accepted"
        assert set(regimens[-1]["regimen"]) <= set(entry.response.chosen)
        assert entry.rows
