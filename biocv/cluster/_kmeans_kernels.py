"""Kernels for one run of k-means by Hartigan's single-point transfers.

An observation moves from cluster a to b when n_b d_b^2 / (n_b + 1) < n_a d_a^2 / (n_a - 1), which
is when the move lowers the sum of squares. Every such optimum is an optimum of Lloyd's algorithm,
but not the reverse. Approximate distances only select the candidates; each move is decided with
exact distances.

No Python library reaches the optima of R's k-means. These kernels also save seconds over
scikit-learn's at 100,000 cells, and more in a sweep with hundreds of restarts. The two that
Python calls write to their arguments, since returning an array breaks a pending KeyboardInterrupt.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  (numba's BLAS must be loaded before threads are limited)
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import (
    Space,
    compile_inline,
    compile_vector_kernel,
    compute_centroids,
    compute_squared_residuals,
)

MAX_RELATIVE_ERROR = 2e-5  # of an approximate squared distance, relative to the two squared norms
BLOCK_VALUES, MIN_BLOCK_SIZE, MAX_BLOCK_SIZE = 1 << 18, 8, 512  # a block fits in the CPU cache

MAX_ROUNDS, MAX_QUICK_PASSES = 1000, 30
# The fraction of a centre's displacement assumed to be towards any one observation. The next
# screening finds the transfers that this misses.
DRIFT_FRACTION = 0.8
MAX_COST_RATIO = 1 - 1e-12  # a gain must exceed the rounding error, or ties would cycle
INFINITE_DISTANCE = np.float32(1e30)


class KMeansData(NamedTuple):
    """Dense or sparse rows, each representing `((row - shift) * scale - origin) * unit`.

    `transformed` holds the transformed rows of dense data in float32, and `squared_norms` the
    squared norm of every transformed row.
    """

    dense: NDArray
    indptr: NDArray
    indices: NDArray
    values: NDArray
    shift: NDArray
    scale: NDArray
    origin: NDArray
    unit: float
    transformed: NDArray
    squared_norms: NDArray
    block_size: int


def prepare_kmeans_data(space: Space) -> KMeansData:
    """Centre the data and scale it to about unit norm, which minimises float32 rounding error."""
    X = space.X
    n_features = space.n_features
    single_cluster_codes = np.zeros(len(space), dtype=np.int32)
    origin = compute_centroids(space, single_cluster_codes)
    squared_norms = compute_squared_residuals(space, single_cluster_codes, origin)
    unit = 2.0 ** -round(np.log2(squared_norms.max() or 1) / 2)
    if sparse.issparse(X):
        dense, csr = np.zeros((0, n_features), X.dtype), X
    else:
        dense = np.require(X, requirements=["C", "W"])
        csr = sparse.csr_array((1, n_features), dtype=X.dtype)
    transformed = np.empty(dense.shape, dtype=np.float32)
    if len(dense):
        for rows in space.iter_row_blocks(1024):
            transformed[rows] = (space.get_native_rows(rows) - origin) * unit
    return KMeansData(
        dense=dense,
        indptr=csr.indptr.astype(np.int64),
        indices=csr.indices.astype(np.int32),
        values=csr.data,
        shift=np.zeros(0) if space.shift is None else space.shift,
        scale=np.zeros(0) if space.scale is None else space.scale,
        origin=origin[0],
        unit=unit,
        transformed=transformed,
        squared_norms=(squared_norms * unit**2).astype(np.float32),
        block_size=int(np.clip(BLOCK_VALUES // n_features, MIN_BLOCK_SIZE, MAX_BLOCK_SIZE)),
    )


@compile_inline
def load_row(data: KMeansData, i: int, x: NDArray) -> None:
    """Write the transformed row `i` into `x`, in float64."""
    if len(data.dense):
        for f in range(len(x)):
            x[f] = data.dense[i, f]
    else:
        for f in range(len(x)):
            x[f] = 0
        for p in range(data.indptr[i], data.indptr[i + 1]):
            x[data.indices[p]] = data.values[p]
    shift, scale = (data.shift[i], data.scale[i]) if len(data.scale) else (0.0, 1.0)
    for f in range(len(x)):
        x[f] = ((x[f] - shift) * scale - data.origin[f]) * data.unit


@compile_inline
def compute_squared_distance(x: NDArray, centres: NDArray, c: int) -> float:
    """Return the exact squared Euclidean distance from the loaded row `x` to `centres[c]`."""
    total = 0.0
    for f in range(len(x)):
        total += (x[f] - centres[c, f]) ** 2
    return total


@compile_vector_kernel
def approximate_squared_distances(
    data: KMeansData, start: int, stop: int, centres: NDArray
) -> NDArray:
    """Return squared distances, centres x rows `start:stop`, from one float32 matrix product.

    `MAX_RELATIVE_ERROR` bounds the error.
    """
    if len(data.transformed):
        block = data.transformed[start:stop]
    else:
        block = np.empty((stop - start, centres.shape[1]), np.float32)
        x = np.empty(centres.shape[1])
        for i in range(start, stop):
            load_row(data, i, x)
            for f in range(len(x)):
                block[i - start, f] = x[f]
    scaled_centres = np.empty(centres.shape, np.float32)
    centre_norms = np.zeros(len(centres), np.float32)
    for c in range(len(centres)):
        centre_norm = 0.0
        for f in range(centres.shape[1]):
            scaled_centres[c, f] = -2 * centres[c, f]
            centre_norm += centres[c, f] ** 2
        centre_norms[c] = centre_norm
    distances, squared_norms = np.dot(scaled_centres, block.T), data.squared_norms[start:stop]
    for c in range(len(centres)):
        centre_norm = centre_norms[c]
        for i in range(stop - start):
            distances[c, i] = max(distances[c, i] + squared_norms[i] + centre_norm, np.float32(0))
    return distances


@compile_vector_kernel
def _search_sorted(sorted_values: NDArray, value: float) -> int:
    """Return the index of the first entry above `value`, or the last index if there is none.

    `np.searchsorted` takes seconds to compile.
    """
    low, high = 0, len(sorted_values) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if sorted_values[middle] > value else (middle + 1, high)
    return low


@compile_vector_kernel
def initialize_labels(
    data: KMeansData, uniform_draws: NDArray, use_kmeanspp: bool, labels: NDArray
) -> None:
    """Select k initial centres, and write each observation's nearest to `labels`, initially 0.

    `uniform_draws` holds uniform random numbers, centres x trials. With `use_kmeanspp`, candidates
    are sampled in proportion to their squared distance and the best is kept (greedy k-means++);
    otherwise uniformly among the observations that differ from every centre. There are fewer than k
    labels if there are fewer than k distinct observations.
    """
    (k, n_trials), n, x = uniform_draws.shape, len(data.squared_norms), np.empty(len(data.origin))
    candidates, trial_distances = np.empty((n_trials, len(x))), np.empty((n_trials, n), np.float32)
    min_distances = np.full(n, INFINITE_DISTANCE)
    cumulative_weights = np.arange(1.0, n + 1)
    for c in range(k):
        if cumulative_weights[-1] == 0:
            break
        for t in range(n_trials):
            load_row(
                data,
                _search_sorted(cumulative_weights, uniform_draws[c, t] * cumulative_weights[-1]),
                candidates[t],
            )
        totals = np.zeros(n_trials)
        for start in range(0, n, data.block_size):
            stop = min(start + data.block_size, n)
            block = approximate_squared_distances(data, start, stop, candidates)
            block_minima = min_distances[start:stop]
            for t in range(n_trials):
                total, block_distances = np.float32(0), trial_distances[t, start:stop]
                for i in range(stop - start):
                    block_distances[i] = block[t, i]
                    total += min(block[t, i], block_minima[i])
                totals[t] += total
        best_trial, running_total = int(np.argmin(totals)) if c else 0, 0.0
        for i in range(n):
            distance = trial_distances[best_trial, i]
            # Duplicates of a centre must have a distance of exactly 0.
            if distance <= 100 * MAX_RELATIVE_ERROR * data.squared_norms[i]:
                load_row(data, i, x)
                distance = np.float32(compute_squared_distance(x, candidates, best_trial))
            labels[i] = c if distance < min_distances[i] else labels[i]
            min_distances[i] = min(distance, min_distances[i])
            running_total += min_distances[i] if use_kmeanspp else min_distances[i] > 0
            cumulative_weights[i] = running_total


@compile_inline
def _update_cost_factors(c: int, sizes: NDArray, cost_factors: NDArray) -> None:
    """Set the cost per squared distance of leaving (row 0) and joining (row 1) cluster `c`."""
    # A factor of 0 keeps the last member of a cluster from leaving.
    cost_factors[0, c] = sizes[c] / (sizes[c] - 1) if sizes[c] > 1 else 0
    cost_factors[1, c] = sizes[c] / (sizes[c] + 1)


@compile_vector_kernel
def _screen_observations(
    data: KMeansData,
    labels: NDArray,
    centres: NDArray,
    cost_factors: NDArray,
    second_best: NDArray,
    margins: NDArray,
) -> None:
    """Find each observation's second-best cluster, and the centre drift that could move it."""
    n = len(labels)
    leave_cost = np.empty(data.block_size, np.float32)
    join_cost = np.empty(data.block_size, np.float32)
    for start in range(0, n, data.block_size):
        stop = min(start + data.block_size, n)
        block = approximate_squared_distances(data, start, stop, centres)
        block_labels = labels[start:stop]
        block_second_best = second_best[start:stop]
        for i in range(stop - start):
            leave_cost[i] = block[block_labels[i], i] * np.float32(cost_factors[0, block_labels[i]])
            join_cost[i] = INFINITE_DISTANCE
            block[block_labels[i], i] = INFINITE_DISTANCE
        for c in range(len(centres)):
            cost_factor, code = np.float32(cost_factors[1, c]), np.int32(c)
            for i in range(stop - start):
                cost = block[c, i] * cost_factor
                block_second_best[i] = code if cost < join_cost[i] else block_second_best[i]
                join_cost[i] = min(cost, join_cost[i])
        norms, block_margins = data.squared_norms[start:stop], margins[start:stop]
        for i in range(stop - start):
            tolerance = np.float32(4 * MAX_RELATIVE_ERROR) * (norms[i] + leave_cost[i])
            block_margins[i] = np.sqrt(join_cost[i]) - np.sqrt(leave_cost[i] + tolerance)


