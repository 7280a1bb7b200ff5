"""OpenID Connect: an issuer's access tokens for the API, and its code flow, with PKCE, for browsers."""

import asyncio
import base64
import hashlib
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote_plus

import httpx
import jwt

from treatwise.service.access.keys import Keys, KeysUnread, fetch_json
from treatwise.service.refusals import Refusal
from treatwise.service.settings import OIDC_SECRET, Oidc, private_url

Claims = dict[str, Any]
Named = tuple[str, list[str]]
"""A user, and their groups."""
SECONDS_TO_ANSWER = 10.0


class Issuer:
    """Its methods raise `jwt.PyJWTError` for a bad token, and a `Refusal` that says what else went wrong.

    Where roles depend on groups, it `needs_groups`.
    """

    def __init__(self, settings: Oidc, client: httpx.AsyncClient, needs_groups: bool) -> None:
        self.settings, self._client, self._needs_groups = settings, client, needs_groups
        self._described: dict[str, Any] = {}
        self._keys = Keys(self._read_keys, lone_key_unnamed=True)

    async def user_of(self, access_token: str) -> Named:
        async with _calling():
            claims = await self._keys.claims(access_token, self.settings.issuer, self.settings.audience, [])
        return self._named(claims)

    async def sign_in_url(self, back_to: str, attempt: dict[str, str], afresh: bool) -> str:
        """`attempt` holds the random `state`, `nonce` and `verifier` of one sign-in.

        With `afresh`, the issuer is to ask who is there, though it may have a session of its own.
        """
        challenge = base64.urlsafe_b64encode(hashlib.sha256(attempt["verifier"].encode()).digest())
        query = {
            "response_type": "code",
            "client_id": self.settings.client_id,
            "redirect_uri": back_to,
            "scope": " ".join(dict.fromkeys(("openid", *self.settings.scopes))),
            "state": attempt["state"],
            "nonce": attempt["nonce"],
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
            **({"prompt": "login"} if afresh else {}),
        }
        async with _calling():
            return str(httpx.URL(await self._endpoint("authorization_endpoint")).copy_merge_params(query))

    def sign_out_url(self) -> str | None:
        """Where a user can end the issuer's own session, if it has said so."""
        try:
            place = httpx.URL(private_url(str(self._described.get("end_session_endpoint"))))
        except (ValueError, httpx.InvalidURL):
            return None
        return str(place.copy_merge_params({"client_id": self.settings.client_id}))

    async def signed_in(self, code: str, back_to: str, attempt: dict[str, str]) -> Named:
        """The user for whom the issuer gave `code`."""
        settings, client_id = self.settings, str(self.settings.client_id)
        async with _calling():
            tokens = await self._redeem(code, back_to, attempt["verifier"])
            claims = await self._keys.claims(
                tokens["id_token"], settings.issuer, client_id, ["nonce", "sub", "iat"]
            )
            audiences = {claims["aud"]} if isinstance(claims["aud"], str) else set(claims["aud"])
            # OpenID Connect Core 3.1.3.7: no audience may be one that the client does not trust.
            foreign = audiences - {client_id, settings.audience} or claims.get("azp", client_id) != client_id
            if claims["nonce"] != attempt["nonce"] or foreign:
                raise jwt.InvalidTokenError
            lacking = settings.user_claim not in claims or (
                self._needs_groups and settings.groups_claim not in claims
            )
            if lacking and "userinfo_endpoint" in self._described:
                claims = await self._user_info(tokens["access_token"], claims["sub"]) | claims
        return self._named(claims)

    async def _redeem(self, code: str, back_to: str, verifier: str) -> dict[str, str]:
        """The client proves itself in one way only (RFC 6749, 2.3): by Basic, unless the issuer rules that out."""
        endpoint, client_id = await self._endpoint("token_endpoint"), str(self.settings.client_id)
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": back_to,
            "code_verifier": verifier,
        }
        ways, auth = self._described.get("token_endpoint_auth_methods_supported") or (), httpx.Auth()
        if not (secret := os.environ.get(OIDC_SECRET)):
            form["client_id"] = client_id
        elif "client_secret_post" in ways and "client_secret_basic" not in ways:
            form |= {"client_id": client_id, "client_secret": secret}
        else:
            auth = httpx.BasicAuth(quote_plus(client_id), quote_plus(secret))
        answer = await self._client.post(endpoint, data=form, auth=auth)
        if answer.status_code in (400, 401):
            remedy = f"Try again. If it goes on, whoever runs the service should check `client_id` and {OIDC_SECRET}."
            raise Refusal(401, "The identity provider refused to complete the sign-in.", remedy)
        return dict(answer.raise_for_status().json())

    async def _user_info(self, access_token: str, subject: str) -> Claims:
        """An issuer may give claims here alone (Core 5.4). They must be of the ID token's subject (5.3.2)."""
        headers = {"Authorization": f"Bearer {access_token}"}
        answer = await self._client.get(await self._endpoint("userinfo_endpoint"), headers=headers)
        claims = dict(answer.raise_for_status().json())
        if claims.get("sub") != subject:
            raise jwt.InvalidTokenError
        return claims

    def _named(self, claims: Claims) -> Named:
        claim, allowed = self.settings.user_claim, self.settings.users
        user, groups = claims.get(claim), claims.get(self.settings.groups_claim)
        if not (isinstance(user, str) and user):
            raise Refusal(
                401, f"The identity provider did not give your '{claim}'.", "Tell whoever runs the service."
            )
        if claim == "email" and claims.get("email_verified") in (False, "false"):
            raise Refusal(401, "The identity provider has not verified your email address.")
        if allowed is not None and user not in allowed:
            raise Refusal(401, "You are not a listed user.", "Ask whoever runs the service.")
        return user, [
            each for each in (groups if isinstance(groups, list) else [groups]) if isinstance(each, str)
        ]

    async def _endpoint(self, name: str) -> str:
        if not self._described:
            issuer = self.settings.issuer
            described = await fetch_json(
                self._client, f"{issuer.rstrip('/')}/.well-known/openid-configuration"
            )
            if not isinstance(described, dict) or described.get("issuer") != issuer:
                raise ValueError("the issuer describes another issuer")
            self._described = described
        return private_url(str(self._described.get(name)))

    async def _read_keys(self) -> Any:
        return await fetch_json(self._client, await self._endpoint("jwks_uri"))


@asynccontextmanager
async def _calling() -> AsyncIterator[None]:
    """An issuer that fails or hangs is told apart from a user whom it does not vouch for."""
    try:
        async with asyncio.timeout(SECONDS_TO_ANSWER):
            yield
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError, TimeoutError, KeysUnread):
        remedy = "The fault is not with your account. Try again later."
        raise Refusal(502, "The identity provider failed, or did not answer in time.", remedy) from None
