"""Cluster perturbed copies of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from biocv.cluster import MAX_RESAMPLE_RESTARTS, ClusteringMethod, Observations
from biocv.core import (
    Codes,
    InputError,
    as_space,
    check_choice,
    check_count,
    check_limit,
    estimate_pair_seconds,
    map_on_workers,
    sample_rows,
    spawn_seeds,
)

SCHEMES = ("subsample", "bootstrap", "restart", "noise")
MAX_RESAMPLES = 10_000
# Below this subsample fraction too few edges remain, so the neighbour graph is rebuilt.
MIN_SUBGRAPH_FRACTION = 0.5


@dataclass(frozen=True)
class Perturbation:
    """Resampling scheme and its parameters. An embedding such as PCA is never recomputed."""

    scheme: str = "subsample"
    n_replicates: int = 10
    fraction: float = 0.8
    noise: float = 0.25
    rebuild_graph: bool = False

    def __post_init__(self) -> None:
        check_choice("scheme", self.scheme, SCHEMES)
        check_count("n_replicates", self.n_replicates)
        check_limit("`n_replicates`", self.n_replicates, MAX_RESAMPLES, "100 is sufficient.")
        if not (0 < self.fraction <= 1 and 0 <= self.noise < np.inf):
            raise InputError(
                f"`fraction` is {self.fraction!r} and `noise` is {self.noise!r}; "
                "expected 0 < fraction <= 1 and a finite noise >= 0."
            )

    def resolve_graph_rebuild(self, observations: Observations) -> Perturbation:
        """Return a copy whose `rebuild_graph` suits the scheme and `observations`."""
        if self.scheme == "noise":
            observations.space.require_coordinates("scheme='noise'")
        if observations.graph_only:
            if self.scheme == "noise" or self.rebuild_graph:
                raise InputError(
                    "scheme='noise' and rebuild_graph=True rebuild the neighbour graph, "
                    "but no embedding represents this graph."
                )
            return self
        is_too_sparse = self.scheme == "subsample" and self.fraction < MIN_SUBGRAPH_FRACTION
        rebuild = self.rebuild_graph or is_too_sparse or self.scheme == "noise"
        return replace(self, rebuild_graph=rebuild and self.scheme != "restart")

    def format_note(self, on_graph: bool) -> str:
        """Return a note that states the scheme and whether the graph is rebuilt."""
        scheme_text = {
            "subsample": f"subsamples of {self.fraction:.0%} of the observations",
            "bootstrap": "bootstrap samples, each observation counted once",
            "restart": "restarts on the same data",
            "noise": f"copies with noise of {self.noise:g} times each feature's deviation",
        }[self.scheme]
        graph_text = ""
        if on_graph:
            graph_action = (
                "is rebuilt" if self.rebuild_graph else "is not rebuilt: it keeps its edges"
            )
            graph_text = f", and the neighbour graph {graph_action}"
        return (
            f"Stability comes from {self.n_replicates} {scheme_text}. PCA and other "
            f"preprocessing are not redone for a resample{graph_text}."
        )


@dataclass(frozen=True, eq=False)
class Resample:
    """Row indices of one resample, and their labels at every setting of every method."""

    rows: NDArray[np.intp]
    codes: Codes


def cluster_resamples(
    observations: Observations,
    methods: Sequence[ClusteringMethod],
    perturbation: Perturbation,
    seed: int,
    n_jobs: int | None,
    is_labelled: ArrayLike | None = None,
) -> list[Resample]:
    """Cluster each resample at all settings, so that its graph is built or converted only once.

    Only the observations in `is_labelled` are resampled, because subclusters were computed without
    the others.
    """
    rows = np.arange(len(observations)) if is_labelled is None else np.flatnonzero(is_labelled)
    if 2 < len(rows) < len(observations):
        subset = observations.take(rows, keep_graph=True)
        return [
            Resample(rows[resample.rows], resample.codes)
            for resample in cluster_resamples(subset, methods, perturbation, seed, n_jobs)
        ]
    on_graph = any(method.uses_graph for method in methods)
    observations = (
        observations.with_graph(n_jobs)
        if on_graph and not perturbation.rebuild_graph
        else observations
    )
    seconds = (
        sum(
            method.limit_restarts(len(observations)).estimate_seconds(observations)
            for method in methods
        )
        * perturbation.fraction
    )
    if on_graph and perturbation.rebuild_graph:
        seconds += (perturbation.fraction * len(observations)) ** 2 * estimate_pair_seconds(
            observations.space
        )
    return map_on_workers(
        _cluster_resample,
        (
            observations if on_graph else replace(observations, graph=None, leiden_network=None),
            methods,
            perturbation,
        ),
        spawn_seeds(seed, perturbation.n_replicates),
        n_jobs=n_jobs,
        estimated_seconds=seconds * perturbation.n_replicates,
        releases_gil=all(method.releases_gil for method in methods),
        progress_label="Stability",
    )


def _cluster_resample(
    shared: tuple[Observations, Sequence[ClusteringMethod], Perturbation], seed: int
) -> Resample:
    observations, methods, perturbation = shared
    rng, n = np.random.default_rng(seed), len(observations)
    rows = np.arange(n)
    if perturbation.scheme == "subsample":
        rows = sample_rows(n, max(2, round(perturbation.fraction * n)), rng)
    elif perturbation.scheme == "bootstrap":
        rows = np.unique(rng.integers(n, size=n))
    if perturbation.scheme == "noise":
        X = observations.space.to_dense("scheme='noise'")
        X = X + perturbation.noise * X.std(axis=0) * rng.standard_normal(X.shape, dtype=X.dtype)
        observations = observations.with_space(as_space(X, observations.space.metric))
    elif len(rows) < n:
        observations = observations.take(rows, keep_graph=not perturbation.rebuild_graph)
    if any(method.uses_graph for method in methods):
        observations = observations.with_graph()
    n_restarts = 1 if perturbation.scheme == "restart" else MAX_RESAMPLE_RESTARTS
    fast_methods = [method.limit_restarts(len(rows), n_restarts) for method in methods]
    fits = [fit for method in fast_methods for fit in method.fit(observations, seed)]
    return Resample(rows, np.array([fit.codes for fit in fits]))
