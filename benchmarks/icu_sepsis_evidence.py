"""Do held-out intervals cover a learned policy's exact value in ICU-Sepsis, where its own model does not?

Run as `python benchmarks/icu_sepsis_evidence.py [SEEDS]`. Each seed draws 10,000 clinician episodes. A policy
is planned in the transitions counted from four fifths of them and scored on the rest, five times over.
"""

import sys
from dataclasses import dataclass

import numpy as np

from treatwise.evidence.off_policy.estimators import Episodes, RegressionEstimators, Target
from treatwise.evidence.off_policy.intervals import instability, mean_interval
from treatwise.evidence.off_policy.states import States

EPISODES, PARTS, ABSORBING, SURVIVED = 10_000, 5, 713, 714


@dataclass(frozen=True)
class Learned:
    """A policy planned in counted transitions, the clinicians' counted choices, and the model's values."""

    policy: np.ndarray
    clinicians: np.ndarray
    follows: np.ndarray
    claimed: np.ndarray
    usual: np.ndarray


def survival(moves):
    """Each state's exact chance of survival, given the chances of moving from state to state."""
    return np.linalg.solve(np.eye(ABSORBING) - moves[:ABSORBING, :ABSORBING], moves[:ABSORBING, SURVIVED])


def draw(chances, random):
    return (chances.cumsum(1)[:, :-1] < random.random((len(chances), 1))).sum(1)


def draw_steps(world, random):
    """Rows of (episode, visit, state, action, next state)."""
    episode, state, steps = np.arange(EPISODES), random.choice(716, EPISODES, p=world["d_0"]), []
    while len(episode):
        action = draw(world["expert_policy"][state], random)
        after = draw(world["tx_mat"][state, action], random)
        steps.append(np.stack([episode, np.full(len(episode), len(steps)), state, action, after], 1))
        episode, state = episode[after < ABSORBING], after[after < ABSORBING]
    return np.concatenate(steps)


def learn(steps, fewest):
    """Policy iteration among actions seen `fewest` times or more; clinicians decide where there is none."""
    _, _, state, action, after = steps.T
    pair = state * 25 + action
    seen = np.bincount(pair, minlength=ABSORBING * 25).reshape(-1, 25)
    clinicians = (seen + 1e-9) / (seen + 1e-9).sum(1, keepdims=True)
    share = (1 - 1e-9) / seen[state, action]
    follows = (seen < fewest).all(1)

    def values(policy):
        moves = np.bincount(state * 716 + after, policy[state, action] * share, ABSORBING * 716)
        return survival(moves.reshape(-1, 716))

    usual = value = values(clinicians)
    for _ in range(15):
        onward = np.append(value, np.arange(ABSORBING, 716) == SURVIVED)[after]
        worth = np.bincount(pair, share * onward, seen.size).reshape(seen.shape)
        best = np.eye(25)[np.where(seen >= fewest, worth, -1).argmax(1)]
        policy = np.where(follows[:, None], clinicians, best)
        value = values(policy)
    return Learned(policy, clinicians, follows, value, usual)


def estimate(world, steps, learned):
    """The doubly robust interval for survival. Propensities are counted too, never taken from the truth."""
    episode, visit, state, action, after = steps.T
    part, shape = episode % PARTS, (EPISODES, visit.max() + 1)

    def held_out(field):
        return np.stack([getattr(each, field) for each in learned])[part, state]

    def by_visit(rows, empty=0):
        spread = np.full((*shape, *rows.shape[1:]), empty, rows.dtype)
        spread[episode, visit] = rows
        return spread

    follows, policy, taken = held_out("follows"), held_out("policy"), np.eye(25, dtype=np.float32)[action]
    ratio = np.where(follows, 1, (policy * taken).sum(1) / (held_out("clinicians") * taken).sum(1))
    facts = np.column_stack([held_out("claimed"), held_out("usual"), follows, world["sofa_scores"][state]])
    facts = np.column_stack([np.ones(len(facts)), (facts - facts.mean(0)) / facts.std(0).clip(1e-9)])
    reward = by_visit((after == SURVIVED)[:, None] * 1.0)
    episodes = Episodes(
        States(by_visit(facts)),
        by_visit(visit >= 0),
        by_visit(action, -1),
        reward,
        np.arange(EPISODES) % PARTS,
        25,
    )
    chances = np.where(follows[:, None], taken, policy.astype(np.float32))
    target = Target(by_visit(chances), by_visit(ratio), np.zeros_like(reward))
    robust, _ = RegressionEstimators(episodes).influences(target)
    departures = np.stack([(each.policy - each.clinicians)[state[::50]] for each in learned])
    return mean_interval(robust.values[:, 0], instability(departures))


def cross_fit(world, seed, fewest):
    """The interval, and the cross-fitted policies' exact value and their own models' claim."""
    steps = draw_steps(world, np.random.default_rng(seed))
    learned = [learn(steps[steps[:, 0] % PARTS != part], fewest) for part in range(PARTS)]
    start, moves = world["d_0"][:ABSORBING], world["tx_mat"][:ABSORBING]
    exact = [start @ survival(np.einsum("sa,san->sn", each.policy, moves)) for each in learned]
    return (
        estimate(world, steps, learned),
        np.mean(exact),
        np.mean([start @ each.claimed for each in learned]),
    )


def load(folder):
    with np.load(folder / "known_answers/icu_sepsis/dynamics.npz") as file:
        return {name: file[name] for name in ("tx_mat", "d_0", "expert_policy", "sofa_scores")}


def main(seeds=20):
    from side_by_side import COHORTS  # not at the top, as the tests import this file from another folder

    world = load(COHORTS.parent)
    print("| Policy chooses among | Covered | Exact value | Estimate | Interval width | Model's claim |")
    print("|---|---|---|---|---|---|")
    for label, fewest in (("actions seen 20 times or more", 20), ("any action seen", 1)):
        intervals, exact, claimed = zip(
            *(cross_fit(world, seed, fewest) for seed in range(seeds)), strict=True
        )
        covered = sum(each.low <= value <= each.high for each, value in zip(intervals, exact, strict=True))
        print(
            f"| {label} | {covered} of {seeds} | {np.mean(exact):.3f} "
            f"| {np.mean([each.estimate for each in intervals]):.3f} "
            f"| {np.mean([each.high - each.low for each in intervals]):.3f} | {np.mean(claimed):.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
