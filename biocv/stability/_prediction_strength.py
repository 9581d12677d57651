"""Prediction strength: how well a clustering of one half predicts that of the other."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.cluster import (
    ClusteringMethod,
    KMeansMethod,
    Observations,
    as_clustering_method,
    as_observations,
)
from biocv.core import (
    ClusterCounts,
    Clusterer,
    ClustererOptions,
    Codes,
    InputError,
    MatrixOrSpace,
    Resolutions,
    Seed,
    Space,
    check_count,
    compute_centroids,
    compute_contingency_table,
    compute_squared_distances,
    find_nearest_among,
    map_on_workers,
    spawn_seeds,
)


def prediction_strength(
    X: MatrixOrSpace,
    *,
    method: Clusterer | ClusteringMethod = "kmeans",
    n_clusters: ClusterCounts | None = None,
    resolutions: Resolutions | None = None,
    options: ClustererOptions | None = None,
    metric: str = "euclidean",
    n_replicates: int = 20,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Compute prediction strength (Tibshirani and Walther 2005) for each setting and split.

    Both halves are clustered, and each is also classified from the other: by the nearest centroid
    for k-means, else by the nearest observation. The strength is the minimum, over a half's
    clusters, of the fraction of pairs that are classified together, averaged over the two halves,
    as in `fpc::prediction.strength`. Select the largest k whose mean is above 0.8.

    `n_replicates` is the number of splits. The other parameters are those of :func:`sweep`.

    Returns
    -------
    pandas.DataFrame
        A row per candidate and a column per split, with strengths from 0 to 1 (best).

    Examples
    --------
    >>> X = np.repeat([0, 10], 20) + np.linspace(0, 1, 40)
    >>> (prediction_strength(X, n_clusters=[2, 5]).mean(axis=1) > 0.8).to_dict()
    {'kmeans_2': True, 'kmeans_5': False}
    """
    check_count("n_replicates", n_replicates)
    observations = as_observations(X, metric)
    if len(observations) < 4 or observations.graph_only:
        raise InputError(
            "Prediction strength requires `X` with at least 4 observations and their distances; "
            f"got {'only a graph' if observations.graph_only else len(observations)}."
        )
    clusterer = as_clustering_method(
        method,
        n_clusters=n_clusters,
        resolutions=resolutions,
        options=options,
        n_observations=len(observations) // 2,
    )
    clusterer = clusterer.resolve_defaults(observations).limit_restarts(len(observations))
    splits = map_on_workers(
        _score_random_split,
        (observations.with_space(observations.space), clusterer),
        spawn_seeds(rng, n_replicates),
        n_jobs=n_jobs,
        estimated_seconds=n_replicates * clusterer.estimate_seconds(observations),
        releases_gil=clusterer.releases_gil,
        progress_label="Prediction strength",
    )
    index = pd.Index(clusterer.candidate_names, name="candidate")
    return pd.DataFrame(np.transpose(splits), index=index).rename_axis(columns="replicate")


def _score_random_split(shared: tuple[Observations, ClusteringMethod], seed: int) -> NDArray:
    observations, method = shared
    rows = np.array_split(np.random.default_rng(seed).permutation(len(observations)), 2)
    halves = [observations.take(half, keep_graph=False) for half in rows]
    labels = [
        [fit.codes for fit in method.limit_restarts(len(half)).fit(half, seed)] for half in halves
    ]
    strengths = []
    for test, train in ((0, 1), (1, 0)):
        if isinstance(method, KMeansMethod):
            predicted = [
                _find_nearest_centroids(
                    halves[test].space, compute_centroids(halves[train].space, codes)
                )
                for codes in labels[train]
            ]
        else:
            closest = find_nearest_among(observations.space, rows[test], rows[train])
            predicted = [codes[closest] for codes in labels[train]]
        strengths.append(
            list(map(_compute_min_pair_fraction, labels[test], predicted, strict=True))
        )
    return np.mean(strengths, axis=0)


def _find_nearest_centroids(space: Space, centers: NDArray) -> NDArray[np.intp]:
    nearest = [
        compute_squared_distances(space.get_dense_rows(rows), centers).argmin(axis=1)
        for rows in space.iter_row_blocks()
    ]
    return np.concatenate(nearest)


def _compute_min_pair_fraction(codes: Codes, predicted: NDArray) -> float:
    """Return the minimum per-cluster fraction of pairs predicted together; 0 for a singleton."""
    table = compute_contingency_table(codes, predicted)
    sizes = table.sum(axis=1)
    return float(((table * (table - 1)).sum(axis=1) / np.maximum(sizes * (sizes - 1), 1)).min())
