"""Limits on a request's size, nesting and rate."""

import asyncio
import time
from collections import Counter

import numpy as np
from starlette.requests import Request

from treatwise.service.refusals import Refusal
from treatwise.service.settings import Limits

_SECONDS_FOR_A_BODY = 60


class Rate:
    """Counts each caller's requests, a minute at a time."""

    def __init__(self, most: int) -> None:
        self._most, self._since = most, time.monotonic()
        self._counts: Counter[str] = Counter()

    def count(self, caller: str) -> None:
        if time.monotonic() - self._since >= 60:
            self._since, self._counts = time.monotonic(), Counter()
        self._counts[caller] += 1
        if self._counts[caller] > self._most:
            raise Refusal(
                429, f"A caller may make {self._most:,} requests a minute.", "Wait, or send a batch."
            )


async def read_body(request: Request, largest: int, limits: Limits) -> bytes:
    too_large = Refusal(413, f"The body is over {largest:,} bytes.", "Send less at a time.")
    if int(request.headers.get("content-length", 0)) > largest:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            async for chunk in request.stream():
                body += chunk
                if len(body) > largest:
                    raise too_large
    except TimeoutError:
        raise Refusal(408, "The body did not arrive within a minute.") from None
    if nesting(bytes(body)) > limits.nesting:
        raise Refusal(400, f"The JSON is nested more than {limits.nesting} deep.", "Flatten it.")
    return bytes(body)


def nesting(document: bytes) -> int:
    """How deep JSON goes, found without parsing it."""
    unescaped = document.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(_OPENS_AND_CLOSES, _OTHERS), dtype=np.int8)
    outside_strings = ~np.logical_xor.accumulate(marks == 0)
    return int(np.cumsum(marks[outside_strings], dtype=np.int32).max(initial=0))


_OPENS_AND_CLOSES = bytes.maketrans(b'[{"]}', b"\x01\x01\x00\xff\xff")
_OTHERS = bytes(set(range(256)) - set(b'[{"]}'))
