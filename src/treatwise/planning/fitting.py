"""Fitting a planner."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from treatwise.errors import TreatwiseError
from treatwise.findings import SMALLEST_GROUP, Finding
from treatwise.planning.paper.model import fit_paper
from treatwise.planning.paper.personal import Classifier
from treatwise.planning.planner import Planner
from treatwise.planning.policies.safe import LEAST_PATIENTS
from treatwise.planning.policies.usual import UsualCare, fit_usual_care
from treatwise.planning.problem.conditions import check_rules
from treatwise.planning.problem.utility import Utility, state_utility
from treatwise.planning.statespace.dynamics import Dynamics
from treatwise.planning.statespace.estimation import EXPLORED_VISITS, fit_dynamics
from treatwise.planning.statespace.experience import Experience, learn_experience
from treatwise.planning.statespace.forecasts import learn_bands
from treatwise.planning.trajectories.courses import Courses
from treatwise.planning.trajectories.rows import check_therapies
from treatwise.planning.trajectories.schedule import Planned, lay_out, sections
from treatwise.planning.updating.learning import learn, no_statistics
from treatwise.planning.updating.new_rows import digest, find_new_rows
from treatwise.records.records import Records


def fit_planner(
    study: Planned,
    data: Records | Courses,
    seed: int = 0,
    usual: UsualCare | None = None,
    classifier: Classifier | None = None,
) -> Planner:
    """Learn the dynamics and, unless it is given, usual care.

    A `classifier`, in scikit-learn's style, makes the plan the paper's, with personal transitions from it.
    """
    outcome, plan = sections(study)
    if classifier is not None:
        plan = plan.model_copy(update={"model": "paper"})
    check_rules(plan, data.features)
    new_rows = None
    if isinstance(data, Records):
        if not plan.treatment:
            check_therapies(plan, data)
        layout = lay_out(plan, data)
        new_rows, data = find_new_rows(layout, data.ids, data.clock.dated), layout.courses
    courses = data.take(data.last >= 0)
    _require_outcomes(courses)
    utility = state_utility(outcome, plan, courses)
    dynamics = fit_dynamics(utility, courses)
    paper = fit_paper(utility, courses, classifier, seed) if plan.model == "paper" else None

    some = courses.sample(EXPLORED_VISITS)
    track = dynamics.track(some)
    experience = learn_experience(courses, some, track)
    expected = track.beliefs.expected if paper is None else np.clip(paper.expected(some), *outcome.range)
    return Planner(
        utility=utility,
        usual=usual or fit_usual_care(courses, seed),
        dynamics=dynamics,
        experience=experience,
        bands=learn_bands(some, expected, track.gains.innovation.T, outcome.range),
        statistics=no_statistics(len(plan.actions)),
        paper=paper,
        learned=(digest(data),),
        extracts=new_rows.kept(partial(learn, dynamics, paper, data, new_rows.scores, new_rows.exits))
        if new_rows
        else (),
        through=new_rows.through if new_rows else None,
        findings=tuple(_doubts(utility, dynamics, experience)),
    )


def _require_outcomes(courses: Courses) -> None:
    followed = courses.scored & (courses.previous >= 0)
    if followed.any(axis=1).sum() < SMALLEST_GROUP:
        raise TreatwiseError(
            f"Fewer than {SMALLEST_GROUP} patients are scored after a treatment: too few to plan from.",
            "Check `every` and `visits` under [plan], and what `treatwise check` says was set aside.",
        )


def _doubts(utility: Utility, dynamics: Dynamics, experience: Experience) -> Iterator[Finding]:
    plan = utility.plan
    for (name, action), given, stated in zip(
        plan.actions.items(), experience.given, utility.stated, strict=True
    ):
        if given < LEAST_PATIENTS and np.isnan(stated):
            message = f"Fewer than {LEAST_PATIENTS} patients had '{name}', too few to advise a change to it."
            yield Finding("rare_action", message)
        if (action.stop or action.maintenance) and utility.outcome.well is None and plan.model == "default":
            message = f"'{name}' is for the well, so it is never advised until `well` is set under [outcome]."
            yield Finding("nobody_well", message)
    if plan.stop is not None:
        message = (
            f"What follows the end of care is assumed: the score changes by {plan.after_stop:g} a visit."
        )
        yield Finding("assumed_after_stop", message, "note")
    if dynamics.dropouts:
        fate = "lose their improvement" if plan.after_dropout == "intake" else "stay as they were"
        message = (
            f"Patients who drop out are assumed to {fate}, and the visits that they miss are still charged."
        )
        yield Finding("assumed_after_dropout", message, "note")
    if plan.adverse_event and utility.risks[:, -1].any():
        message = (
            "Some recorded adverse events are among no action's `harms`. They count as risk, at no cost."
        )
        yield Finding("unpriced_harm", message)
