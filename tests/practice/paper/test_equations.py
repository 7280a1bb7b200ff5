import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from treatwise.practice.features.encoding import learn_ramps
from treatwise.practice.features.inputs import Inputs, Steps
from treatwise.practice.hierarchy import Cluster, Feature, Hierarchy
from treatwise.practice.models.decoder import Decoder
from treatwise.practice.paper.equations import Cells, initial_weights, make_batches, marginal
from treatwise.practice.paper.network import Architecture, Coding, PaperNetwork
from treatwise.practice.paper.packing import BLOCK, LONGEST, pack

HIERARCHY = Hierarchy(
    (Cluster("a", (Feature("f", True, ("x", "y")),)), Cluster("b", (Feature("g", False, ("z",)),)))
)
LENGTHS = (4, 0, 1, 2, 3, 3, 1, 2, 2, 1, 1, 4)


def histories(lengths):
    """A decision before every step of every patient, and one after the last."""
    firsts = np.cumsum([0, *lengths[:-1]])
    start = np.repeat(firsts, np.add(lengths, 1))
    return start, start + np.concatenate([np.arange(length + 1) for length in lengths])


def directly(encoder, weights, events, static):
    """One decision, a step at a time, as the textbooks write it."""
    state = memory = jnp.zeros(256)
    sigmoid = jax.nn.sigmoid
    for step in events:
        given, held = (
            step @ weights["events"][: len(step)] + weights["events_bias"],
            state @ weights["recurrent"],
        )
        if encoder == "gru":
            reset, keep = sigmoid(given + held)[:512].reshape(2, 256)
            state = keep * state + (1 - keep) * jnp.tanh(given[512:] + reset * held[512:])
        elif encoder == "lstm":
            write, forget, new, show = (given + held).reshape(4, 256)
            memory = sigmoid(forget + 1) * memory + sigmoid(write) * jnp.tanh(new)
            state = sigmoid(show) * jnp.tanh(memory)
    if encoder == "ffl":
        state = jnp.tanh(events.sum(axis=0) @ weights["events"][: events.shape[1]] + weights["events_bias"])
    static = jnp.tanh(static @ weights["static"][: len(static)] + weights["static_bias"])
    logits = jnp.concatenate([state, static]) @ weights["output"] + weights["output_bias"]
    cluster = jax.nn.softmax(logits[:2])
    return jnp.concatenate(
        [cluster, cluster[0] * jax.nn.softmax(logits[2:4]), cluster[1] * sigmoid(logits[4:])]
    )


@pytest.mark.parametrize(("encoder", "facts"), [("ffl", 100), ("gru", 6), ("gru", 100), ("lstm", 6)])
def test_one_pass_per_patient_equals_a_pass_per_decision_with_its_gradient(encoder, facts):
    random, (start, end) = np.random.default_rng(0), histories(LENGTHS)
    values = np.where(random.random((sum(LENGTHS), facts)) < 3 / facts, 1, np.nan).astype(np.float32)
    static = random.random((len(start), 3), dtype=np.float32)
    inputs = Inputs(
        static, (), Steps(values, tuple(map(str, range(facts))), np.ones(3, dtype=bool), start, end)
    )
    ramps = learn_ramps(static, most=1)
    coding, architecture = Coding(ramps, ramps.take([])), Architecture(encoder, Decoder.declared(HIERARCHY))
    batches, slots = make_batches(coding, inputs)
    assert isinstance(batches.events, Cells) == (facts == 100)
    batches = jax.device_put(batches)
    weights = initial_weights(architecture, coding, facts, np.zeros(5), seed=0)
    weights["output"] *= 20
    pull = random.normal(size=(len(start), 5))

    def apart(weights):
        rows = zip(start, end, coding.static(inputs), strict=True)
        return jnp.stack([directly(encoder, weights, coding.events(values[a:b]), own) for a, b, own in rows])

    def packed(weights):
        each = (jax.tree.map(lambda part, index=index: part[index], batches) for index in range(len(slots)))
        found = jnp.stack([marginal(architecture, weights, batch) for batch in each])
        return (found * pull[slots] * (slots >= 0)[..., None]).sum()

    expected, pull_back = jax.vjp(apart, weights)
    np.testing.assert_allclose(
        PaperNetwork(architecture, coding, weights).predict(inputs), expected, atol=1e-5
    )
    gradient = jax.jit(jax.grad(packed))(weights)
    for name, wanted in pull_back(pull.astype(np.float32))[0].items():
        np.testing.assert_allclose(gradient[name], wanted, atol=2e-5, err_msg=name)


@given(st.lists(st.integers(0, 30) | st.just(LONGEST + 300), min_size=1, max_size=30))
def test_each_decision_reads_its_own_steps_in_order(lengths):
    start, end = histories(lengths)
    layout = pack(start, end, 16, np.random.default_rng(0))

    assert sorted(layout.decision[layout.decision >= 0]) == list(range(len(start)))
    if max(lengths) <= LONGEST:
        assert sorted(layout.step[layout.step >= 0]) == list(range(sum(lengths)))
    for batch, slot in np.argwhere(layout.decision >= 0)[:: 1 + len(start) // 50]:
        decision, row, read = layout.decision[batch, slot], layout.state[batch, slot], []
        while row >= BLOCK:
            read.insert(0, layout.step[batch, row])
            row = layout.parent[batch, row]
        whole = list(range(start[decision], end[decision]))
        assert read == (whole if len(whole) <= LONGEST else whole[-len(read) :])
        assert len(read) >= min(len(whole), LONGEST // 2)
