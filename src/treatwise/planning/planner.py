"""The fitted plan: it believes, forecasts, chooses, advises and learns."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.findings import Finding
from treatwise.planning.advice.advising import advise, find_waiting, warn
from treatwise.planning.advice.options import Advice
from treatwise.planning.paper.model import PaperModel
from treatwise.planning.paper.personal import Foreign
from treatwise.planning.paper.policies import PaperPolicy
from treatwise.planning.policies.safe import Bar, Choice, make_choice, usual_choice
from treatwise.planning.policies.usual import UsualCare
from treatwise.planning.problem.utility import Utility
from treatwise.planning.simulation import World
from treatwise.planning.statespace.dynamics import Beliefs, Dynamics
from treatwise.planning.statespace.experience import Experience
from treatwise.planning.statespace.forecasts import Bands, Forecasts, forecast_scores
from treatwise.planning.statespace.grid import Grid
from treatwise.planning.statespace.valuation import barred, situate
from treatwise.planning.statespace.world import fitted_world
from treatwise.planning.trajectories.courses import Courses, batches, one_hot
from treatwise.planning.trajectories.schedule import lay_out
from treatwise.planning.updating.learning import SufficientStatistics, learn, no_statistics, taught
from treatwise.planning.updating.new_rows import Extract, NewRows, digest, find_new_rows
from treatwise.practice.features.inputs import Inputs
from treatwise.records.records import Records
from treatwise.study.plan import Plan

_NOTHING_NEW = Finding(
    "nothing_new", "The last update brought no outcome that the plan had not learned from."
)


@dataclass(frozen=True, eq=False, repr=False)
class Planner:
    """A policy, and everything that it rests on. It holds no patient's rows.

    `statistics` are the weights that updates have put on the fitted `dynamics`. A `paper` model, if any,
    forecasts and chooses. What was learned from is known by a digest of each batch (`learned`), by tallies
    (`extracts`) and, with dates, by the time of the latest score (`through`).
    """

    utility: Utility
    usual: UsualCare
    dynamics: Dynamics
    experience: Experience
    bands: Bands
    statistics: SufficientStatistics
    paper: PaperModel | None
    learned: tuple[str, ...]
    extracts: tuple[Extract, ...]
    through: float | None
    findings: tuple[Finding, ...]

    def __repr__(self) -> str:
        plan = self.utility.plan
        return f"Planner({plan.model}, {len(plan.actions)} actions, {plan.visits} visits)"

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.utility, taught(self.dynamics, self.statistics), self.experience)

    @property
    def _paper_policy(self) -> PaperPolicy | None:
        return None if self.paper is None else PaperPolicy(self.paper, self.utility)

    def choose(self, seen: Courses) -> Annotated[Array, "patient action"]:
        if policy := self._paper_policy:
            return policy.choose(seen)
        return one_hot(self.decide(seen).action, len(seen.actions)) * 1.0

    def decide(self, seen: Courses) -> Choice:
        """The default model's choice at the newest visit, beside usual care's."""
        propensity = self.usual.choose(seen)
        return Choice(*_joined([self._decide(seen.take(each), propensity[each]) for each in batches(seen)]))

    def _decide(self, seen: Courses, propensity: Array) -> Choice:
        grid, track = self.grid, self.grid.dynamics.track(seen)
        usual = usual_choice(self.utility, self.experience, barred(grid, seen, track), propensity)
        action, best = usual.action.copy(), usual.best.copy()
        if len(some := usual.undecided):
            valuation = situate(grid, seen.take(some), track.take(some)).value()
            planned = make_choice(self.utility, valuation, usual.take(some))
            action[some], best[some] = planned.action, planned.best
        return replace(usual, action=action, best=best)

    def permitted(self, seen: Courses) -> Annotated[Array, "patient action"]:
        """What the study's rules allow: `only_if`, the limit on risk, and ending care only for the well."""
        some = (seen.take(batch) for batch in batches(seen))
        return np.concatenate(
            [barred(self.grid, each, self.grid.dynamics.track(each)) == Bar.NONE for each in some]
        )

    def believe(self, courses: Courses) -> Beliefs:
        """The default model's beliefs along recorded courses."""
        return Beliefs(
            *_joined([self.grid.dynamics.track(courses.take(each)).beliefs for each in batches(courses)])
        )

    def forecast(self, records: Records) -> Forecasts:
        """Each score after intake, from the patient's earlier rows."""
        layout = lay_out(self.utility.plan, records)
        beliefs = self.believe(layout.courses)
        expected = beliefs.expected if self.paper is None else self.paper.expected(layout.courses)
        limits = self.utility.outcome.range
        return forecast_scores(
            layout,
            np.clip(expected, *limits),
            beliefs.expected_sd**2,
            self.dynamics.noise.error,
            self.bands,
            limits,
        )

    def world(self, courses: Courses, seed: int = 0) -> World:
        """Patient agents who start from the intakes of `courses`, and respond as the model says."""
        return fitted_world(self.grid, courses, seed) if self.paper is None else self.paper.world(courses)

    def advise(
        self,
        records: Records,
        patients: Array | None = None,
        at: Array | float | None = None,
        follow_usual: bool = False,
    ) -> list[Advice]:
        """Advice for `patients` (ascending places; by default all), at their open visit or at the time `at`.

        A score at that time counts, and a treatment does not. With `follow_usual`, the advice is usual care.
        """
        waiting = find_waiting(self.utility.plan, records if patients is None else records.take(patients), at)
        return advise(self.grid, self._paper_policy, self.usual, waiting, follow_usual)

    def warnings(self, records: Records) -> list[list[Finding]]:
        """The warnings that advice at each patient's open visit would carry, without the work of advising."""
        return warn(self.grid, self._paper_policy, find_waiting(self.utility.plan, records, None))

    def open_inputs(self, records: Records, at: Array | float | None = None) -> Inputs:
        """What the model of usual care is told about each patient's open visit."""
        waiting = find_waiting(self.utility.plan, records, at)
        return self.usual.encoder.inputs(waiting.courses, np.arange(len(records)), waiting.visit)

    def has_learned(self, records: Records) -> bool:
        """Whether these very courses were fitted on, or came in an update."""
        return digest(lay_out(self.utility.plan, records).courses) in self.learned

    def update(self, data: Records | Courses) -> "Planner":
        """The planner with its weights moved by new outcomes. Nothing is refitted.

        Records may repeat what was learned: with dates any of it, and without them whole earlier extracts.
        Courses are taken to be new, unless they are the very same.
        """
        if isinstance(data, Courses):
            courses, new_rows = (
                data,
                NewRows(data.outcomes, data.in_care, np.zeros(0, np.uint64), self.through),
            )
        else:
            layout = lay_out(self.utility.plan, data)
            courses = layout.courses
            new_rows = find_new_rows(layout, data.ids, data.clock.dated, self.extracts, self.through)
        findings = tuple(each for each in self.findings if each != _NOTHING_NEW)
        if digest(courses) in self.learned or not new_rows.count:
            return replace(self, findings=(*findings, _NOTHING_NEW))
        fresh = whole = learn(self.dynamics, self.paper, courses, new_rows.scores, new_rows.exits)
        for extract in new_rows.repeated:
            assert extract.statistics is not None
            fresh -= extract.statistics
        return replace(
            self._under(self.statistics + fresh),
            learned=(*self.learned, digest(courses)),
            extracts=(
                *(each for each in self.extracts if each not in new_rows.repeated),
                *new_rows.kept(lambda: whole),
            ),
            through=new_rows.through,
            findings=findings,
        )

    def with_weights(self, other: "Planner | None") -> "Planner":
        """This fit under the weights that `other` has learned for the same study, or under none."""
        statistics = other.statistics if other else no_statistics(len(self.utility.actions))
        learned = (self.learned[0], *(other.learned[1:] if other else ()))
        return replace(self._under(statistics), learned=learned)

    def _under(self, statistics: SufficientStatistics) -> "Planner":
        paper = self.paper
        if paper is not None:
            paper = replace(paper, weighed=np.zeros_like(paper.weighed) + statistics.differences)
        return replace(self, statistics=statistics, paper=paper)

    def with_plan(self, plan: Plan) -> "Planner":
        """The same fit under other costs, harms, worth, conditions, horizon or objective."""

        def fitted(each: Plan) -> tuple[object, ...]:
            paper = each.paper.model_dump(include={"states", "thresholds", "transitions", "classifier"})
            return (
                tuple(each.actions),
                each.stop,
                each.visits,
                each.every,
                each.model,
                each.model == "paper" and paper,
            )

        if fitted(plan) != fitted(self.utility.plan):
            raise TreatwiseError(
                "These settings change the actions, the schedule or the model.", "Fit again."
            )
        return replace(self, utility=self.utility.with_plan(plan))

    def check_storable(self) -> None:
        if self.paper and self.paper.personal and isinstance(self.paper.personal.classifier, Foreign):
            name = type(self.paper.personal.classifier.estimator).__name__
            raise TreatwiseError(
                f"A plan with the classifier {name} cannot be saved: that would take pickle, and it may hold "
                "patients' rows.",
                'Use it in `simulate` or the library, or set `classifier = "logistic"` under [plan.paper].',
            )


def _joined(parts: list[Choice] | list[Beliefs]) -> list[Array]:
    return [np.concatenate([getattr(each, field.name) for each in parts]) for field in fields(parts[0])]
