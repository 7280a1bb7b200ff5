"""What the simulated experiments share: held-out intakes, and models fitted to the other patients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treatwise.errors import TreatwiseError
from treatwise.evidence.simulation.papers import counted_model, summarise, with_paper
from treatwise.evidence.simulation.simulated import Simulated
from treatwise.findings import SMALLEST_GROUP
from treatwise.planning.fitting import fit_planner
from treatwise.planning.paper.model import PaperModel, fit_paper
from treatwise.planning.paper.personal import Classifier
from treatwise.planning.planner import Planner
from treatwise.planning.problem.utility import NetBenefit, state_utility
from treatwise.planning.protocols import Policy
from treatwise.planning.simulation import Scenario, World, simulate
from treatwise.planning.trajectories.courses import Courses
from treatwise.planning.trajectories.schedule import Planned, sections

MOST_SIMULATED_VISITS = 10_000_000


@dataclass(frozen=True, eq=False)
class Laboratory:
    """Patient agents start from the `held_out` intakes, and everything is fitted to `training`.

    There are two worlds. In the paper's, a score is the truth and nobody drops out. The plan's own has hidden
    severity, personal responses and drop-out. Every run meets the same random numbers.
    """

    utility: NetBenefit
    training: Courses
    held_out: Courses
    replications: int
    seed: int
    classifier: Classifier | None = None

    @cached_property
    def intakes(self) -> Courses:
        return self.held_out.take(np.tile(np.arange(len(self.held_out)), self.replications))

    @cached_property
    def model(self) -> PaperModel:
        """The paper's global transition model."""
        return counted_model(self.utility, self.training, transitions="global")

    @property
    def classifier_name(self) -> str:
        named = self.utility.plan.paper.classifier or "committee"
        return named if self.classifier is None else type(self.classifier).__name__

    @cached_property
    def personal(self) -> PaperModel:
        """Transitions from the given classifier, or else the study's, or else the paper's committee."""
        named = with_paper(self.utility, classifier=self.utility.plan.paper.classifier or "committee")
        return fit_paper(named, self.training, self.classifier, self.seed)

    @cached_property
    def planner(self) -> Planner:
        """On the state-space model, since no events happen to simulated patients."""
        return fit_planner(self.utility, self.training, self.seed, engine="state space")

    @cached_property
    def paper_world(self) -> World:
        return self.model.world(self.intakes)

    @cached_property
    def own_world(self) -> World:
        return self.planner.world(self.intakes, self.seed)

    def run(
        self,
        world: World,
        policy: Policy,
        utility: NetBenefit | None = None,
        scenario: Scenario | None = None,
    ) -> Simulated:
        utility = utility or self.utility
        return summarise(simulate(world, policy, utility, self.seed, scenario), utility)

    def others(self, patients: int, batch: int = 0) -> Courses:
        """Intakes drawn from the training patients, for simulating records to learn from."""
        random = np.random.default_rng([self.seed, batch])
        return self.training.take(random.integers(len(self.training), size=patients))


def set_up(
    study: Planned,
    courses: Courses,
    patients: int,
    replications: int,
    seed: int,
    classifier: Classifier | None,
) -> Laboratory:
    """Hold out `patients` at random, or a quarter of a cohort that is too small for that."""
    if patients < SMALLEST_GROUP or replications < 1:
        raise TreatwiseError(
            f"A simulation takes {SMALLEST_GROUP} patients or more, and one replication or more.",
            "Ask for more.",
        )
    courses = courses.take(courses.last >= 0)
    patients = min(patients, len(courses) // 4)
    if patients < SMALLEST_GROUP:
        raise TreatwiseError(
            "Too few patients have a course of care to simulate from.", f"It takes {4 * SMALLEST_GROUP}."
        )
    if patients * replications * courses.visits > MOST_SIMULATED_VISITS:
        raise TreatwiseError(
            f"That is more than {MOST_SIMULATED_VISITS:,} simulated visits for each policy.",
            "Ask for fewer patients or replications.",
        )
    held = np.random.default_rng(seed).permutation(len(courses)) < patients
    utility = state_utility(*sections(study), courses.take(~held))
    return Laboratory(utility, courses.take(~held), courses.take(held), replications, seed, classifier)
