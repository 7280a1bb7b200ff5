"""Where plans are solved: in NumPy or, for the many patients of a simulation, on a GPU through JAX.

A solver is a pure function of arrays, which may come in lists and named tuples, and is written once for both.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib.util import find_spec
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from treatwise.arrays import Array

P = ParamSpec("P")
R = TypeVar("R")

_LEAST_PATIENTS = 2000
_CACHED_VALUES = 120_000
_MOST_VALUES = 2**24
_MOST_PATIENTS = 4**7
_many: ContextVar[bool] = ContextVar("many_patients", default=False)


@contextmanager
def gpu_for(patients: int) -> Iterator[None]:
    """Inside the block, large batches of plans go to a GPU, if there is one and the patients are many."""
    token = _many.set(patients >= _LEAST_PATIENTS)
    try:
        yield
    finally:
        _many.reset(token)


def device_batch(patients: int, values: int) -> int | None:
    """How many patients, with a table of so many `values` each, the GPU takes at once; None to stay in NumPy."""
    if not _many.get() or patients * values <= _CACHED_VALUES or _gpu() is None:
        return None
    return max(_filled(min(_MOST_VALUES // values, _MOST_PATIENTS) + 1) // 4, 1)


def in_batches(
    work: Callable[..., Array],
    take: Callable[[Array | slice], tuple[Any, ...]],
    patients: int,
    values: int,
    most: int = _CACHED_VALUES,
) -> Array:
    """`work(*take(batch))` for batches of `most` values, or the GPU's, joined along the last axis but one."""
    on_device = device_batch(patients, values)
    size, parts = on_device or max(most // values, 1), []
    for start in range(0, patients, size):
        count = min(size, patients - start)
        if on_device:
            parts.append(_on_gpu(work, take(start + np.arange(_filled(count)) % count))[..., :count, :])
        else:
            parts.append(work(*take(slice(start, start + count))))
    return np.concatenate(parts, axis=-2)


def compiled(function: Callable[Concatenate[Array, P], R]) -> Callable[Concatenate[Array, P], R]:
    """Compiled by JAX if its first argument is on a device: once for each shape, and each plain value."""

    @wraps(function)
    def call(first: Array, /, *arguments: P.args, **named: P.kwargs) -> R:
        return (function if isinstance(first, np.ndarray) else _jit(function))(first, *arguments, **named)

    return call


def _filled(patients: int) -> int:
    """The next power of four. Batches are filled up to one, so that there are few shapes to compile for."""
    return 1 << 2 * (((patients - 1).bit_length() + 1) // 2)


@cache
def _gpu() -> Any:
    # JAX finds its GPU plugins in this package. Without one, importing JAX would only cost time.
    if find_spec("jax_plugins") is None:
        return None
    import jax

    return next((device for device in jax.devices() if device.platform == "gpu"), None)


@cache
def _jit(function: Callable[..., R]) -> Callable[..., R]:
    import equinox

    return equinox.filter_jit(function)


def _on_gpu(work: Callable[..., Array], arguments: tuple[Any, ...]) -> Array:
    """In double precision, as in NumPy."""
    import equinox
    import jax

    arrays, plain = equinox.partition(arguments, equinox.is_array)
    with jax.enable_x64(True):
        return np.asarray(work(*equinox.combine(jax.device_put(arrays, _gpu()), plain)))
