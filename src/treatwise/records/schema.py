"""What a cohort settled about its columns, kept so that later patients are read the same way."""

from dataclasses import dataclass, field

from treatwise.records.clock import Clock


@dataclass(frozen=True)
class Schema:
    """Columns are named `source/column`.

    `spellings` has every column of categories. It holds a therapy's labels, and otherwise only those
    categories that are common enough to be published. In a `pooled` column any other value reads as "other".
    `clusters` gives each cluster's columns, and whether each is multinomial. `timed` says that therapies
    have times of day. `same_day` has that key of every section of events, and every cluster:
    "before", "after", or None.
    """

    clock: Clock = field(default_factory=Clock)
    numeric: tuple[str, ...] = ()
    spellings: dict[str, tuple[str, ...]] = field(default_factory=dict)
    pooled: tuple[str, ...] = ()
    clusters: dict[str, dict[str, bool]] = field(default_factory=dict)
    timed: bool = False
    regimen_within: float = 0.0
    refill_within: dict[str, float] = field(default_factory=dict)
    same_day: dict[str, str | None] = field(default_factory=dict)
