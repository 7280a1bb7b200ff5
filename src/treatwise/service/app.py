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
from starlette.exceptions import HTTPException
from threadpoolctl import threadpool_limits

from treatwise.errors import TreatwiseError
from treatwise.service.access.guard import Guard
from treatwise.service.access.identity import Identities
from treatwise.service.api import api, open_api
from treatwise.service.cds.routes import cds, check_cds
from treatwise.service.context import Service, channel_of, service_of
from treatwise.service.forecasts import new_forecast_rows
from treatwise.service.metrics import Metrics
from treatwise.service.page.rendering import templates
from treatwise.service.page.routes import pages
from treatwise.service.page.sign_in import refusal_page, signing_in
from treatwise.service.refusals import Refusal, as_error, status_of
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
    store, metrics = Store(database, watcher.served.study.name), Metrics()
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
    for router in (api, open_api, cds, pages, signing_in):
        app.include_router(router)
    for kind in (TreatwiseError, RequestValidationError, ValidationError, HTTPException):
        app.add_exception_handler(kind, _handle)
    app.add_middleware(Guard, identities=identities, metrics=metrics, refuse=_refuse)
    templates()
    app.openapi()
    return app


@asynccontextmanager
async def _running(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
    app.state.queue = anyio.CapacityLimiter(1)
    await anyio.to_thread.run_sync(_list_ahead, service.store, service.watcher.served)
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


def _swapping(store: Store, old: Served, new: Served) -> None:
    """Scores that came with the new records test the old model, which cannot have learned from them."""
    if old.plan and new.model.schema == old.model.schema and (advised := store.first_shown()):
        records = new.known(advised, store.entries(advised))
        store.keep(forecasts=new_forecast_rows(old, records, advised))
    _list_ahead(store, new)


def _list_ahead(store: Store, served: Served) -> None:
    """So that no visitor waits for it. An entry that cannot be read is for the page to report."""
    with suppress(TreatwiseError):
        served.catch_up(store)


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = _refuse(request, Refusal(error.status_code, f"{error.detail}."))
        response.headers.update(error.headers or {})
        return response
    return _refuse(request, as_error(error))


def _refuse(request: Request, error: TreatwiseError) -> Response:
    status, channel = status_of(error), channel_of(request)
    response: Response
    if channel == "page":
        response = refusal_page(request, service_of(request), error)
    elif channel == "cds" and status == 401:
        response = Response(status_code=401)
    else:
        response = JSONResponse({"detail": str(error).encode(errors="replace").decode()}, status)
    response.headers.update({401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "60"}}.get(status, {}))
    return response
