"""The Davies-Bouldin and Dunn indices, and the cluster linkage distances that they use.

A kernel reduces each distance tile to per-cluster minima, maxima and sums as it is computed, so no
n x n matrix is stored. Dunn's index of 10,000 cells takes two seconds less than genieclust's, and
all partitions of a sweep share one pass.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from biocv.core import (
    Clusterings,
    Codes,
    IndexValue,
    InputError,
    MatrixOrSpace,
    Space,
    check_choice,
    check_limit,
    compile_vector_kernel,
    compute_centroids,
    compute_cluster_means,
    compute_cluster_sizes,
    compute_distance_tile,
    compute_squared_distances,
    compute_squared_residuals,
    estimate_pair_seconds,
    get_tile_slices,
    map_on_threads,
)
from biocv.metrics._index_inputs import is_scorable, prepare_index_inputs

MAX_CLUSTERS = 3000
MAX_DISTANCE = 1e300  # replaces infinity, as `compile_vector_kernel` requires finite values
MAX_CLUSTER_PAIRS_PER_PASS = 1 << 20  # in one task
MAX_CLUSTER_PAIRS_TOTAL = 1 << 23  # summed over all tasks
MAX_TASKS = 32
DIAMETER_LINKAGES = {"diameter": "complete", "average_diameter": "average"}
CLUSTERS_PER_BLOCK = 256  # rows of the centroid distance matrix in memory


@dataclass(frozen=True)
class ClusterLinkage:
    """Clusters x clusters distances. The diagonals of `complete` and `average` are diameters."""

    single: NDArray
    complete: NDArray
    average: NDArray


def compute_linkages(space: Space, partitions: Codes, n_jobs: int | None) -> list[ClusterLinkage]:
    """Compute the linkage distances of each partition in one pass over the upper triangle."""
    k = int(partitions.max()) + 1
    check_limit("Clusters compared in pairs", k, MAX_CLUSTERS, "Use the silhouette.")
    if space.metric != "precomputed":  # sorting minimises the runs of equal codes per tile
        order = np.lexsort(partitions[::-1])
        space, partitions = space.take(order), partitions[:, order]
    batch_size = max(1, MAX_CLUSTER_PAIRS_PER_PASS // k**2)
    return [
        linkage
        for start in range(0, len(partitions), batch_size)
        for linkage in _compute_linkage_batch(
            space, partitions[start : start + batch_size], k, n_jobs
        )
    ]


def _compute_linkage_batch(
    space: Space, partitions: Codes, k: int, n_jobs: int | None
) -> list[ClusterLinkage]:
    slices, runs = get_tile_slices(space), []
    for rows in slices:
        codes = partitions[:, rows]
        starts = np.flatnonzero(np.append(True, (codes[:, 1:] != codes[:, :-1]).any(axis=0)))
        runs.append((np.append(starts, codes.shape[1]), np.ascontiguousarray(codes[:, starts].T)))
    max_tasks_in_memory = MAX_CLUSTER_PAIRS_TOTAL // (len(partitions) * k * k)
    n_tasks = min(len(slices), max(2, min(MAX_TASKS, max_tasks_in_memory)))

    def scan_tiles(task: int) -> NDArray:
        summary = np.zeros((3, len(partitions), k, k))  # minimum, maximum and sum
        summary[0] = MAX_DISTANCE
        for i in range(task, len(slices), n_tasks):
            for j in range(i, len(slices)):
                D = compute_distance_tile(space, slices[i], slices[j])
                _accumulate_tile(D, *runs[i], *runs[j], 0.5 if i == j else 1.0, summary)
        return summary

    estimated_seconds = len(space) ** 2 * estimate_pair_seconds(space)
    task_summaries = np.array(
        map_on_threads(
            scan_tiles,
            range(n_tasks),
            n_jobs=n_jobs,
            estimated_seconds=estimated_seconds,
            progress_label="Linkage",
        )
    )
    results = []
    for j, codes in enumerate(partitions):
        sizes = compute_cluster_sizes(codes)
        minimum, maximum, total = task_summaries[:, :, j, : len(sizes), : len(sizes)].swapaxes(0, 1)
        minimum, maximum, total = minimum.min(axis=0), maximum.max(axis=0), total.sum(axis=0)
        pair_counts = np.maximum(np.outer(sizes, sizes) - np.diag(sizes), 1)
        extremes = np.minimum(minimum, minimum.T), np.maximum(maximum, maximum.T)
        results.append(ClusterLinkage(*extremes, (total + total.T) / pair_counts))
    return results


@compile_vector_kernel
def _accumulate_tile(
    D: NDArray,
    row_starts: NDArray,
    row_codes: Codes,
    column_starts: NDArray,
    column_codes: Codes,
    weight: float,
    summary: NDArray,
) -> None:
    """Reduce `D` over runs of rows, then of columns, and accumulate into `summary`."""
    m = D.shape[1]
    column_min, column_max, total = np.empty(m, D.dtype), np.empty(m, D.dtype), np.empty(m)
    for r in range(len(row_codes)):
        for j in range(m):
            column_min[j] = column_max[j] = total[j] = D[row_starts[r], j]
        for i in range(row_starts[r] + 1, row_starts[r + 1]):
            for j in range(m):
                column_min[j], column_max[j] = (
                    min(column_min[j], D[i, j]),
                    max(column_max[j], D[i, j]),
                )
                total[j] += D[i, j]
        for c in range(len(column_codes)):
            minimum, maximum, run_sum = MAX_DISTANCE, 0.0, 0.0
            for j in range(column_starts[c], column_starts[c + 1]):
                minimum, maximum = min(minimum, column_min[j]), max(maximum, column_max[j])
                run_sum += total[j]
            for p in range(row_codes.shape[1]):
                a, b = row_codes[r, p], column_codes[c, p]
                if a >= 0 and b >= 0:
                    summary[0, p, a, b] = min(summary[0, p, a, b], minimum)
                    summary[1, p, a, b] = max(summary[1, p, a, b], maximum)
                    summary[2, p, a, b] += weight * run_sum


def davies_bouldin_score(
    X: MatrixOrSpace,
    labels: Clusterings,
    *,
    dispersion: Literal["mean", "rms", "diameter", "average_diameter"] = "mean",
    linkage: Literal["single", "complete", "average"] | None = None,
    metric: str = "euclidean",
    n_jobs: int | None = None,
) -> IndexValue:
    """Return the mean over i of max_j (S_i + S_j) / M_ij (thesis eq. 4.2, divided by k).

    The index is infinite if two clusters have the same centroid.

    Parameters
    ----------
    X, labels, metric, n_jobs
        As in :func:`silhouette`.
    dispersion
        S_i: the `"mean"` distance to the centroid or its root mean square `"rms"`, with M_ij the
        distance between centroids. For any metric (Boutin and Hascoet 2004): the maximum
        (`"diameter"`) or mean (`"average_diameter"`) distance between members.
    linkage
        M_ij with a diameter: the minimum, maximum or (by default) mean distance between clusters.

    Returns
    -------
    float or numpy.ndarray
        Non-negative; lower is better. For several partitions, an array with one value per
        partition.

    Examples
    --------
    >>> round(davies_bouldin_score([0, 1, 2, 10, 12, 30], [1, 1, 1, 2, 2, 3]), 6)
    0.128655
    """
    check_choice("dispersion", dispersion, ("mean", "rms", *DIAMETER_LINKAGES))
    check_choice("linkage", linkage, (None, "single", "complete", "average"))
    inputs = prepare_index_inputs(X, labels, metric)
    space = inputs.space
    inputs.require_clusters("The Davies-Bouldin index")
    if dispersion in DIAMETER_LINKAGES:
        values = []
        for codes, cluster_linkage in zip(
            inputs.codes, compute_linkages(space, inputs.codes, n_jobs), strict=True
        ):
            diameters = getattr(cluster_linkage, DIAMETER_LINKAGES[dispersion]).diagonal()
            value = _compute_max_ratios(
                diameters, getattr(cluster_linkage, linkage or "average"), 0
            ).mean()
            values.append(value if is_scorable(codes) else np.nan)
        return inputs.format_values(values)
    if linkage is not None or (space is not X and space.metric != "euclidean"):
        raise InputError(
            f"dispersion={dispersion!r} uses Euclidean distances to centroids. For a linkage or "
            "another metric, use dispersion='diameter' or 'average_diameter'."
        )
    space.require_coordinates(f"The Davies-Bouldin index with dispersion={dispersion!r}")

    def score_partition(codes: Codes) -> float:
        centres = compute_centroids(space, codes)
        return compute_davies_bouldin(
            codes, centres, compute_squared_residuals(space, codes, centres), dispersion
        )

    return inputs.map_partitions(score_partition, n_jobs)


def compute_davies_bouldin(
    codes: Codes, centres: NDArray, squared_distances: NDArray, dispersion: str
) -> float:
    """Compute the index from the centroids and each observation's squared distance to its own."""
    if not is_scorable(codes):
        return np.nan
    if dispersion == "mean":
        dispersions = compute_cluster_means(np.sqrt(squared_distances), codes)
    else:
        dispersions = np.sqrt(compute_cluster_means(squared_distances, codes))
    max_ratios = [
        _compute_max_ratios(
            dispersions,
            np.sqrt(
                compute_squared_distances(centres[start : start + CLUSTERS_PER_BLOCK], centres)
            ),
            start,
        )
        for start in range(0, len(centres), CLUSTERS_PER_BLOCK)
    ]
    return float(np.concatenate(max_ratios).mean())


