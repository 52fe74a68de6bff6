"""What the raw correlations say before any fit. Values are (biomarkers, subjects)."""

import numpy as np
from scipy.special import chdtrc

from ebmlib.core.scaling import moments

_LEVEL = 0.05
_NEAR_COPY = 0.99


def _correlations(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's correlation over the subjects who have both, and how many those are."""
    seen = (~np.isnan(values)).astype(float)
    centred = np.nan_to_num(values - moments(values)[0][:, None])
    squares = centred**2 @ seen.T
    return centred @ centred.T / np.sqrt(np.maximum(squares * squares.T, 1e-12)), seen @ seen.T


def are_correlated(values: np.ndarray) -> bool:
    """Whether all pairs together, or any one of them, are correlated beyond chance."""
    correlations, counts = _correlations(values)
    pairs = np.triu(counts > 2, 1)
    squares = ((counts - 1) * correlations**2)[pairs]  # each chi-squared, if they aren't
    if not len(squares):
        return True
    together, singly = chdtrc(len(squares), squares.sum()), len(squares) * chdtrc(1, squares.max())
    return bool(min(together, singly) < _LEVEL)


def near_copies(values: np.ndarray) -> np.ndarray:
    """The biomarkers that all but repeat another."""
    correlations, counts = _correlations(values)
    np.fill_diagonal(correlations, 0)
    return np.asarray(((np.abs(correlations) > _NEAR_COPY) & (counts >= 10)).any(axis=1))
