"""The times within which a start is predicted, where the study names none."""

import numpy as np

from treatwise.records.follow_up import FollowUp, entry_times
from treatwise.records.records import Records

_HOURS = (1, 6, 24, 72, 168)
_ROUND = {
    "minute": tuple(60 * each for each in _HOURS),
    "hour": _HOURS,
    "day": (1, 3, 7, 14, 30, 90, 180, 365),
    "week": (1, 2, 4, 13, 26, 52),
    "month": (1, 3, 6, 12),
    "year": (0.25, 0.5, 1, 2),
}
_OTHERWISE = tuple(step * 10**power for power in range(7) for step in (1, 2, 5))
_COUNT = 4


def usual_horizons(records: Records, followed: FollowUp) -> tuple[float, ...]:
    """The four longest round times, up to about a year, that a quarter of the patients are followed for."""
    spans = followed.end - entry_times(records)
    reach = np.quantile(spans[spans >= 0], 0.75) if (spans >= 0).any() else 0
    times = _ROUND.get(records.clock.unit, _OTHERWISE)
    return tuple(map(float, [time for time in times if time <= reach][-_COUNT:] or times[:1]))
