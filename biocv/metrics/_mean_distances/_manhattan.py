"""Manhattan sums from one sort per coordinate: O(n d (log n + k)) steps."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import Codes, Space, compile_vector_kernel, compute_centroids, map_on_threads
from biocv.metrics._mean_distances._accumulator import MeanDistances

MAX_SUMS = 1 << 25  # observations x clusters in memory
CLUSTERS_PER_TASK, FEATURES_PER_BATCH = 16, 16


def fill_mean_distances(space: Space, result: MeanDistances, n_jobs: int | None) -> None:
    """Scan each sorted feature, maintaining a running count and sum per cluster."""
    n, k, n_queries = len(space), len(result.sizes), len(result.rows)
    centres = np.ascontiguousarray(compute_centroids(space, result.codes).T)
    query_positions = np.full(n, -1)
    query_positions[result.rows] = np.arange(n_queries)
    X = space.X.tocsc() if sparse.issparse(space.X) else space.X
    map_in_threads = partial(
        map_on_threads,
        n_jobs=n_jobs,
        estimated_seconds=2e-8 * n * min(space.n_features, FEATURES_PER_BATCH),
    )

    def sort_feature(feature: int) -> tuple[NDArray, ...]:
        column = Space(X[:, feature : feature + 1], "manhattan", space.shift, space.scale)
        values = column.get_dense_rows(slice(None)).ravel()
        order = np.argsort(values)
        return values[order], result.codes[order], query_positions[order], centres[feature]

    def accumulate_features(block: tuple[int, NDArray], columns: list[tuple[NDArray, ...]]) -> None:
        for values, codes, positions, feature_centres in columns:
            _accumulate_sorted_feature(
                values, codes, positions, feature_centres, result.sizes, *block
            )

    block_starts = range(0, k, CLUSTERS_PER_TASK)
    batch_size = max(1, MAX_SUMS // (n_queries * CLUSTERS_PER_TASK))
    for start in range(0, len(block_starts), batch_size):
        blocks = [
            (first_cluster, np.zeros((n_queries, min(CLUSTERS_PER_TASK, k - first_cluster))))
            for first_cluster in block_starts[start : start + batch_size]
        ]
        for feature in range(0, space.n_features, FEATURES_PER_BATCH):
            columns = map_in_threads(
                sort_feature, range(feature, min(feature + FEATURES_PER_BATCH, space.n_features))
            )
            map_in_threads(partial(accumulate_features, columns=columns), blocks)
        for first_cluster, sums in blocks:
            result.update_from_sums(np.arange(n_queries), first_cluster, sums)


@compile_vector_kernel
def _accumulate_sorted_feature(
    values: NDArray,
    codes: Codes,
    positions: NDArray,
    centres: NDArray,
    sizes: NDArray,
    first_cluster: int,
    sums: NDArray,
) -> None:
    """Add sum |x - y| = (x - centre) (below - above) - (offsets below - offsets above)."""
    k = sums.shape[1]
    centres = centres[first_cluster : first_cluster + k].copy()
    counts, offsets = -sizes[first_cluster : first_cluster + k].astype(np.float64), np.zeros(k)
    for i in range(len(values)):
        if 0 <= codes[i] - first_cluster < k:  # sums to 0 up to the centroid's rounding error
            offsets[codes[i] - first_cluster] -= values[i] - centres[codes[i] - first_cluster]
    for i in range(len(values)):
        x, own_cluster, position = values[i], codes[i] - first_cluster, positions[i]
        if 0 <= own_cluster < k:
            counts[own_cluster] += 2
            offsets[own_cluster] += 2 * (x - centres[own_cluster])
        if position >= 0:
            for c in range(k):
                sums[position, c] += (x - centres[c]) * counts[c] - offsets[c]
