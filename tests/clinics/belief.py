"""The exact posterior of a hidden marker, given the recorded tests, scores and treatments."""

import numpy as np

from tests.clinics.design import Design


class Belief:
    """A Kalman filter of (baseline, improvement) for every path that the marker can take.

    Given its path, the model is linear and normal, and the covariance is the same for every path.
    """

    def __init__(self, design: Design, patients: int):
        ((name, marker),) = design.markers.items()
        transition = marker.transition(0)
        paths, prior = np.arange(len(marker.levels))[:, None], marker.start
        for _ in range(design.visits - 2):
            path, level = np.nonzero(transition[paths[:, -1]])
            prior = prior[path] * transition[paths[path, -1], level]
            paths = np.column_stack([paths[path], level])
        self.design = design
        self.paths = paths  # path decision
        self.response = design.response({name: marker.levels})  # level action
        self.log_weight = np.tile(np.log(prior), (patients, 1))  # patient path
        self.mean = np.zeros((patients, len(paths), 2))
        self.covariance = np.tile(np.diag([design.scale.spread**2, 0.0]), (patients, 1, 1))

    def observe(self, visit: int, log_likelihood: np.ndarray, score: np.ndarray) -> None:
        """Take in the interval's tests and the visit's score, which is NaN if missed."""
        scale = self.design.scale
        seen = ~np.isnan(score)
        innovation = np.where(seen, scale.sign * (score - scale.centre), 0)[:, None] - self.mean.sum(-1)
        cross = self.covariance.sum(-1)
        precision = seen / (cross.sum(-1) + scale.noise**2)
        gain = cross * precision[:, None]
        self.log_weight += log_likelihood[:, self.paths[:, visit]] - 0.5 * precision[:, None] * innovation**2
        self.mean += innovation[..., None] * gain[:, None]
        self.covariance -= gain[:, :, None] * cross[:, None]

    def advance(self, visit: int, action: np.ndarray, drift: np.ndarray) -> None:
        design = self.design
        dynamics = np.array([[1, 0], [-design.regression, design.persistence]])
        self.mean = self.mean @ dynamics.T
        self.mean[..., 1] += self.response[self.paths[:, visit]].T[action] + drift[:, None]
        self.covariance = dynamics @ self.covariance @ dynamics.T + np.diag(
            [0, design.scale.process_noise**2]
        )

    def chances(self, visit: int) -> np.ndarray:
        """The posterior of the marker at this decision: `patient level`."""
        weight = np.exp(self.log_weight - self.log_weight.max(1, keepdims=True))
        return weight / weight.sum(1, keepdims=True) @ np.eye(len(self.response))[self.paths[:, visit]]
