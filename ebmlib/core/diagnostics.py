"""Split R-hat and effective sample size (Gelman et al., Bayesian Data Analysis, 3rd edition)."""

import numpy as np


def _summed_autocorrelation(centred: np.ndarray, within: float, pooled: float) -> float:
    """Geyer's initial monotone sequence: pairs of lags, for as long as their sum is positive."""
    n_draws = centred.shape[1]
    power = (abs(np.fft.rfft(centred, 2 * n_draws)) ** 2).mean(axis=0)
    covariances = np.fft.irfft(power)[: n_draws // 2 * 2] / n_draws
    pairs = (1 - (within - covariances) / pooled).reshape(-1, 2).sum(axis=1)
    return float(np.minimum.accumulate(pairs).clip(0).sum())


def rhat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Diagnostics for each quantity in (chains, draws, quantities).

    A quantity that never moves is certain: R-hat 1, and every draw counts. One that is fixed
    at different values in different chains has an infinite R-hat.
    """
    n_chains, n_draws, n_quantities = draws.shape
    half = n_draws // 2
    split = draws[:, : 2 * half].reshape(2 * n_chains, half, n_quantities)
    size = 2 * n_chains * half
    rhat, ess = np.ones(n_quantities), np.full(n_quantities, float(size))
    for index in range(n_quantities):
        values = split[:, :, index].astype(float)
        means = values.mean(axis=1)
        values -= means[:, None]
        within = np.einsum("cd,cd->", values, values) / (size - 2 * n_chains)
        pooled = within * (half - 1) / half + means.var(ddof=1)
        if pooled > 0:
            rhat[index] = np.sqrt(pooled / within) if within > 0 else np.inf
            ess[index] = size / max(2 * _summed_autocorrelation(values, within, pooled) - 1, 1.0)
    return rhat, ess
