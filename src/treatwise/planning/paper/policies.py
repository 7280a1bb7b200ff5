"""The paper's physician agents: the MDP, Raw Effect and Hard Stop. All obey `only_if` and the risk limit."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.planning.paper.exact import BARRED, option_values
from treatwise.planning.paper.model import PaperModel
from treatwise.planning.paper.objectives import Standing, paper_problem, paper_steps
from treatwise.planning.policies.baselines import best_of
from treatwise.planning.problem.conditions import Facts, barred_by_rules, facts_now, permitted
from treatwise.planning.problem.utility import NetBenefit
from treatwise.planning.problem.values import Bar
from treatwise.planning.trajectories.courses import Courses, distinct_rows, one_hot


@dataclass(frozen=True)
class View:
    """What the physician agent makes of each patient. `score` is the latest, or else its expectation."""

    transitions: Annotated[Array, "patient action state state"]
    belief: Annotated[Array, "patient state"]
    baseline: Annotated[Array, "patient"]
    score: Annotated[Array, "patient"]
    facts: Facts
    within_risk: Annotated[Array, "patient action"]
    bars: Annotated[Array, "patient action"]


def view_of(model: PaperModel, utility: NetBenefit, seen: Courses, risks: Array | None = None) -> View:
    """Without each patient's own `risks`, the limit applies to the whole cohort's."""
    facts, within_risk = (
        facts_now(utility.plan, seen),
        utility.within_risk(utility.risks[None] if risks is None else risks),
    )
    transitions = model.transitions(seen)
    belief, baseline = model.beliefs(seen, transitions)[:, -1], model.baseline(seen)[:, -1]
    expected = np.clip(baseline + model.states.sign * belief @ model.deltas, *utility.outcome.range)
    score = np.where(seen.count[:, -1] > 0, seen.latest[:, -1], expected)
    bars = barred_by_rules(utility.plan, seen, facts, score, within_risk).copy()
    if seen.visit == 0 and utility.plan.stop is not None:
        bars[:, utility.plan.stop] = Bar.INTAKE
    return View(transitions, belief, baseline, score, facts, within_risk, bars)


@dataclass(frozen=True)
class PaperPolicy:
    """The MDP: plans exactly as far as its look-ahead, afresh at each visit."""

    model: PaperModel
    utility: NetBenefit

    def choose(self, seen: Courses) -> Annotated[Array, "patient action"]:
        view = view_of(self.model, self.utility, seen)
        return one_hot(best_of(self.values(seen, view), view.bars == Bar.NONE), len(seen.actions)) * 1.0

    def values(self, seen: Courses, view: View) -> Annotated[Array, "patient action"]:
        """Each action's optimal value: net benefit, or the negative of equation 1."""
        model, utility, standing = self.model, self.utility, self._standing(seen, view)
        personal = [view.transitions] if len(view.transitions) > 1 else []
        first, kind = distinct_rows(
            view.belief, standing.spent, standing.services, standing.room, standing.allowed, *personal
        )
        values = np.full((len(first), len(seen.actions)), BARRED)
        # A plan grows as treatments^look-ahead, so each is made among those that the patient may ever have.
        usable = np.asarray(standing.allowed[first].any(axis=1))[:, utility.treatments]
        usable[:, 0] |= ~usable.any(axis=1)
        examples, group = distinct_rows(usable)
        for place, example in enumerate(examples):
            rows, treatments = np.flatnonzero(group == place), utility.treatments[usable[example]]
            some = first[rows]
            transitions = view.transitions[some] if personal else view.transitions
            problem = paper_problem(
                utility, transitions, model.deltas, model.missing, standing.take(some), treatments
            )
            options = option_values(problem, view.belief[some])
            values[rows[:, None], treatments] = options[:, :-1]
            if utility.plan.stop is not None:
                values[rows, utility.plan.stop] = options[:, -1]
        return np.asarray(values[kind])

    def _standing(self, seen: Courses, view: View) -> Standing:
        utility, outcome = self.utility, self.utility.outcome
        # For later visits, `only_if` is read at the present score and previous action.
        visits = seen.visit + np.arange(paper_steps(utility, len(self.model.deltas), seen.visit))
        later = permitted(utility.plan, view.facts, view.score[:, None], visits[None], seen.previous[:, -1:])
        allowed = np.broadcast_to(
            later & view.within_risk[:, None], (len(seen), len(visits), len(seen.actions))
        ).copy()
        allowed[:, 0] = view.bars == Bar.NONE
        room = utility.improvement(np.array(outcome.range[outcome.sign > 0]), view.baseline)
        spent = np.append(utility.charges, 0)[np.sort(seen.action, axis=1)].sum(axis=1)
        return Standing(
            seen.visit,
            spent,
            (seen.action >= 0).sum(axis=1),
            np.maximum(room, self.model.states.inner),
            allowed,
        )


@dataclass(frozen=True)
class RawEffect:
    """Always the allowed treatment with the best mean effect, whatever the history. It never ends care."""

    model: PaperModel
    utility: NetBenefit

    def choose(self, seen: Courses) -> Annotated[Array, "patient action"]:
        allowed = view_of(self.model, self.utility, seen).bars == Bar.NONE
        treats = np.arange(len(seen.actions)) != self.utility.plan.stop
        return one_hot(best_of(self.model.raw_effect, allowed & treats), len(seen.actions)) * 1.0


@dataclass(frozen=True)
class HardStop:
    """Treats as Raw Effect does for `hard_stop_after` visits, and then ends care as soon as it may."""

    model: PaperModel
    utility: NetBenefit

    def choose(self, seen: Courses) -> Annotated[Array, "patient action"]:
        plan = self.utility.plan
        if plan.stop is None:
            raise TreatwiseError("Hard Stop needs an action that ends care.", "Add one with `stop = true`.")
        allowed = view_of(self.model, self.utility, seen).bars == Bar.NONE
        merit = self.model.raw_effect.copy()
        merit[plan.stop] = np.inf if seen.visit >= plan.paper.hard_stop_after else merit.min() - 1
        return one_hot(best_of(merit, allowed), len(seen.actions)) * 1.0
