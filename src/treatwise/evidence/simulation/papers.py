"""Bennett and Doub's three policies, and a simulation's figures as they are published."""

from treatwise.evidence.off_policy.intervals import mean_interval
from treatwise.evidence.simulation.simulated import Simulated
from treatwise.planning import simulation
from treatwise.planning.paper.model import PaperModel, fit_paper
from treatwise.planning.paper.policies import HardStop, PaperPolicy, RawEffect
from treatwise.planning.paper.results import paper_results
from treatwise.planning.problem.utility import NetBenefit
from treatwise.planning.protocols import Policy
from treatwise.planning.trajectories.courses import Courses

MDP = "Paper's MDP"


def with_settings(utility: NetBenefit, **settings: object) -> NetBenefit:
    """The objective under other keys of `[plan]`."""
    return utility.with_plan(utility.plan.model_copy(update=settings))


def with_paper(utility: NetBenefit, /, **settings: object) -> NetBenefit:
    """The objective under other keys of `[plan.paper]`."""
    return with_settings(utility, paper=utility.plan.paper.model_copy(update=settings))


def counted_model(utility: NetBenefit, courses: Courses, **settings: object) -> PaperModel:
    """The paper's model with transitions that are counted, not personal."""
    return fit_paper(with_paper(utility, classifier=None, **settings), courses.take(courses.last >= 0))


def paper_policies(model: PaperModel, utility: NetBenefit) -> dict[str, Policy]:
    """Hard Stop, if the study can end care; Raw Effect; and the MDP."""
    stopping: dict[str, Policy] = {} if utility.plan.stop is None else {"Hard Stop": HardStop(model, utility)}
    return stopping | {"Raw Effect": RawEffect(model, utility), MDP: PaperPolicy(model, utility)}


def always_label(utility: NetBenefit, action: int) -> str:
    name = utility.actions[action]
    return f"{name} as soon as allowed" if action == utility.plan.stop else f"always {name}"


def summarise(run: simulation.Simulated, utility: NetBenefit) -> Simulated:
    """The run as `utility` values it, which need not be the one that it was simulated under."""
    totals = utility.settle(utility.follow_up(run.severity, run.courses), run.courses)
    columns = paper_results(run, utility)
    means = (float(each.mean()) for each in (totals.outcome, totals.cost, totals.retained))
    measures = dict(zip(("outcome", "cost", "retention"), means, strict=True))
    return Simulated(**vars(columns), **measures, net_benefit=mean_interval(totals.net_benefit))
