"""What FHIR's statuses, versions, references and results mean for the rows that are read."""

import json

import pytest

from tests.records.studies import facts, read, reasons, values
from treatwise.records.formats.fhir import TYPES

TOP = 'source = "."\nformat = "fhir"\n'
LABS = 'therapies.any.table = "Procedure"\n[events.e]\ntable = "Observation"\nmeasure = "name"\nvalue = "value"\n'


def concept(name, system="s"):
    return {"coding": [{"system": system, "code": name, "display": name}]}


def resource(kind, name, patient="p", **elements):
    code, (time, *_) = TYPES[kind]
    when = {"period": {"start": "2020-01-01"}} if kind == "Encounter" else {time: "2020-01-01"}
    what = {code: concept(name)} if name else {}
    return {"resourceType": kind, "subject": {"reference": f"Patient/{patient}"}, **what, **when, **elements}


def order(name, **elements):
    return resource("MedicationRequest", name, **elements)


def lab(name, value, unit=None, comparator=None, **elements):
    quantity = {"value": value, "code": unit, "comparator": comparator}
    return resource("Observation", name, valueQuantity=quantity, **elements)


def bundle(*entries, type="transaction", **elements):
    listed = [each if "resourceType" not in each else {"resource": each} for each in entries]
    return {"resourceType": "Bundle", "type": type, "entry": listed, **elements}


def deletion(name):
    return {"request": {"method": "DELETE", "url": name}}


def export(folder, study, *files, like=None):
    for place, resources in enumerate(files):
        (folder / f"{place}.ndjson").write_text("\n".join(map(json.dumps, resources)))
    return read(folder, TOP + study, like)


def given(folder, *files, kind="MedicationRequest", settings=""):
    return export(folder, f'{settings}\ntherapies.d = {{ table = "{kind}", any_of = ["name"] }}', *files)


def names(records):
    return [fact[2].split("/", 2)[-1] for fact in facts(records)]


STATUSES = {
    "MedicationRequest": ("active on-hold completed stopped unknown", "cancelled draft entered-in-error"),
    "ServiceRequest": ("active on-hold completed unknown", "draft revoked entered-in-error"),
    "MedicationAdministration": (
        "in-progress on-hold completed stopped unknown",
        "not-done entered-in-error",
    ),
    "MedicationStatement": (
        "active completed stopped on-hold unknown",
        "intended not-taken entered-in-error",
    ),
    "MedicationDispense": ("completed stopped unknown", "preparation cancelled declined entered-in-error"),
    "Procedure": ("in-progress on-hold stopped completed unknown", "preparation not-done entered-in-error"),
    "Immunization": ("completed", "not-done entered-in-error"),
    "Observation": ("preliminary final amended corrected unknown", "registered cancelled entered-in-error"),
    "DiagnosticReport": ("partial preliminary final appended", "registered cancelled entered-in-error"),
    "Encounter": ("arrived triaged in-progress onleave finished", "planned cancelled entered-in-error"),
}


@pytest.mark.parametrize("kind", STATUSES)
def test_only_statuses_of_what_happened_give_rows(tmp_path, kind):
    kept, others = (each.split() for each in STATUSES[kind])
    records = given(tmp_path, [resource(kind, each, status=each) for each in kept + others], kind=kind)
    assert names(records) == sorted(kept)
    assert reasons(records) == {("d", "entered in error"): 1, ("d", "not done"): len(others) - 1}


def test_only_an_order_or_a_reported_medication_is_a_therapy(tmp_path):
    intents = ["order", "original-order", "instance-order", "plan", "proposal", "option", "directive"]
    orders = [
        *(order(each, intent=each) for each in intents),
        order("own", intent="plan", reportedBoolean=True),
    ]
    assert names(given(tmp_path, orders)) == ["instance-order", "order", "original-order", "own"]


def test_a_dispense_that_waits_was_not_given(tmp_path):
    waiting = [
        resource("MedicationDispense", each, status=each, whenHandedOver=None, whenPrepared="2020-01-01")
        for each in ("in-progress", "on-hold", "stopped", "completed")
    ]
    assert names(given(tmp_path, waiting, kind="MedicationDispense")) == ["completed"]


def test_any_coding_may_refute_a_condition(tmp_path):
    refuted = {"coding": [{"code": "local"}, {"code": "refuted"}]}
    conditions = [resource("Condition", "a", verificationStatus=refuted), resource("Condition", "b")]
    assert names(given(tmp_path, conditions, kind="Condition")) == ["b"]