def _compute_max_ratios(dispersions: NDArray, separations: NDArray, first_cluster: int) -> NDArray:
    """Return max_j (S_i + S_j) / M_ij. Row 0 of `separations` is cluster `first_cluster`."""
    clusters = np.arange(first_cluster, first_cluster + len(separations))
    ratios = np.full(separations.shape, np.inf)
    np.divide(
        dispersions[clusters, None] + dispersions, separations, out=ratios, where=separations > 0
    )
    ratios[clusters - first_cluster, clusters] = 0
    return ratios.max(axis=1)


def dunn_score(
    X: MatrixOrSpace, labels: Clusterings, *, metric: str = "euclidean", n_jobs: int | None = None
) -> IndexValue:
    """Return the minimum inter-cluster distance divided by the maximum diameter (Dunn 1974).

    It equals `dunn` of `fpc::cluster.stats`. The parameters are those of
    :func:`silhouette_samples`.

    Returns
    -------
    float or numpy.ndarray
        Non-negative; higher is better. For several partitions, an array with one value per
        partition.

    Examples
    --------
    >>> dunn_score([0, 1, 2, 10, 12, 30], [1, 1, 1, 2, 2, 3])
    4.0
    """
    inputs = prepare_index_inputs(X, labels, metric)
    inputs.require_clusters("Dunn's index")
    partition_linkages = zip(
        inputs.codes, compute_linkages(inputs.space, inputs.codes, n_jobs), strict=True
    )
    return inputs.format_values(
        [
            _compute_dunn(linkage) if is_scorable(codes) else np.nan
            for codes, linkage in partition_linkages
        ]
    )


def _compute_dunn(linkage: ClusterLinkage) -> float:
    separation = linkage.single[~np.eye(len(linkage.single), dtype=bool)].min()
    diameter = linkage.complete.diagonal().max()
    if separation == 0:
        return 0.0
    return separation / diameter if diameter > 0 else np.inf
