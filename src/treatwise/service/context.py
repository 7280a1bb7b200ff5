"""What the routes share, and how each gets it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

import anyio.to_thread
import httpx
from fastapi import Depends, Request

from treatwise.service.access.guard import is_cds
from treatwise.service.access.identity import Identities
from treatwise.service.metrics import Metrics
from treatwise.service.served import Watcher
from treatwise.service.settings import ServiceSettings
from treatwise.service.store import Store
from treatwise.service.visits.desk import Desk
from treatwise.study import Study

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False, repr=False)
class Service:
    """`client` makes every outgoing call. `fhir_study` reads prefetched FHIR in place of the served study."""

    settings: ServiceSettings
    watcher: Watcher
    store: Store
    identities: Identities
    metrics: Metrics
    client: httpx.AsyncClient
    fhir_study: Study | None


def service_of(request: Request) -> Service:
    return request.app.state.service


async def in_turn(request: Request, work: Callable[..., Result], *arguments: object) -> Result:
    """Single answers queue: side by side, they spend a third of their time trading the interpreter's lock."""
    return await anyio.to_thread.run_sync(work, *arguments, limiter=request.app.state.queue)


def channel_of(request: Request) -> str:
    path = request.scope["path"]
    programs = path.startswith("/api/") or path in ("/health", "/metrics", "/openapi.json")
    return "cds" if is_cds(request) else "api" if programs else "page"


async def _desk(request: Request) -> Desk:
    service, state = service_of(request), request.state
    return Desk(service.watcher.served, service.store, state.user, channel_of(request), state.seen)


async def _administering(request: Request) -> None:
    request.state.user.sites("administer")


ThisDesk = Annotated[Desk, Depends(_desk)]
ADMINISTERING = Depends(_administering)
