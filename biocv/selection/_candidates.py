"""Cluster at several parameter values, and compute the indices of every candidate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from biocv.cluster import (
    DEFAULT_RESOLUTIONS_BY_METHOD,
    ClusteringFit,
    ClusteringMethod,
    KMeansMethod,
    Observations,
    as_clustering_method,
    as_observations,
    serialize_methods,
)
from biocv.core import (
    ClusterCounts,
    Clusterer,
    ClustererOptions,
    Codes,
    InputError,
    Matrix,
    MatrixOrSpace,
    Partitions,
    Resolutions,
    Seed,
    as_categorical,
    as_partitions,
    as_seed,
    compact_codes,
    get_dask_client,
    get_worker_count,
    map_on_workers,
    require_labels,
)
from biocv.selection._indices import (
    CandidateScores,
    compute_hartigan_columns,
    compute_indices,
    score_restarts,
)
from biocv.selection._params import RequestParams
from biocv.significance import MIN_MODULE_TEST_SAMPLES

CONSENSUS_CANDIDATE_NAME = "consensus_auto"


def get_default_method(
    observations: Observations, *, of_genes: bool, settings: Iterable[Any]
) -> str:
    """Return "leiden" for cells, and for genes "kmeans" or "modules".

    "modules" requires at least `MIN_MODULE_TEST_SAMPLES` samples, and all `settings` to be None.
    """
    if not of_genes:
        return "leiden"
    has_many_samples = (
        observations.space.has_coordinates
        and observations.space.n_features >= MIN_MODULE_TEST_SAMPLES
    )
    return "modules" if has_many_samples and all(value is None for value in settings) else "kmeans"


def _fit_all_values(
    observations: Observations, method: ClusteringMethod, seed: int, n_jobs: int | None
) -> list[ClusteringFit]:
    """Fit `method` at each of its parameter values, in parallel if that is faster."""
    on_dask = get_dask_client() is not None
    if method.shares_computation or (isinstance(method, KMeansMethod) and not on_dask):
        return method.fit(observations, seed, n_jobs)  # these parallelise internally
    n_values = len(method.values)
    n_tasks = n_values if on_dask else min(get_worker_count(n_jobs), n_values)
    # Round-robin assignment spreads the expensive values over the tasks.
    tasks = [method.with_values(method.values[start::n_tasks]) for start in range(n_tasks)]
    seconds = method.estimate_seconds(observations)
    task_fits = map_on_workers(
        _fit_task,
        (observations, seed),
        tasks,
        n_jobs=n_jobs,
        estimated_seconds=seconds,
        progress_label=method.name,
    )
    return [task_fits[j % n_tasks][j // n_tasks] for j in range(n_values)]


def _fit_task(shared: tuple[Observations, int], method: ClusteringMethod) -> list[ClusteringFit]:
    return method.fit(*shared)


def compute_consensus_codes(partitions: Codes, seed: int) -> Codes:
    """Return the consensus partition of the rows of `partitions`."""
    from biocv.ensemble import consensus

    return compact_codes(consensus(Partitions.from_codes(partitions), rng=seed).labels)[0]


@dataclass(frozen=True, eq=False)
class Sweep:
    """Candidate clusterings with their scores.

    Attributes
    ----------
    partitions
        The candidates, as codes; `labels` gives them as a DataFrame.
    table
        A row per candidate: its parameters, `n_clusters`, the indices, and the `reason` for any
        NaN.
    restarts
        A row per run of each candidate: `within_ss`, `silhouette` and `davies_bouldin`.
    scores, memberships, notes
        The silhouette widths, any soft memberships, and notes on what was omitted or sampled.
    """

    partitions: Partitions
    table: pd.DataFrame
    restarts: pd.DataFrame
    scores: CandidateScores
    memberships: dict[str, np.ndarray]
    notes: list[str]

    @property
    def labels(self) -> pd.DataFrame:
        """The labels, as observations x candidates."""
        partitions = self.partitions
        columns = map(as_categorical, partitions.codes, partitions.groups, strict=True)
        return pd.DataFrame(dict(zip(partitions.names, columns, strict=True)), partitions.objects)

    def __repr__(self) -> str:
        return repr(self.table)


def sweep(
    X: MatrixOrSpace,
    *,
    method: Clusterer = "kmeans",
    n_clusters: ClusterCounts | None = None,
    resolutions: Resolutions | None = None,
    n_restarts: int | None = None,
    options: ClustererOptions | None = None,
    metric: str = "euclidean",
    graph: Matrix | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Sweep:
    """Cluster the rows of `X` at each parameter value and compute the indices (thesis 4.3).

    The options are those of :func:`biocv.tl.sweep`. `graph` is an adjacency matrix for Leiden,
    which otherwise builds one from 15 neighbours.

    Returns
    -------
    Sweep
        Each candidate's `labels`, and a row of indices for each in `table`.

    Examples
    --------
    >>> result = sweep([0, 1, 2, 10, 12, 30], n_clusters=[2, 3])
    >>> result.table[["within_ss", "hartigan"]].round(1).to_numpy().tolist()
    [[124.0, 90.0], [4.0, 2.0]]
    """
    observations = as_observations(X, metric, graph)
    resolved_method = as_clustering_method(
        method,
        n_clusters=n_clusters,
        resolutions=resolutions,
        n_restarts=n_restarts,
        options=options,
        n_observations=len(observations),
    ).resolve_defaults(observations)
    observations = observations.with_graph(n_jobs) if resolved_method.uses_graph else observations
    seed = as_seed(rng)
    candidates = make_candidates(observations, CandidateRequest([resolved_method]), seed, n_jobs)
    return score_candidates(observations, candidates, [resolved_method], seed, n_jobs=n_jobs)


@dataclass(frozen=True, eq=False)
class CandidateRequest:
    """The candidates to evaluate: input partitions, those of `methods`, and their consensus."""

    methods: Sequence[ClusteringMethod]
    input_partitions: Partitions | None = None
    with_consensus: bool = False
    prefix: str = ""

    @classmethod
    def from_options(
        cls,
        observations: Observations,
        method: Clusterer | Sequence[Clusterer] | None,
        *,
        default: str,
        input_partitions: Partitions | None = None,
        prefix: str = "",
        n_clusters: ClusterCounts | None = None,
        resolutions: Resolutions | None = None,
        n_restarts: int | None = None,
        options: ClustererOptions | None = None,
    ) -> CandidateRequest:
        """Resolve `method`, which is one clusterer or a list.

        With `input_partitions`, a method runs only if `n_clusters` or `resolutions` is set. With
        several methods, `resolutions` applies only to those that take a resolution.
        """
        require_labels(input_partitions)
        requested_methods = (
            list(method)
            if isinstance(method, Sequence) and not isinstance(method, str)
            else [method]
        )
        clusterers = [
            name for name in requested_methods if name is not None and name != "consensus"
        ]
        if input_partitions is not None and n_clusters is None and resolutions is None:
            clusterers = []
        elif not clusterers:
            clusterers = [default if resolutions is None else "leiden"]
        methods = []
        for clusterer in clusterers:
            method_counts, method_resolutions = n_clusters, resolutions
            if len(clusterers) > 1 and resolutions is not None:
                if clusterer in tuple(DEFAULT_RESOLUTIONS_BY_METHOD):
                    method_counts = None
                else:
                    method_resolutions = None
            resolved_method = as_clustering_method(
                clusterer,
                n_clusters=method_counts,
                resolutions=method_resolutions,
                n_restarts=n_restarts,
                options=options,
                n_observations=len(observations),
            )
            if observations.graph_only and not resolved_method.uses_graph:
                raise InputError(
                    f"`method={resolved_method.name!r}` requires coordinates, but no embedding "
                    "represents the neighbour graph. Select a matrix with `use=`."
                )
            methods.append(resolved_method.resolve_defaults(observations))
        names = [method.name for method in methods]
        if len(set(names)) < len(names):
            raise InputError(
                f"`method` has the names {names}; expected unique names, because candidates are "
                "named after their method."
            )
        return cls(methods, input_partitions, "consensus" in requested_methods, prefix)

    @property
    def keys(self) -> list[str]:
        """The names of the input partitions."""
        return [] if self.input_partitions is None else list(self.input_partitions.names)

    @property
    def params(self) -> RequestParams:
        """The entries that the request adds to a result's `params`."""
        return {"keys": self.keys, "methods": serialize_methods(self.methods)}

    @property
    def uses_graph(self) -> bool:
        """Whether any method needs the neighbour graph."""
        return any(method.uses_graph for method in self.methods)

    @property
    def new_candidate_names(self) -> list[str]:
        """The names of the candidates to be computed."""
        names = [name for method in self.methods for name in method.candidate_names]
        if self.with_consensus:
            names.append(CONSENSUS_CANDIDATE_NAME)
        return [self.prefix + name for name in names]