def test_an_unknown_modifier_is_not_ignored(tmp_path):
    records = given(
        tmp_path, [order("a"), order("b", modifierExtension=[{"url": "x", "valueBoolean": True}])]
    )
    assert (names(records), [each.code for each in records.findings]) == (["a"], ["modifier-extension"])


def test_a_period_with_only_an_end_and_a_range_of_ages_give_times(tmp_path):
    ages = {"low": {"value": 5, "code": "a"}, "high": {"value": 9, "code": "a"}}
    procedures = [
        resource("Procedure", "a", performedDateTime=None, performedPeriod={"end": "2020-02-02"}),
        resource("Procedure", "b", performedDateTime=None, performedRange=ages),
        {"resourceType": "Patient", "id": "p", "birthDate": "1980-06-01"},
    ]
    assert [fact[1] for fact in facts(given(tmp_path, procedures, kind="Procedure"))] == [
        "1990-05-31",
        "2020-02-02",
    ]


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"versionId": "9"}, {"versionId": "10"}),
        ({"lastUpdated": "2020-01-02T03:00:00+05:00"}, {"lastUpdated": "2020-01-01T23:00:00Z"}),
    ],
)
def test_the_latest_version_counts_in_whichever_file_it_is(tmp_path, old, new, newest_first):
    full = [order(name, id=name, meta=old) for name in ("wrong", "typo", "deleted", "same")]
    since = [
        order("wrong", id="wrong", meta=new, status="entered-in-error"),
        order("corrected", id="typo", meta=new),
        bundle(deletion("MedicationRequest/deleted")),
    ]
    records = given(tmp_path, *([since, full] if newest_first else [full, since]))
    assert names(records) == ["corrected", "same"]
    assert reasons(records) == {
        ("d", "earlier version"): 2,
        ("d", "entered in error"): 1,
        ("d", "deleted"): 1,
    }


def test_without_versions_the_later_file_counts_and_a_history_begins_with_the_latest(tmp_path):
    assert names(given(tmp_path, [order("old", id="1")], [order("new", id="1")])) == ["new"]
    history = bundle(order("new", id="1"), order("old", id="1"), type="history")
    assert names(given(tmp_path, [history], [])) == ["new"]


def test_a_deleted_resource_may_come_back(tmp_path):
    gone = bundle(deletion("MedicationRequest/1"))
    assert names(given(tmp_path, [order("old", id="1")], [gone], [order("new", id="1")])) == ["new"]
    back = order("back", id="1", meta={"lastUpdated": "2021-01-01T00:00:00Z"})
    assert names(given(tmp_path, [back], [gone | {"timestamp": "2020-06-01T00:00:00Z"}], [])) == ["back"]


def test_an_id_that_two_patients_share_is_two_resources_unless_one_is_a_later_version(tmp_path):
    first, moved = order("a", id="1", meta={"versionId": "1"}), order("a", patient="q", id="1")
    assert list(given(tmp_path, [first, moved]).ids) == ["p", "q"]
    assert list(given(tmp_path, [first, moved | {"meta": {"versionId": "2"}}]).ids) == ["q"]
    entries = [{"fullUrl": f"urn:uuid:{name}", "resource": order(name, id="1")} for name in "ab"]
    assert names(given(tmp_path, [bundle(*entries)])) == ["a", "b"]


def test_patients_are_corrected_deleted_and_merged(tmp_path):
    def patient(id, gender, into=None):
        link = [{"type": "replaced-by", "other": {"reference": f"Patient/{into}"}}] if into else []
        return {"resourceType": "Patient", "id": id, "gender": gender, "link": link}

    full = [patient("p", "male"), patient("q", "male"), patient("r", "male", "s"), patient("s", "male", "p")]
    since = [patient("p", "female"), bundle(deletion("Patient/q")), order("a", patient="r")]
    records = given(tmp_path, full, since, settings='patients.features = ["sex"]')
    assert (values(records.features["sex"]), facts(records)) == (
        ["female"],
        [("p", "2020-01-01", "d/name/a")],
    )


def referring(reference, display=None, **elements):
    return order(None, medicationReference={"reference": reference, "display": display}, **elements)


def test_a_medication_that_the_export_lacks_is_pointed_out(tmp_path):
    records = given(
        tmp_path, [referring("Medication/1"), referring("#1"), referring("Medication/2", "named")]
    )
    assert names(records) == ["named"]
    assert reasons(records) == {("d", "medication not in the export"): 2}
    assert [each.code for each in records.findings] == ["absent-medication"]


