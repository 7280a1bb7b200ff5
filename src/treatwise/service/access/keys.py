"""Signed tokens, checked against keys that the settings name. A token never chooses where they come from."""

import asyncio
import json
import logging
import math
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import httpx
import jwt

from treatwise.errors import TreatwiseError

ALGORITHMS = [f"{family}{bits}" for family in ("ES", "RS", "PS") for bits in (256, 384, 512)]
CLOCK_SKEW = 10
_SECONDS_KEPT = 600
_SECONDS_BETWEEN_FETCHES = 10

_log = logging.getLogger("treatwise.service")


class KeysUnread(Exception):
    """The token's key is not known, and the key set could not be read, so the token may well be good."""


class Keys:
    """A JWK Set. It is read again every ten minutes, and sooner for a key that it lacks, as after a rotation.

    With `lone_key_unnamed`, a token need not name its key if the set has only one (OpenID Connect Core 10.1).
    """

    def __init__(self, read: Callable[[], Awaitable[Any]], lone_key_unnamed: bool = False) -> None:
        self._lone_key_unnamed = lone_key_unnamed
        self._read, self._read_at, self._tried_at = read, -math.inf, -math.inf
        self._keys: dict[str | None, dict[str, Any]] = {}
        self._turn = asyncio.Lock()

    @classmethod
    def in_file(cls, path: Path) -> "Keys":
        async def read() -> Any:
            return json.loads(path.read_bytes())

        try:
            jwt.PyJWKSet.from_json(path.read_text())
        except (OSError, ValueError, AttributeError, jwt.PyJWTError):
            raise TreatwiseError(
                "is not a JWK Set with a usable key.", 'It should begin {"keys": [', path
            ) from None
        return cls(read)

    async def claims(
        self, token: str, issuer: str, audience: str | list[str], required: list[str]
    ) -> dict[str, Any]:
        """Raises `jwt.PyJWTError` unless the token is signed, current, from `issuer` and for `audience`."""
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in ALGORITHMS:
            raise jwt.InvalidAlgorithmError
        key = await self._key(header.get("kid"))
        if key.get("alg", header["alg"]) != header["alg"] or key.get("use", "sig") != "sig":
            raise jwt.InvalidAlgorithmError
        return jwt.decode(
            token,
            jwt.PyJWK(key, header["alg"]),
            ALGORITHMS,
            {"require": ["iss", "aud", "exp", *required]},
            audience=audience,
            issuer=issuer,
            leeway=CLOCK_SKEW,
        )

    async def _key(self, name: str | None) -> dict[str, Any]:
        async with self._turn:
            now = time.monotonic()
            due = self._held(name) is None or now - self._read_at > _SECONDS_KEPT
            if due and now - self._tried_at > _SECONDS_BETWEEN_FETCHES:
                self._tried_at = now
                try:
                    self._keys = {key.get("kid"): key for key in (await self._read())["keys"]}
                    self._read_at = now
                except (httpx.HTTPError, OSError, ValueError, KeyError, TypeError, AttributeError) as error:
                    _log.warning(
                        "Signing keys could not be read (%s); the last ones stay in use.",
                        type(error).__name__,
                    )
        if (key := self._held(name)) is None:
            raise KeysUnread if self._read_at < self._tried_at else jwt.InvalidKeyError
        return key

    def _held(self, name: str | None) -> dict[str, Any] | None:
        if name is None and self._lone_key_unnamed:
            signing = [key for key in self._keys.values() if key.get("use", "sig") == "sig"]
            return signing[0] if len(signing) == 1 else None
        return self._keys.get(name)


async def fetch_json(client: httpx.AsyncClient, url: str) -> Any:
    return (await client.get(url)).raise_for_status().json()
