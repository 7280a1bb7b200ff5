"""A clinic with known truth, as a benchmark sees it."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tests.clinics.design import Design, study_text
from tests.clinics.simulator import Policy, simulate

# Separate streams, so that a plan is never valued on the patients it was learned from, whatever the seeds.
RECORDED, FRESH = 1, 2


@dataclass(frozen=True)
class Clinic:
    about: str
    design: Design = field(repr=False)

    @property
    def study(self) -> str:
        """The study file, whose sources are the keys of `records`."""
        return study_text(self.design)

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(self.design.costs)

    def records(self, patients: int, seed: int) -> dict[str, pa.Table]:
        """The tables recorded under usual care."""
        return simulate(self.design, "usual", patients, (RECORDED, seed), events=True).ledger.tables()

    def value(self, policy: Policy, patients: int, seed: int) -> np.ndarray:
        """Each fresh patient's true net benefit. A seed gives the same patients and luck under every policy.

        `policy` is "usual", "best", or `policy(tables, visit, time)`, which gives each patient's action index
        from the rows recorded by then. `visit` is 0 at intake, and `time` is each patient's day of decision.

        "best" knows the model and sees only the records. Where they show the markers exactly, it is exactly
        optimal. Where a marker is hidden (the design has an `assay`), it acts on the exact posterior, and
        since treatment does not move that marker, it forgoes only the value of trying a treatment to learn
        from the next score.
        """
        return simulate(self.design, policy, patients, (FRESH, seed), events=callable(policy)).net_benefit
