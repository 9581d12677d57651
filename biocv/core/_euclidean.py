"""Euclidean distances by matrix products, guarded against catastrophic cancellation.

|x - y|^2 = |x|^2 + |y|^2 - 2 x.y is one matrix product once both operands are augmented with two
columns. It loses precision when x and y are much closer to each other than to the origin, so the
data is centred, and the pairs that are still too close are recomputed from their differences.

Summing each block while it is in the CPU cache is the main reason why a silhouette of 100,000 cells
takes seconds, where scikit-learn takes over a minute.
"""

import numpy as np
import scipy.linalg  # noqa: F401  (numba's BLAS must be loaded before threads are limited)
from numpy.typing import NDArray
from scipy import sparse

from biocv.core._jit import compile_vector_kernel

MAX_DIRECT_FEATURES = 4  # up to here, direct differences are as fast as a matrix product
EUCLIDEAN_BLOCK_SIZE = 256  # a square block of this size fits in the L2 cache
# A squared distance below this fraction of the squared norm has lost too much precision.
CANCELLATION_THRESHOLD_32, CANCELLATION_THRESHOLD_64 = 0.04, 1e-4
MAX_CENTRING_ROWS = 64  # an approximate centre is sufficient
RECOMPUTE_BATCH_SIZE = 4096  # pairs of sparse rows


@compile_vector_kernel
def compute_squared_distances(X: NDArray, centres: NDArray) -> NDArray:
    """Return the squared distance from each row to each centre, in float64, from differences."""
    out = np.empty((len(X), len(centres)))
    for i in range(len(X)):
        for c in range(len(centres)):
            total = 0.0
            for f in range(X.shape[1]):
                total += (X[i, f] - centres[c, f]) ** 2
            out[i, c] = total
    return out


