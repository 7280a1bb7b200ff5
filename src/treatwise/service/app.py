"""The ASGI application: its parts put together, and how each kind of caller is refused."""

import gc
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

import anyio.to_thread
import httpx
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException
from threadpoolctl import threadpool_limits

from treatwise.errors import TreatwiseError
from treatwise.service.access.guard import Guard
from treatwise.service.access.identity import Identities
from treatwise.service.api import api, open_api
from treatwise.service.cds.routes import cds, check_cds
from treatwise.service.context import Service, channel_of, service_of
from treatwise.service.forecasts import take_over
from treatwise.service.metrics import Metrics
from treatwise.service.page.rendering import templates
from treatwise.service.page.routes import pages
from treatwise.service.page.sign_in import refusal_page, signing_in
from treatwise.service.page.submissions import submissions
from treatwise.service.refusals import Questions, Refusal, as_error, status_of
from treatwise.service.served import Served, Watcher
from treatwise.service.settings import ServiceSettings
from treatwise.service.store import Store
from treatwise.study import load_study

_SECONDS_FOR_A_CALL = 5
_THREADS = 2
"""Answers share one interpreter lock. A second thread answers beside a batch; more only delay long histories."""


def create_app(model: Path, study: Path, database: str, settings: ServiceSettings, local: str) -> FastAPI:
    """`local` is the address that the service listens on, as in http://127.0.0.1:8000."""
    watcher = Watcher(model, study)
    fhir_study = load_study(settings.cds.study) if settings.cds.study else None
    check_cds(settings.cds, watcher.served, fhir_study)
    _check_sites(settings, watcher.served)
    store, metrics = Store(database, watcher.served.study.name), Metrics()
    store.keep_zone(watcher.served.model.schema.clock)
    client = httpx.AsyncClient(timeout=_SECONDS_FOR_A_CALL)
    identities = Identities(settings, local, store, client)
    app = FastAPI(
        title="treatwise",
        version=version("treatwise"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=_running,
        # FastAPI's own traces would carry addresses and error messages, which may hold a token or a value.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = Service(settings, watcher, store, identities, metrics, client, fhir_study)
    for router in (api, open_api, cds, pages, submissions, signing_in):
        app.include_router(router)
    for kind in (TreatwiseError, RequestValidationError, ValidationError, HTTPException):
        app.add_exception_handler(kind, _handle)
    app.add_middleware(Guard, identities=identities, metrics=metrics, refuse=_refuse)
    templates()
    app.openapi()
    return app


def _check_sites(settings: ServiceSettings, served: Served) -> None:
    if any(each.sites for each in settings.roles) and "site" not in served.records.groups:
        problem = "[[roles]] limits users to sites, and this study's patients have none."
        raise TreatwiseError(problem, "Name the column as `site` under [patients].")


@asynccontextmanager
async def _running(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
    app.state.queue = anyio.CapacityLimiter(1)
    await anyio.to_thread.run_sync(_swapping, service.store, None, service.watcher.served)
    # Collections would otherwise pause some request to walk every object of the libraries and the model.
    gc.freeze()
    stop = threading.Event()
    threading.Thread(
        target=service.watcher.watch, args=(stop, partial(_swapping, service.store)), daemon=True
    ).start()
    async with service.client:
        with threadpool_limits(1, user_api="blas"):  # idle BLAS threads spin on the cores that requests need
            yield
    stop.set()
    gc.unfreeze()
    service.store.close()


def _swapping(store: Store, old: Served | None, new: Served) -> None:
    """The list is made ahead, so that no visitor waits. An entry that cannot be read is for the page to report.

    A database that cannot be written to is for `/health` to report; the next load counts the same scores.
    """
    if old:
        store.keep_zone(new.model.schema.clock)
    with suppress(TreatwiseError, SQLAlchemyError):
        take_over(store, new, old.model if old else None)
    with suppress(TreatwiseError):
        new.catch_up(store)


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = _refuse(request, Refusal(error.status_code, f"{error.detail}."))
        response.headers.update(error.headers or {})
        return response
    return _refuse(request, as_error(error))


def _sendable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _refuse(request: Request, error: TreatwiseError) -> Response:
    status, channel = status_of(error), channel_of(request)
    response: Response
    if channel == "page":
        response = refusal_page(request, service_of(request), error)
    elif channel == "cds" and status == 401:
        response = Response(status_code=401)
    else:
        asked = {"questions": list(map(_sendable, error.questions))} if isinstance(error, Questions) else {}
        response = JSONResponse({"detail": _sendable(str(error)), **asked}, status)
    response.headers.update({401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "60"}}.get(status, {}))
    return response
