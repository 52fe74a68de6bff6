"""What a fitted joint model has in every format of model file."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class JointDistributions:
    limits: np.ndarray  # (2, biomarkers): values are held between these for staging
    times: np.ndarray  # (3, subtypes, events): the 5th, 50th and 95th percentile
    durations: np.ndarray  # (subtypes, events): the time from 10% to 90% of the change

    def held(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.clip(values, *self.limits[:, :, None]))

    def point_stage(self, posterior: np.ndarray) -> np.ndarray:
        """The median."""
        return np.asarray(np.count_nonzero(posterior.cumsum(axis=0) < 0.5, axis=0))

    def bands(self, points: np.ndarray, subtype: int) -> np.ndarray:
        """The 5th, 50th and 95th percentile at `points` of progress: (3, biomarkers, points)."""
        raise NotImplementedError


def untransformed(values: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The inverse of Yeo and Johnson's transform, with a power for each side of zero."""
    power = np.where(values > 0, above, below)
    return np.asarray(
        np.sign(values) * np.expm1(np.log1p(np.maximum(power * np.abs(values), -0.99)) / power)
    )