@dataclass(frozen=True, eq=False)
class Candidate:
    """One partition, the method that produced it, and its resolution if it has one."""

    fit: ClusteringFit
    method: str
    resolution: float | None = None


def make_candidates(
    observations: Observations, request: CandidateRequest, seed: int, n_jobs: int | None
) -> dict[str, Candidate]:
    """Return the candidates by name: the input partitions first, then the computed ones."""
    candidates, input_partitions = {}, request.input_partitions
    if input_partitions is not None:
        for name, codes, groups in zip(
            input_partitions.names, input_partitions.codes, input_partitions.groups, strict=True
        ):
            candidates[name] = Candidate(ClusteringFit(codes, groups), "given")
    for method in request.methods:
        fits = _fit_all_values(observations, method, seed, n_jobs)
        for name, value, fit in zip(method.candidate_names, method.values, fits, strict=True):
            resolution = value if method.parameter == "resolution" else None
            candidates[request.prefix + name] = Candidate(fit, method.name, resolution)
    if request.with_consensus:
        consensus_codes = compute_consensus_codes(stack_candidates(candidates).codes, seed)
        candidates[request.prefix + CONSENSUS_CANDIDATE_NAME] = Candidate(
            ClusteringFit(consensus_codes), "consensus"
        )
    return candidates


