"""The paper's model on one packed batch: z = (h, q), then a decoder."""

from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from treatwise.arrays import Array
from treatwise.practice.features.inputs import Inputs
from treatwise.practice.models.decoder import sigmoid
from treatwise.practice.models.training import Weights, padded, random_matrix, round_up
from treatwise.practice.paper.network import Architecture, Coding, PaperNetwork
from treatwise.practice.paper.packing import pack
from treatwise.practice.paper.recurrence import CELLS, HISTORY, Order, states

STATIC = 128
DECISIONS_PER_BATCH = 64


_DENSE = 0.07
"""Once this share of a batch's cells are not zero, a plain matrix product is the faster one."""


class Cells(NamedTuple):
    """A sparse "row event" matrix. Unused places hold 0."""

    row: Annotated[Any, "cell"]
    event: Annotated[Any, "cell"]
    value: Annotated[Any, "cell"]


class Batch(NamedTuple):
    """`state` is the row whose state each decision reads. Stacked, every field gains a leading batch axis."""

    events: Annotated[Any, "row event"] | Cells
    order: Order
    static: Annotated[Any, "slot static"]
    state: Annotated[Any, "slot"]


def make_batches(
    coding: Coding, inputs: Inputs, seed: int = 0
) -> tuple[Batch, Annotated[Array, "batch slot"]]:
    """Stacked batches, and the decision in each slot (or -1)."""
    assert inputs.steps is not None
    layout = pack(inputs.steps.start, inputs.steps.end, DECISIONS_PER_BATCH, np.random.default_rng(seed))
    real = layout.step >= 0
    coded = padded(coding.events(inputs.steps.values[layout.step[real]]), 1)
    events = np.zeros((*layout.step.shape, coded.shape[1]), dtype=np.float32)
    events[real] = coded
    order = Order(layout.parent, layout.blocks, layout.block_count)
    static = padded(coding.static(inputs), 1)[layout.decision]
    return Batch(_compact(events), order, static, layout.state), layout.decision


def _compact(events: Annotated[Array, "batch row event"]) -> Array | Cells:
    counts = np.count_nonzero(events, axis=(1, 2))
    width = round_up(int(counts.max()))
    if width > _DENSE * events[0].size:
        return events
    used = np.arange(width) < counts[:, None]
    cells = Cells(*(np.zeros(used.shape, kind) for kind in (np.int32, np.int32, np.float32)))
    batch, row, event = np.nonzero(events)
    cells.row[used], cells.event[used], cells.value[used] = row, event, events[batch, row, event]
    return cells


def _project(batch: Batch, matrix: Annotated[Any, "event unit"]) -> Annotated[Any, "row unit"]:
    if not isinstance(batch.events, Cells):
        return batch.events @ matrix
    row, event, value = batch.events
    return jax.ops.segment_sum(matrix[event] * value[:, None], row, len(batch.order.parent))


def initial_weights(
    architecture: Architecture, coding: Coding, facts: int, base: Array, seed: int
) -> Weights:
    random, cell = np.random.default_rng(seed), CELLS[architecture.encoder]
    events, static = round_up(facts + len(coding.numbers.column)), round_up(len(coding.traits.column))
    return {
        "events": random_matrix(random, events, cell.event_width * HISTORY, events**-0.5),
        "events_bias": np.zeros(cell.event_width * HISTORY, dtype=np.float32),
        "recurrent": random_matrix(random, HISTORY, cell.recurrent_width * HISTORY, 0.5 * HISTORY**-0.5),
        "static": random_matrix(random, static, STATIC, 2 * static**-0.5),
        "static_bias": np.zeros(STATIC, dtype=np.float32),
        "output": random_matrix(random, HISTORY + STATIC, len(base), 0.01),
        "output_bias": base.astype(np.float32),
    }


def marginal(architecture: Architecture, weights: Weights, batch: Batch) -> Annotated[Any, "slot label"]:
    """Equation 6 for every decision of a batch, or the flat decoder's sigmoids."""
    summed = architecture.encoder == "ffl"
    events = _project(batch, weights["events"]) + (0 if summed else weights["events_bias"])
    history = states(CELLS[architecture.encoder], events, weights["recurrent"], batch.order)[
        batch.state, :HISTORY
    ]
    if summed:
        history = jnp.tanh(history + weights["events_bias"])
    static = jnp.tanh(batch.static @ weights["static"] + weights["static_bias"])
    logits = jnp.concatenate([history, static], axis=1) @ weights["output"] + weights["output_bias"]
    decoder = architecture.decoder
    return sigmoid(logits) if decoder is None else decoder.marginal(decoder.conditional(logits))


_compiled_marginal = jax.jit(marginal, static_argnums=0)


def predict(network: PaperNetwork, inputs: Inputs) -> Annotated[Array, "row label"]:
    result = np.empty((len(inputs), len(network.weights["output_bias"])))
    if len(inputs):
        batches, decision = make_batches(network.coding, inputs)
        run = partial(_compiled_marginal, network.architecture, jax.device_put(network.weights))
        for index, slots in enumerate(decision):
            batch = jax.tree.map(lambda part, index=index: part[index], batches)
            result[slots[slots >= 0]] = np.asarray(run(batch))[slots >= 0]
    return result
