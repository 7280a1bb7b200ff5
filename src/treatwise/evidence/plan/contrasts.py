"""Every policy against every other."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from treatwise.evidence.off_policy.gains import Comparison
from treatwise.evidence.plan.results import Contrast


def contrasts(policies: Mapping[str, Comparison]) -> Iterator[Contrast]:
    """Each pair once, from the same patients' gains over usual care. The intervals are pointwise."""
    for (name, own), (against, other) in combinations(policies.items(), 2):
        paired = Comparison(
            own.usual + own.difference,
            own.usual + other.difference,
            own.worth,
            max(own.inflation, other.inflation),
        )
        values = paired.values()
        yield Contrast(name, against, values.outcome_gain, values.net_benefit_gain)
