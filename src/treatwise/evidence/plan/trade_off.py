"""The outcome scaling factor (the paper's Figures 3 to 8), and what its best value depends on.

The paper's claim is that the best trade-off follows the costs and effects of treatments relative to each
other, and not their absolute size. Each is varied in both ways here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np

from treatwise.arrays import Array
from treatwise.evidence.plan.laboratory import Laboratory
from treatwise.evidence.plan.papers import counted_model, with_paper
from treatwise.evidence.plan.simulated import Series, Simulated, Sweep
from treatwise.parallel import run_all
from treatwise.planning.objective import Objective
from treatwise.planning.paper.model import PaperModel
from treatwise.planning.paper.policies import PaperPolicy
from treatwise.planning.policies import Uniform
from treatwise.planning.simulation import World, simulate

Form = Literal["cpuc", "scaled-cpuc"]

# As printed, equation 1 adds money to a share, so the outcome only starts to count very near 1.
_FACTORS = {
    "cpuc": (0, 0.5, 0.94, 0.99, 0.997, 0.999, 0.9997, 0.9999, 1),
    "scaled-cpuc": (0, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.8, 1),
}
_FORMS = {"cpuc": "equation 1 as printed", "scaled-cpuc": "cost per unit change scaled to 0–1"}
_ABSOLUTE, _RELATIVE = ("halved", "doubled"), ("equal", "twice as far apart")
_TIE = 0.1
_EXPLORED_PATIENTS = 10_000


@dataclass(frozen=True)
class _Variant:
    world: World
    model: PaperModel
    objective: Objective


def by_costs(lab: Laboratory, form: Form) -> Sweep:
    variants = {
        name: _Variant(lab.paper_world, lab.model, replace(lab.objective, costs=costs.clip(min=0)))
        for name, costs in _varied(lab, lab.objective.costs).items()
    }
    return _sweep(lab, form, "costs", variants)


def by_effects(lab: Laboratory, form: Form) -> Sweep:
    """In each changed world, the MDP learns its transitions from patients who were treated at random."""
    treats = np.arange(len(lab.objective.costs)) != lab.objective.plan.stop
    at_random = Uniform(lambda seen: np.tile(treats, (len(seen), 1)))
    variants = {}
    for name, effect in _varied(lab, lab.model.effect).items():
        truth = replace(lab.model, effect=effect)
        records = simulate(
            truth.world(lab.others(_EXPLORED_PATIENTS)), at_random, lab.objective, lab.seed + 1
        )
        learned = counted_model(lab.objective, records.courses, transitions="global")
        variants[name] = _Variant(truth.world(lab.intakes), learned, lab.objective)
    return _sweep(lab, form, "effects", variants)


def shortfalls(results: Sequence[Simulated]) -> Annotated[Array, "result"]:
    """How far each result is from having both the lowest cost per unit change and the largest final change.

    Each counts as a share of its range, so units do not matter; a range under a tenth of the level counts as
    that much, so that noise does not choose.
    """
    losses = np.array([(each.cpuc, -each.final_change) for each in results])
    ranges = np.maximum(np.ptp(losses, axis=0), np.abs(losses).mean(axis=0) / 10 + 1e-12)
    distance = np.linalg.norm((losses - losses.min(axis=0)) / ranges, axis=1)
    return np.asarray(distance - distance.min())


def _varied(lab: Laboratory, values: Annotated[Array, "action ..."]) -> dict[str, Array]:
    """The treatments' values scaled together, or moved about their mean over the recorded visits."""
    treatments = lab.objective.treatments
    given = (lab.training.action[..., None] == treatments).sum(axis=(0, 1))
    actual = values[treatments]
    mean = np.average(actual, axis=0, weights=given)
    changes = (actual, actual / 2, actual * 2, mean, 2 * actual - mean)
    varied = {name: values.copy() for name in ("actual", *_ABSOLUTE, *_RELATIVE)}
    for each, changed in zip(varied.values(), changes, strict=True):
        each[treatments] = changed
    return varied


def _sweep(lab: Laboratory, form: Form, what: str, variants: Mapping[str, _Variant]) -> Sweep:
    factors = _FACTORS[form]

    def run(variant: _Variant) -> tuple[Simulated, ...]:
        objectives = (replace(variant.objective, plan=plan) for plan in plans)
        return tuple(lab.run(variant.world, PaperPolicy(variant.model, each), each) for each in objectives)

    plans = [with_paper(lab.objective, objective=form, osf=osf).plan for osf in factors]
    results = dict(zip(variants, run_all(run, variants.values(), portable=True), strict=True))
    gaps = {name: shortfalls(each) for name, each in results.items()}
    best = {name: factors[gap.argmin()] if gap.max() > _TIE else None for name, gap in gaps.items()}
    return Sweep(
        key=f"osf-{what}" + "-scaled" * (form != "cpuc"),
        title=f"The outcome scaling factor under other {what}, with {_FORMS[form]}",
        setting="outcome scaling factor",
        values=factors,
        series=tuple(Series(f"{what} {name}", results[name], best[name]) for name in results),
        measures=("cpuc", "final_change"),
        conclusion=_conclusion(what, best, gaps),
        evenly_spaced=True,
    )


def _conclusion(what: str, best: Mapping[str, float | None], gaps: Mapping[str, Array]) -> str:
    if best["actual"] is None:
        return (
            f"With the actual {what}, no value of the factor stands out: it changes little, or buys change only "
            "at a higher cost per unit. So there is no best trade-off to move."
        )
    moved = {name for name, gap in gaps.items() if best[name] is None or gap[gaps["actual"].argmin()] > _TIE}
    absolute, relative = (bool(moved & set(names)) for names in (_ABSOLUTE, _RELATIVE))
    verbs = ["no longer stands out" if each else "stays best, or nearly," for each in (absolute, relative)]
    return (
        f"With the actual {what}, the best trade-off is at {best['actual']:g}. That value {verbs[0]} when all "
        f"{what} are halved or doubled, and {verbs[1]} when the gaps between treatments change. The paper's "
        f"claim, that it follows relative and not absolute {what}, "
        f"{'holds' if relative and not absolute else 'is not borne out'} here."
    )
