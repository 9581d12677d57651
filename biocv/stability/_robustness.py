"""Cluster recovery over a grid of component counts, neighbour counts and seeds."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.cluster import Observations, as_clustering_method
from biocv.core import (
    MAX_CLUSTERS,
    Codes,
    Space,
    check_count,
    check_limit,
    compute_cluster_sizes,
    compute_connectivities,
    find_graph_neighbors,
    map_on_threads,
    spawn_seeds,
)
from biocv.stability._cluster_stability import (
    MIN_STABLE_JACCARD,
    TargetSettings,
    compare_with_resamples,
)
from biocv.stability._resampling import Resample

RESOLUTIONS = (0.05, 0.15, 0.3, 0.5, 0.8, 1.3, 2.2)
MIN_ROBUST_RUN_FRACTION = 0.8  # fraction of runs in which a robust cluster is recovered


def compute_robustness_tables(
    spaces: Mapping[int, Space],
    codes: Codes,
    labels: pd.Index,
    n_neighbors: Sequence[int],
    n_seeds: int,
    seed: int,
    n_jobs: int | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `clusters` and `grid` tables of a `Robustness` result."""
    check_count("n_seeds", n_seeds)
    check_limit("Number of clusters", len(labels), MAX_CLUSTERS, "Use coarser labels.")
    grid = _compute_recovery_grid(
        spaces, n_neighbors, spawn_seeds(seed, n_seeds), codes, labels, n_jobs
    )
    runs = grid.assign(passed=grid["jaccard"] >= MIN_STABLE_JACCARD).groupby("cluster", sort=False)
    clusters = runs.agg(
        recovery=("jaccard", "mean"), worst=("jaccard", "min"), share=("passed", "mean")
    )
    clusters.insert(0, "size", compute_cluster_sizes(codes))
    return clusters.assign(robust=clusters["share"] >= MIN_ROBUST_RUN_FRACTION), grid


def _compute_recovery_grid(
    spaces: Mapping[int, Space],
    n_neighbors: Sequence[int],
    seeds: Sequence[int],
    codes: Codes,
    labels: pd.Index,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Tabulate each cluster's `jaccard` recovery for every space, neighbour count and seed.

    `spaces` is keyed by the number of components. One nearest-neighbour search per space is shared
    by all of its graphs.
    """
    tables, n_neighbors = [], sorted(n_neighbors, reverse=True)  # schedule the slowest first
    for n_pcs, space in spaces.items():
        neighbors = find_graph_neighbors(space, max(n_neighbors) - 1, n_jobs)
        graphs = map_on_threads(
            partial(_build_graph, space, *neighbors), n_neighbors, n_jobs=n_jobs
        )
        runs = [(observations, seed) for observations in graphs for seed in seeds]
        sweeps = map_on_threads(
            _run_resolution_sweep, runs, n_jobs=n_jobs, progress_label=f"Leiden, {n_pcs} components"
        )
        by_graph = [sweeps[start : start + len(seeds)] for start in range(0, len(runs), len(seeds))]
        recoveries = map_on_threads(
            partial(_compute_recovery, codes, labels), by_graph, n_jobs=n_jobs
        )
        settings = {"n_pcs": [n_pcs], "n_neighbors": n_neighbors, "seed": range(len(seeds))}
        settings["cluster"] = labels.astype(str)
        index = pd.MultiIndex.from_product(list(settings.values()), names=list(settings))
        tables.append(index.to_frame(index=False).assign(jaccard=np.ravel(recoveries)))
    return pd.concat(tables).sort_values(["n_pcs", "n_neighbors"], kind="stable", ignore_index=True)


def _build_graph(
    space: Space, indices: NDArray[np.intp], distances: NDArray, k: int
) -> Observations:
    nearest = (np.ascontiguousarray(matrix[:, : k - 1]) for matrix in (indices, distances))
    return Observations(space, compute_connectivities(*nearest), k).with_graph()


def _run_resolution_sweep(run: tuple[Observations, int]) -> Resample:
    observations, seed = run
    fits = (
        as_clustering_method("leiden", resolutions=RESOLUTIONS)
        .limit_restarts(len(observations))
        .fit(observations, seed)
    )
    return Resample(np.arange(len(observations)), np.array([fit.codes for fit in fits]))


def _compute_recovery(codes: Codes, labels: pd.Index, sweeps: Sequence[Resample]) -> NDArray:
    """Match each cluster at its best resolution, which depends on the graph."""
    target = TargetSettings(range(len(sweeps[0].codes)), is_exact=False)
    return compare_with_resamples(codes, labels, sweeps, target, per_observation=False).recovery
