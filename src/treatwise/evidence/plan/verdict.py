"""The rule that turns the doubly robust estimates into `better`, `worse` or `not shown`."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from treatwise.estimate import Z_95, Estimate
from treatwise.evidence.off_policy.estimation import Estimation
from treatwise.evidence.off_policy.rewards import LEAST_CHANCE_OF_A_SCORE
from treatwise.evidence.plan.results import Overlap, Values
from treatwise.evidence.plan.sensitivity import RELAPSE, confounding, gain_if
from treatwise.findings import FRAGILE, Finding

FEWEST_EFFECTIVE = 50
"""Below this effective sample size an interval's own width is too uncertain to conclude from."""
MOST_UNSUPPORTED = 0.05
"""The share of a policy's choices that may be ones that usual care almost never makes."""
MOST_UNSCORED = 0.25
"""The share of the outcome that may be counted at visits where scores are too rare to be weighted for."""

_WEAK_CONFOUNDER = 0.02
_FRAGILE = Finding(
    FRAGILE,
    "Even a weak unrecorded reason for the choice of treatment could account for the plan's difference from "
    "usual care.",
)


@dataclass(frozen=True)
class Judgement:
    """A verdict, its reason and, if it is `not shown`, the data that would settle it."""

    verdict: Literal["better", "worse", "not shown"]
    reason: str
    needed: str = ""
    findings: tuple[Finding, ...] = ()


def is_supported(overlap: Overlap) -> bool:
    """Whether the records can speak for a policy."""
    return overlap.effective_patients >= FEWEST_EFFECTIVE and overlap.unsupported <= MOST_UNSUPPORTED


def judge(estimation: Estimation) -> Judgement:
    """The verdict on a trial's plan.

    Its gain must hold if clinicians go on deciding when care ends, and if patients then lose a further
    reliable change over the length of a course. `better` and `worse` say what confounding would overturn them.
    """
    plan, utility = estimation.plan, estimation.cross_fit.utility
    if _unscored(estimation) > MOST_UNSCORED:
        return Judgement(
            "not shown",
            "Much of the outcome is counted at visits where almost nobody was scored, so only the plan's own "
            "model speaks for it.",
            "Scores at those visits, or a schedule (`visits`, `every`) that matches when scores are taken.",
        )
    without_stop = {}
    if unchanged := estimation.gain_with_usual_endings:
        relapse = utility.outcome.reliable / (utility.plan.visits - 1)
        without_stop = {
            "if care ends only when clinicians end it": unchanged,
            f"if patients then relapse by {relapse:.2g} points a visit": gain_if(
                plan.robust, RELAPSE, relapse
            ),
        }
    patients = len(estimation.cross_fit.courses)
    found = decide(plan.robust.values(), plan.overlap, without_stop, patients, utility.plan.currency)
    if found.verdict == "not shown":
        return found
    hidden = confounding(plan.robust, estimation.episodes, plan.scores)
    fragile = hidden.tipping_point is not None and hidden.tipping_point < _WEAK_CONFOUNDER
    return replace(found, reason=f"{found.reason} {hidden.conclusion}", findings=(_FRAGILE,) * fragile)


def decide(
    values: Values, overlap: Overlap, without_stop: dict[str, Estimate], patients: int, currency: str
) -> Judgement:
    """`better` needs support, a gain clear of zero, no harm shown, and no reliance on what follows a stop.

    `without_stop` holds the gain under other views of ending care, keyed by a clause that describes each.
    Each must be clear of zero too, and keep at least half of the gain.
    """
    gain = values.net_benefit_gain
    found = f"net benefit per patient changes by {in_words(gain)} {currency}".rstrip()
    if gain.low == gain.high == 0:
        return Judgement(
            "not shown",
            "The plan leaves every recorded decision to usual care: the data support no change.",
            "More patients, or more variety in the treatments given to like patients.",
        )
    if not is_supported(overlap):
        return _unsupported(overlap)
    if gain.high < 0:
        return Judgement("worse", f"On held-out patients the plan does worse than usual care: {found}.")
    if gain.low <= 0:
        reason = f"On held-out patients {found}, which cannot be told from no change."
        return Judgement("not shown", reason, _patients_needed(gain, patients))
    for name, change in (("outcome", values.outcome_gain), ("retention", values.retention_gain)):
        if change.high < 0:
            return Judgement(
                "not shown",
                f"On held-out patients {found}, but {name} is worse than under usual care: {in_words(change)}.",
                "No more data: the plan saves money at patients' expense. Check the worth of a point, and "
                "the value put on dropping out.",
            )
    for clause, other in without_stop.items():
        if other.low <= 0 or other.estimate < gain.estimate / 2:
            return Judgement(
                "not shown",
                f"On held-out patients {found}, but that rests on what is assumed to follow the end "
                f"of care: {clause}, the change is {in_words(other)}.",
                "Scores from patients after their care has ended, or a trial of ending it earlier.",
            )
    return Judgement(
        "better",
        f"On held-out patients the plan beats usual care: {found}, and neither outcome nor retention is "
        "shown to be worse. This holds if the records show why each treatment was chosen.",
    )


def in_words(change: Estimate) -> str:
    """Signed, and with the decimals that it takes to show the interval's width to two figures."""
    width = (change.high - change.low) or abs(change.estimate) or 10
    return f"{change:+,.{max(0, 1 - math.floor(math.log10(width)))}f}"


def _unscored(estimation: Estimation) -> float:
    courses = estimation.cross_fit.courses
    present = courses.in_care.sum(axis=0)
    counted = present * estimation.cross_fit.utility.weights
    rare = (courses.count > 0).sum(axis=0) < LEAST_CHANCE_OF_A_SCORE * present
    return float(counted @ rare / counted.sum()) if counted.any() else 1.0


def _unsupported(overlap: Overlap) -> Judgement:
    if overlap.unsupported > MOST_UNSUPPORTED:
        return Judgement(
            "not shown",
            f"{overlap.unsupported:.0%} of the plan's choices are treatments that such patients almost "
            "never had, so the records cannot say what would follow.",
            "Records, best from a trial, of such patients given those treatments.",
        )
    return Judgement(
        "not shown",
        f"Too few recorded courses resemble the plan's: fewer than {FEWEST_EFFECTIVE}, in effect.",
        "More patients, or more who were treated as the plan would treat them.",
    )


def _patients_needed(gain: Estimate, patients: int) -> str:
    """The size at which the gain would be shown four times in five.

    That is the estimated gain or, if it is next to nothing, half of the largest that the interval allows.
    """
    shown = 2.8 / Z_95 * (gain.high - gain.estimate)
    cases = {
        "If the gain is as large as estimated": gain.estimate,
        "A gain is not ruled out. If it is half the interval's upper end": gain.high / 2,
    }
    for case, size in cases.items():
        if size > shown / 10:
            needed = float(f"{patients * (shown / size) ** 2:.2g}")
            return f"{case}, records of about {needed:,.0f} patients would show it four times in five."
    return (
        "More of the same records are unlikely to show a gain. A trial of the plan against usual care, "
        "or facts that tell who responds to which treatment, would settle it."
    )
