"""Draft orders: which of the model's choices they are, and those that a card may suggest."""

from collections.abc import Iterator, Sequence

import numpy as np

from treatwise.planning.trajectories.rows import therapy_rows, treatment_rows
from treatwise.records.formats.fhir import TYPES, Fhir
from treatwise.records.formats.fhir_values import text
from treatwise.records.posted import fhir_records
from treatwise.records.records import Records
from treatwise.records.reshaping import ALIASES, BETWEEN_ALIASES
from treatwise.service.cds.messages import Action, Context, Resource
from treatwise.service.cds.prefetch import fhir_sections, kinds_read
from treatwise.service.served import Served
from treatwise.service.settings import Cds, Order
from treatwise.study import Study
from treatwise.study.names import category_key
from treatwise.study.source import Source

_CARRIED_OUT_AS = {
    "MedicationRequest": [kind for kind in TYPES if kind.startswith("Medication")],
    "ServiceRequest": ["ServiceRequest", "Procedure"],
}


class Drafts:
    """The orders that were just selected, read as the study will read them once they are carried out."""

    def __init__(self, context: Context, served: Served, study: Study, history: Sequence[Resource]) -> None:
        orders, self._served = context.selected, served
        sent = [{"fullUrl": name, "resource": each} for name, each in context.medications.items()]
        known = [each for each in history if text(each, "resourceType") in ("Patient", "Medication")]
        known.append({"resourceType": "Bundle", "entry": sent})
        patient = context.patient_id
        as_ordered = [each for order in orders for each in _carried_out(order, set(_CARRIED_OUT_AS), patient)]
        fhir = Fhir.of([*known, *as_ordered], "the draft orders")
        said = [row for kind in _CARRIED_OUT_AS for row in fhir.read(kind, Source(), None).data.to_pylist()]
        self._names = {category_key(row["name"] or "") for row in said}
        self._aliases = {alias for row in said for alias in (row[ALIASES] or "").split(BETWEEN_ALIASES)}
        self._records: Records | None = None
        if kinds := {kind for section in fhir_sections(study).values() for kind in kinds_read(section)}:
            done = [each for order in orders for each in _carried_out(order, kinds, patient)]
            self._records = fhir_records(study, served.model.schema, [*known, *done])

    def actions(self, settings: Cds) -> list[str]:
        """The plan's actions that the orders are, or are a part of."""
        plan = self._served.plan
        assert plan is not None
        read: list[int] = []
        if self._records is not None and plan.treatment:
            read = treatment_rows(plan, self._records).says.tolist()
        elif self._records is not None:
            marks, needs = therapy_rows(plan, self._records)
            read = np.flatnonzero(needs[:, marks.says].any(axis=1)).tolist()
        return [
            name
            for place, name in enumerate(plan.actions)
            if place in read
            or category_key(name) in self._names
            or any(f"{each.system}|{each.code}" in self._aliases for each in settings.orders.get(name, ()))
        ]

    def labels(self) -> list[str]:
        """The labels of usual practice that the orders choose."""
        hierarchy = self._served.model.predictor.hierarchy
        read = (
            {code.name for code in self._records.codes if code.role == "therapy"} if self._records else set()
        )
        return [
            label
            for label, path in zip(hierarchy.labels, hierarchy.paths, strict=True)
            if label in read or category_key(path[-1]) in self._names
        ]


def _carried_out(order: Resource, kinds: set[str], patient: str) -> Iterator[Resource]:
    """Any date will do: only what the order is matters here."""
    for kind in kinds.intersection(_CARRIED_OUT_AS[text(order, "resourceType")]):
        done = {
            "resourceType": kind,
            "status": "completed",
            "intent": "order",
            TYPES[kind][1][0]: "2000-01-01",
        }
        yield {**order, **done, "subject": {"reference": f"Patient/{patient}"}}


def orders_for(action: str, ends_care: bool, context: Context, settings: Cds) -> list[Action]:
    """Drafts for the clinician to complete and sign: those of the settings, or else one that names the action."""
    draft = {"status": "draft", "intent": "order", "subject": {"reference": f"Patient/{context.patient_id}"}}

    def create(kind: str, name: str, order: Order | None) -> Action:
        coding = {"coding": [order.model_dump(exclude={"resource"})]} if order else {}
        resource = {"resourceType": kind, **draft, TYPES[kind][0]: {**coding, "text": name}}
        return Action(type="create", description=f"Draft an order for {name}", resource=resource)

    if action in settings.orders:
        return [create(order.resource, order.display, order) for order in settings.orders[action]]
    return [] if ends_care else [create("ServiceRequest", action, None)]
