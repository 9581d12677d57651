"""Mean squared distance to a cluster = squared distance to its centroid + its total variance."""

import numpy as np

from biocv.core import (
    Space,
    compute_centroids,
    compute_cluster_means,
    compute_squared_distances,
    compute_squared_residuals,
    map_on_threads,
)
from biocv.metrics._mean_distances._accumulator import MeanDistances

VALUES_PER_TASK = 200_000


def fill_mean_distances(space: Space, result: MeanDistances, n_jobs: int | None) -> None:
    """Fill `result` from the cluster moments in O(n k d) time."""
    centres = compute_centroids(space, result.codes)
    variances = compute_cluster_means(
        compute_squared_residuals(space, result.codes, centres), result.codes
    )
    # An angular distance is half the squared Euclidean distance between unit vectors.
    weights = result.sizes * (1 if space.metric == "sqeuclidean" else 0.5)

    def process_block(positions: np.ndarray) -> None:
        means = (
            compute_squared_distances(space.get_dense_rows(result.rows[positions]), centres)
            + variances
        )
        result.update_from_sums(positions, 0, means * weights)

    values_per_row = space.n_features + len(centres)
    blocks = np.array_split(
        np.arange(len(result.rows)), 1 + len(result.rows) * values_per_row // VALUES_PER_TASK
    )
    map_on_threads(
        process_block,
        blocks,
        n_jobs=n_jobs,
        estimated_seconds=3e-10 * len(result.rows) * centres.size,
    )
