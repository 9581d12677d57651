"""k-means with restarts, which reaches the optima of R's Hartigan-Wong algorithm."""

from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from biocv.cluster._kmeans_kernels import (
    KMeansData,
    initialize_labels,
    prepare_kmeans_data,
    run_hartigan_transfers,
)
from biocv.core import (
    Codes,
    InputError,
    MatrixOrSpace,
    Seed,
    Space,
    as_space,
    check_choice,
    check_count,
    map_on_workers,
    relabel_by_size,
    spawn_seeds,
)

Initialization = Literal["kmeans++", "random"]
MIN_RESTARTS, MAX_RESTARTS = 3, 200
RESTART_BUDGET = 1e7  # matrix entries over all restarts; per-row overhead counts as 8 entries
N_SEED_TRIALS = 4  # candidate observations for each initial centre of k-means++
SECONDS_PER_TASK = 0.01

_data_cache: WeakKeyDictionary[Space, KMeansData] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class KMeans:
    """The best of several k-means runs.

    Attributes
    ----------
    labels
        Each observation's cluster, numbered from 0 for the largest.
    centers
        Clusters x features.
    within_ss
        The within-cluster sum of squares.
    restart_labels
        Observations x restarts: every run's labels.
    restart_within_ss
        Every run's sum of squares.
    """

    labels: Codes
    centers: NDArray
    within_ss: float
    restart_labels: Codes
    restart_within_ss: NDArray

    def __repr__(self) -> str:
        return (
            f"KMeans({len(self.centers)} clusters, within_ss={self.within_ss:.6g}, "
            f"best of {len(self.restart_within_ss)} restarts)"
        )


def kmeans(
    X: MatrixOrSpace,
    n_clusters: int,
    *,
    n_restarts: int | None = None,
    init: Initialization = "kmeans++",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> KMeans:
    """Minimise the within-cluster sum of squares by Hartigan's transfers (Hartigan 1975).

    Parameters
    ----------
    X
        Observations x features, dense or sparse.
    n_clusters
        The number of clusters.
    n_restarts
        The number of runs: by default the thesis's 200, falling to 3 as the data grows.
    init
        `"kmeans++"`, or `"random"` observations as in R's `kmeans`.
    rng, n_jobs
        The seed, and the number of workers, which does not change the result.

    Returns
    -------
    KMeans
        The best run's `labels`, `centers` and `within_ss`, and the labels of every restart.

    Examples
    --------
    >>> fit = kmeans([0, 1, 2, 10, 12, 30], 3)
    >>> fit.labels.tolist(), round(fit.within_ss, 9)
    ([0, 0, 0, 1, 1, 2], 4.0)
    """
    fit = fit_kmeans(as_space(X), n_clusters, n_restarts, init, rng, n_jobs)
    if len(fit.centers) < n_clusters:
        raise InputError(
            f"`n_clusters` is {n_clusters}; expected at most {len(fit.centers)}, the number of "
            "distinct rows of `X`."
        )
    return fit


def get_default_n_restarts(space: Space) -> int:
    """Return the default `n_restarts`: high for small data, which has the most local optima."""
    return int(
        np.clip(RESTART_BUDGET / (len(space) * (space.n_features + 8)), MIN_RESTARTS, MAX_RESTARTS)
    )


def estimate_run_seconds(space: Space, k: int) -> float:
    """Estimate the run time of one restart with `k` clusters."""
    return 1e-9 * len(space) * (space.n_features + 16) * (k + 4)


def fit_kmeans(
    space: Space,
    k: int,
    n_restarts: int | None,
    init: Initialization,
    rng: Seed,
    n_jobs: int | None,
) -> KMeans:
    """Run k-means. The result has fewer than `k` clusters if fewer rows are distinct."""
    space.require_coordinates("k-means")
    check_count("n_clusters", k)
    check_choice("init", init, ("kmeans++", "random"))
    if k > len(space):
        raise InputError(
            f"`n_clusters` is {k}; expected at most {len(space)}, the number of observations."
        )
    n_restarts = get_default_n_restarts(space) if n_restarts is None else n_restarts
    check_count("n_restarts", n_restarts)
    seeds = spawn_seeds(rng, n_restarts)
    batch_size = max(1, int(SECONDS_PER_TASK / estimate_run_seconds(space, k)))
    batches = map_on_workers(
        _run_restarts,
        (_get_kmeans_data(space), k, init == "kmeans++"),
        [seeds[start : start + batch_size] for start in range(0, n_restarts, batch_size)],
        n_jobs=n_jobs,
        estimated_seconds=n_restarts * estimate_run_seconds(space, k),
        releases_gil=True,
        progress_label=f"k-means, k={k}",
    )
    labels, within_ss, centres = zip(*(run for runs in batches for run in runs), strict=True)
    best_run = int(np.argmin(within_ss))
    ranked_labels = relabel_by_size(labels[best_run])
    original_codes = labels[best_run][np.unique(ranked_labels, return_index=True)[1]]
    return KMeans(
        ranked_labels,
        centres[best_run][original_codes],
        within_ss[best_run],
        np.array(labels).T,
        np.array(within_ss),
    )


def _get_kmeans_data(space: Space) -> KMeansData:
    """Return the kernel input for `space`, cached so that a sweep over k prepares it once."""
    if space not in _data_cache:
        _data_cache[space] = prepare_kmeans_data(space)
    return _data_cache[space]


def _run_restarts(
    shared: tuple[KMeansData, int, bool], seeds: list[int]
) -> list[tuple[Codes, float, NDArray]]:
    """Return the labels, the within-cluster sum of squares and the centres for each seed."""
    data, k, use_kmeanspp = shared
    runs = []
    for seed in seeds:
        uniform_draws = np.random.default_rng(seed).random(
            (k, N_SEED_TRIALS if use_kmeanspp else 1)
        )
        labels = np.zeros(len(data.squared_norms), np.int32)
        initialize_labels(data, uniform_draws, use_kmeanspp, labels)
        centres = np.zeros((labels.max() + 1, len(data.origin)))
        within_ss = run_hartigan_transfers(data, labels, centres)
        runs.append((labels, within_ss, centres / data.unit + data.origin))
    return runs
