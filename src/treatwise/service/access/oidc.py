"""OpenID Connect: an issuer's access tokens for the API, and its code flow, with PKCE, for browsers."""

import base64
import hashlib
import os
from typing import Any
from urllib.parse import quote_plus

import httpx
import jwt

from treatwise.service.access.keys import Keys, fetch_json
from treatwise.service.settings import OIDC_SECRET, Oidc, private_url


class Issuer:
    """Its methods raise `jwt.PyJWTError` for a bad token, and httpx's errors or ValueError for a bad issuer."""

    def __init__(self, settings: Oidc, client: httpx.AsyncClient) -> None:
        self.settings, self._client = settings, client
        self._described: dict[str, Any] = {}
        self._keys = Keys(self._read_keys)

    async def user_of(self, access_token: str) -> str:
        return self._user(
            await self._keys.claims(access_token, self.settings.issuer, self.settings.audience, [])
        )

    async def sign_in_url(self, back_to: str, attempt: dict[str, str]) -> str:
        """`attempt` holds the random `state`, `nonce` and `verifier` of one sign-in."""
        challenge = base64.urlsafe_b64encode(hashlib.sha256(attempt["verifier"].encode()).digest())
        query = {
            "response_type": "code",
            "client_id": self.settings.client_id,
            "redirect_uri": back_to,
            "scope": "openid profile email",
            "state": attempt["state"],
            "nonce": attempt["nonce"],
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        return str(httpx.URL(await self._endpoint("authorization_endpoint")).copy_merge_params(query))

    async def signed_in(self, code: str, back_to: str, attempt: dict[str, str]) -> str:
        """The user for whom the issuer gave `code`."""
        client_id, secret = str(self.settings.client_id), os.environ.get(OIDC_SECRET)
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": back_to}
        form |= {"client_id": client_id, "code_verifier": attempt["verifier"]}
        basic = httpx.BasicAuth(quote_plus(client_id), quote_plus(secret)) if secret else httpx.Auth()
        answer = await self._client.post(await self._endpoint("token_endpoint"), data=form, auth=basic)
        token = str(answer.raise_for_status().json().get("id_token"))
        claims = await self._keys.claims(token, self.settings.issuer, client_id, ["nonce"])
        if claims["nonce"] != attempt["nonce"]:
            raise jwt.InvalidTokenError
        return self._user(claims)

    def _user(self, claims: dict[str, Any]) -> str:
        user, allowed = claims.get(self.settings.user_claim), self.settings.users
        unverified = self.settings.user_claim == "email" and claims.get("email_verified") is False
        if (
            not (isinstance(user, str) and user)
            or unverified
            or (allowed is not None and user not in allowed)
        ):
            raise jwt.InvalidTokenError
        return user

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
