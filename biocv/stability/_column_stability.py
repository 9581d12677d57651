"""Leave-one-feature-out stability: clValid's APN, AD, ADM and FOM."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.cluster import ClusteringMethod, Observations, as_clustering_method, as_observations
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
    as_seed,
    as_space,
    check_limit,
    compute_centroids,
    compute_cluster_means,
    compute_contingency_table,
    compute_squared_distances,
    map_on_workers,
)
from biocv.metrics import compute_cluster_distance_sums

MAX_FEATURES = 1000
MAX_OBSERVATIONS = 50_000


def column_stability(
    X: MatrixOrSpace,
    *,
    method: Clusterer | ClusteringMethod = "kmeans",
    n_clusters: ClusterCounts | None = None,
    resolutions: Resolutions | None = None,
    options: ClustererOptions | None = None,
    metric: str = "euclidean",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Compare each clustering with its leave-one-feature-out versions (Datta and Datta 2003).

    Lower is better for all four, which are means over the removed features, as in clValid:

    - `apn`: the fraction of an observation's cluster that is no longer clustered with it;
    - `ad`: the mean distance between an observation's two clusters;
    - `adm`: the Euclidean distance between their means;
    - `fom`: the removed feature's within-cluster standard deviation, adjusted for k
      (Yeung et al. 2001).

    The parameters are those of :func:`sweep`.

    Returns
    -------
    pandas.DataFrame
        A row per candidate, with the columns `apn`, `ad`, `adm` and `fom`.

    Examples
    --------
    >>> X = np.repeat([[0, 0, 0], [9, 9, 9]], 3, axis=0)
    >>> column_stability(X, n_clusters=2).iloc[0].tolist()
    [0.0, 0.0, 0.0, 0.0]
    """
    observations = as_observations(X, metric)
    space, advice = observations.space, "Use `stability` with scheme='subsample'."
    space.require_coordinates("Leave-one-feature-out stability")
    if space.n_features < 2 or observations.graph_only:
        raise InputError(
            "Leave-one-feature-out stability requires `X` with at least 2 features; "
            f"got {'only a graph' if observations.graph_only else space.n_features}."
        )
    check_limit("Number of features to leave out", space.n_features, MAX_FEATURES, advice)
    check_limit(
        "Number of observations to cluster per feature", len(space), MAX_OBSERVATIONS, advice
    )
    clusterer = as_clustering_method(
        method,
        n_clusters=n_clusters,
        resolutions=resolutions,
        options=options,
        n_observations=len(space),
    )
    clusterer = clusterer.resolve_defaults(observations).limit_restarts(len(space))
    values = space.to_dense("removing features")
    full_codes, *reduced_codes = map_on_workers(
        _cluster_without_feature,
        (observations.with_space(space), values, clusterer, as_seed(rng)),
        [None, *range(space.n_features)],
        n_jobs=n_jobs,
        estimated_seconds=space.n_features * clusterer.estimate_seconds(observations),
        releases_gil=clusterer.releases_gil,
        progress_label="Removing features",
    )
    rows = []
    for j, distance_sums in enumerate(
        compute_cluster_distance_sums(space, np.array(full_codes), n_jobs)
    ):
        by_feature = [
            _compute_measures(space, full_codes[j], distance_sums, run[j], removed_values)
            for run, removed_values in zip(reduced_codes, values.T, strict=True)
        ]
        rows.append(np.mean(by_feature, axis=0))
    index = pd.Index(clusterer.candidate_names, name="candidate")
    return pd.DataFrame(rows, index=index, columns=["apn", "ad", "adm", "fom"])


def _cluster_without_feature(
    shared: tuple[Observations, NDArray, ClusteringMethod, int], feature: int | None
) -> list[Codes]:
    observations, values, method, seed = shared
    if feature is not None:
        observations = observations.with_space(
            as_space(np.delete(values, feature, axis=1), observations.space.metric)
        )
    return [fit.codes for fit in method.fit(observations, seed)]


def _compute_measures(
    space: Space,
    full_codes: Codes,
    distance_sums: NDArray,
    reduced_codes: Codes,
    removed_values: NDArray,
) -> tuple[float, ...]:
    """Return APN, AD, ADM and FOM for one removed feature.

    `distance_sums` holds each observation's summed distance to each cluster of `full_codes`.
    """
    table, n = compute_contingency_table(full_codes, reduced_codes), len(full_codes)
    proportions = table / n
    mean_distances = np.array(
        [compute_cluster_means(column, reduced_codes) for column in distance_sums.T]
    )
    sizes = table.sum(axis=1, keepdims=True)
    centroid_distances = np.sqrt(
        compute_squared_distances(
            compute_centroids(space, full_codes), compute_centroids(space, reduced_codes)
        )
    )
    within_ss = (
        (removed_values - compute_cluster_means(removed_values, reduced_codes)[reduced_codes]) ** 2
    ).sum()
    apn = max(1 - (proportions * table / sizes).sum(), 0)
    ad = (proportions * mean_distances / sizes).sum()
    adm = (proportions * centroid_distances).sum()
    fom = np.sqrt(within_ss / (n - table.shape[1])) if n > table.shape[1] else np.nan
    return apn, ad, adm, fom
