"""Follows patients through a clinic under a policy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tests.clinics.belief import Belief
from tests.clinics.charts import Interval
from tests.clinics.design import Design, Scale, per_action
from tests.clinics.ledger import Ledger
from tests.clinics.markers import choose
from tests.clinics.solver import action_values

Policy = str | Callable[[dict[str, pa.Table], int, np.ndarray], np.ndarray]

AGES = (25, 85)
AGE_DRIFT = 0.01  # process-noise deviations lost per interval and year of age: a mild prognostic fact


@dataclass(frozen=True)
class Cohort:
    ledger: Ledger
    severity: np.ndarray  # patient visit: the truth behind the scores
    net_benefit: np.ndarray  # patient


def simulate(design: Design, policy: Policy, patients: int, seed: tuple[int, ...], *, events: bool) -> Cohort:
    """Without `events`, the charts are not written, which changes nothing else. A callable policy needs them."""
    if isinstance(policy, str) and policy not in ("usual", "best"):
        raise ValueError(f'A policy is "usual", "best" or a function, not {policy!r}.')
    scale, markers = design.scale, design.markers
    # Draws from `rng` never depend on the actions, and charts have their own stream: common random numbers.
    rng, assay_rng, chart_rng = np.random.default_rng(seed).spawn(3)
    age = rng.integers(*AGES, patients, endpoint=True)
    ledger = Ledger(design, age, rng.random(patients) < 0.5)
    drift = -AGE_DRIFT * scale.process_noise * (age - np.mean(AGES))
    days = _visit_days(design, rng, patients)
    baseline, improvement = rng.normal(0, scale.spread, patients), np.zeros(patients)
    levels = {name: choose(marker.start, rng.random(patients)) for name, marker in markers.items()}
    values, before = _values(design, levels), {name: np.zeros(patients) for name in markers}
    q = action_values(design) if policy == "best" else None
    belief = Belief(design, patients) if policy == "best" and design.assay else None
    costs, net_benefit = np.array(list(design.costs.values())), np.zeros(patients)
    severity, concern = np.empty((patients, design.visits)), np.zeros(patients)

    for visit in range(design.visits):
        severity[:, visit] = scale.centre + scale.sign * (baseline + improvement)
        net_benefit += design.worth * design.counts(visit) * improvement
        score = np.clip(severity[:, visit] + _noise(scale, rng, patients), *scale.range).round(2)
        # Those who were last doing well miss more: missing at random, but not completely.
        missed = (rng.random(patients) < 2 * design.missed / (1 + np.exp(concern))) & (visit > 0)
        concern = np.where(missed, concern, scale.sign * (scale.centre - score) / scale.spread)
        score[missed] = np.nan
        ledger.days.append(days[:, visit + 1])
        ledger.scores.append(score)

        interval, impression = Interval(days[:, visit], days[:, visit + 1], values, before), values
        for chart in design.charts if events else ():
            ledger.events[chart.kind].append(chart.write(chart_rng, interval))
        if design.assay:
            ((name, marker),) = markers.items()
            reading = design.assay(assay_rng, interval, marker.levels)
            ledger.events["labs"].append(reading.rows)
            impression = {name: reading.impression}
        if visit == design.visits - 1:
            break

        uniform = rng.random(patients)
        if policy == "usual":
            action = choose(usual_chances(design, impression, concern), uniform)
        elif belief:
            belief.observe(visit, reading.log_likelihood, score)
            action = (belief.chances(visit) @ q[visit]).argmax(1)
            belief.advance(visit, action, drift)
        elif policy == "best":
            action = q[visit][tuple(levels.values())].argmax(1)
        else:
            action = _checked(policy(ledger.tables(), visit, days[:, visit + 1].copy()), patients, len(costs))
        ledger.actions.append(action)
        net_benefit -= costs[action]

        levels = {
            name: markers[name].step(level, action, rng.random(patients)) for name, level in levels.items()
        }
        before, values = values, _values(design, levels)
        improvement = design.persistence * improvement - design.regression * baseline + drift
        improvement += design.response(before)[np.arange(patients), action] + design.mediated(**values)
        improvement += rng.normal(0, scale.process_noise, patients)
    return Cohort(ledger, severity, net_benefit)


def usual_chances(design: Design, impression: dict[str, np.ndarray], concern: np.ndarray) -> np.ndarray:
    """`patient action`. `concern` is how bad the last recorded score was, in deviations of intake severity."""
    actions = len(design.costs)
    logit = per_action(design.habit, impression) + design.urgency * concern[:, None] * np.linspace(
        0, 1, actions
    )
    odds = np.exp(logit - logit.max(1, keepdims=True))
    return design.floor + (1 - actions * design.floor) * odds / odds.sum(1, keepdims=True)


def _visit_days(design: Design, rng: np.random.Generator, patients: int) -> np.ndarray:
    """The day on which each record starts, one interval before intake, and then the visits' days."""
    jitter = rng.integers(-design.jitter, design.jitter, (patients, design.visits + 1), endpoint=True)
    jitter[:, :2] = 0
    return rng.integers(365, size=(patients, 1)) + design.every * np.arange(design.visits + 1) + jitter


def _values(design: Design, levels: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: design.markers[name].levels[level] for name, level in levels.items()}


def _noise(scale: Scale, rng: np.random.Generator, patients: int) -> np.ndarray:
    if scale.noise_shape == "laplace":
        return rng.laplace(0, scale.noise / np.sqrt(2), patients)
    if scale.noise_shape == "skewed":
        return scale.noise * (rng.gamma(4, 0.5, patients) - 2)
    return rng.normal(0, scale.noise, patients)


def _checked(action: np.ndarray, patients: int, actions: int) -> np.ndarray:
    action = np.array(action)
    if (
        action.shape != (patients,)
        or action.dtype.kind not in "iu"
        or not np.isin(action, range(actions)).all()
    ):
        raise ValueError(f"A policy must give {patients} integers from 0 to {actions - 1}, one per patient.")
    return action.astype(int)
