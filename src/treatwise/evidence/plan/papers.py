"""Bennett and Doub's three policies, and a simulation's figures as they are published."""

from treatwise.evidence.plan.intervals import mean_interval
from treatwise.evidence.plan.simulated import Simulated
from treatwise.planning import simulation
from treatwise.planning.courses import Courses
from treatwise.planning.objective import Objective
from treatwise.planning.paper.model import PaperModel, fit_paper
from treatwise.planning.paper.policies import HardStop, PaperPolicy, RawEffect
from treatwise.planning.paper.results import paper_results
from treatwise.planning.policies import Policy

MDP = "Paper's MDP"


def with_settings(objective: Objective, **settings: object) -> Objective:
    """The objective under other keys of `[plan]`."""
    return objective.with_plan(objective.plan.model_copy(update=settings))


def with_paper(objective: Objective, /, **settings: object) -> Objective:
    """The objective under other keys of `[plan.paper]`."""
    return with_settings(objective, paper=objective.plan.paper.model_copy(update=settings))


def counted_model(objective: Objective, courses: Courses, **settings: object) -> PaperModel:
    """The paper's model with transitions that are counted, not personal."""
    return fit_paper(with_paper(objective, classifier=None, **settings), courses.take(courses.last >= 0))


def paper_policies(model: PaperModel, objective: Objective) -> dict[str, Policy]:
    """Hard Stop, if the study can end care; Raw Effect; and the MDP."""
    stopping: dict[str, Policy] = (
        {} if objective.plan.stop is None else {"Hard Stop": HardStop(model, objective)}
    )
    return stopping | {"Raw Effect": RawEffect(model, objective), MDP: PaperPolicy(model, objective)}


def always_label(objective: Objective, action: int) -> str:
    name = objective.actions[action]
    return f"{name} as soon as allowed" if action == objective.plan.stop else f"always {name}"


def summarise(run: simulation.Simulated, objective: Objective) -> Simulated:
    """The run as `objective` values it, which need not be the one that it was simulated under."""
    totals = objective.settle(objective.follow_up(run.severity, run.courses), run.courses)
    columns = paper_results(run, objective)
    means = (float(each.mean()) for each in (totals.outcome, totals.cost, totals.retained))
    measures = dict(zip(("outcome", "cost", "retention"), means, strict=True))
    return Simulated(**vars(columns), **measures, net_benefit=mean_interval(totals.net_benefit))
