import json
import math
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import treatwise
from treatwise.service.monitoring import monitor
from treatwise.service.store import Store, stamp
from treatwise.service.tables import FORECASTS, RESPONSES, SHOWN


@pytest.fixture
def store(database):
    with closing(Store(database, "A generated outpatient clinic")) as store:
        with store._writing() as connection:  # PostgreSQL's database is shared with other tests
            for table in (RESPONSES, SHOWN, FORECASTS):
                connection.execute(table.delete())
        yield store


def used(rng, count):
    """Recommendations of the last 60 days, the oldest first, and responses to some."""
    now = datetime.now(UTC)
    shown = [
        {
            "id": f"{rng.random()}",
            "made": stamp(now - timedelta(60 * (count - place) / count)),
            **dict.fromkeys(("caller", "channel", "recommendation"), ""),
            "history": str(rng.choice(["records", "posted", "what-if"])),
            "patient": str(rng.integers(40)),
            "time": float(rng.choice([-1, -0.5, 0, 0.5, 1, 1.99, 2, 3])),
            "model": "ab"[place > 0.8 * count],
            "usual": str(rng.choice(["surgery", "systemic"])),
            "inputs": json.dumps({"age": float(rng.integers(30, 90))}),
            "unfamiliar": bool(rng.integers(2)),
        }
        for place in range(count)
    ]
    responses = [
        {
            "key": str(place),
            "shown": shown[rng.integers(count)]["id"],
            "made": stamp(now + timedelta(seconds=place)),
            "caller": "",
            "outcome": str(rng.choice(["accepted", "overridden", "withdrawn"])),
            "chosen": [None, "[]", '["surgery"]'][rng.integers(3)],
        }
        for place in range(count // 2)
    ]
    return shown, responses


def test_the_databases_counts_are_those_made_by_hand(registry, store, monkeypatch):
    shown, responses = used(np.random.default_rng(0), 999)
    scores = [{"patient": str(n), "observed": n, "made": stamp()} for n in range(10)]
    forecast = {"model": "a", "time": 1, "mean": 3, "low": 2, "high": 5}
    store.keep_shown(shown)
    store.keep(responses=responses, forecasts=[forecast | each for each in scores])
    model = treatwise.load_model(registry.model)
    found = monitor(model, store, 30)

    recent = {row["id"]: row for row in shown[500:] if row["history"] != "what-if"}
    answered = [recent[each["shown"]] | each for each in responses if each["shown"] in recent]
    decisions = {
        (row["patient"], math.floor(row["time"])): row for row in (*recent.values(), *answered)
    }.values()
    outcomes = Counter(row.get("outcome") for row in decisions)
    stated = [
        row for row in decisions if row.get("chosen") == '["surgery"]' and row["outcome"] != "withdrawn"
    ]
    assert {each.model: each.decisions for each in found.by_model} == Counter(
        row["model"] for row in decisions
    )
    accepted, as_usual = found.overall.accepted, found.overall.as_usual
    assert (accepted.count, accepted.total - accepted.count) == (outcomes["accepted"], outcomes["overridden"])
    assert (as_usual.count, as_usual.total) == (sum(row["usual"] == "surgery" for row in stated), len(stated))
    assert found.overrides == {"No reason given": outcomes["overridden"]}
    assert found.changes == Counter(
        f"{row['usual']} → surgery" for row in stated if row["outcome"] == "overridden"
    )

    patients = {row["patient"]: row for row in recent.values()}.values()
    assert (found.unfamiliar.count, found.patients) == (
        sum(row["unfamiliar"] for row in patients),
        len(patients),
    )
    assert found.drift[0].now == pytest.approx(
        np.mean([json.loads(row["inputs"])["age"] for row in patients])
    )
    (error,) = found.forecasts
    assert (error.mean_absolute, error.bias, error.covered.count) == pytest.approx((2.7, 1.5, 4))

    monkeypatch.setattr("treatwise.service.monitoring.MOST_COMPARED", 5)
    sampled = monitor(model, store, 30)
    assert sampled.unfamiliar == found.unfamiliar and sampled.drift != found.drift
