"""Time zones. A day is the local day on which something happened, so times are kept as a local clock showed them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.findings import Finding
from treatwise.records.dates import SECONDS_A_DAY

Offsets = Counter[tuple[int, int]]
"""How many rows have each offset from UTC, in seconds, in each month of the year."""

_HOUR = 3600
_MILLISECONDS_A_DAY = SECONDS_A_DAY * 1000
_FIXED = re.compile(r"([-+])([01]\d|2[0-3]):([0-5]\d)")
_CALENDAR = (-719_160, 2_932_890)
"""The days since 1970 that Python's dates can hold in every zone."""
_WESTERN_EUROPE = "Europe/London"
_WESTERN_EUROPEAN_TIME = {(0, month) for month in (10, 11, 12, 1, 2, 3)} | {(_HOUR, m) for m in range(3, 11)}
_SET_IT = 'Set `time_zone` to where the patients were treated, as in time_zone = "America/Chicago".'


@dataclass(frozen=True)
class Zone:
    """How a time with an offset becomes a local one. A time without an offset is local already.

    It is moved to the zone `name`: one of the IANA database, an offset such as "-08:00", or None if unknown.
    With `own_offsets`, any offset but UTC's is believed to be the local one, and its time stays as written.
    """

    name: str | None = "UTC"
    own_offsets: bool = False

    def local(self, written: Annotated[Array, "time"], offset: Annotated[Array, "time"]) -> Array:
        """Local days since 1970, from those `written` with an `offset` in seconds, or with NaN for none."""
        moved = ((offset == 0) if self.own_offsets else ~np.isnan(offset)) & np.isfinite(written)
        if self.name is None or not moved.any():
            return written
        utc = np.round(written[moved] * _MILLISECONDS_A_DAY) - offset[moved] * 1000
        local = written.copy()
        local[moved] = (utc + _offsets_at(utc / 1000, _rules(self.name)) * 1000) / _MILLISECONDS_A_DAY
        return local

    def offset_at(self, seconds: float) -> float:
        """Seconds ahead of UTC at a moment of Unix time. An unknown zone is taken to be this computer's."""
        return _offset_at(seconds, _rules(self.name) if self.name else None)

    def can_stand_for(self, other: "Zone") -> bool:
        """Whether records that settled on this zone have the times that `other` would have given them."""
        if self == other or self.name is None or (self.own_offsets and other.own_offsets):
            return True
        return other.name is None and self.name == "UTC"


AS_WRITTEN = Zone(None, own_offsets=True)


def stated_zone(name: str | None) -> Zone:
    """The zone of a study's `time_zone`. Without one, times are read as written until their offsets are known."""
    if name is None:
        return AS_WRITTEN
    _rules(name)
    return Zone(name)


def count_offsets(written: Array, offset: Array, rows: Array) -> Offsets:
    """Of distinct times, each of which so many `rows` have."""
    given = ~np.isnan(offset + written)
    month = np.floor(written[given]).astype("M8[D]").astype("M8[M]").astype(int) % 12
    keys, places = np.unique_inverse(offset[given].astype(int) * 12 + month)
    counts = np.bincount(places, rows[given], len(keys))
    return Counter({(key // 12, key % 12 + 1): int(n) for key, n in zip(keys.tolist(), counts, strict=True)})


def implied_zone(offsets: Offsets) -> Zone:
    """The zone of records that state none.

    UTC is what machines write anywhere, so it does not tell the local time. Beside other offsets, every time
    is moved to the usual one of those, which keeps their order.
    """
    rows: Counter[int] = Counter()
    for (offset, _), count in sorted(offsets.items()):
        rows[offset] += count
    in_utc = bool(rows.pop(0, 0))
    if not rows:
        return Zone() if in_utc else AS_WRITTEN
    if in_utc and offsets.keys() <= _WESTERN_EUROPEAN_TIME:
        return Zone(_WESTERN_EUROPE)
    usual = rows.most_common(1)[0][0]
    # Summer time, if there is one: by it, nothing that has happened lies in the future.
    summer = usual + _HOUR if usual + _HOUR in rows else usual
    hours, minutes = divmod(abs(summer) // 60, 60)
    return Zone(f"{'-' if summer < 0 else '+'}{hours:02}:{minutes:02}", own_offsets=not in_utc)


def doubts_about(implied: Zone, offsets: Offsets) -> Iterator[Finding]:
    """What the offsets of records that state no zone leave open."""
    seen = [offset for offset, _ in offsets]
    if not implied.own_offsets and implied.name != _WESTERN_EUROPE:
        taken = "Days are taken to be UTC's" if implied == Zone() else f"All are moved to {implied.name}"
        message = f"Some times are in UTC, which does not tell the local day. {taken}. {_SET_IT}"
        yield Finding("utc-times", message)
    elif seen and max(seen) - min(seen) > _HOUR:
        yield Finding(
            "several-zones",
            "Times come in several zones, and each is read as its own clock showed it. If one patient's rows "
            f"are written in different zones, they may be out of order. {_SET_IT}",
        )


@cache
def _rules(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    if fixed := _FIXED.fullmatch(name):
        return timezone(int(f"{fixed[1]}1") * timedelta(hours=int(fixed[2]), minutes=int(fixed[3])))
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise TreatwiseError(
            f"The time zone '{name}' is not known.",
            'Give `time_zone` a name such as "America/Chicago", or an offset such as "+05:30". '
            "A computer with no list of zones needs the package tzdata.",
        ) from None


def _offset_at(seconds: float, rules: tzinfo | None) -> float:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    return (moment.astimezone(rules).utcoffset() or timedelta()).total_seconds()


def _offsets_at(seconds: Array, rules: tzinfo) -> Array:
    """Looked up for each day, and for each moment only on a day when the clocks change."""
    seconds = np.floor(seconds).clip(*np.multiply(_CALENDAR, SECONDS_A_DAY))
    days, places = np.unique_inverse(seconds // SECONDS_A_DAY)
    start, end = (
        np.array([_offset_at(day * SECONDS_A_DAY, rules) for day in edge.tolist()])[places]
        for edge in (days, days + 1)
    )
    changing = start != end
    start[changing] = [_offset_at(each, rules) for each in seconds[changing].tolist()]
    return start
