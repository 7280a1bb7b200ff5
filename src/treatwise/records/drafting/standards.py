"""Sections for the formats whose tables are known in advance."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow.compute as pc

from treatwise.records.drafting.outline import Section
from treatwise.records.drafting.screening import RARE, TREATMENT, name_features
from treatwise.records.formats.files import AbsentTable
from treatwise.records.formats.redcap import Redcap
from treatwise.records.sources import Sources, completed
from treatwise.records.table import Table
from treatwise.study import Study
from treatwise.study.names import column_key
from treatwise.study.source import Source

_MEDICATIONS = ("Request", "Administration", "Dispense", "Statement")
_TABLES = {
    "omop": {
        "drug": ("drug_exposure", "drug_era"),
        "procedure": ("procedure_occurrence",),
        "condition": ("condition_occurrence",),
        "measurement": ("measurement",),
    },
    "fhir": {
        "drug": tuple(f"Medication{kind}" for kind in _MEDICATIONS),
        "procedure": ("Procedure",),
        "condition": ("Condition",),
        "measurement": ("Observation",),
    },
}
_DEMOGRAPHICS = ("sex", "birth_year", "race", "ethnicity")
_CODED_THERAPY = (
    "Narrow this down with `codes`, `prefixes` or `ancestors`. A therapy listed again within `refill_within` "
    'days is a refill. Values given to fewer than `rare_below` patients are pooled as "other".'
)
_BILLED = "May be later knowledge: hospital diagnoses are often coded at discharge and dated at admission."
_GUESSED = "No code is named like a treatment, so these are merely the commonest. Put the right ones here."
MOST_KINDS = 12


class Export:
    """Opens the tables of one export, as a study with these `defaults` would."""

    def __init__(self, defaults: dict[str, Any]) -> None:
        self.format = defaults["format"]
        self._sources = Sources(Study.model_validate({**defaults, "therapies": {"any": {}}}))

    def table(self, name: str | None, wanted: list[str] | None = None) -> Table | None:
        with suppress(AbsentTable):
            table = self._sources.open("", completed(self._sources.study, Source(table=name)), wanted)
            return table if len(table) else None
        return None


def outline_coded(export: Export) -> Iterator[Section]:
    """OMOP and FHIR: drugs are the therapies or, where there are none, procedures."""
    people = export.table("person" if export.format == "omop" else "Patient", list(_DEMOGRAPHICS))
    if people:
        name_features(section := Section(("patients",), {}), people, list(filter(people.has, _DEMOGRAPHICS)))
        yield section
    treated = False
    for name, tables in _TABLES[export.format].items():
        table = next((each for each in tables if export.table(each, ["patient"])), None)
        if table and not treated and name in ("drug", "procedure"):
            treated = True
            yield _therapy(name, {"table": table}, people)
        elif table and name == "measurement":
            yield Section(
                ("events", name), {"table": table, "measure": "name", "value": "value", "unit": "unit"}
            )
        elif table:
            billed = table == "condition_occurrence"
            yield Section(
                ("events", name), {"table": table, "features": ["name"]}, [_BILLED] * billed, idle=billed
            )


def outline_meds(export: Export) -> Iterator[Section]:
    """A section for each of the commonest beginnings of a code."""
    if people := export.table("subjects"):
        name_features(section := Section(("patients",), {}), people, people.data.column_names[1:])
        yield section
    events = export.table("events", ["value"])
    if events is None:
        return
    events = events.take(pc.is_valid(events.column("time")).to_numpy())
    cells, numbers = (
        events.cells("code"),
        events.take(pc.is_valid(events.column("value")).to_numpy()).cells("code"),
    )
    rows: Counter[str] = Counter()
    for code, count in zip(cells.texts.to_pylist(), cells.counts.tolist(), strict=True):
        rows[_prefix(code)] += count
    measured = set(map(_prefix, numbers.texts.to_pylist()))
    kinds = [each for each, _ in rows.most_common() if each.endswith("//") and f"{each}START//" not in rows]
    kinds = [each for each in kinds if not re.search("STOP|END", each)]
    named = [each for each in kinds if TREATMENT.search(each.lower().replace("_", " "))]
    therapies = (named or kinds)[:1]
    for prefix in dict.fromkeys([*therapies, *kinds[:MOST_KINDS]]):
        if prefix in therapies:
            section = _therapy(prefix, {"prefixes": [prefix]}, people)
            section.notes += [] if named else [_GUESSED]
            yield section
        else:
            said = {"measure": "code", "value": "value"} if prefix in measured else {"features": ["name"]}
            yield Section(("events", prefix), {"prefixes": [prefix], **said})


def outline_redcap(export: Export, project: Redcap) -> Iterator[Section]:
    """The first instrument describes the patient, and the others give events or, by name, therapies."""
    fields = [field for field in project.fields[1:] if field.kind not in ("descriptive", "file", "notes")]
    for form in dict.fromkeys(field.form for field in fields):
        baseline = form == project.fields[0].form
        table = export.table("records" if baseline else form)
        own = [field for field in fields if field.form == form and table and table.has(field.name)]
        if table is None or not own:
            continue
        where: dict[str, Any] = {"table": form}
        if not table.has("visit"):
            where["time"] = next(
                (field.name for field in own if "date" in field.name), "redcap_repeat_instance"
            )
        chosen = [field for field in own if field.choices and TREATMENT.search(column_key(field.name))]
        for field in chosen:
            boxes = {"split": {field.name: "|"}} if field.kind == "checkbox" else {}
            yield Section(
                ("therapies", field.name),
                {**where, "unless": {field.name: ""}, "any_of": [field.name], **boxes},
            )
        section = Section(("patients",), {}) if baseline else Section(("events", form), where)
        name_features(
            section,
            table,
            [each.name for each in own if each not in chosen and each.name != where.get("time")],
        )
        for field in own:
            if field.identifying:
                section.hold_back(field.name, "is marked as an identifier")
        if section.settings["features"] or baseline:
            yield section


def _therapy(name: str, where: dict[str, Any], people: Table | None) -> Section:
    rare = min(RARE, max(2, len(people) // 10)) if people else RARE
    settings = {**where, "any_of": ["name"], "rare_below": rare, "refill_within": 30}
    return Section(("therapies", name), settings, [_CODED_THERAPY])


def _prefix(code: str) -> str:
    found = re.match(r".*?//((START|STOP|END)//)?", code)
    return found[0] if found else code
