"""What every request passes first: Host, Origin, identity and limits. Nothing is open unless it is listed here."""

import logging
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from sqlalchemy.exc import SQLAlchemyError
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treatwise.service.access.identity import Identities
from treatwise.service.access.limits import Rate, read_body
from treatwise.service.access.logs import describe_failure, log_access
from treatwise.service.metrics import Metrics
from treatwise.service.refusals import Refusal
from treatwise.service.settings import is_loopback

_OPEN = ("/health", "/page.css", "/icon.svg", "/sign-in", "/signed-in", "/sign-out", "/signed-out")
_LARGEST_OPEN_BODY = 4096
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    # With no referrer at all, browsers would send a form's Origin as "null".
    "Referrer-Policy": "same-origin",
}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Max-Age": "600",
}

_log = logging.getLogger("treatwise.service")


def is_cds(request: Request) -> bool:
    return request.scope["path"].split("/")[1:2] == ["cds-services"]


class Guard:
    """ASGI middleware. It leaves the `user` in the request's state, and logs the patients put in `seen`."""

    def __init__(
        self,
        app: ASGIApp,
        identities: Identities,
        metrics: Metrics,
        refuse: Callable[[Request, Refusal], Response],
    ) -> None:
        self._app, self._identities, self._metrics, self._refuse = app, identities, metrics, refuse
        self._settings = identities.settings
        self._hosts = {urlsplit(origin).netloc for origin in identities.origins}
        self._rate = Rate(self._settings.limits.requests_a_minute)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, began, status = Request(scope, receive), time.perf_counter(), 0
        request.state.user, request.state.seen = None, []

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(self._headers(request))
                self._record(request, status, time.perf_counter() - began)
            await send(message)

        try:
            await self._admit(request, answer)
        except ClientDisconnect:
            return None
        except Exception as error:
            refusal = _as_refusal(error)
            if not status:
                await self._refuse(request, refusal)(scope, receive, answer)
        return None

    async def _admit(self, request: Request, send: Send) -> None:
        self._check_route(request)
        if request.method == "OPTIONS" and self._is_shared(request):
            return await Response(status_code=204, headers=_PREFLIGHT)(request.scope, request.receive, send)
        identify = self._identities.cds_client if is_cds(request) else self._identities.user
        caller = request.state.user = await identify(request)
        self._rate.count(f"named {caller.name}" if caller else _address(request))
        if request.scope["path"] not in _OPEN:
            if caller is None:
                raise Refusal(401, "Sign in, or send a bearer token.")
            caller.sites("read")
        limits = self._settings.limits
        body = await read_body(request, limits.body_bytes if caller else _LARGEST_OPEN_BODY, limits)
        unread = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        return await self._app(request.scope, receive, send)

    def _check_route(self, request: Request) -> None:
        """Whether the request came by an address, a proxy and a page that the service knows."""
        proxy, address, origin = self._settings.proxy, _address(request), request.headers.get("origin")
        if proxy and not self._settings.tls and not (is_loopback(address) or proxy.is_at(address)):
            raise Refusal(403, "The service is reached through its proxy.")
        if request.headers.get("host", "").lower().removesuffix(":443") not in self._hosts:
            raise Refusal(
                400, "The service does not answer to this Host.", "Set `url` to the address in use."
            )
        if origin is not None and origin not in self._identities.origins and not self._is_shared(request):
            raise Refusal(403, "Requests from this Origin are not accepted.")

    def _is_shared(self, request: Request) -> bool:
        return is_cds(request) and request.headers.get("origin") in self._settings.cds.origins

    def _headers(self, request: Request) -> dict[str, str]:
        headers = dict(_HEADERS)
        if self._is_shared(request):
            headers |= {"Access-Control-Allow-Origin": request.headers["origin"], "Vary": "Origin"}
        if not self._identities.is_local:
            headers["Strict-Transport-Security"] = "max-age=31536000"
        return headers

    def _record(self, request: Request, status: int, seconds: float) -> None:
        route = getattr(request.scope.get("route"), "path", "other")
        self._metrics.count(route, status, seconds)
        if route not in ("/health", "/page.css", "/icon.svg"):
            caller = request.state.user and request.state.user.name
            log_access(caller, _address(request), request.method, route, status, request.state.seen)


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    _log.error("A request failed: %s", describe_failure(error))
    if isinstance(error, SQLAlchemyError):
        return Refusal(503, "The service's database did not answer.", "Send the request again.")
    return Refusal(500, "The service failed.", "Its log says where.")
