import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from treatwise.planning.paper.exact import BARRED, ExactProblem, option_values
from treatwise.planning.problem.solver import solve


def searched(transitions, rewards, endings, missing, belief, step=0):
    """Every option's value, by trying every action after every observation."""
    values = []
    for moves, reward in zip(transitions, rewards[step], strict=True):
        after = belief @ moves
        if step + 1 == len(rewards):
            values.append(belief @ reward + after @ endings[-1])
            continue
        sequels = [(missing, after), *zip((1 - missing) * after, np.eye(len(belief)), strict=True)]
        later = sum(
            chance * max(searched(transitions, rewards, endings, missing, each, step + 1))
            for chance, each in sequels
        )
        values.append(belief @ reward + later)
    return [*values, belief @ endings[step]]


@given(
    st.integers(0, 10**6),
    st.integers(1, 4),
    st.integers(1, 3),
    st.integers(2, 3),
    st.sampled_from([0, 0.3, 1]),
)
def test_the_solver_equals_a_search_of_the_whole_tree(seed, steps, treatments, states, missing):
    rng = np.random.default_rng(seed)
    transitions, beliefs = (
        rng.dirichlet(np.ones(states), (2, treatments, states)),
        rng.dirichlet(np.ones(states), 2),
    )
    rewards, endings = (
        rng.normal(size=(steps, 2, treatments, states)),
        rng.normal(size=(steps + 1, 1, 1, states)),
    )
    values = option_values(ExactProblem(transitions, list(rewards), list(endings), missing), beliefs)
    np.testing.assert_allclose(
        values[1], searched(transitions[1], rewards[:, 1], endings[:, 0, 0], missing, beliefs[1]), atol=1e-10
    )


def test_the_optimal_value_of_icu_sepsis(shared):
    with np.load(shared / "known_answers" / "icu_sepsis" / "dynamics.npz") as known:
        moves, start = known["tx_mat"], known["d_0"]
        rewards = np.einsum("sat,sat->as", moves, known["r_mat"])
    steps, never, nothing = 150, np.full((1, 1, 716), BARRED), np.zeros((1, 1, 716))
    problem = ExactProblem(
        moves.swapaxes(0, 1)[None], [rewards[None]] * steps, [never] * steps + [nothing], 0
    )
    assert round(start @ solve(problem)[0, 0].max(axis=1), 4) == 0.8751
