"""Cluster centroids, and the distances from observations to them.

The kernels read each row once and make no copy. A sweep calls them for every restart, thousands of
times, where numpy's temporary arrays would add seconds.
"""

import numpy as np
from numpy.typing import NDArray

from biocv.core._jit import compile_vector_kernel
from biocv.core._labels import Codes, compute_cluster_sizes, get_value_per_cluster
from biocv.core._space import Space


def compute_centroids(space: Space, codes: Codes) -> NDArray:
    """Return the mean of each cluster, in float64. Observations with code -1 are skipped."""
    sizes = compute_cluster_sizes(codes)
    # Summing offsets from one member preserves precision for a cluster far from the origin.
    origins = space.get_dense_rows(get_value_per_cluster(codes, np.arange(len(codes))))
    totals = np.zeros_like(origins)
    for rows in space.iter_row_blocks():
        _add_offsets(space.get_native_rows(rows), codes[rows], origins, totals)
    return origins + totals / sizes[:, None]


def compute_squared_residuals(space: Space, codes: Codes, centres: NDArray) -> NDArray:
    """Return each observation's squared distance to its cluster's centre; 0 if unlabelled."""
    blocks = (
        _compute_block_residuals(space.get_native_rows(rows), codes[rows], centres)
        for rows in space.iter_row_blocks()
    )
    return np.concatenate(list(blocks))


def compute_cluster_means(values: NDArray, codes: Codes) -> NDArray:
    """Return the mean of `values`, which has one entry per observation, in each cluster."""
    return np.bincount(codes + 1, weights=values)[1:] / compute_cluster_sizes(codes)


@compile_vector_kernel
def _add_offsets(X: NDArray, codes: Codes, origins: NDArray, totals: NDArray) -> None:
    for i in range(len(X)):
        cluster = codes[i]
        if cluster >= 0:
            for feature in range(X.shape[1]):
                totals[cluster, feature] += X[i, feature] - origins[cluster, feature]


@compile_vector_kernel
def _compute_block_residuals(X: NDArray, codes: Codes, centres: NDArray) -> NDArray:
    out = np.zeros(len(X))
    for i in range(len(X)):
        cluster, total = codes[i], 0.0
        if cluster >= 0:
            for feature in range(X.shape[1]):
                total += (X[i, feature] - centres[cluster, feature]) ** 2
        out[i] = total
    return out


def subtract_group_means(X: NDArray, codes: Codes | None) -> NDArray:
    """Centre the columns of `X` within each group of the compact `codes`, or over all rows."""
    if codes is None or not codes.any():
        return X - X.mean(axis=0)
    indicators = (codes == np.arange(codes.max() + 1)[:, None]).astype(X.dtype)
    return X - (indicators @ X / indicators.sum(axis=1, keepdims=True))[codes]
