"""Hypergeometric log p-values, which do not underflow, and multiple-testing corrections.

The tail probabilities are a numba kernel: scipy takes about nine seconds for 50 clusters and 5,000
terms.
"""

import math

import numpy as np
from numpy.typing import NDArray

from biocv.core import compile_kernel

MAX_Z_MARGIN = 0.5  # standard deviations above the expected maximum


def adjust_benjamini_hochberg(p: NDArray, n_tests: int) -> NDArray:
    """Return Benjamini-Hochberg adjusted p-values. Of `n_tests`, those not in `p` count as 1.

    Equals `scipy.stats.false_discovery_control` of `p` padded with ones, up to rounding. That
    function is not used because importing `scipy.stats` adds about 0.35 s to a process, which
    exceeds the adjustment's own run time by orders of magnitude.
    """
    order, adjusted = np.argsort(p)[::-1], np.empty(len(p))
    ranks = np.arange(len(p), 0, -1)
    # Divide first, so that the factor at rank `n_tests` is exactly 1: 0.05 * 3 / 3 exceeds 0.05.
    adjusted[order] = np.minimum.accumulate(p[order] * (n_tests / ranks))
    return adjusted.clip(max=1)


@compile_kernel
def compute_hypergeometric_log_p(
    table: NDArray, row_sizes: NDArray, column_sizes: NDArray, n: int
) -> NDArray:
    """Return the hypergeometric log P(X >= overlap) for each overlap in `table`."""
    log_p = np.zeros(table.shape)
    for i, a in enumerate(row_sizes):
        for j, b in enumerate(column_sizes):
            overlap = table[i, j]
            if overlap * n > a * b:
                log_p[i, j] = _compute_log_upper_tail(overlap, a, b, n)
            elif overlap > max(0, a + b - n):
                # Below the mean, use the upper tail of the overlap with the complement.
                log_p[i, j] = math.log1p(
                    -math.exp(_compute_log_upper_tail(a - overlap + 1, a, n - b, n))
                )
    return log_p


@compile_kernel
def _compute_log_upper_tail(overlap: int, a: int, b: int, n: int) -> float:
    """Sum the upper tail for an `overlap` above the mean, where the terms decay quickly."""
    term = total = 1.0
    for s in range(overlap, min(a, b)):
        term *= (a - s) * (b - s) / ((s + 1) * (n - a - b + s + 1))
        total += term
        if term < 1e-17 * total:
            break
    log_first_term = (
        _compute_log_binomial(a, overlap)
        + _compute_log_binomial(n - a, b - overlap)
        - _compute_log_binomial(n, b)
    )
    return log_first_term + math.log(total)


@compile_kernel
def _compute_log_binomial(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def compute_max_z_threshold(n_scores: int) -> float:
    """Return a threshold that the maximum of `n_scores` standard normal scores rarely exceeds."""
    return float(np.sqrt(2 * np.log(n_scores)) + MAX_Z_MARGIN)
