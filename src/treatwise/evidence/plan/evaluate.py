"""Would patients do better under the plan than under usual care, at what cost, and how sure is that?"""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.errors import TreatwiseError
from treatwise.evidence.disclosure import Ledger, in_tens
from treatwise.evidence.off_policy.cross_fit import Choices, CrossFit, Parts, fit_folds
from treatwise.evidence.off_policy.estimation import Estimation, Tried
from treatwise.evidence.off_policy.gains import Comparison
from treatwise.evidence.plan.economics import weigh_costs
from treatwise.evidence.plan.forecasts import forecast_skill
from treatwise.evidence.plan.picture import policy_picture
from treatwise.evidence.plan.results import AtWorth, PlanEvidence, PolicyEvidence, Subgroup, Values
from treatwise.evidence.plan.sensitivity import vary_all
from treatwise.evidence.plan.verdict import judge
from treatwise.evidence.simulation.papers import always_label, counted_model, paper_policies
from treatwise.evidence.simulation.simulator_check import check_simulator
from treatwise.evidence.subgroups import find_subgroups
from treatwise.findings import Finding
from treatwise.model.card import Verdict
from treatwise.planning.fitting import fit_planner
from treatwise.planning.paper.model import PaperModel
from treatwise.planning.paper.personal import Classifier
from treatwise.planning.planner import Planner
from treatwise.planning.policies.baselines import Uniform
from treatwise.planning.statespace.forecasts import Forecasts
from treatwise.planning.trajectories.courses import Courses, Ending
from treatwise.planning.trajectories.schedule import find_courses, lay_out, sections
from treatwise.progress import track
from treatwise.records.folds import patient_folds
from treatwise.records.records import Records
from treatwise.records.rules import as_known_at
from treatwise.study import Study

_WORTHS = (0.25, 0.5, 1, 2, 4)


def plan_verdict(
    study: Study,
    records: Records,
    seed: int = 0,
    folds: Annotated[Array, "patient"] | None = None,
    classifier: Classifier | None = None,
) -> tuple[Verdict, tuple[Finding, ...]]:
    """The verdict of `evaluate_plan` and the cautions that go with it, without the rest of its work.

    A cohort that is large enough to plan from, but not to hold patients out of, gets `not shown`.
    """
    folds = patient_folds(records, seed=seed) if folds is None else folds
    courses = find_courses(study, records)
    try:
        estimation = Estimation(fit_folds(study, courses, folds, seed, classifier=classifier))
    except TreatwiseError as error:
        return Verdict("not shown", f"The plan could not be tried on held-out patients. {error.problem}"), ()
    found = judge(estimation)
    values = estimation.plan.robust.values()
    return Verdict(found.verdict, found.reason, values.outcome_gain, values.net_benefit_gain), found.findings


def evaluate_plan(
    study: Study,
    records: Records,
    seed: int = 0,
    folds: Annotated[Array, "patient"] | None = None,
    *,
    parts: Parts | None = None,
    planner: Planner | None = None,
    until: float = np.inf,
) -> tuple[PlanEvidence, Forecasts]:
    """Judge the plan, and forecast every score, on patients whom it was not learned from.

    Plans are cross-fitted over `folds`, or over `parts` for a split by site or time. A fitted `planner` is
    judged as it is, on records that should be new to it. A lone part's plan learns only what was known by `until`.
    """
    _, plan = sections(study)
    layout = lay_out(plan, records)
    folds = patient_folds(records, seed=seed) if folds is None else folds
    if parts and np.isfinite(until):
        ((train, _),) = parts
        planner = fit_planner(study, find_courses(study, as_known_at(records, until)).take(train), seed)
    cross_fit = fit_folds(study, layout.courses, folds, seed, parts, planner)
    estimation, forecasts = Estimation(cross_fit), _forecasts(cross_fit, records)
    found = judge(estimation)
    models, papers, findings = _follow_paper(cross_fit, layout.courses)
    tried = _try_policies(estimation, papers)
    labels = {
        f"always {name}": always_label(cross_fit.utility, place) for place, name in enumerate(plan.actions)
    }
    labels |= {"planned": "the plan", "usual": "usual care"}
    evidence = PlanEvidence(
        verdict=found.verdict,
        reason=found.reason,
        needed=found.needed,
        estimator="doubly robust",
        method=_method(cross_fit),
        patients=len(cross_fit.courses),
        worth=plan.worth,
        currency=plan.currency,
        counted_visits=int((cross_fit.utility.weights > 0).sum()),
        policies={
            key: _publish(labels.get(key, key), each, cross_fit.courses) for key, each in tried.items()
        },
        gain_with_usual_endings=estimation.gain_with_usual_endings,
        sensitivity=tuple(vary_all(estimation)),
        economics=weigh_costs(tried, tuple(_across_worth(estimation)), seed),
        picture=policy_picture(cross_fit, estimation.planned.chances),
        subgroups=tuple(_subgroups(study, records, estimation)),
        forecast=forecast_skill(forecasts, layout.scores),
        ground_truth=check_simulator(
            cross_fit, models, {name: each.chances for name, each in papers.items()}, seed
        ),
        findings=(*found.findings, *findings, *_doubts(estimation)),
    )
    return evidence, forecasts


