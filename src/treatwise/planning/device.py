"""Solving many patients' plans on a GPU, where there is one."""

from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

from treatwise.arrays import Array
from treatwise.planning.grid import GridProblem, Outlook
from treatwise.planning.solver import solve

Device: TypeAlias = Any
"""A JAX device."""

DEVICE_BATCH = 4096
"""JAX compiles for each shape that it meets, so a device always gets this many patients."""


def device_for(patients: int) -> Device | None:
    """A GPU, if there is one and the patients fill at least half a batch."""
    return _gpu() if 2 * patients >= DEVICE_BATCH else None


@cache
def _gpu() -> Device | None:
    # JAX finds its GPU plugins in this package. Without one, importing JAX would only cost time.
    if find_spec("jax_plugins") is None:
        return None
    import jax

    return next((device for device in jax.devices() if device.platform == "gpu"), None)


def solve_on(device: Device, problem: GridProblem) -> Array:
    """`solve`, in double precision as in NumPy, for at most `DEVICE_BATCH` patients."""
    import jax

    patients = len(problem.outlook.worth)
    filled = problem.outlook.take(np.arange(DEVICE_BATCH) % patients)
    with jax.enable_x64(True):
        outlook = Outlook(**jax.device_put(vars(filled), device))
        return np.asarray(solve(replace(problem, outlook=outlook)))[:, :patients]
