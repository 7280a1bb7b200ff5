"""Who is calling: the holder of the generated token, a named user, or a CDS client."""

import secrets
import time
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx
import jwt
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from treatwise.service.access.keys import CLOCK_SKEW, Keys, fetch_json
from treatwise.service.access.oidc import Issuer
from treatwise.service.settings import PROXY_SECRET, TOKEN, ServiceSettings, is_loopback, secret
from treatwise.service.store import Store, key_of

LOCAL_USER = "local user"
PROXY_SECRET_HEADER = "X-Treatwise-Proxy-Secret"
SECONDS_SIGNED_IN = 8 * 3600


class Identities:
    """`token` is None where users are named, or where other machines can reach the service.

    `url` is the address to publish, and `origins` all those that the service answers to.
    """

    def __init__(
        self, settings: ServiceSettings, local: str, store: Store, client: httpx.AsyncClient
    ) -> None:
        address = urlsplit(local)
        names = [f"{address.scheme}://{host}:{address.port}" for host in ("127.0.0.1", "localhost", "[::1]")]
        self.url = settings.url or local
        self.origins, self.is_local = {self.url, *names}, is_loopback(urlsplit(self.url).hostname)
        self.settings, self._store = settings, store
        private = self.is_local and not settings.names_users
        self.token = (secret(TOKEN) or secrets.token_urlsafe(32)) if private else None
        self.issuer = Issuer(settings.oidc, client) if settings.oidc else None
        by_proxy = settings.proxy and settings.proxy.user_header
        self._proxy_secret = (
            secret(PROXY_SECRET, ", which the proxy sends to prove itself") if by_proxy else None
        )
        self._clients = {
            each.issuer: Keys.in_file(each.keys)
            if each.keys
            else Keys(partial(fetch_json, client, str(each.keys_url)))
            for each in settings.cds.clients
        }
        self._seal, self._port = secrets.token_bytes(32), address.port

    async def user(self, request: Request) -> str | None:
        """The caller of the page or the API."""
        if (token := _bearer(request)) is not None:
            try:
                return await self.issuer.user_of(token) if self.issuer else self.holder_of(token)
            except jwt.PyJWTError:
                return None
        return self._named_by_proxy(request) or self.recall(request, "session").get("user")

    async def cds_client(self, request: Request) -> str | None:
        """The issuer of a CDS client's JWT, which is good for one call. With no clients, the token will do."""
        token = _bearer(request) or ""
        if not self._clients:
            return self.holder_of(token)
        try:
            issuer = str(jwt.decode(token, options={"verify_signature": False}).get("iss"))
            if issuer not in self._clients:
                return None
            claims = await self._clients[issuer].claims(
                token, issuer, self.url + request.url.path, ["iat", "jti"]
            )
        except jwt.PyJWTError:
            return None
        expires = min(int(claims["exp"]), 2**53) + CLOCK_SKEW + 1
        return (
            issuer
            if await run_in_threadpool(self._store.spend_token, key_of(issuer, claims["jti"]), expires)
            else None
        )

    def holder_of(self, token: str) -> str | None:
        return LOCAL_USER if _is(token, self.token) else None

    def remember(self, response: Response, name: str, values: dict[str, Any], seconds: int) -> None:
        """Set a cookie that only this run of the service can have made."""
        sealed = jwt.encode({**values, "aud": name, "exp": int(time.time()) + seconds}, self._seal)
        secure = self.url.startswith("https")
        response.set_cookie(
            self._cookie(name), sealed, max_age=None if seconds else 0, secure=secure, httponly=True
        )

    def recall(self, request: Request, name: str) -> dict[str, Any]:
        try:
            return jwt.decode(
                request.cookies.get(self._cookie(name), ""), self._seal, ["HS256"], audience=name
            )
        except jwt.PyJWTError:
            return {}

    def _cookie(self, name: str) -> str:
        """Browsers share cookies between the ports of a host."""
        return f"treatwise-{name}-{self._port}"

    def _named_by_proxy(self, request: Request) -> str | None:
        proxy = self.settings.proxy
        if not (proxy and proxy.user_header and request.client and proxy.is_at(request.client.host)):
            return None
        names = request.headers.getlist(proxy.user_header)
        proven = _is(request.headers.get(PROXY_SECRET_HEADER, ""), self._proxy_secret)
        return (names[0] or None) if proven and len(names) == 1 else None


def _bearer(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _is(given: str, expected: str | None) -> bool:
    return expected is not None and secrets.compare_digest(given.encode(errors="replace"), expected.encode())
