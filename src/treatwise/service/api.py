"""The HTTP API."""

from typing import Annotated, Any

import sqlalchemy as sql
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST

from treatwise.service.context import ThisVisit, in_turn, service_of
from treatwise.service.messages import (
    Answer,
    Batch,
    Decision,
    Health,
    History,
    NewPatient,
    NewRows,
    Problem,
    Question,
    Score,
    Stored,
    WhatIf,
    Withdrawal,
)
from treatwise.service.monitoring import Monitoring, monitor

REFUSALS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem, "description": "Refused, and why."}}
BEARER = Depends(HTTPBearer(auto_error=False))
"""Only describes the token in OpenAPI: the guard has already checked it."""
Days = Annotated[int, Query(ge=1, le=3650)]

api = APIRouter(responses=REFUSALS, dependencies=[BEARER])
open_api = APIRouter(responses=REFUSALS)


@api.post("/api/recommendations")
async def recommend(question: Question, visit: ThisVisit, request: Request) -> Answer:
    """A recommendation for a posted history, or for a patient whom the service knows."""
    patient = History.model_construct(
        patient=question.patient, features=question.features, rows=question.rows
    )
    batch = Batch(patients=[patient], at=question.at, given=question.given, explain=question.explain)
    return (await in_turn(request, visit.answer, batch))[0]


@api.post("/api/batches")
def recommend_many(batch: Batch, visit: ThisVisit) -> list[Answer]:
    """A recommendation for each patient, in the order given."""
    return visit.answer(batch)


@api.post("/api/what-ifs")
def suppose(what_if: WhatIf, visit: ThisVisit) -> Answer:
    """The recommendation for a known patient, were their record different."""
    records = visit.suppose(what_if)
    return visit.show(records, visit.advise(records, what_if.at, what_if.given), "what-if")[0]


@api.post("/api/patients")
def add_patient(patient: NewPatient, visit: ThisVisit) -> Stored:
    """Enter a patient who is not in the study's sources."""
    return visit.add_patient(patient)


@api.post("/api/scores")
def add_score(score: Score, visit: ThisVisit) -> Stored:
    """Record a score."""
    return visit.add_score(score)


@api.post("/api/rows")
def add_rows(rows: NewRows, visit: ThisVisit) -> Stored:
    """Add events, therapies or earlier treatments to a patient's record."""
    return visit.add_rows(rows)


@api.post("/api/decisions")
def decide(decision: Decision, visit: ThisVisit) -> Stored:
    """Accept or override a recommendation."""
    return visit.decide(decision)


@api.post("/api/withdrawals")
def withdraw(withdrawal: Withdrawal, visit: ThisVisit) -> Stored:
    """Take an entry that was made in error out of a patient's record."""
    return visit.withdraw(withdrawal)


@api.get("/api/monitoring")
def monitoring(visit: ThisVisit, days: Days = 90) -> Monitoring:
    """The figures of the monitoring page."""
    return monitor(visit.served.model, visit.store, days)


@api.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """Request counts and timings, for Prometheus."""
    service = service_of(request)
    text = service.metrics.text(service.watcher.served.model.version, service.watcher.stale)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@open_api.get("/health")
def health(request: Request) -> Health:
    """Needs no token. It is 503 while the database does not answer."""
    service = service_of(request)
    service.store.select(sql.select(1))
    return Health(
        status="stale" if service.watcher.stale else "ok", model=service.watcher.served.model.version
    )
