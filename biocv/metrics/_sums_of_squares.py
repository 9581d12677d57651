"""Indices of the within-cluster sum of squares: Calinski-Harabasz and Hartigan."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from biocv.core import (
    Clusterings,
    Codes,
    IndexValue,
    MatrixOrSpace,
    check_choice,
    compute_centroids,
    compute_cluster_sizes,
    compute_squared_residuals,
)
from biocv.metrics._index_inputs import is_scorable, prepare_index_inputs


def within_ss(X: MatrixOrSpace, labels: Clusterings, *, n_jobs: int | None = None) -> IndexValue:
    """Sum the squared distances to the cluster centres.

    Returns
    -------
    float or numpy.ndarray
        The sum over all clusters. For several partitions, an array with one value per partition.

    Examples
    --------
    >>> within_ss([0, 1, 2, 10, 12, 30], [1, 1, 1, 2, 2, 3])
    4.0
    """
    inputs = prepare_index_inputs(X, labels)
    space = inputs.space
    space.require_coordinates("The sum of squares")
    return inputs.map_partitions(
        lambda codes: compute_squared_residuals(
            space, codes, compute_centroids(space, codes)
        ).sum(),
        n_jobs,
    )


def calinski_harabasz_score(
    X: MatrixOrSpace, labels: Clusterings, *, n_jobs: int | None = None
) -> IndexValue:
    """Compute (B / (k - 1)) / (W / (n - k)), as `fpc::cluster.stats`.

    B and W are the sums of squares between and within clusters (Calinski and Harabasz 1974).

    Returns
    -------
    float or numpy.ndarray
        Non-negative; higher is better. For several partitions, an array with one value per
        partition.

    Examples
    --------
    >>> round(calinski_harabasz_score([0, 1, 2, 10, 12, 30], [1, 1, 1, 2, 2, 3]), 4)
    240.3125
    """
    inputs = prepare_index_inputs(X, labels)
    inputs.space.require_coordinates("The Calinski-Harabasz index")
    inputs.require_clusters("The Calinski-Harabasz index")

    def score_partition(codes: Codes) -> float:
        centres = compute_centroids(inputs.space, codes)
        return compute_calinski_harabasz(
            codes, centres, compute_squared_residuals(inputs.space, codes, centres)
        )

    return inputs.map_partitions(score_partition, n_jobs)


def compute_calinski_harabasz(
    codes: Codes, centres: np.ndarray, squared_distances: np.ndarray
) -> float:
    """Compute the index from the centroids and each observation's squared distance to its own."""
    if not is_scorable(codes):
        return np.nan
    sizes = compute_cluster_sizes(codes)
    offsets = centres - centres[0]
    between_ss = sizes @ ((offsets - sizes @ offsets / sizes.sum()) ** 2).sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(
            between_ss / (len(sizes) - 1) / (squared_distances.sum() / (sizes.sum() - len(sizes)))
        )


def hartigan(
    within: Mapping[int, float] | pd.Series,
    n_objects: int,
    *,
    form: Literal["standard", "thesis"] = "standard",
) -> pd.Series:
    """Compute H(k) = (n - k - 1) (W(k) / W(k + 1) - 1), the gain from one more cluster.

    Parameters
    ----------
    within
        The minimum within-cluster sum of squares W for each k. H is NaN where k + 1 is absent.
    n_objects
        The number of observations, n.
    form
        `"standard"` (Hartigan 1975), or `"thesis"` for its eq. 4.1, which divides by W(k).

    Returns
    -------
    pandas.Series
        H, indexed by the number of clusters.

    Examples
    --------
    >>> hartigan({2: 124, 3: 4}, 6).tolist()
    [90.0, nan]
    """
    check_choice("form", form, ("standard", "thesis"))
    current_ss = pd.Series(within, dtype=float).sort_index().rename_axis("n_clusters")
    next_ss = current_ss.reindex(current_ss.index + 1).set_axis(current_ss.index)
    gain = (current_ss - next_ss) / (next_ss if form == "standard" else current_ss)
    return (gain * (n_objects - current_ss.index.to_numpy() - 1)).rename("hartigan")


def hartigan_elbow(values: Mapping[int, float] | pd.Series) -> int | None:
    """Select the k at the elbow of Hartigan's index (thesis 4.3.1).

    The elbow maximises the second difference H(k - 1) - 2 H(k) + H(k + 1). The result is None if no
    k has all three values.

    Returns
    -------
    int or None
        The number of clusters at the elbow, if there is one.

    Examples
    --------
    >>> hartigan_elbow({1: 300, 2: 280, 3: 250, 4: 90, 5: 80})
    4
    """
    H = pd.Series(values, dtype=float)
    second_difference = (
        H.reindex(H.index - 1).to_numpy() - 2 * H + H.reindex(H.index + 1).to_numpy()
    )
    return int(second_difference.idxmax()) if second_difference.notna().any() else None
