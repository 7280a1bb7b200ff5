"""What a caller can do, whether by page, API or card: ask for advice, add to a record, and respond."""

import json
import math
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import sqlalchemy as sql

from treatwise.errors import TreatwiseError
from treatwise.model.recommendation import Recommendation
from treatwise.records.clock import Clock
from treatwise.records.merge import merge
from treatwise.records.records import Records
from treatwise.service import histories
from treatwise.service.drift import watched_inputs
from treatwise.service.forecasts import forecast_rows
from treatwise.service.histories import NEW_PATIENT, of_patients, read_time, read_whole
from treatwise.service.messages import (
    Answer,
    Batch,
    Decision,
    NewPatient,
    NewRows,
    Score,
    Stored,
    WhatIf,
    Withdrawal,
)
from treatwise.service.refusals import Refusal
from treatwise.service.served import Served
from treatwise.service.store import Entry, Row, Rows, Store, key_of, stamp
from treatwise.service.treatments import choice_of, rows_of, usual_choice
from treatwise.service.wording import when

Origin = Literal["records", "posted", "fhir", "what-if"]
"""Where the history behind a recommendation came from."""


@dataclass(frozen=True, eq=False)
class Visit:
    """One request. `seen` gathers the patients whom it showed or changed, for the access log."""

    served: Served
    store: Store
    caller: str
    channel: str
    seen: list[str] = field(default_factory=list)

    @property
    def clock(self) -> Clock:
        return self.served.model.schema.clock

    def known(self, patients: Collection[str]) -> Records:
        """The histories of those of `patients` whom the service knows."""
        return self.served.known(patients, self.store.entries(patients))

    def history(self, *patients: str) -> Records:
        records = self.known(patients)
        if unknown := set(patients) - set(records.ids):
            remedy = "Spell the id as the source does, or enter the patient."
            raise Refusal(404, f"There is no patient '{min(unknown)}'.", remedy)
        self.seen.extend(patients)
        return records

    def advise(
        self, records: Records, at: object = None, given: str | None = None, explain: bool = True
    ) -> list[Recommendation]:
        if at is not None:
            read_time(self.clock, at)
        return self.served.model.recommend(
            records, at=at, given=given, explain=explain and self.served.precedents
        )

    def show(
        self,
        records: Records,
        recommendations: Sequence[Recommendation],
        origin: Origin,
        clinician: str | None = None,
    ) -> list[Answer]:
        """Store what is about to be shown. Advice that cannot be stored is not given."""
        model = self.served.model
        answers = [
            Answer.model_construct(
                id=str(uuid.uuid4()), model=model.version, recommendation=each, findings=records.findings
            )
            for each in recommendations
        ]
        shared = {
            "made": stamp(),
            "caller": self.caller,
            "clinician": clinician,
            "channel": self.channel,
            "history": origin,
        }
        inputs = watched_inputs(model, records)
        self.store.keep_shown([shared | self._shown_row(*each) for each in zip(answers, inputs, strict=True)])
        for each in recommendations:
            self.seen.extend((each.patient, *(other.patient for other in each.grounds.similar or ())))
        return answers

    def answer(self, batch: Batch) -> list[Answer]:
        """An answer for each patient, in the order asked."""
        asked = [each.patient for each in batch.patients]
        if len(set(asked)) < len(asked):
            raise TreatwiseError("A patient is in the batch twice.", "Ask about each once.")
        groups: dict[Origin, Records] = {}
        if named := [each.patient for each in batch.patients if not each.posted]:
            groups["records"] = self.history(*named)
        if posted := [each for each in batch.patients if each.posted]:
            groups["posted"] = self._read(
                *((each.patient, {"patients": [each.features or {}], **(each.rows or {})}) for each in posted)
            )
        advice = {
            origin: self.advise(each, batch.at, batch.given, batch.explain) for origin, each in groups.items()
        }
        answers = {
            answer.recommendation.patient: answer
            for origin, records in groups.items()
            for answer in self.show(records, advice[origin], origin)
        }
        return [answers[patient] for patient in asked]

    def suppose(self, what_if: WhatIf) -> Records:
        records, supposed = self.history(what_if.patient), {"patients": [what_if.features]}
        if what_if.score is not None:
            at = self.advise(records, what_if.at, explain=False)[0].time
            supposed["outcome"] = [{"time": self._spelled(at), "score": what_if.score}]
            records = histories.without(records, lambda code: code.role == "outcome", self.clock.parse(at))
        return merge(records, self._read((what_if.patient, supposed)))

    def add_patient(self, new: NewPatient, score: Score | None = None) -> Stored:
        if len(self.known([new.patient])):
            raise Refusal(
                409, f"There is already a patient '{new.patient}'.", "Open them, or choose another id."
            )
        first = dict([self._score_entry(score)] if score else [])
        return self._enter(new.patient, {NEW_PATIENT: {"patients": [new.features]}, **first})

    def add_score(self, score: Score) -> Stored:
        self.history(score.patient)
        return self._enter(score.patient, dict([self._score_entry(score)]))

    def add_rows(self, new: NewRows) -> Stored:
        self.history(new.patient)
        if "patients" in new.rows or not any(new.rows.values()):
            raise TreatwiseError(
                "There is no timed row to add.", "Give rows of events, therapies or the plan."
            )
        rows = {
            name: [{**row, "time": self._spelled(row.get("time", ""))} for row in each]
            for name, each in new.rows.items()
        }
        return self._enter(new.patient, {f"rows {key_of(rows)}": rows})

    def withdraw(self, withdrawal: Withdrawal) -> Stored:
        """The entry leaves the patient's history. It stays in the database, with who withdrew it."""
        patient, slot = withdrawal.patient, withdrawal.slot
        slots = [entry.slot for entry in self.store.entries([patient])]
        if slot not in slots:
            raise Refusal(404, "There is no such entry.", "It may have been withdrawn already.")
        self.seen.append(patient)
        slots = slots if slot == NEW_PATIENT else [slot]
        responses = [
            self._response(shown=each.shown, outcome="withdrawn")
            for each in self.store.responses(patient).values()
            if each.slot in slots
        ]
        entries = [Entry(patient, each, None, self.caller) for each in slots]
        self.store.keep(entries, responses, rescored=self._scored(entries))
        return Stored(patient=patient, slot=slot)

    def decide(self, decision: Decision) -> Stored:
        """Store the response and, for a patient whose history the service keeps, what was given."""
        shown = self.store.shown(decision.recommendation)
        if shown is None:
            raise Refusal(404, "There is no recommendation with that id.", "Ask for one, and respond to it.")
        if shown.history == "what-if":
            raise Refusal(
                409, "A what-if cannot be decided on.", "Respond to the patient's real recommendation."
            )
        self.seen.append(shown.patient)
        chosen = choice_of(self.served, decision, shown.planned, shown.usual)
        entries = self._given(shown, chosen, decision.time) if shown.history == "records" else []
        slot = next((entry.slot for entry in entries if entry.rows), None)
        said = {
            "shown": shown.id,
            "outcome": decision.outcome,
            "chosen": json.dumps(chosen),
            "reason": decision.reason if decision.outcome == "overridden" else None,
            "comment": decision.comment,
            "slot": slot,
        }
        last = self.store.responses(shown.patient).get(shown.time)
        if last is None or any(getattr(last, name) != value for name, value in said.items()):
            self.store.keep(entries, [self._response(**said)])
        return Stored(patient=shown.patient, slot=slot)

    def today(self, advised: float) -> int | float | str:
        """When something that is entered now happened: today or, without dates, at the time advised for.

        Advice that rests on a score taken later in the day keeps that time, so that the decision follows the score.
        """
        if self.clock.dated and math.floor(advised) != (day := math.floor(self.clock.now())):
            advised = day
        return self.clock.spell(advised)

    def _given(self, shown: sql.Row, chosen: Sequence[str], time: object) -> list[Entry]:
        """The entry of what was given, and the withdrawal of what an earlier response to that advice entered."""
        time = self._spelled(self.today(shown.time) if time is None else time)
        slot, decided = f"decision {time}", self.store.decided(shown.patient)
        slots: dict[str, Rows | None] = {each: None for each in decided if decided[each] == shown.time}
        if rows := rows_of(self.served, chosen, time):
            if decided.get(slot, shown.time) != shown.time:
                problem = f"Another decision is already recorded for {when(self.clock, time)}."
                raise Refusal(409, problem, "Withdraw that entry first, or give another time.")
            self._checked([Entry(shown.patient, slot, rows, self.caller)])
            slots[slot] = rows
        return [Entry(shown.patient, *each, self.caller) for each in slots.items()]

    def _shown_row(self, answer: Answer, inputs: Row) -> dict[str, object]:
        advice = answer.recommendation
        return {
            "id": answer.id,
            "model": answer.model,
            "patient": advice.patient,
            "time": self.clock.parse(advice.time),
            "planned": advice.plan and advice.plan.action,
            "usual": usual_choice(advice),
            "verdict": advice.evidence and advice.evidence.verdict,
            "inputs": json.dumps(inputs),
            "unfamiliar": bool(advice.unfamiliar),
            "recommendation": advice.as_json(),
        }

    def _response(self, **said: object) -> Row:
        return {"key": uuid.uuid4().hex, "made": stamp(), "caller": self.caller, **said}

    def _read(self, *patients: tuple[str, Rows]) -> Records:
        return read_whole(self.served.study, self.served.model.schema, patients)

    def _spelled(self, time: object) -> int | float | str:
        return self.clock.spell(read_time(self.clock, time))

    def _score_entry(self, score: Score) -> tuple[str, Rows]:
        time = self._spelled(score.time)
        return f"score {time}", {"outcome": [{"time": time, "score": score.score}]}

    def _scored(self, entries: Sequence[Entry]) -> list[float]:
        slots = (entry.slot.partition(" ") for entry in entries)
        return [self.clock.parse(time) for kind, _, time in slots if kind == "score"]

    def _enter(self, patient: str, slots: Mapping[str, Rows]) -> Stored:
        entries = [Entry(patient, slot, rows, self.caller) for slot, rows in slots.items()]
        records, scored = self._checked(entries), self._scored(entries)
        forecasts = forecast_rows(self.served.model, records) if scored else []
        self.store.keep(
            entries, forecasts=[row for row in forecasts if row["time"] in scored], rescored=scored
        )
        self.seen.append(patient)
        return Stored(patient=patient, slot=entries[0].slot)

    def _checked(self, entries: Sequence[Entry]) -> Records:
        """The patient's history with `entries`, which are refused if it could then not be advised on."""
        patient, slots = entries[0].patient, {entry.slot for entry in entries}
        added = self._read(*((patient, entry.rows or {}) for entry in entries))
        sourced = of_patients(self.served.records, [patient]).events.time
        tomorrow = self.clock.now() + 1
        # De-identified records may have all their dates shifted into the future.
        if self.clock.dated and (added.events.time > tomorrow).any() and not np.any(sourced > tomorrow):
            raise TreatwiseError("That date is in the future.", "Give the day on which it happened.")
        others = [entry for entry in self.store.entries([patient]) if entry.slot not in slots]
        records = self.served.known([patient], [*others, *entries])
        self.advise(records, explain=False)
        return records