@compile_vector_kernel
def run_hartigan_transfers(data: KMeansData, labels: NDArray, centres: NDArray) -> float:
    """Transfer observations until convergence, fill the zeroed `centres`, and return the WCSS.

    Each round screens all observations. Its quick-transfer passes then test only an observation's
    second-best cluster, and only once the drift of the two centres exceeds its margin. A pass
    without a transfer is followed by one that tests every cluster for the observations whose margin
    is within the rounding error.
    """
    n, k, x = len(labels), labels.max() + 1, np.empty(len(data.origin))
    sizes, cost_factors = np.zeros(k), np.empty((2, k))
    for i in range(n):
        load_row(data, i, x)
        sizes[labels[i]] += 1
        for f in range(len(x)):
            centres[labels[i], f] += x[f]
    for c in range(k):
        _update_cost_factors(c, sizes, cost_factors)
        for f in range(len(x)):
            centres[c, f] /= sizes[c]
    second_best = np.zeros(n, np.int32)
    margins = np.empty(n, np.float32)
    candidates = np.empty(n, np.int32)
    drift, previous_centres = np.zeros(k, np.float32), centres.copy()
    # Approximate operations per observation. With many candidates, a new screening is cheaper.
    screening_cost, transfer_cost = len(x) * (k + 4) / 32 + k + 8, 1.5 * len(x) + 60
    max_candidate_fraction = screening_cost / transfer_cost
    for _ in range(MAX_ROUNDS):
        if k == 1:
            break
        _screen_observations(data, labels, centres, cost_factors, second_best, margins)
        drift[:], n_round_moves, test_all_clusters = 0, 0, False
        for _ in range(MAX_QUICK_PASSES):
            n_candidates, n_pass_moves = 0, 0
            for i in range(n):
                if margins[i] <= drift[np.uint32(labels[i])] + drift[np.uint32(second_best[i])]:
                    candidates[n_candidates] = i
                    n_candidates += 1
            if n_round_moves and n_candidates > n * max_candidate_fraction:
                break
            for i in candidates[:n_candidates]:
                load_row(data, i, x)
                a, b = labels[i], second_best[i]
                leave_cost = compute_squared_distance(x, centres, a) * cost_factors[0, a]
                join_cost = compute_squared_distance(x, centres, b) * cost_factors[1, b]
                if test_all_clusters:
                    for c in range(k):
                        cost = compute_squared_distance(x, centres, c) * cost_factors[1, c]
                        if c != a and cost < join_cost:
                            b, join_cost = c, cost
                if join_cost < leave_cost * MAX_COST_RATIO:
                    sizes[a] -= 1
                    sizes[b] += 1
                    source_factor, target_factor = 1 / sizes[a], 1 / sizes[b]
                    for f in range(len(x)):
                        centres[a, f] += (centres[a, f] - x[f]) * source_factor
                        centres[b, f] += (x[f] - centres[b, f]) * target_factor
                    _update_cost_factors(a, sizes, cost_factors)
                    _update_cost_factors(b, sizes, cost_factors)
                    labels[i], second_best[i], n_pass_moves = b, a, n_pass_moves + 1
                if n_round_moves + n_pass_moves:
                    margins[i] = abs(np.sqrt(join_cost) - np.sqrt(leave_cost)) + drift[a] + drift[b]
            if n_pass_moves == 0 and (n_round_moves or test_all_clusters):
                break
            n_round_moves, test_all_clusters = n_round_moves + n_pass_moves, n_pass_moves == 0
            for c in range(k):
                drift[c] += DRIFT_FRACTION * np.sqrt(
                    compute_squared_distance(previous_centres[c], centres, c)
                )
            previous_centres = centres.copy()  # slice assignment takes seconds to compile
        if n_round_moves == 0:
            break
    within_ss = 0.0
    for i in range(n):
        load_row(data, i, x)
        within_ss += compute_squared_distance(x, centres, labels[i])
    return within_ss / data.unit**2
