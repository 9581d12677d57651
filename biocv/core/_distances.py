"""Tiles (rectangular blocks) of the distance matrix of a space, under any metric.

The kernels handle the cases that a matrix product cannot: Manhattan distances, and pairwise
deletion of missing values, as in R, under every metric.
"""

from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.core._errors import InputError, check_limit
from biocv.core._euclidean import compute_euclidean_tile, compute_sparse_squared_tile
from biocv.core._jit import compile_kernel, compile_vector_kernel
from biocv.core._space import ANGULAR_METRICS, METRICS, RowIndexer, Space
from biocv.core._workers import map_on_threads

TILE_SIZE = 512  # observations per side of a tile
MIN_TILE_SIZE, MAX_TILE_VALUES = 16, 1 << 22  # tiles shrink as the feature count grows
SECONDS_PER_PAIR, SECONDS_PER_BYTE = 1e-9, 5e-12  # per distance, and per byte of a row
MAX_SPARSE_DENSITY = 0.12  # below this density, sparse products are faster than dense ones
MAX_MATRIX_OBSERVATIONS = 30_000
EUCLIDEAN, SQEUCLIDEAN, MANHATTAN, COSINE, CORRELATION, SPEARMAN, JACCARD = range(7)  # in METRICS


def get_tile_slices(space: Space) -> list[slice]:
    """Split the rows of `space` into the slices that form the sides of tiles."""
    step = int(np.clip(MAX_TILE_VALUES // space.n_features, MIN_TILE_SIZE, TILE_SIZE))
    if space.metric == "precomputed":
        step = TILE_SIZE
    elif space.metric == "euclidean" and _should_use_sparse_product(space):
        step = 2 * TILE_SIZE  # slicing sparse rows is expensive
    return [slice(start, min(start + step, len(space))) for start in range(0, len(space), step)]


def estimate_pair_seconds(space: Space) -> float:
    """Estimate the time, in seconds, to compute one distance in `space`."""
    if space.weighted_spaces:
        return sum(estimate_pair_seconds(part) for part, _ in space.weighted_spaces)
    if space.metric == "precomputed":
        return SECONDS_PER_PAIR
    return SECONDS_PER_PAIR + SECONDS_PER_BYTE * space.n_features * space.X.dtype.itemsize


def compute_distance_tile(space: Space, rows: RowIndexer, columns: RowIndexer) -> NDArray:
    """Return a new matrix of the distances from the observations at `rows` to `columns`."""
    metric = space.metric
    if space.weighted_spaces:
        tiles = (
            weight * compute_distance_tile(part, rows, columns).astype(float)
            for part, weight in space.weighted_spaces
        )
        return reduce(np.add, tiles)
    if metric == "precomputed":
        i, j = np.arange(len(space))[rows], np.arange(len(space))[columns]
        return np.where(i[:, None] == j, 0, np.maximum(space.X[np.ix_(i, j)], 0))
    if metric in ("euclidean", "sqeuclidean") and _should_use_sparse_product(space):
        D = compute_sparse_squared_tile(space.X[rows], space.X[columns])
        return np.sqrt(D, out=D) if metric == "euclidean" else D
    dtype = np.float64 if space.has_missing or metric in ANGULAR_METRICS else space.X.dtype
    A, B = space.get_dense_rows(rows, dtype), space.get_dense_rows(columns, dtype)
    if space.has_missing:
        return _require_defined_distances(
            _compute_pairwise_complete_tile(A, B, METRICS.index(metric)), space, rows, columns
        )
    if metric == "manhattan":
        return _compute_manhattan_tile(A, B)
    if metric == "jaccard":
        A, B = (A != 0).astype(np.float32), (B != 0).astype(np.float32)
        intersection = (A @ B.T).astype(np.float64)
        union = A.sum(axis=1)[:, None] + B.sum(axis=1) - intersection
        return (union - intersection) / np.maximum(union, 1)
    D = compute_euclidean_tile(A, B)
    if metric == "sqeuclidean":
        D *= D
    elif metric in ANGULAR_METRICS:
        D *= D / 2
    return D


def _should_use_sparse_product(space: Space) -> bool:
    X = space.X
    is_plain_sparse = sparse.issparse(X) and space.scale is None and not space.has_missing
    return is_plain_sparse and X.nnz < MAX_SPARSE_DENSITY * X.shape[0] * X.shape[1]


def check_distance_matrix_size(n_observations: int, alternative: str) -> None:
    """Raise `LimitError`, with the advice `alternative`, if a distance matrix is too large."""
    check_limit(
        "Observations in a distance matrix", n_observations, MAX_MATRIX_OBSERVATIONS, alternative
    )


def compute_condensed_distances(space: Space, alternative: str, n_jobs: int | None) -> NDArray:
    """Return the condensed distance matrix, in the order of scipy's `pdist`.

    `alternative` is the advice in the `LimitError` that is raised if the matrix is too large.
    """
    n = len(space)
    check_distance_matrix_size(n, alternative)
    out, slices = np.empty(n * (n - 1) // 2), get_tile_slices(space)

    def fill_band(band: int) -> None:
        for columns in slices[band:]:
            _write_condensed_tile(
                compute_distance_tile(space, slices[band], columns),
                slices[band].start,
                columns.start,
                n,
                out,
            )

    map_on_threads(
        fill_band,
        range(len(slices)),
        n_jobs=n_jobs,
        estimated_seconds=len(out) * estimate_pair_seconds(space),
    )
    return out


@compile_kernel
def _write_condensed_tile(D: NDArray, row: int, column: int, n: int, out: NDArray) -> None:
    for i in range(row, row + len(D)):
        offset = n * i - i * (i + 1) // 2 - i - 1
        for j in range(max(column, i + 1), column + D.shape[1]):
            out[offset + j] = D[i - row, j - column]


@compile_vector_kernel
def _compute_manhattan_tile(A: NDArray, B: NDArray) -> NDArray:
    D = np.empty((len(A), len(B)))
    for i in range(len(A)):
        for j in range(len(B)):
            total = 0.0
            for f in range(A.shape[1]):
                total += abs(np.float64(A[i, f]) - B[j, f])
            D[i, j] = total
    return D


def _require_defined_distances(
    D: NDArray, space: Space, rows: RowIndexer, columns: RowIndexer
) -> NDArray:
    if not np.isnan(D).any():
        return D
    D[np.arange(len(space))[rows][:, None] == np.arange(len(space))[columns]] = 0
    if np.isnan(D).any():
        raise InputError(
            f"The {space.metric} distance is undefined for some pairs of observations, which share "
            "too few features without missing values (NaN). Impute the missing values with "
            "pp.impute, or drop those observations with pp.filter_complete."
        )
    return D


@compile_kernel
def _compute_pairwise_complete_tile(A: NDArray, B: NDArray, metric: int) -> NDArray:
    """Use the features observed in both rows, as R's `dist` and pairwise `cor` do."""
    n_features = A.shape[1]
    D, x, y = np.empty((len(A), len(B))), np.empty(n_features), np.empty(n_features)
    for i in range(len(A)):
        for j in range(len(B)):
            n_shared = 0
            for f in range(n_features):
                x[n_shared], y[n_shared] = A[i, f], B[j, f]
                n_shared += not np.isnan(A[i, f] + B[j, f])
            D[i, j] = _compute_pair_distance(x, y, n_shared, metric) if n_shared else np.nan
    return D


@compile_kernel
def _compute_pair_distance(x: NDArray, y: NDArray, n: int, metric: int) -> float:
    total = 0.0
    if metric <= MANHATTAN:
        for f in range(n):
            total += abs(x[f] - y[f]) if metric == MANHATTAN else (x[f] - y[f]) ** 2
        total *= len(x) / n
        return np.sqrt(total) if metric == EUCLIDEAN else total
    if metric == JACCARD:
        union = 0
        for f in range(n):
            total += (x[f] != 0) != (y[f] != 0)
            union += x[f] != 0 or y[f] != 0
        return total / max(union, 1)
    x, y = (_compute_ranks(x[:n]), _compute_ranks(y[:n])) if metric == SPEARMAN else (x[:n], y[:n])
    if metric != COSINE and (x.min() == x.max() or y.min() == y.max()):
        return np.nan
    mean_x, mean_y = (0.0, 0.0) if metric == COSINE else (x.mean(), y.mean())
    xx = yy = 0.0
    for f in range(n):
        total += (x[f] - mean_x) * (y[f] - mean_y)
        xx += (x[f] - mean_x) ** 2
        yy += (y[f] - mean_y) ** 2
    return max(1 - total / np.sqrt(xx * yy), 0.0) if xx * yy > 0 else np.nan


@compile_kernel
def _compute_ranks(x: NDArray) -> NDArray:
    ranks = np.zeros(len(x))
    for f in range(len(x)):
        for g in range(len(x)):
            ranks[f] += (x[g] < x[f]) + 0.5 * (x[g] == x[f])
    return ranks
