"""Euclidean distance sums to an observation's own cluster and its candidate nearest clusters.

Let Z be the squared distance from an observation to a random member of a cluster. Its mean and
variance follow from the cluster's moments, and by Hoelder's and Jensen's inequalities

    E[Z]^1.5 / sqrt(E[Z^2]) <= mean distance <= sqrt(E[Z]).

The cluster with the smallest upper bound is summed first. Only those whose lower bound is below
that exact mean are summed after it, so the result is exact.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from biocv.core import (
    EUCLIDEAN_BLOCK_SIZE,
    MIN_DIVISOR,
    Space,
    compile_vector_kernel,
    compute_squared_distances,
    estimate_pair_seconds,
    get_strided_slice,
    list_cluster_members,
    map_on_threads,
    sum_euclidean_distances,
)
from biocv.metrics._mean_distances._accumulator import MeanDistances

MIN_OBSERVATIONS = 4000
MAX_FEATURES = 512
PROBE_ROW_COUNT = 400
ROWS_PER_BLOCK = 2048
# Cost model, in distance evaluations. A row needs at least half its own cluster and one other.
MIN_CLUSTERS_PER_ROW = 1.5
COST_PER_ROW, COST_PER_VALUE, COST_PER_CLUSTER = 400, 3, 3e5
BOUND_SAFETY_FACTOR = 1 - 1e-5  # covers the rounding error of the bound and of float32 sums


@dataclass(frozen=True)
class ClusterMoments:
    """A cluster's members, and the moments of their offsets y from the centre."""

    rows: NDArray[np.intp]
    centre: NDArray
    covariance: NDArray
    third_moment: NDArray  # E[y |y|^2]
    mean_squared_norm: float  # E[|y|^2]
    squared_norm_variance: float
    max_eigenvalue: float  # of the covariance matrix

    def compute_lower_bounds(self, X: NDArray) -> NDArray:
        """Return a lower bound on the mean distance from each row of `X` to the cluster."""
        u = X - self.centre
        variance = 4 * np.einsum("ij,ij->i", u @ self.covariance - self.third_moment, u)
        return _compute_holder_bound(
            np.einsum("ij,ij->i", u, u) + self.mean_squared_norm,
            variance + self.squared_norm_variance,
        )


def _compute_holder_bound(mean: NDArray, variance: NDArray) -> NDArray:
    return (
        BOUND_SAFETY_FACTOR
        * mean**1.5
        / np.sqrt(np.maximum(mean**2 + np.maximum(variance, 0), MIN_DIVISOR))
    )


def fill_within_budget(
    space: Space, results: list[MeanDistances], budget: float, n_jobs: int | None
) -> bool:
    """Fill `results` and return True, unless the estimated cost exceeds `budget` distances."""
    n, d = space.X.shape
    n_queries = len(results[0].rows)
    costs = [_estimate_min_cost(space, result) for result in results]
    if n < MIN_OBSERVATIONS or d > MAX_FEATURES or sum(costs) > budget:
        return False
    partition_moments = []
    for j, result in enumerate(results):
        partition_moments.append(_compute_cluster_moments(space, result, n_jobs))
        costs[j] += n_queries * _estimate_extra_distances(space, result, partition_moments[-1])
        if sum(costs) > budget:
            return False
    for result, clusters in zip(results, partition_moments, strict=True):
        _fill_partition(space, result, clusters, n_jobs)
    return True


def _estimate_min_cost(space: Space, result: MeanDistances) -> float:
    (n, d), k = space.X.shape, len(result.sizes)
    cost_per_row = MIN_CLUSTERS_PER_ROW * n / k + COST_PER_ROW
    return len(result.rows) * cost_per_row + n * d * COST_PER_VALUE + k * COST_PER_CLUSTER


