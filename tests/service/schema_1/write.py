"""Writes this folder's dumps, by using a service. Run it with treatwise 0.2.0 first on PYTHONPATH.

`said.json` has what that service then answered: its monitoring, and each patient's visit and latest score.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import httpx

HERE = Path(__file__).parent
sys.path.append(str(HERE.parents[2]))
from tests import postgres  # noqa: E402
from treatwise.demo.clinic_files import write_clinic  # noqa: E402

TREATWISE = [sys.executable, "-m", "treatwise"]


def use(client):
    def send(path, **body):
        return client.post(f"/api/{path}", json=body).raise_for_status().json()

    def ask(patient, **more):
        return send("recommendations", patient=patient, explain=False, **more)

    def override(shown, **more):
        return send("decisions", recommendation=shown["id"], outcome="overridden", **more)

    send("patients", patient="A/1 é", features={"age": 44, "sex": "female"})
    for score in (31, 12):
        send("scores", patient="A/1 é", time=0, score=score)
    send("decisions", recommendation=ask("A/1 é")["id"], outcome="accepted")
    send("scores", patient="A/1 é", time=14, score=13)
    override(ask("A/1 é"), action="end treatment", reason="preference", comment="Moving away")

    send("patients", patient="again")
    send("scores", patient="again", time=0, score=9)
    override(ask("again"), reason="other", comment="Of the first patient")
    send("withdrawals", patient="again", slot="patient")
    send("patients", patient="again", features={"age": 30})

    send("decisions", recommendation=(shown := ask("N00001"))["id"], outcome="accepted")
    override(shown, reason="contraindication", comment="No treatment was named")
    override(shown := ask("N00002"), reason="unavailable")
    send("decisions", recommendation=shown["id"], outcome="accepted")
    send("withdrawals", **send("decisions", recommendation=ask("N00003")["id"], outcome="accepted"))
    send("rows", patient="N00003", rows={"plan": [{"time": 0, "treatment": "therapy"}]})
    send(
        "decisions",
        recommendation=ask("posted", rows={"outcome": [{"time": 0, "score": 7}]})["id"],
        outcome="accepted",
    )
    send("what-ifs", patient="N00005", score=3)

    context = {"userId": "Practitioner/7", "patientId": "N00023"}
    call = {"hook": "patient-view", "hookInstance": str(uuid.uuid4()), "context": context}
    (card,) = client.post("/cds-services/patient-view", json=call).json()["cards"]
    said = {
        "card": card["uuid"],
        "outcome": "overridden",
        "overrideReason": {"reason": {"code": "side-effects"}},
    }
    feedback = {"feedback": [{**said, "outcomeTimestamp": datetime.now(UTC).isoformat()}]}
    client.post("/cds-services/patient-view/feedback", json=feedback).raise_for_status()

    plans = {
        each: ask(each, at=14)["recommendation"]["plan"] for each in ("A/1 é", "again", "N00002", "N00003")
    }
    standing = {each: [plan["visit"], plan["belief"]["score"]] for each, plan in plans.items()}
    return {"monitoring": client.get("/api/monitoring").json(), "at day 14": standing}


def serve(folder, database):
    command = [
        *TREATWISE,
        "serve",
        folder / "model",
        folder / "today/study.toml",
        "--port",
        "0",
        "--database",
        database,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        origin, _, token = service.stdout.readline().split()[1].partition("/sign-in?token=")
        try:
            with httpx.Client(
                base_url=origin, headers={"Authorization": f"Bearer {token}"}, trust_env=False
            ) as client:
                return use(client)
        finally:
            service.terminate()


if __name__ == "__main__":
    os.environ["TREATWISE_DB_PASSWORD"] = os.environ["PGPASSWORD"] = postgres.PASSWORD
    with tempfile.TemporaryDirectory() as scratch, postgres.server(postgres.installed()) as url:
        folder = Path(scratch)
        subprocess.run(
            [*TREATWISE, "fit", write_clinic(folder, patients=300), "--out", folder / "model"], check=True
        )
        said = {"sqlite": serve(folder, folder / "kept.sqlite"), "postgres": serve(folder, url)}
        (HERE / "said.json").write_text(json.dumps(said) + "\n")
        with closing(sqlite3.connect(folder / "kept.sqlite")) as database:
            (HERE / "sqlite.sql").write_text("\n".join(database.iterdump()) + "\n", "utf-8")
        dump = [postgres.installed() / "pg_dump", "--inserts", "--no-owner", url]
        lines = subprocess.run(dump, capture_output=True, text=True, check=True).stdout.splitlines()
        kept = (line for line in lines if line and not line.startswith(("--", "\\", "SET ")))
        (HERE / "postgres.sql").write_text("\n".join(kept) + "\n", "utf-8")
