"""Browsers' sessions. They are kept here, so one that has ended is refused whoever still has its cookie."""

import hashlib
import secrets
import time
from dataclasses import dataclass

from treatwise.service.access.roles import User
from treatwise.service.settings import SessionLimits


@dataclass
class _Session:
    user: User
    began: float
    used: float


class Sessions:
    """They are used from the event loop alone, and end with the process."""

    def __init__(self, limits: SessionLimits) -> None:
        self._limits, self._open = limits, dict[bytes, _Session]()

    def begin(self, user: User) -> str:
        """The secret for the browser to keep."""
        self._open = {key: each for key, each in self._open.items() if self._lives(each)}
        secret = secrets.token_urlsafe(32)
        self._open[_digest(secret)] = _Session(user, _now(), _now())
        return secret

    def user(self, secret: str) -> User | None:
        session = self._open.get(_digest(secret))
        if session is None or not self._lives(session):
            return None
        session.used = _now()
        return session.user

    def end(self, secret: str) -> None:
        self._open.pop(_digest(secret), None)

    def _lives(self, session: _Session) -> bool:
        idle, age = _now() - session.used, _now() - session.began
        return idle < 60 * self._limits.idle_minutes and age < 3600 * self._limits.hours


def _now() -> float:
    """The wall clock, which goes on while a machine sleeps."""
    return time.time()


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