def _compute_cluster_moments(
    space: Space, result: MeanDistances, n_jobs: int | None
) -> list[ClusterMoments]:
    def compute_moments(rows: NDArray[np.intp]) -> ClusterMoments:
        y = space.get_dense_rows(rows)
        centre = y.mean(axis=0)
        y -= centre
        residual = y.mean(axis=0)  # rounding error of a centroid far from the origin
        y -= residual
        squared_norms, covariance = np.einsum("ij,ij->i", y, y), y.T @ y / len(y)
        third_moment, max_eigenvalue = (
            squared_norms @ y / len(y),
            np.linalg.eigvalsh(covariance)[-1],
        )
        return ClusterMoments(
            rows,
            centre + residual,
            covariance,
            third_moment,
            squared_norms.mean(),
            squared_norms.var(),
            max_eigenvalue,
        )

    return map_on_threads(
        compute_moments, list_cluster_members(result.codes, len(result.sizes)), n_jobs=n_jobs
    )


def _estimate_extra_distances(
    space: Space, result: MeanDistances, clusters: list[ClusterMoments]
) -> float:
    """Estimate from a subsample the distances per row in excess of the minimum cost."""
    probe_positions = get_strided_slice(len(result.rows), PROBE_ROW_COUNT)
    X, row_codes = (
        space.get_dense_rows(result.rows[probe_positions]),
        result.row_codes[probe_positions],
    )
    is_other_cluster = row_codes[:, None] != np.arange(len(clusters))
    means = compute_squared_distances(X, np.array([c.centre for c in clusters])) + [
        c.mean_squared_norm for c in clusters
    ]
    upper = np.sqrt(np.where(is_other_cluster, means, np.inf).min(axis=1, keepdims=True))
    is_candidate = is_other_cluster & (
        np.column_stack([c.compute_lower_bounds(X) for c in clusters]) <= upper
    )
    n_distances = is_candidate @ result.sizes + result.sizes[row_codes] / (
        2 if result.includes_all_rows else 1
    )
    return max(n_distances.mean() - MIN_CLUSTERS_PER_ROW * result.sizes.mean(), 0)


