"""Signing in to the page, with the generated token or through the OpenID Connect issuer, and signing out."""

import re
import secrets

import jwt
from fastapi import APIRouter, Request, Response

from treatwise.errors import TreatwiseError
from treatwise.service.access.roles import User
from treatwise.service.context import Service, service_of
from treatwise.service.page.forms import Typed
from treatwise.service.page.rendering import redirect, render
from treatwise.service.refusals import Refusal, status_of

_PLACES = re.compile(r"/(patient\?[\w%.~+=&-]*|card|monitoring|new)?", re.ASCII)
"""Where a user may be sent on to once signed in: only to our own pages."""
_OWN = ("/sign-in", "/signed-in", "/sign-out")

signing_in = APIRouter(include_in_schema=False)


def refusal_page(request: Request, service: Service, error: TreatwiseError) -> Response:
    """It names neither the study nor the model, since whoever sees it may not be signed in."""
    if (status := status_of(error)) != 401:
        return render("refused.html", status, problem=error)
    path, problem = request.scope["path"], error if request.scope["path"] in _OWN else None
    wanted = f"{path}?{request.url.query}".rstrip("?")
    if request.method == "POST" and path not in _OWN:
        problem = TreatwiseError(
            "What you sent was not saved, because your session had ended.", "Sign in, and enter it again."
        )
        wanted = request.headers.get("referer", "").removeprefix(request.headers.get("origin", ""))
    return _sign_in_page(service, status, problem=problem, then=_place(wanted), left=False)


def _sign_in_page(service: Service, status: int, **values: object) -> Response:
    issuer = service.identities.issuer
    ways = {
        "by_token": service.identities.token is not None,
        "by_issuer": bool(issuer and issuer.settings.client_id),
    }
    return render("sign_in.html", status, elsewhere=issuer and issuer.sign_out_url(), **ways, **values)


@signing_in.get("/sign-in")
async def sign_in(request: Request, token: str = "", then: str = "/") -> Response:
    identities = service_of(request).identities
    if not (identities.issuer and identities.issuer.settings.client_id):
        return _admit(request, identities.holder_of(token), then)
    attempt = {name: secrets.token_urlsafe(32) for name in ("state", "nonce", "verifier")}
    # Otherwise the next person at this machine would be let in as the last, by the issuer's own session.
    afresh = identities.had_session(request)
    response = redirect(await identities.issuer.sign_in_url(f"{identities.url}/signed-in", attempt, afresh))
    identities.keep_attempt(response, {**attempt, "then": _place(then)})
    return response


@signing_in.post("/sign-in")
async def sign_in_with_token(request: Request, form: Typed) -> Response:
    return _admit(
        request, service_of(request).identities.holder_of(form.get("token", "")), form.get("then", "/")
    )


@signing_in.get("/signed-in")
async def signed_in(request: Request, code: str = "", state: str = "", error: str = "") -> Response:
    identities = service_of(request).identities
    attempt, user = identities.attempt(request), None
    if error in ("server_error", "temporarily_unavailable"):
        raise Refusal(502, "The identity provider failed.", "Try again later.")
    if error:
        raise Refusal(401, "The identity provider did not sign you in.", "Try again.")
    if identities.issuer and code and state == attempt.get("state"):
        try:
            named = await identities.issuer.signed_in(code, f"{identities.url}/signed-in", attempt)
        except jwt.PyJWTError:
            remedy = "Tell whoever runs the service."
            raise Refusal(
                401, "The identity provider's token was not valid for this service.", remedy
            ) from None
        user = User.of(*named, identities.settings.roles)
    response = _admit(request, user, attempt.get("then", "/"))
    identities.keep_attempt(response, {})
    return response


@signing_in.post("/sign-out")
async def sign_out(request: Request) -> Response:
    service_of(request).identities.end_session(request)
    return redirect("/signed-out")


@signing_in.get("/signed-out")
async def signed_out(request: Request) -> Response:
    if request.state.user:
        return redirect("/")
    return _sign_in_page(service_of(request), 200, problem=None, then="/", left=True)


def _admit(request: Request, user: User | None, then: str) -> Response:
    if user is None:
        raise Refusal(401, "That did not sign you in.", "Try again.")
    request.state.user, response = user, redirect(_place(then))
    if not user.roles:
        raise Refusal(401, f"{user.name} has no role in this service.", "Ask whoever runs it.")
    service_of(request).identities.begin_session(request, response, user)
    return response


def _place(wanted: str) -> str:
    return wanted if _PLACES.fullmatch(wanted) else "/"