@pytest.mark.parametrize(
    ("settings", "warned"), [("", False), ('query = "FROM source"\nprefixes = ["s|"]', True)]
)
def test_a_named_but_absent_medication_matters_only_to_a_choice_of_codes(tmp_path, settings, warned):
    study = f'[therapies.d]\ntable = "MedicationRequest"\n{settings}'
    records = export(tmp_path, study, [order("a"), referring("Medication/2", "named")])
    assert [each.code for each in records.findings] == ["absent-medication"] * warned


@pytest.mark.parametrize("contained", [True, False])
def test_ingredients_are_found_wherever_they_are(tmp_path, contained):
    parts = [
        {"resourceType": "Medication", "id": "a", "code": concept("cisplatin")},
        {"resourceType": "Substance", "id": "b", "code": concept("mannitol")},
    ]
    references = ("#a", "#b") if contained else ("Medication/a", "Substance/b")
    mix = {"resourceType": "Medication", "id": "mix"}
    mix["ingredient"] = [{"itemReference": {"reference": each}} for each in references]
    inside = [referring("#mix", contained=[mix, *parts])]
    study = '[therapies.d]\ntable = "MedicationRequest"\nany_of = ["name"]\ncodes = ["mannitol"]'
    records = export(tmp_path, study, inside if contained else [referring("Medication/mix"), mix, *parts])
    assert (names(records), records.findings) == (["cisplatin + mannitol"], ())


def test_a_code_that_says_why_there_is_none_is_missing(tmp_path):
    unknown = concept("unknown", "http://terminology.hl7.org/CodeSystem/data-absent-reason")
    orders = [order(None, medicationCodeableConcept=unknown | text) for text in ({}, {"text": "as typed"})]
    assert [fact[2] for fact in facts(given(tmp_path, orders))] == ["d/name", "d/name/as typed"]


def results(records):
    return [fact[2:] for fact in facts(records)]


def test_a_panels_code_selects_its_parts_but_a_totals_code_does_not(tmp_path):
    parts = [{"code": concept(name), "valueQuantity": {"value": 3}} for name in ("high", "low")]
    observations = [
        resource("Observation", "pressure", component=parts),
        lab("total", 6, component=[{"code": concept("item"), "valueInteger": 1}]),
        resource("Observation", "lipids", hasMember=[{"reference": "Observation/1"}]),
        lab("member", 2, id="1"),
        lab("other", 2, id="2"),
    ]
    records = export(tmp_path, LABS + 'codes = ["pressure", "s|total", "lipids"]', observations)
    assert names(records) == ["lipids", "high", "low", "member", "total"]


def test_a_json_number_has_a_decimal_point(tmp_path):
    assert results(export(tmp_path, 'decimal = ","\n' + LABS, [lab("a", 1.025)])) == [("e/value/a", 1.025)]


def test_a_bound_is_told_apart_from_its_number(tmp_path):
    records = export(tmp_path, LABS, [lab("PSA", 0.1, comparator="<"), lab("PSA", 0.1, patient="q")])
    assert [(fact[0], *fact[2:]) for fact in facts(records)] == [
        ("p", "e/comparator/PSA <"),
        ("p", "e/value/PSA", 0.1),
        ("q", "e/value/PSA", 0.1),
    ]


def test_ratios_and_ranges_are_text(tmp_path):
    titre = resource("Observation", "a", valueRatio={"numerator": {"value": 1}, "denominator": {"value": 80}})
    cells = resource("Observation", "b", valueRange={"low": {"value": 5}, "high": {"value": 10}})
    records = export(tmp_path, 'therapies.d = { table = "Observation", any_of = ["text"] }', [titre, cells])
    assert names(records) == ["1:80", "5 to 10"]


def test_milli_and_mega_are_two_units_for_new_patients_too(tmp_path):
    study = LABS + 'unit = "unit"'
    units = ("mU", "MU", "mmol/L", "mmol/L", "mmol/l")
    records = export(tmp_path, study, [lab("a", value, unit) for value, unit in enumerate(units)])
    assert sorted(set(names(records))) == ["a (MU, capital M)", "a (mU)", "a (mmol/L)"]
    assert names(export(tmp_path, study, [lab("a", 1, "MU")], like=records.schema)) == ["a (MU, capital M)"]