def stack_candidates(candidates: Mapping[str, Candidate]) -> Partitions:
    """Stack the codes of `candidates` as the rows of one array."""
    fits = [candidate.fit for candidate in candidates.values()]
    groups = [
        pd.RangeIndex(fit.codes.max() + 1) if fit.groups is None else fit.groups for fit in fits
    ]
    names = pd.Index(list(candidates), name="candidate")
    return Partitions(np.array([fit.codes for fit in fits]), groups, names, None)


def score_candidates(
    observations: Observations,
    candidates: Mapping[str, Candidate],
    methods: Sequence[ClusteringMethod],
    seed: int,
    *,
    exact: bool = False,
    n_jobs: int | None = None,
) -> Sweep:
    """Compute the indices of every candidate and restart."""
    partitions = stack_candidates(candidates)
    fits = {name: candidate.fit for name, candidate in candidates.items()}
    scores = compute_indices(observations, partitions, seed=seed, exact=exact, n_jobs=n_jobs)
    settings = [(candidate.method, candidate.resolution) for candidate in candidates.values()]
    table = pd.DataFrame(settings, partitions.names, ["method", "resolution"])
    table = table.dropna(axis="columns", how="all").join(scores.table)
    table = table.join(compute_hartigan_columns(observations, methods, table, seed, n_jobs))
    runs = {name: fit.restarts for name, fit in fits.items() if fit.restarts is not None}
    restarts = score_restarts(observations, runs, n_jobs)
    if len(restarts):
        restart_statistics = restarts.groupby("candidate").agg(
            silhouette_mean=("silhouette", "mean"),
            silhouette_sd=("silhouette", "std"),
            davies_bouldin_mean=("davies_bouldin", "mean"),
            davies_bouldin_sd=("davies_bouldin", "std"),
        )
        table = table.join(restart_statistics)
    table["reason"] = table.pop("reason")  # as the last column
    memberships = {
        f"{name}_memberships": fit.memberships
        for name, fit in fits.items()
        if fit.memberships is not None
    }
    notes = [f"{name}: {note}" for name, fit in fits.items() for note in fit.notes]
    return Sweep(partitions, table, restarts, scores, memberships, notes + scores.notes)


def make_ensemble(
    observations: Observations,
    default: str,
    seed: int,
    n_jobs: int | None,
    *,
    clusterer: Clusterer | None = None,
    k: ClusterCounts | None = None,
    resolutions: Resolutions | None = None,
    **settings: Any,
) -> tuple[Partitions, ClusteringMethod]:
    """Generate an ensemble with the clusterer that a sweep would use.

    Returns the partitions and the clusterer. `settings` are passed to `generate`.
    """
    from biocv.ensemble import generate

    request = CandidateRequest.from_options(
        observations, clusterer, default=default, n_clusters=k, resolutions=resolutions
    )
    method = request.methods[0]
    labels = generate(
        observations,
        method=method.name if clusterer is None else clusterer,
        n_clusters=k,
        resolutions=resolutions,
        rng=seed,
        n_jobs=n_jobs,
        **settings,
    )
    return as_partitions(labels), method
