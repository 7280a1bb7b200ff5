"""What the numbers in a time column mean."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Clock:
    """Times are floats: the source's own offsets in `unit`s or, if `dated`, days since 1970-01-01 UTC."""

    unit: str = "day"
    dated: bool = False
