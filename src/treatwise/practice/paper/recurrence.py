"""History encoders over packed batches, with a backward pass that visits only the real steps."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import cond, dynamic_slice_in_dim, dynamic_update_slice_in_dim, fori_loop

from treatwise.practice.paper.network import Encoder
from treatwise.practice.paper.packing import BLOCK

HISTORY = 256


class Cell(NamedTuple):
    """`advance` maps a step's projected events, its projected state and its state to the next state.

    Widths are in units of `HISTORY`. A state's first `HISTORY` numbers are the encoder's output.
    """

    advance: Callable[[Any, Any, Any], Any]
    event_width: int
    recurrent_width: int
    state_width: int


def _sum(events: Any, _: Any, state: Any) -> Any:
    return state + events


def _gru(events: Any, recurrent: Any, state: Any) -> Any:
    (reset, update, new), (held_reset, held_update, held_new) = (
        jnp.split(x, 3, 1) for x in (events, recurrent)
    )
    keep = jax.nn.sigmoid(update + held_update)
    return keep * state + (1 - keep) * jnp.tanh(new + jax.nn.sigmoid(reset + held_reset) * held_new)


def _lstm(events: Any, recurrent: Any, state: Any) -> Any:
    write, forget, new, show = jnp.split(events + recurrent, 4, 1)
    memory = jax.nn.sigmoid(forget + 1) * state[:, HISTORY:] + jax.nn.sigmoid(write) * jnp.tanh(new)
    return jnp.concatenate([jax.nn.sigmoid(show) * jnp.tanh(memory), memory], 1)


CELLS: dict[Encoder, Cell] = {
    "ffl": Cell(_sum, 1, 0, 1),
    "gru": Cell(_gru, 3, 3, 1),
    "lstm": Cell(_lstm, 4, 4, 2),
}


class Order(NamedTuple):
    """One batch's `parent` rows and its first `count` `blocks`: first row, first parent, rows."""

    parent: Any
    blocks: Any
    count: Any


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def states(cell: Cell, events: Any, recurrent: Any, order: Order) -> Any:
    """The state after each row, from its projected `events` and the `recurrent` matrix."""
    return _forward(cell, events, recurrent, order)[0]


def _block(table: Any, start: Any) -> Any:
    return dynamic_slice_in_dim(table, start, BLOCK)


def _put(table: Any, start: Any, block: Any) -> Any:
    return dynamic_update_slice_in_dim(table, block, start, 0)


def _spare(table: Any) -> Any:
    """Room for the last block to run past the end."""
    return jnp.pad(table, ((0, BLOCK), (0, 0)))


def _forward(cell: Cell, events: Any, recurrent: Any, order: Order) -> tuple[Any, Any]:
    rows, events = len(events), _spare(events)

    # A first step's state is zero. As branches, both are compiled apart from the slicing, and so vectorised.
    def first(events: Any, before: Any) -> tuple[Any, Any]:
        held = jnp.zeros((BLOCK, recurrent.shape[1]))
        return cell.advance(events, held, before), held

    def later(events: Any, before: Any) -> tuple[Any, Any]:
        held = before[:, :HISTORY] @ recurrent
        return cell.advance(events, held, before), held

    def advance(index: Any, tables: tuple[Any, Any]) -> tuple[Any, Any]:
        # Rows past a block's size are wrong for now; the blocks that own them overwrite them.
        start, parent, _ = order.blocks[index]
        after, held = cond(parent > 0, later, first, _block(events, start), _block(tables[0], parent))
        return _put(tables[0], start, after), _put(tables[1], start, held)

    empty = (
        jnp.zeros((len(events), cell.state_width * HISTORY)),
        jnp.zeros((len(events), recurrent.shape[1])),
    )
    state, held = fori_loop(0, order.count, advance, empty)
    return state[:rows], (events, recurrent, order, state, held)


def _backward(cell: Cell, saved: Any, by_state: Any) -> tuple[Any, Any, None]:
    """Back through the blocks, leaving the recurrent matrix's gradient to one product at the end."""
    events, recurrent, order, state, held = saved
    rows, transposed = len(by_state), recurrent.T

    def add(table: Any, start: Any, block: Any) -> Any:
        return _put(table, start, _block(table, start) + block)

    def retreat(index: Any, tables: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        start, parent, size = order.blocks[order.count - 1 - index]
        _, pull_back = jax.vjp(
            cell.advance, _block(events, start), _block(held, start), _block(state, parent)
        )
        by_events, by_held, by_before = pull_back(
            _block(tables[0], start) * (jnp.arange(BLOCK) < size)[:, None]
        )
        by_before = cond(
            parent > 0, lambda: by_before.at[:, :HISTORY].add(by_held @ transposed), lambda: by_before
        )
        return (
            add(tables[0], parent, by_before),
            add(tables[1], start, by_events),
            add(tables[2], start, by_held),
        )

    empty = (_spare(by_state), jnp.zeros_like(events), jnp.zeros_like(held))
    _, by_events, by_held = fori_loop(0, order.count, retreat, empty)
    return by_events[:rows], state[order.parent[BLOCK:], :HISTORY].T @ by_held[BLOCK:rows], None


states.defvjp(_forward, _backward)
