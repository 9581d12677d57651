"""Null distributions and transformations that several boundary tests share."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

MAX_CORRELATION = 0.9999  # keeps the Fisher transform finite


def compute_normal_density_at_quantile(probability: NDArray) -> NDArray:
    """Return the standard normal density at the quantile `probability`."""
    return np.exp(-(special.ndtri(probability) ** 2) / 2) / np.sqrt(2 * np.pi)


def compute_fisher_z(correlations: NDArray, n_samples: int) -> NDArray:
    """Convert correlations to z-scores, standard normal under the null hypothesis (Fisher 1921)."""
    clipped = np.clip(correlations, -MAX_CORRELATION, MAX_CORRELATION)
    return np.arctanh(clipped) * np.sqrt(max(n_samples - 3, 1))


def compute_independence_p_value(first: NDArray, second: NDArray, weights: NDArray) -> float:
    """Test the squared cross-covariance against a moment-matched chi-square distribution."""
    first, second = ((X - weights @ X) * np.sqrt(weights)[:, None] for X in (first, second))
    covariances = first.T @ first, second.T @ second
    inverse_dof = weights @ weights / (1 - weights @ weights)
    mean = inverse_dof * np.trace(covariances[0]) * np.trace(covariances[1])
    variance = 2 * inverse_dof**2 * (covariances[0] ** 2).sum() * (covariances[1] ** 2).sum()
    if mean < 1e-12:  # `first` or `second` is constant
        return 1.0
    observed = ((first.T @ second) ** 2).sum()
    return float(special.chdtrc(2 * mean**2 / variance, 2 * mean * observed / variance))