def _fill_partition(
    space: Space, result: MeanDistances, clusters: list[ClusterMoments], n_jobs: int | None
) -> None:
    k = len(clusters)
    best_candidate, candidate_positions, candidate_clusters = _find_candidate_clusters(
        space, result, clusters, n_jobs
    )
    members = [space.get_dense_rows(cluster.rows, space.X.dtype) for cluster in clusters]
    if result.includes_all_rows:
        _sum_within_clusters(result, clusters, members, n_jobs)
    else:
        _sum_to_clusters(space, result, members, list_cluster_members(result.row_codes, k), n_jobs)
    _sum_to_clusters(space, result, members, list_cluster_members(best_candidate, k), n_jobs)

    def filter_candidates(c: int, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        kept = [
            part[
                clusters[c].compute_lower_bounds(space.get_dense_rows(result.rows[part]))
                <= result.between[part]
            ]
            for part in np.array_split(positions, 1 + len(positions) // ROWS_PER_BLOCK)
        ]
        return np.concatenate(kept)

    tasks = [
        (c, candidate_positions[pair_indices])
        for c, pair_indices in enumerate(list_cluster_members(candidate_clusters, k))
    ]
    remaining_positions = map_on_threads(
        lambda task: filter_candidates(*task), tasks, n_jobs=n_jobs
    )
    _sum_to_clusters(space, result, members, remaining_positions, n_jobs)


def _find_candidate_clusters(
    space: Space, result: MeanDistances, clusters: list[ClusterMoments], n_jobs: int | None
) -> tuple[NDArray, ...]:
    """Return each row's best candidate neighbour cluster, and the other (row, cluster) pairs."""
    centres = np.array([cluster.centre for cluster in clusters])
    moments = np.array(
        [(c.mean_squared_norm, c.max_eigenvalue, c.squared_norm_variance) for c in clusters]
    )
    moments[:, 1:] = np.sqrt(np.maximum(moments[:, 1:], 0))

    def screen_block(positions: NDArray[np.intp]) -> tuple[NDArray, ...]:
        squared_distances = compute_squared_distances(
            space.get_dense_rows(result.rows[positions]), centres
        )
        best_candidate, is_candidate = _screen_clusters(
            squared_distances, result.row_codes[positions], moments
        )
        block_rows, candidate_clusters = np.nonzero(is_candidate)
        return best_candidate, positions[block_rows], candidate_clusters

    blocks = np.array_split(np.arange(len(result.rows)), 1 + len(result.rows) // ROWS_PER_BLOCK)
    parts = map_on_threads(screen_block, blocks, n_jobs=n_jobs)
    return tuple(np.concatenate(column) for column in zip(*parts, strict=True))


@compile_vector_kernel
def _screen_clusters(
    squared_distances: NDArray, row_codes: NDArray, moments: NDArray
) -> tuple[NDArray, NDArray]:
    """Apply the O(1) bound with sd(Z) <= 2 |u| sqrt(max_eigenvalue) + sd(|y|^2)."""
    best_candidate, is_candidate = (
        np.full(len(row_codes), -1),
        np.zeros(squared_distances.shape, np.bool_),
    )
    for i in range(len(row_codes)):
        if row_codes[i] < 0:
            continue
        min_upper_bound = 1e300
        for c in range(len(moments)):
            if c != row_codes[i] and squared_distances[i, c] + moments[c, 0] < min_upper_bound:
                min_upper_bound, best_candidate[i] = squared_distances[i, c] + moments[c, 0], c
        for c in range(len(moments)):
            mean = squared_distances[i, c] + moments[c, 0]
            deviation = 2 * np.sqrt(squared_distances[i, c]) * moments[c, 1] + moments[c, 2]
            is_candidate[i, c] = BOUND_SAFETY_FACTOR * mean**3 <= min_upper_bound * (
                mean**2 + deviation**2
            )
        is_candidate[i, row_codes[i]] = is_candidate[i, best_candidate[i]] = False
    return best_candidate, is_candidate


def _sum_within_clusters(
    result: MeanDistances,
    clusters: list[ClusterMoments],
    members: list[NDArray],
    n_jobs: int | None,
) -> None:
    """Sum within each cluster, computing each pair once."""
    tasks = []
    for c, X in enumerate(members):
        step = EUCLIDEAN_BLOCK_SIZE * max(4, len(X) // (32 * EUCLIDEAN_BLOCK_SIZE))
        tasks += [(c, start, start + step) for start in range(0, len(X), step)]

    def sum_row_block(task: tuple[int, int, int]) -> NDArray:
        c, start, stop = task
        return sum_euclidean_distances(members[c][start:stop], members[c][start:], True)

    sums = [np.zeros(len(X)) for X in members]
    block_sums = map_on_threads(
        sum_row_block, tasks, n_jobs=n_jobs, progress_label="Distances within clusters"
    )
    for (c, start, _), part in zip(tasks, block_sums, strict=True):
        sums[c][start:] += part
    for c, cluster in enumerate(clusters):
        result.update_from_sums(cluster.rows, c, sums[c][:, None])


def _sum_to_clusters(
    space: Space,
    result: MeanDistances,
    members: list[NDArray],
    query_positions: list[NDArray[np.intp]],
    n_jobs: int | None,
) -> None:
    """Sum the distances from the rows at `query_positions[c]` to each cluster c."""
    tasks = [
        (c, part)
        for c, positions in enumerate(query_positions)
        if len(positions)
        for part in np.array_split(positions, 1 + len(positions) // (8 * EUCLIDEAN_BLOCK_SIZE))
    ]
    tasks.sort(key=lambda task: -len(task[1]) * len(members[task[0]]))

    def sum_distances(c: int, positions: NDArray[np.intp]) -> NDArray:
        return sum_euclidean_distances(
            space.get_dense_rows(result.rows[positions], space.X.dtype), members[c], False
        )

    n_distances = sum(len(positions) * len(members[c]) for c, positions in tasks)
    map_in_threads = partial(
        map_on_threads, n_jobs=n_jobs, progress_label="Distances between clusters"
    )
    parts = map_in_threads(
        lambda task: sum_distances(*task),
        tasks,
        estimated_seconds=n_distances * estimate_pair_seconds(space),
    )
    for (c, positions), part in zip(tasks, parts, strict=True):
        result.update_from_sums(positions, c, part[:, None])
