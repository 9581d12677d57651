"""Agglomerative clustering under any of biocv's distances."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy

from biocv.core import (
    ANGULAR_METRICS,
    Codes,
    InputError,
    MatrixOrSpace,
    as_space,
    check_choice,
    check_count,
    compute_condensed_distances,
    relabel_by_size,
)

LINKAGES = ("ward", "average", "complete", "single")
LIMIT_ADVICE = "Use k-means or Leiden instead of hierarchical clustering."


@dataclass(frozen=True, eq=False)
class Tree:
    """A dendrogram. `merges` is scipy's linkage matrix."""

    merges: NDArray
    linkage: str

    def cut(self, n_clusters: int) -> Codes:
        """Cut the dendrogram into exactly `n_clusters` clusters, as R's `cutree` does.

        Returns
        -------
        numpy.ndarray
            Each observation's cluster, numbered from 0 for the largest.
        """
        check_count("n_clusters", n_clusters)
        n_observations = len(self.merges) + 1
        if n_clusters > n_observations:
            raise InputError(
                f"`n_clusters` is {n_clusters}; expected at most {n_observations}, the number of "
                "observations."
            )
        ranked_merges = self.merges.copy()
        ranked_merges[:, 2] = np.arange(1, n_observations)  # ranks, so that tied heights differ
        return relabel_by_size(
            hierarchy.fcluster(ranked_merges, n_observations - n_clusters, criterion="distance")
        )

    def __repr__(self) -> str:
        return f"Tree({len(self.merges) + 1} objects, {self.linkage} linkage)"


def hierarchical(
    X: MatrixOrSpace,
    *,
    linkage: str | None = None,
    metric: str = "euclidean",
    n_jobs: int | None = None,
) -> Tree:
    """Build the dendrogram of up to 30,000 observations, which may have missing values.

    `linkage` is `"ward"` (R's `ward.D2`), `"average"`, `"complete"` or `"single"`. The default is
    Ward's for Euclidean, cosine and correlation distances, and average linkage otherwise.

    Returns
    -------
    Tree
        The dendrogram. `cut(n_clusters)` returns the labels.

    Examples
    --------
    >>> hierarchical([0, 1, 2, 10, 12, 30]).cut(3).tolist()
    [0, 0, 0, 1, 1, 2]
    """
    space = as_space(X, metric)
    is_squared = space.metric in ("sqeuclidean", *ANGULAR_METRICS)
    linkage = linkage or ("ward" if is_squared or space.metric == "euclidean" else "average")
    check_choice("linkage", linkage, LINKAGES)
    if len(space) < 2:
        raise InputError(f"`X` has {len(space)} row; hierarchical clustering needs at least 2.")
    distances = compute_condensed_distances(space, LIMIT_ADVICE, n_jobs)
    if linkage == "ward" and is_squared:
        np.sqrt(distances, out=distances)
    return Tree(hierarchy.linkage(distances, linkage), linkage)