def _forecasts(cross_fit: CrossFit, records: Records) -> Forecasts:
    parts = []
    for fit in cross_fit.fits:
        found = fit.planner.forecast(records.take(fit.test))
        parts.append(replace(found, patient=np.flatnonzero(fit.test)[found.patient]))
    columns = [np.concatenate([getattr(each, field.name) for each in parts]) for field in fields(Forecasts)]
    order = np.argsort(columns[0], kind="stable")
    return Forecasts(*(column[order] for column in columns))


def _follow_paper(
    cross_fit: CrossFit, cohort: Courses
) -> tuple[list[PaperModel], dict[str, Choices], list[Finding]]:
    """Each part's model of the paper's, and its policies' choices; or why the study cannot have them."""
    try:
        models = [counted_model(cross_fit.utility, cohort.take(fit.train)) for fit in cross_fit.fits]
        policies = [paper_policies(model, cross_fit.utility) for model in models]
        return models, {name: cross_fit.follow([each[name] for each in policies]) for name in policies[0]}, []
    except TreatwiseError as error:
        return [], {}, [Finding("no_paper_policies", f"The paper's policies are left out. {error}", "note")]


def _try_policies(estimation: Estimation, papers: dict[str, Choices]) -> dict[str, Tried]:
    """A fixed action is taken where the study's rules permit it; elsewhere the clinician decides."""
    cross_fit = estimation.cross_fit
    random = cross_fit.follow([Uniform(fit.planner.permitted) for fit in cross_fit.fits])
    choices = {"usual": estimation.usual}
    for place, action in enumerate(cross_fit.courses.actions):
        always = (random.chances > 0) & (np.arange(len(cross_fit.courses.actions)) == place)
        choices[f"always {action}"] = Choices(always * 1.0, 1.0)
    choices |= {"random": random} | papers
    others = track(choices.items(), "Estimating each policy", len(choices))
    return {"planned": estimation.plan} | {key: estimation.try_policy(each) for key, each in others}


def _publish(label: str, tried: Tried, courses: Courses) -> PolicyEvidence:
    """Usual care's retention counts those who dropped out, and any other's less its gain is usual care's."""
    dropped = int((courses.ending == Ending.DROPPED).sum())

    def values(comparison: Comparison) -> Values:
        found = comparison.values()
        return replace(found, retention=None) if Ledger(len(courses)).near(dropped) else found

    overlap = replace(
        tried.overlap,
        effective_patients=in_tens(tried.overlap.effective_patients),
        whole_course_patients=in_tens(tried.overlap.whole_course_patients),
    )
    return PolicyEvidence(
        **vars(values(tried.robust)),
        label=label[0].upper() + label[1:],
        fitted_q=values(tried.fitted_q),
        importance_sampling=values(tried.importance)
        if tried.importance and overlap.whole_course_patients
        else None,
        overlap=overlap,
    )


def _across_worth(estimation: Estimation) -> Iterator[AtWorth]:
    cross_fit = estimation.cross_fit
    for factor in track(_WORTHS, "Planning for other worths", len(_WORTHS)):
        worth, tried = factor * cross_fit.utility.plan.worth, estimation.plan
        if factor != 1:
            planners = (fit.planner for fit in cross_fit.fits)
            others = [
                each.with_plan(each.utility.plan.model_copy(update={"worth": worth})) for each in planners
            ]
            tried = estimation.try_policy(cross_fit.follow(others))
        values = replace(tried.robust, worth=worth).values()
        yield AtWorth(worth, values.outcome_gain, values.added_cost, values.net_benefit_gain)


def _subgroups(study: Study, records: Records, estimation: Estimation) -> Iterator[Subgroup]:
    places, plan = estimation.cross_fit.places, estimation.plan.robust
    for group in find_subgroups(study, records, np.isin(np.arange(len(records)), places)):
        members = group.members[places]
        values = replace(plan, policy=plan.policy[members], usual=plan.usual[members]).values()
        yield Subgroup(
            group.variable, group.level, int(members.sum()), values.outcome_gain, values.net_benefit_gain
        )


def _method(cross_fit: CrossFit) -> str:
    if cross_fit.fits[0].planner is cross_fit.local[0]:
        return f"Each of {len(cross_fit.fits)} groups of patients was scored under a plan learned from the others."
    return "One plan was scored on patients from another time or place, against the usual care that they had."


def _doubts(estimation: Estimation) -> Iterator[Finding]:
    cross_fit, plan = estimation.cross_fit, estimation.plan
    yield from {each.code: each for fit in cross_fit.fits for each in fit.planner.findings}.values()
    if sum(fit.test.sum() for fit in cross_fit.fits) > len(cross_fit.courses):
        message = f"The plan was learned from everyone, and scored on a sample of {len(cross_fit.courses):,}."
        yield Finding("plan_scored_on_sample", message, "note")
    if (cross_fit.courses.ending == Ending.OPEN).any():
        message = "Courses that were still running when the records closed are completed by the regressions."
        yield Finding("open_courses", message, "note")
    if estimation.planned.inflation > 1.5:
        message = "Plans learned from different patients often disagree, so the intervals were widened."
        yield Finding("unstable_plan", message, "note")
    robust, fitted_q = plan.robust.gain(), plan.fitted_q.gain()
    if not robust.low <= fitted_q.estimate <= robust.high:
        message = (
            "The doubly robust and fitted-Q gains disagree: a regression or the propensities fit poorly."
        )
        yield Finding("estimators_disagree", message)
