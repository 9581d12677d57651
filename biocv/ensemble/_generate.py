"""Generate an ensemble: single runs of a clusterer at fixed, random or alternating settings."""

from dataclasses import replace

import numpy as np
import pandas as pd

from biocv.cluster import (
    ClusteringMethod,
    KMeansMethod,
    LeidenMethod,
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
    Matrix,
    MatrixOrSpace,
    Resolutions,
    Seed,
    check_count,
    check_limit,
    map_on_workers,
    sample_rows,
    spawn_seeds,
)

DEFAULT_N_CLUSTERS = range(3, 16)
DEFAULT_RESOLUTIONS = (0.4, 0.6, 0.8, 1.0, 1.2)
RUNS_PER_TASK = 5
MAX_LABELS = 1_000_000_000


def generate(
    X: MatrixOrSpace,
    *,
    method: Clusterer = "kmeans",
    n_clusters: ClusterCounts | None = None,
    resolutions: Resolutions | None = None,
    n_partitions: int = 20,
    fraction: float = 1.0,
    options: ClustererOptions | None = None,
    metric: str = "euclidean",
    graph: Matrix | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Cluster the rows of `X` many times, each from a single start (Aggarwal et al., sec. 4).

    Parameters
    ----------
    X
        Observations x features.
    method, options, metric, graph
        The clusterer and its input, as in `sweep`.
    n_clusters
        One k for all runs, or several, from which each run draws its own. By default 3 to 15.
    resolutions
        Leiden's resolutions, which the runs cycle through. By default 0.4 to 1.2 in steps of 0.2.
    n_partitions
        The number of runs.
    fraction
        The fraction of the observations that each run clusters, as in Monti et al. (2003). A
        clusterer without a random start, such as `"hierarchical"`, varies only through this and k.
    rng, n_jobs
        The seed, and the number of workers, which does not change the result.

    Returns
    -------
    pandas.DataFrame
        Labels as observations x partitions, in categorical columns named like `kmeans_7_run0`. An
        observation outside a run's subsample is NaN.

    Examples
    --------
    >>> generate([0, 1, 2, 10, 12, 30], n_clusters=2, n_partitions=3).columns.tolist()
    ['kmeans_2_run0', 'kmeans_2_run1', 'kmeans_2_run2']
    """
    observations = as_observations(X, metric, graph)
    check_count("n_partitions", n_partitions)
    check_limit(
        "Observations x partitions",
        len(observations) * n_partitions,
        MAX_LABELS,
        "Lower `n_partitions`.",
    )
    sample_size = round(fraction * len(observations)) if 0 < fraction <= 1 else 0
    if sample_size < 2:
        raise InputError(
            f"`fraction` is {fraction!r}; expected a value in (0, 1] that selects at least 2 of "
            f"the {len(observations)} observations."
        )
    if n_clusters is None and resolutions is None and isinstance(method, str):
        if method == "leiden":
            resolutions = DEFAULT_RESOLUTIONS
        else:
            n_clusters = [k for k in DEFAULT_N_CLUSTERS if k < sample_size] or 2
    clusterer = as_clustering_method(
        method, n_clusters=n_clusters, resolutions=resolutions, n_restarts=1, options=options
    ).resolve_defaults(observations)
    if clusterer.parameter == "n_clusters" and max(clusterer.values) > sample_size:
        raise InputError(
            f"`n_clusters` is {max(clusterer.values)}; expected at most {sample_size}, the "
            f"subsample size for fraction={fraction!r}."
        )
    observations = observations.with_graph(n_jobs) if clusterer.uses_graph else observations

    settings_seed, *seeds = spawn_seeds(rng, n_partitions + 1)
    settings = np.arange(n_partitions) % len(clusterer.values)
    if clusterer.parameter == "n_clusters":
        settings = np.random.default_rng(settings_seed).integers(
            len(clusterer.values), size=n_partitions
        )
    # Runs at one setting are restarts of one fit, which prepares the data or the graph once.
    is_batched = isinstance(clusterer, KMeansMethod | LeidenMethod) and sample_size == len(
        observations
    )
    batches = _batch_runs(settings, RUNS_PER_TASK if is_batched else 1)
    tasks = [
        (
            replace(clusterer, values=(clusterer.values[settings[runs[0]]],), n_restarts=len(runs)),
            seed,
        )
        for runs, seed in zip(batches, seeds, strict=False)
    ]
    results = map_on_workers(
        _run_task,
        (observations, sample_size),
        tasks,
        n_jobs=n_jobs,
        estimated_seconds=sum(task.estimate_seconds(observations) for task, _ in tasks),
        releases_gil=clusterer.releases_gil,
        progress_label="Ensemble",
    )
    codes = dict(
        zip(np.concatenate(batches), (row for rows in results for row in rows), strict=True)
    )
    columns = {
        f"{clusterer.candidate_names[setting]}_run{run}": pd.Categorical.from_codes(
            codes[run], range(codes[run].max() + 1)
        )
        for run, setting in enumerate(settings)
    }
    return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame) else None)


def _batch_runs(settings: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Group the indices of the runs with equal `settings` into batches of at most `batch_size`."""
    runs_by_setting = (np.flatnonzero(settings == setting) for setting in np.unique(settings))
    return [
        runs[start : start + batch_size]
        for runs in runs_by_setting
        for start in range(0, len(runs), batch_size)
    ]


def _run_task(shared: tuple[Observations, int], task: tuple[ClusteringMethod, int]) -> Codes:
    """Return a row of codes for each run of a task."""
    (observations, sample_size), (method, seed) = shared, task
    if sample_size == len(observations):
        (fit,) = method.fit(observations, seed)
        return fit.codes[None] if fit.restarts is None else fit.restarts
    rows = sample_rows(len(observations), sample_size, seed)
    codes = np.full((1, len(observations)), -1, dtype=np.int32)
    codes[0, rows] = method.fit(observations.take(rows, keep_graph=method.uses_graph), seed)[
        0
    ].codes
    return codes
