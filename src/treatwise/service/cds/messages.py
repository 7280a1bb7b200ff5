"""CDS Hooks 2.0's requests and responses, under its own names. Unknown fields, such as extensions, are ignored."""

from typing import Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, SecretStr, model_validator
from pydantic.alias_generators import to_camel

from treatwise.records.formats.fhir_values import at, every, local_name, reference_to, text
from treatwise.service.messages import LARGEST_BATCH, Name, Text

Hook = Literal["patient-view", "order-select"]
Resource = dict[str, Any]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, validate_by_name=True)


class Description(Message):
    hook: Hook
    id: str
    title: str
    description: str
    prefetch: dict[str, str] | None = None


class Discovery(Message):
    services: list[Description]


class Authorization(BaseModel):
    access_token: SecretStr


class Context(Message):
    user_id: Name
    patient_id: Name
    selections: list[Name] | None = None
    draft_orders: Resource | None = None

    @property
    def selected(self) -> list[Resource]:
        """The drafts that were just selected, less those that say not to do something, or were made in error."""
        selections = set(map(local_name, self.selections or ()))
        drafts: list[Any] = [entry.get("resource") for entry in every(self.draft_orders, "entry")]
        return [
            each
            for each in drafts
            if text(each, "resourceType") in ("MedicationRequest", "ServiceRequest")
            and reference_to(each) in selections
            and at(each, "doNotPerform") is not True
            and text(each, "status") not in ("entered-in-error", "cancelled", "revoked", "stopped")
        ]

    @property
    def medications(self) -> dict[str, Resource]:
        """Those that came with the drafts, by each name that an order may call them."""
        return {
            name: entry["resource"]
            for entry in every(self.draft_orders, "entry")
            if text(entry, "resource.resourceType") == "Medication"
            for name in filter(None, (local_name(text(entry, "fullUrl")), reference_to(entry["resource"])))
        }


class Call(Message):
    hook: Hook
    hook_instance: Name
    context: Context
    fhir_server: Text | None = None
    fhir_authorization: Authorization | None = None
    prefetch: dict[str, Resource | None] | None = None

    @model_validator(mode="after")
    def _has_its_orders(self) -> Self:
        if self.hook == "order-select" and None in (self.context.selections, self.context.draft_orders):
            raise ValueError("order-select needs `selections` and `draftOrders` in its context")
        return self


class Coding(Message):
    code: Name
    system: Text | None = None
    display: Text | None = None


class Action(Message):
    type: Literal["create"]
    description: str
    resource: Resource


class Suggestion(Message):
    label: str
    uuid: str
    actions: list[Action] | None = None


class Source(Message):
    label: str


class Link(Message):
    label: str
    url: str
    type: Literal["absolute"]


class Card(Message):
    uuid: str
    summary: str = Field(max_length=139)
    detail: str
    indicator: Literal["info", "warning"]
    source: Source
    suggestions: list[Suggestion] | None = None
    selection_behavior: Literal["at-most-one"] | None = None
    override_reasons: list[Coding]
    links: list[Link] | None = None


class Cards(Message):
    cards: list[Card]


class Accepted(Message):
    id: Name


class OverrideReason(Message):
    reason: Coding | None = None
    user_comment: Text | None = None


class Outcome(Message):
    card: Name
    outcome: Literal["accepted", "overridden"]
    accepted_suggestions: list[Accepted] = Field(default_factory=list)
    override_reason: OverrideReason | None = None
    outcome_timestamp: AwareDatetime

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.outcome == "accepted" and not self.accepted_suggestions:
            raise ValueError("an accepted outcome needs `acceptedSuggestions`")
        if not 2000 <= self.outcome_timestamp.year < 3000:
            raise ValueError("`outcomeTimestamp` is not of this age")
        return self


class Feedback(Message):
    feedback: list[Outcome] = Field(max_length=LARGEST_BATCH)
