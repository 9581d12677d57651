"""The gap statistic: log W against its expectation under a uniform null distribution."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.cluster import (
    ClusteringMethod,
    LeidenMethod,
    Observations,
    as_clustering_method,
    as_observations,
)
from biocv.core import (
    ClusterCounts,
    Clusterer,
    ClustererOptions,
    MatrixOrSpace,
    Partitions,
    Seed,
    as_space,
    check_choice,
    check_count,
    compute_principal_axes,
    map_on_workers,
    sample_rows,
    spawn_seeds,
)
from biocv.metrics import log_dispersion

# Limits of the approximate curve that `validate` adds to its table.
MAX_CURVE_OBSERVATIONS, MAX_CURVE_FEATURES = 5000, 200
N_CURVE_REFERENCES, N_CURVE_RESTARTS = 10, 3


def gap_statistic(
    X: MatrixOrSpace,
    *,
    method: Clusterer | ClusteringMethod = "kmeans",
    n_clusters: ClusterCounts = range(1, 11),
    n_references: int = 50,
    reference: Literal["pca", "box"] = "pca",
    power: int = 2,
    n_restarts: int = 10,
    options: ClustererOptions | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Compute Gap(k) = E*[log W] - log W (Tibshirani et al. 2001), as `cluster::clusGap`.

    Parameters
    ----------
    X, method, n_clusters, options, rng, n_jobs
        As in :func:`sweep`.
    n_references
        The number of uniform data sets that estimate the expectation.
    reference
        The orientation of their bounding box: along the principal axes (R's `"scaledPCA"`), or
        along the features.
    power
        R's `d.power`. 2 is Tibshirani's definition, and 1 is R's default.
    n_restarts
        Restarts of k-means, the same for the data and the references.

    Returns
    -------
    pandas.DataFrame
        A row per k: `log_w`, its `expected` value, the `gap` and its standard error `se`.
        :func:`biocv.metrics.gap_rule` selects k from the last two.

    Examples
    --------
    >>> X = np.repeat([0, 10, 20], 20) + np.random.default_rng(0).normal(size=60)
    >>> int(gap_statistic(X, n_clusters=range(1, 6))["gap"].idxmax())
    3
    """
    check_choice("reference", reference, ("pca", "box"))
    check_count("n_references", n_references, 2)
    observations = as_observations(X)
    observations.space.require_coordinates("The gap statistic")
    resolved_method = as_clustering_method(
        method, n_clusters=n_clusters, options=options
    ).resolve_defaults(observations)
    resolved_method = resolved_method.limit_restarts(len(observations), n_restarts)
    values = observations.space.to_dense("the gap statistic").astype(float)
    if reference == "pca":  # W is rotation-invariant, so references are not rotated back
        values -= values.mean(axis=0)
        values = values @ compute_principal_axes(values)
    seeds = spawn_seeds(rng, n_references + 1)
    observed, *references = map_on_workers(
        _compute_log_dispersion,
        (observations, np.ptp(values, axis=0), resolved_method, power),
        [(index > 0, seed) for index, seed in enumerate(seeds)],
        n_jobs=n_jobs,
        estimated_seconds=len(seeds) * resolved_method.estimate_seconds(observations),
        releases_gil=resolved_method.releases_gil,
        progress_label="Gap statistic",
    )
    with np.errstate(invalid="ignore"):  # log W is -inf at k = n
        expected = np.mean(references, axis=0)
        error = np.std(references, axis=0, ddof=1) * np.sqrt(1 + 1 / n_references)
        columns = {"log_w": observed, "expected": expected, "gap": expected - observed, "se": error}
    return pd.DataFrame(columns, index=pd.Index(resolved_method.values, name="n_clusters"))


def _compute_log_dispersion(
    shared: tuple[Observations, NDArray, ClusteringMethod, int], task: tuple[bool, int]
) -> NDArray:
    observations, box_sides, method, power = shared
    is_reference, seed = task
    if is_reference:
        uniform = np.random.default_rng(seed).random((len(observations), len(box_sides)))
        observations = observations.with_space(as_space(uniform * box_sides))
    codes = np.array([fit.codes for fit in method.fit(observations, seed)])
    return np.asarray(log_dispersion(observations.space, Partitions.from_codes(codes), power=power))


def estimate_gap_curve(
    observations: Observations, methods: Sequence[ClusteringMethod], seed: int, n_jobs: int | None
) -> tuple[pd.DataFrame | None, list[str]]:
    """Estimate the gap statistic from k = 1, and return it with its notes.

    The curve is None unless the first method sweeps k, in at most `MAX_CURVE_FEATURES` dimensions.
    """
    if not methods:
        return None, []
    space, method = observations.space, methods[0]
    sweeps_k = method.parameter == "n_clusters" and not isinstance(method, LeidenMethod)
    if not (sweeps_k and space.has_coordinates and space.n_features <= MAX_CURVE_FEATURES):
        return None, []
    rows = sample_rows(len(space), MAX_CURVE_OBSERVATIONS, seed)
    method_at_ks = method.with_values([k for k in sorted({1, *method.values}) if k <= len(rows)])
    gap_curve = gap_statistic(
        space.take(rows),
        method=method_at_ks,
        n_references=N_CURVE_REFERENCES,
        n_restarts=N_CURVE_RESTARTS,
        rng=seed,
        n_jobs=n_jobs,
    )
    sample_text = f"a sample of {len(rows):,} observations and " if len(rows) < len(space) else ""
    return gap_curve, [
        f"The gap statistic uses {sample_text}{N_CURVE_REFERENCES} uniform references; gap_se is "
        "its error."
    ]
