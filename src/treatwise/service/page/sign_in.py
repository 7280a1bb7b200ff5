"""Signing in to the page, with the generated token or through the OpenID Connect issuer."""

import re
import secrets

import httpx
import jwt
from fastapi import APIRouter, Request, Response

from treatwise.errors import TreatwiseError
from treatwise.service.access.identity import SECONDS_SIGNED_IN
from treatwise.service.context import Service, service_of
from treatwise.service.page.forms import Typed
from treatwise.service.page.rendering import redirect, render
from treatwise.service.refusals import Refusal, status_of

_SECONDS_TO_SIGN_IN = 600
_PLACES = re.compile(r"/(patient\?[\w%.~+=&-]*|card|monitoring|new)?", re.ASCII)
"""Where a user may be sent on to once signed in: only to our own pages."""

signing_in = APIRouter(include_in_schema=False)


def refusal_page(request: Request, service: Service, error: TreatwiseError) -> Response:
    """It names neither the study nor the model, since whoever sees it may not be signed in."""
    if (status := status_of(error)) != 401:
        return render("refused.html", status, problem=error)
    oidc, wanted = service.settings.oidc, f"{request.scope['path']}?{request.url.query}".rstrip("?")
    ways = {"by_token": service.identities.token is not None, "by_issuer": bool(oidc and oidc.client_id)}
    tried = request.scope["path"] in ("/sign-in", "/signed-in")
    return render("sign_in.html", status, problem=error if tried else None, then=_place(wanted), **ways)


@signing_in.get("/sign-in")
async def sign_in(request: Request, token: str = "", then: str = "/") -> Response:
    identities = service_of(request).identities
    if not (identities.issuer and identities.issuer.settings.client_id):
        return _admit(request, identities.holder_of(token), then)
    attempt = {name: secrets.token_urlsafe(32) for name in ("state", "nonce", "verifier")}
    try:
        response = redirect(await identities.issuer.sign_in_url(f"{identities.url}/signed-in", attempt))
    except (httpx.HTTPError, ValueError):
        raise Refusal(502, "The identity provider did not answer as expected.", "Try again later.") from None
    identities.remember(response, "attempt", {**attempt, "then": _place(then)}, _SECONDS_TO_SIGN_IN)
    return response


@signing_in.post("/sign-in")
async def sign_in_with_token(request: Request, form: Typed) -> Response:
    return _admit(
        request, service_of(request).identities.holder_of(form.get("token", "")), form.get("then", "/")
    )


@signing_in.get("/signed-in")
async def signed_in(request: Request, code: str = "", state: str = "") -> Response:
    identities = service_of(request).identities
    attempt, user = identities.recall(request, "attempt"), None
    if identities.issuer and code and state == attempt.get("state"):
        try:
            user = await identities.issuer.signed_in(code, f"{identities.url}/signed-in", attempt)
        except (httpx.HTTPError, ValueError, jwt.PyJWTError):
            raise Refusal(
                401, "The identity provider's answer was not accepted.", "You may not be a listed user."
            ) from None
    response = _admit(request, user, attempt.get("then", "/"))
    identities.remember(response, "attempt", {}, 0)
    return response


@signing_in.post("/sign-out")
async def sign_out(request: Request) -> Response:
    response = redirect("/")
    service_of(request).identities.remember(response, "session", {}, 0)
    return response


def _admit(request: Request, user: str | None, then: str) -> Response:
    if user is None:
        raise Refusal(401, "That did not sign you in.", "Try again.")
    request.state.caller, response = user, redirect(_place(then))
    service_of(request).identities.remember(response, "session", {"user": user}, SECONDS_SIGNED_IN)
    return response


def _place(wanted: str) -> str:
    return wanted if _PLACES.fullmatch(wanted) else "/"
