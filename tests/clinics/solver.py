"""The true plan, by backward induction over the markers' levels."""

import numpy as np

from tests.clinics.design import Design


def action_values(design: Design) -> np.ndarray:
    """Q, in money, with dimensions `decision level… action`: one `level` for each marker.

    Qₜ(s, a) = wₜ response(s, a) − cost(a) + E[wₜ mediated(s') + max Qₜ₊₁(s', ·)], where wₜ is what a point gained
    in interval t is worth over the counted visits. Severity is linear in its own past, so what it carries
    over, like the baseline and age, adds the same to every action and is left out.
    """
    markers = design.markers
    grids = np.meshgrid(*(marker.levels for marker in markers.values()), indexing="ij")
    values = dict(zip(markers, grids, strict=True))
    response, costs = design.response(values), np.array(list(design.costs.values()))
    q = np.empty((design.visits - 1, *response.shape))
    future, weight = np.zeros(grids[0].shape), 0.0
    for visit in reversed(range(design.visits - 1)):
        weight = design.worth * design.counts(visit + 1) + design.persistence * weight
        arrival = future + weight * design.mediated(**values)
        expected = [_expect(design, arrival, action) for action in range(len(costs))]
        q[visit] = weight * response - costs + np.stack(expected, -1)
        future = q[visit].max(-1)
    return q


def _expect(design: Design, arrival: np.ndarray, action: int) -> np.ndarray:
    for axis, marker in enumerate(design.markers.values()):
        arrival = np.moveaxis(np.tensordot(marker.transition(action), arrival, (1, axis)), 0, axis)
    return arrival
