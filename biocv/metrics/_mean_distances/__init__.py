"""Exact mean observation-to-cluster distances, by the fastest algorithm for the metric.

- `moments`: squared Euclidean and angular distances follow from each cluster's mean and variance.
- `manhattan`: sorted coordinates and prefix sums.
- `pruned`: Euclidean sums for the few clusters that bounds cannot rule out.
- `tiles`: every distance once, shared by all partitions.

At 100,000 cells each algorithm saves a minute or more over scikit-learn.
"""

import numpy as np
from numpy.typing import NDArray

from biocv.core import ANGULAR_METRICS, Codes, Space
from biocv.metrics._mean_distances import _manhattan as manhattan
from biocv.metrics._mean_distances import _moments as moments
from biocv.metrics._mean_distances import _pruned as pruned
from biocv.metrics._mean_distances import _tiles as tiles
from biocv.metrics._mean_distances._accumulator import MeanDistances


def compute_mean_distances(
    space: Space, partitions: Codes, rows: NDArray[np.intp] | None, n_jobs: int | None
) -> list[MeanDistances]:
    """Compute, per partition, mean distances from `rows` to the own and nearest other cluster."""
    results = [MeanDistances.allocate(codes, rows) for codes in partitions]
    if not space.has_coordinates or space.metric == "jaccard":
        tiles.fill_mean_distances(space, results, n_jobs)
    elif space.metric in ("sqeuclidean", *ANGULAR_METRICS):
        for result in results:
            moments.fill_mean_distances(space, result, n_jobs)
    elif space.metric == "manhattan":
        for result in results:
            manhattan.fill_mean_distances(space, result, n_jobs)
    elif not pruned.fill_within_budget(space, results, tiles.count_distances(results), n_jobs):
        tiles.fill_mean_distances(space, results, n_jobs)
    return results
