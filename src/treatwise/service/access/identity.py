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

from treatwise.service.access.keys import CLOCK_SKEW, Keys, KeysUnread, fetch_json
from treatwise.service.access.oidc import Issuer
from treatwise.service.access.roles import User
from treatwise.service.access.sessions import Sessions
from treatwise.service.settings import PROXY_SECRET, TOKEN, ServiceSettings, is_loopback, secret
from treatwise.service.store import Store, key_of

LOCAL_USER = "local user"
PROXY_SECRET_HEADER = "X-Treatwise-Proxy-Secret"
_SECONDS_TO_SIGN_IN = 600
_OLDEST_CDS_TOKEN = 300
"""In seconds. A token is made for its one call, so one that is older has been kept by someone."""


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
        by_group = any(grant.groups for grant in settings.roles)
        self.issuer = Issuer(settings.oidc, client, by_group) if settings.oidc else None
        self._sessions = Sessions(settings.sessions)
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

    async def user(self, request: Request) -> User | None:
        """The caller of the page or the API."""
        if (token := _bearer(request)) is None:
            return self._named_by_proxy(request) or self._sessions.user(self._sent(request, "session"))
        if self.issuer is None:
            return self.holder_of(token)
        try:
            return User.of(*await self.issuer.user_of(token), self.settings.roles)
        except jwt.PyJWTError:
            return None

    async def cds_client(self, request: Request) -> User | None:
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
        except (jwt.PyJWTError, KeysUnread):
            return None
        if int(claims["iat"]) < time.time() - _OLDEST_CDS_TOKEN - CLOCK_SKEW:
            return None
        expires = min(int(claims["exp"]), 2**53) + CLOCK_SKEW + 1
        unused = await run_in_threadpool(self._store.spend_token, key_of(issuer, claims["jti"]), expires)
        return User.of(issuer) if unused else None

    def holder_of(self, token: str) -> User | None:
        return User.of(LOCAL_USER) if _is(token, self.token) else None

    def begin_session(self, request: Request, response: Response, user: User) -> None:
        self.end_session(request)
        self._set(response, "session", self._sessions.begin(user))

    def end_session(self, request: Request) -> None:
        """The browser keeps the dead cookie, which shows that someone has been signed in there."""
        self._sessions.end(self._sent(request, "session"))

    def had_session(self, request: Request) -> bool:
        return bool(self._sent(request, "session"))

    def keep_attempt(self, response: Response, attempt: dict[str, str]) -> None:
        """A sign-in under way goes in a cookie that only this run can have made. An empty one removes it."""
        sealed = jwt.encode({**attempt, "exp": int(time.time()) + _SECONDS_TO_SIGN_IN}, self._seal)
        self._set(response, "attempt", sealed if attempt else "")

    def attempt(self, request: Request) -> dict[str, Any]:
        try:
            return jwt.decode(self._sent(request, "attempt"), self._seal, ["HS256"])
        except jwt.PyJWTError:
            return {}

    def _set(self, response: Response, name: str, value: str) -> None:
        secure = self.url.startswith("https")
        response.set_cookie(self._cookie(name), value, None if value else 0, secure=secure, httponly=True)

    def _sent(self, request: Request, name: str) -> str:
        return request.cookies.get(self._cookie(name), "")

    def _cookie(self, name: str) -> str:
        """Browsers share cookies between the ports of a host."""
        return f"treatwise-{name}-{self._port}"

    def _named_by_proxy(self, request: Request) -> User | None:
        proxy = self.settings.proxy
        if not (proxy and proxy.user_header and request.client and proxy.is_at(request.client.host)):
            return None
        names = request.headers.getlist(proxy.user_header)
        listed = request.headers.getlist(proxy.groups_header) if proxy.groups_header else []
        proven = _is(request.headers.get(PROXY_SECRET_HEADER, ""), self._proxy_secret)
        # A second header may be the caller's own, which a proxy has added to and not replaced.
        if not (proven and len(names) == 1 and names[0] and len(listed) <= 1):
            return None
        return User.of(names[0], [each.strip() for each in "".join(listed).split(",")], self.settings.roles)


def _bearer(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _is(given: str, expected: str | None) -> bool:
    return expected is not None and secrets.compare_digest(given.encode(errors="replace"), expected.encode())
