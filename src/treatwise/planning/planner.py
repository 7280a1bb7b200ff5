"""The fitted plan: it believes, forecasts, chooses, advises and learns."""

import hashlib
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.findings import Finding
from treatwise.planning.advice import Advice
from treatwise.planning.advising import advise, find_waiting
from treatwise.planning.choice import Bar, Choice, make_choice
from treatwise.planning.courses import Courses, batches, one_hot
from treatwise.planning.dynamics import Beliefs, Dynamics
from treatwise.planning.experience import Experience
from treatwise.planning.forecasts import Bands, Forecasts, forecast_scores
from treatwise.planning.grid import Grid
from treatwise.planning.learning import Lessons, learn, no_lessons, taught
from treatwise.planning.objective import Objective
from treatwise.planning.paper.model import PaperModel
from treatwise.planning.paper.personal import Foreign
from treatwise.planning.paper.policies import PaperPolicy
from treatwise.planning.schedule import lay_out
from treatwise.planning.simulation import World
from treatwise.planning.usual import UsualCare
from treatwise.planning.valuation import barred, situate
from treatwise.planning.world import fitted_world
from treatwise.practice.inputs import Inputs
from treatwise.records.records import Records
from treatwise.study.plan import Plan

_NOTHING_NEW = Finding(
    "nothing_new", "The last update brought no outcome that the plan had not learned from."
)


@dataclass(frozen=True, eq=False, repr=False)
class Planner:
    """A policy, and everything that it rests on. It holds no patient's rows.

    `lessons` are the weights that updates have put on the fitted `dynamics`. A `paper` model, if any,
    forecasts and chooses. `learned` has a digest of each batch of courses learned from and, for dated
    records, `through` is the time of their latest score.
    """

    objective: Objective
    usual: UsualCare
    dynamics: Dynamics
    experience: Experience
    bands: Bands
    lessons: Lessons
    paper: PaperModel | None
    learned: tuple[str, ...]
    through: float | None
    findings: tuple[Finding, ...]

    def __repr__(self) -> str:
        plan = self.objective.plan
        return f"Planner({plan.model}, {len(plan.actions)} actions, {plan.visits} visits)"

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.objective, taught(self.dynamics, self.lessons), self.experience)

    @property
    def _paper_policy(self) -> PaperPolicy | None:
        return None if self.paper is None else PaperPolicy(self.paper, self.objective)

    def choose(self, seen: Courses) -> Annotated[Array, "patient action"]:
        if policy := self._paper_policy:
            return policy.choose(seen)
        return one_hot(self.decide(seen).action, len(seen.actions)) * 1.0

    def decide(self, seen: Courses) -> Choice:
        """The default model's choice at the newest visit, beside usual care's."""
        grid, propensity, parts = self.grid, self.usual.choose(seen), []
        for batch in batches(seen):
            some = seen.take(batch)
            track = grid.dynamics.track(some)
            valuation, bars = situate(grid, some, track).value(), barred(grid, some, track)
            parts.append(make_choice(self.objective, self.experience, valuation, bars, propensity[batch]))
        return Choice(*_joined(parts))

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
        layout = lay_out(self.objective.plan, records)
        beliefs = self.believe(layout.courses)
        expected = beliefs.expected if self.paper is None else self.paper.expected(layout.courses)
        limits = self.objective.outcome.range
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
        waiting = find_waiting(
            self.objective.plan, records if patients is None else records.take(patients), at
        )
        return advise(self.grid, self._paper_policy, self.usual, waiting, follow_usual)

    def open_inputs(self, records: Records, at: Array | float | None = None) -> Inputs:
        """What the model of usual care is told about each patient's open visit."""
        waiting = find_waiting(self.objective.plan, records, at)
        return self.usual.encoder.inputs(waiting.courses, np.arange(len(records)), waiting.visit)

    def update(self, data: Records | Courses) -> "Planner":
        """The planner with its weights moved by new outcomes. Nothing is refitted.

        Dated records may repeat what was learned, since only later scores count. Others should be new.
        """
        courses, new_scores, new_exits, through = _news(self, data)
        findings = tuple(each for each in self.findings if each != _NOTHING_NEW)
        if digest(courses) in self.learned or not new_scores[:, 1:].any():
            return replace(self, findings=(*findings, _NOTHING_NEW))
        return replace(
            self,
            lessons=learn(self.dynamics, self.lessons, courses, new_scores, new_exits),
            paper=self.paper and self.paper.learned(courses, new_scores),
            learned=(*self.learned, digest(courses)),
            through=through,
            findings=findings,
        )

    def with_weights(self, other: "Planner | None") -> "Planner":
        """This fit under the weights that `other` has learned for the same study, or under none."""
        paper, theirs = self.paper, other and other.paper
        if paper is not None:
            none = np.zeros_like(paper.observed)
            paper = replace(
                paper,
                observed=theirs.observed if theirs else none,
                foreseen=theirs.foreseen if theirs else none,
            )
        lessons = other.lessons if other else no_lessons(len(self.objective.actions))
        learned = (self.learned[0], *(other.learned[1:] if other else ()))
        return replace(self, lessons=lessons, paper=paper, learned=learned)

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

        if fitted(plan) != fitted(self.objective.plan):
            raise TreatwiseError(
                "These settings change the actions, the schedule or the model.", "Fit again."
            )
        return replace(self, objective=self.objective.with_plan(plan))

    def check_storable(self) -> None:
        if self.paper and self.paper.personal and isinstance(self.paper.personal.classifier, Foreign):
            name = type(self.paper.personal.classifier.estimator).__name__
            raise TreatwiseError(
                f"A plan with the classifier {name} cannot be saved: that would take pickle, and it may hold "
                "patients' rows.",
                'Use it in `simulate` or the library, or set `classifier = "logistic"` under [plan.paper].',
            )


def digest(courses: Courses) -> str:
    return hashlib.sha256(np.nan_to_num(courses.score).tobytes() + courses.action.tobytes()).hexdigest()[:16]


def _joined(parts: list[Choice] | list[Beliefs]) -> list[Array]:
    return [np.concatenate([getattr(each, field.name) for each in parts]) for field in fields(parts[0])]


def _news(planner: Planner, data: Records | Courses) -> tuple[Courses, Array, Array, float | None]:
    """The courses; the visits whose score is new, and whose sequel is; and the time of the latest score."""
    if isinstance(data, Courses):
        return data, data.count > 0, data.in_care, planner.through
    plan, since = planner.objective.plan, planner.through
    layout = lay_out(plan, data)
    courses, scores = layout.courses, layout.scores
    if since is None or not data.clock.dated:
        return courses, courses.count > 0, courses.in_care, since
    new_scores, later = np.zeros_like(courses.decided), scores.time > since
    new_scores[scores.patient[later], layout.score_visit[later]] = True
    overdue = layout.schedule.intake[:, None] + (np.arange(plan.visits) + 2) * plan.every
    return courses, new_scores, overdue > since, float(scores.time.max(initial=since))
