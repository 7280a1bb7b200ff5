"""A CDS client written from the CDS Hooks 2.0 specification, and a generated clinic's patients in FHIR."""

import csv
import json
import re
import uuid
from collections import defaultdict
from contextlib import contextmanager
from datetime import date, timedelta

from tests.service.running import Signer, running

ISSUER = "https://ehr.example/"
SCORE = "44261-6"
STUDY = f"""
name = "A clinic on FHIR"
source = "resources.ndjson"
format = "fhir"
patients.features = ["sex", "birth_year"]

[outcome]
table = "Observation"
codes = ["{SCORE}"]
value = "value"
range = [0, 40]
better = "higher"
well = 25

[plan]
table = "MedicationRequest"
treatment = "name"
visits = 8
every = 14
worth = 30
actions.therapy.cost = 95
actions.medication.cost = 80
actions."therapy and medication".cost = 115
actions."end treatment" = {{ cost = 0, stop = true }}
"""


def order(patient, name, **more):
    subject = {"reference": f"Patient/{patient}"}
    fields = {"id": uuid.uuid4().hex, "status": "active", "intent": "order", "subject": subject}
    return {
        "resourceType": "MedicationRequest",
        **fields,
        "medicationCodeableConcept": {"text": name},
        **more,
    }


def charts(folder, days_ago=0):
    """Each patient's resources, from a generated clinic's files, with the last visit so many days ago."""
    with (folder / "patients.csv").open() as people, (folder / "visits.csv").open() as file:
        patients, visits = list(csv.DictReader(people)), list(csv.DictReader(file))
    last, found = {row["patient"]: int(row["day"]) for row in visits}, defaultdict(list)
    for row in patients:
        born = f"{2020 - int(float(row['age']))}-01-01"
        found[row["patient"]].append(
            {"resourceType": "Patient", "id": row["patient"], "gender": row["sex"], "birthDate": born}
        )
    for row in visits:
        patient = row["patient"]
        day = str(date.today() - timedelta(days_ago + last[patient] - int(row["day"])))
        if row["score"]:
            found[patient].append(
                {
                    "resourceType": "Observation",
                    "id": uuid.uuid4().hex,
                    "status": "final",
                    "code": {"coding": [{"system": "http://loinc.org", "code": SCORE}]},
                    "subject": {"reference": f"Patient/{patient}"},
                    "effectiveDateTime": day,
                    "valueQuantity": {"value": float(row["score"])},
                }
            )
        if row["treatment"]:
            found[patient].append(order(patient, row["treatment"], authoredOn=day))
    return dict(found)


def write_study(folder, found):
    folder.mkdir(exist_ok=True)
    (folder / "resources.ndjson").write_text(
        "\n".join(json.dumps(each) for chart in found.values() for each in chart)
    )
    (folder / "study.toml").write_text(STUDY)
    return folder / "study.toml"


def bundle(resources, **more):
    return {
        "resourceType": "Bundle",
        "type": "searchset",
        "entry": [{"resource": each} for each in resources],
        **more,
    }


def search(chart, query):
    """What a FHIR server answers to a read or a search, or None where there are no data."""
    kind = query.partition("?")[0].partition("/")[0]
    found = [each for each in chart if each["resourceType"] == kind]
    if code := re.search(r"&(combo-)?code=([^&]*)", query):
        parts = [[each, *each.get("component", []) * bool(code[1])] for each in found]
        found = [own[0] for own in parts if any(part["code"]["coding"][0]["code"] == code[2] for part in own)]
    return None if not found else bundle(found, total=len(found)) if "?" in query else found[0]


def check_no_empty_field(value):
    assert value not in (None, "", [], {})
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        check_no_empty_field(each)


def check_card(card):
    check_no_empty_field(card)
    assert len(card["summary"]) < 140 and card["indicator"] in ("info", "warning", "critical")
    assert card["source"]["label"] and uuid.UUID(card["uuid"])
    assert all(reason["code"] and reason["display"] for reason in card["overrideReasons"])
    assert all(link["label"] and link["type"] == "absolute" for link in card.get("links", ()))
    for suggestion in card.get("suggestions", ()):
        assert (
            card["selectionBehavior"] in ("at-most-one", "any") and suggestion["label"] and suggestion["uuid"]
        )
        for action in suggestion.get("actions", ()):
            assert (
                action["type"] == "create"
                and action["description"]
                and action["resource"]["status"] == "draft"
            )


class HealthRecord:
    def __init__(self, client, signer):
        self.client, self.signer = client, signer
        self.services = {each["hook"]: each for each in self.request("/cds-services").json()["services"]}

    def token(self, path, **claims):
        return self.signer.sign(
            **{"iss": ISSUER, "aud": self.client.origin + path, "jti": str(uuid.uuid4()), **claims}
        )

    def request(self, path, body=None, token=None):
        headers = {"Authorization": f"Bearer {token or self.token(path)}"}
        return self.client.request("POST" if body else "GET", path, json=body, headers=headers)

    def prefetch(self, chart, hook="patient-view"):
        return {key: search(chart, query) for key, query in self.services[hook].get("prefetch", {}).items()}

    def call(self, chart, selected=None, beside=(), **fields):
        hook = "patient-view" if selected is None else "order-select"
        context = {"userId": "Practitioner/7", "patientId": chart[0]["id"]}
        if selected is not None:
            unselected = order(chart[0]["id"], "therapy", status="draft")
            context["selections"] = [f"{selected['resourceType']}/{selected['id']}"]
            context["draftOrders"] = bundle([unselected, {**selected, "status": "draft"}, *beside])
        body = {
            "hook": hook,
            "hookInstance": str(uuid.uuid4()),
            "context": context,
            "prefetch": self.prefetch(chart, hook),
        }
        return self.request(f"/cds-services/{self.services[hook]['id']}", body | fields)

    def card(self, chart, selected=None, **fields):
        """The one card of an answer that conforms, or None."""
        response = self.call(chart, selected, **fields)
        assert response.status_code == 200, response.text
        cards = response.json()["cards"]
        assert list(response.json()) == ["cards"] and len(cards) <= 1
        for card in cards:
            check_card(card)
        return next(iter(cards), None)

    def feedback(self, *outcomes):
        stamped = [{"outcomeTimestamp": f"{date.today()}T00:00:00Z", **each} for each in outcomes]
        return self.request(
            f"/cds-services/{self.services['patient-view']['id']}/feedback", {"feedback": stamped}
        )


@contextmanager
def connected(fitted, folder, **cds):
    signer = Signer()
    (folder / "keys.json").write_text(json.dumps(signer.key_set))
    with running(
        fitted, folder, {"cds": {"clients": [{"issuer": ISSUER, "keys": folder / "keys.json"}], **cds}}
    ) as client:
        yield HealthRecord(client, signer)