@compile_vector_kernel
def _estimate_centre(X: NDArray) -> NDArray:
    total = np.zeros(X.shape[1])
    rows = range(0, len(X), 1 + len(X) // MAX_CENTRING_ROWS)  # `get_strided_slice` is not compiled
    for i in rows:
        for f in range(X.shape[1]):
            total[f] += X[i, f]
    return (total / len(rows)).astype(X.dtype)


@compile_vector_kernel
def _augment_rows(X: NDArray, centre: NDArray, is_left: bool) -> NDArray:
    """Return rows (x, |x|^2, 1) for the left operand, or (-2 y, 1, |y|^2) for the right."""
    n, d = X.shape
    augmented = np.empty((n, d + 2), X.dtype)
    factor = X.dtype.type(1 if is_left else -2)
    for i in range(n):
        squared_norm = 0.0
        for f in range(d):
            value = X[i, f] - centre[f]
            augmented[i, f] = value * factor
            squared_norm += np.float64(value) ** 2
        augmented[i, d], augmented[i, d + 1] = (
            (squared_norm, 1.0) if is_left else (1.0, squared_norm)
        )
    return augmented


@compile_vector_kernel
def _fill_distances(
    A: NDArray, B: NDArray, left: NDArray, right: NDArray, D: NDArray, sums: NDArray
) -> None:
    """Write the distances from A to B into D, and add each row's total to `sums`."""
    float_type, d, m = A.dtype.type, A.shape[1], len(B)
    if d <= MAX_DIRECT_FEATURES:
        _fill_squared_differences(A, B, D)
        relative_threshold = float_type(0)
    else:
        np.dot(left, right.T, D)
        relative_threshold = float_type(
            CANCELLATION_THRESHOLD_32 if A.itemsize == 4 else CANCELLATION_THRESHOLD_64
        )
    for i in range(len(A)):
        threshold, total, has_cancellation = (
            relative_threshold * left[i, d],
            float_type(0),
            np.int32(0),
        )
        for j in range(m):
            squared = D[i, j]
            has_cancellation = np.int32(has_cancellation | np.int32(squared < threshold))
            D[i, j] = np.sqrt(max(squared, float_type(0)))
            total += D[i, j]
        if has_cancellation:
            threshold, total = np.sqrt(threshold), float_type(0)
            for j in range(m):
                if D[i, j] <= threshold:
                    squared = float_type(0)
                    for f in range(d):
                        squared += (A[i, f] - B[j, f]) * (A[i, f] - B[j, f])
                    D[i, j] = np.sqrt(squared)
            for j in range(m):
                total += D[i, j]
        sums[i] += total


@compile_vector_kernel
def _fill_squared_differences(A: NDArray, B: NDArray, D: NDArray) -> None:
    by_feature = np.ascontiguousarray(B.T)
    for i in range(len(A)):
        for j in range(len(B)):
            D[i, j] = 0
        for f in range(A.shape[1]):
            value = A[i, f]
            for j in range(len(B)):
                D[i, j] += (value - by_feature[f, j]) * (value - by_feature[f, j])


@compile_vector_kernel
def compute_euclidean_tile(A: NDArray, B: NDArray) -> NDArray:
    """Return all distances from the rows of A to those of B, in their dtype."""
    centre, D = _estimate_centre(B), np.empty((len(A), len(B)), A.dtype)
    left, right, sums = (
        _augment_rows(A, centre, True),
        _augment_rows(B, centre, False),
        np.zeros(len(A)),
    )
    for start in range(0, len(A), EUCLIDEAN_BLOCK_SIZE):
        rows = slice(start, start + EUCLIDEAN_BLOCK_SIZE)
        _fill_distances(A[rows], B, left[rows], right, D[rows], sums[rows])
    return D


def compute_sparse_squared_tile(A: sparse.csr_array, B: sparse.csr_array) -> NDArray:
    """Return all squared distances between the rows of two CSR matrices, in float64."""
    by_feature = B.tocsc()
    left = (A.indptr, A.indices, A.data)
    D, i, j = _compute_sparse_products(
        *left, by_feature.indptr, by_feature.indices, by_feature.data, B.shape[0]
    )
    for start in range(0, len(i), RECOMPUTE_BATCH_SIZE):
        rows, columns = (
            i[start : start + RECOMPUTE_BATCH_SIZE],
            j[start : start + RECOMPUTE_BATCH_SIZE],
        )
        D[rows, columns] = (A[rows].astype(float) - B[columns]).power(2).sum(axis=1)
    return D


@compile_vector_kernel
def _compute_sparse_products(
    indptr: NDArray,
    features: NDArray,
    x: NDArray,
    starts: NDArray,
    rows: NDArray,
    y: NDArray,
    m: int,
) -> tuple[NDArray, ...]:
    """Return the squared distances, and the row and column indices of those with cancellation."""
    squared_norms, D = np.zeros(m), np.empty((len(indptr) - 1, m))
    for q in range(len(y)):
        squared_norms[rows[q]] += np.float64(y[q]) ** 2
    close_pairs = [(0, 0) for _ in range(0)]  # empty, with a type that numba can infer
    for i in range(len(D)):
        squared_norm, row = (x[indptr[i] : indptr[i + 1]].astype(np.float64) ** 2).sum(), D[i]
        for j in range(m):
            row[j] = squared_norm + squared_norms[j]
        for p in range(indptr[i], indptr[i + 1]):
            doubled_value = 2 * np.float64(x[p])
            for q in range(np.uint64(starts[features[p]]), np.uint64(starts[features[p] + 1])):
                row[np.uint32(rows[q])] -= doubled_value * y[q]
        threshold, n_close = CANCELLATION_THRESHOLD_64 * squared_norm, 0
        for j in range(m):
            n_close += row[j] < threshold
        if n_close:
            close_pairs.extend([(i, j) for j in range(m) if row[j] < threshold])
    return D, np.array([i for i, _ in close_pairs]), np.array([j for _, j in close_pairs])


@compile_vector_kernel
def sum_euclidean_distances(A: NDArray, B: NDArray, symmetric: bool) -> NDArray:
    """Sum the distances from each row of `A` to all rows of `B`, one block at a time.

    With `symmetric`, `A` is a prefix of `B`. Each pair that involves `A` is then computed once and
    added to the sums of both observations, so the result has one entry per row of `B`.
    """
    centre, buffer = (
        _estimate_centre(B),
        np.empty(EUCLIDEAN_BLOCK_SIZE * EUCLIDEAN_BLOCK_SIZE, A.dtype),
    )
    left, sums = _augment_rows(A, centre, True), np.zeros(len(B) if symmetric else len(A))
    column_sums = np.empty(EUCLIDEAN_BLOCK_SIZE, A.dtype)
    for B_start in range(0, len(B), EUCLIDEAN_BLOCK_SIZE):
        B_block = B[B_start : B_start + EUCLIDEAN_BLOCK_SIZE]
        right, m = _augment_rows(B_block, centre, False), len(B_block)
        for start in range(
            0, min(len(A), B_start + 1) if symmetric else len(A), EUCLIDEAN_BLOCK_SIZE
        ):
            rows = slice(start, min(start + EUCLIDEAN_BLOCK_SIZE, len(A)))
            n = rows.stop - start
            D = buffer[: n * m].reshape(n, m)
            _fill_distances(A[rows], B_block, left[rows], right, D, sums[rows])
            if symmetric and start < B_start:
                column_sums[:] = 0
                for i in range(n):
                    for j in range(m):
                        column_sums[j] += D[i, j]
                for j in range(m):
                    sums[B_start + j] += column_sums[j]
    return sums
