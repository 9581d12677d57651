"""Simulated data sets with ground-truth clusters."""

import numpy as np
import pandas as pd
from anndata import AnnData

from biocv.core import InputError, Seed, check_count


def gaussian_8dik(
    n_clusters: int = 5,
    *,
    cluster_size: int = 200,
    n_features: int = 8,
    sd: float = 0.1,
    rng: Seed = 0,
) -> AnnData:
    """Simulate the 8dik data of Aggarwal, Garg and Gupta (section 4), where i is `n_clusters`.

    Each cluster is a spherical Gaussian whose mean is uniform in the unit hypercube.

    Parameters
    ----------
    n_clusters, cluster_size, n_features
        The shape of the data.
    sd
        The standard deviation of each feature within a cluster. The paper says "variance 0.1",
        after Strehl and Ghosh, whose 8d5k data has a standard deviation of 0.1. `sd=0.1**0.5` is
        the literal reading, under which the clusters overlap heavily.
    rng
        The seed. The means do not depend on `sd` or `cluster_size`.

    Returns
    -------
    AnnData
        The observations in `X`, their clusters in `obs["truth"]`, and the means in `uns["means"]`.

    Examples
    --------
    >>> gaussian_8dik(4).shape
    (800, 8)
    """
    check_count("n_clusters", n_clusters)
    check_count("cluster_size", cluster_size)
    check_count("n_features", n_features)
    if not 0 <= sd < np.inf:
        raise InputError(f"sd={sd!r} must be a finite number of at least 0.")
    generator = np.random.default_rng(rng)
    means = generator.random((n_clusters, n_features))
    truth = np.repeat(np.arange(n_clusters), cluster_size)
    labels = pd.Categorical.from_codes(truth, pd.RangeIndex(n_clusters).astype(str))
    obs = pd.DataFrame({"truth": labels}).rename(index=str)
    uns = {"title": f"{n_clusters} simulated clusters", "means": means}
    return AnnData(generator.normal(means[truth], sd), obs=obs, uns=uns)
