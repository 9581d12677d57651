"""Regress sequencing depth out of coordinates."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MIN_CUBIC_FIT_SIZE = 100  # observations; with fewer, the fit is linear in log depth


def compute_log_depth(depth: NDArray | None) -> NDArray | None:
    """Return log depth. A missing or non-positive depth is replaced by the median."""
    if depth is None:
        return None
    is_valid = np.isfinite(depth) & (depth > 0)
    if not is_valid.any():
        return None
    return np.log(np.where(is_valid, depth, np.median(depth[is_valid])))


def regress_out_depth(X: NDArray, log_depth: NDArray | None, group_sizes: Sequence[int]) -> NDArray:
    """Subtract from `X` a polynomial in `log_depth`, fitted within consecutive groups of rows.

    Cell types may differ in depth, so a trend between the groups does not enter the fit.
    """
    if log_depth is None:
        return X
    degrees = np.arange(1, 4 if len(X) >= MIN_CUBIC_FIT_SIZE else 2)
    powers = (log_depth - log_depth.mean())[:, None] ** degrees
    group_powers = np.split(powers, np.cumsum(group_sizes)[:-1])
    centred_powers = np.vstack([block - block.mean(axis=0) for block in group_powers])
    slopes = np.linalg.solve(
        centred_powers.T @ centred_powers + 1e-9 * np.eye(len(degrees)), centred_powers.T @ X
    )
    return X - powers @ slopes
