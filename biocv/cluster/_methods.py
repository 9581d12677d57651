"""The common interface of all clusterers: one partition for each value of a parameter."""

import inspect
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.cluster._kmeans import estimate_run_seconds, fit_kmeans, get_default_n_restarts
from biocv.cluster._leiden import MAX_STARTS, LeidenOptimizer
from biocv.cluster._observations import Observations
from biocv.cluster._r import R_METHODS, cluster_in_r, validate_r_input
from biocv.core import (
    MIN_DIVISOR,
    ClusterCounts,
    Clusterer,
    ClustererOptions,
    Codes,
    InputError,
    Labels,
    Matrix,
    Resolutions,
    Space,
    as_count_list,
    as_euclidean_space,
    as_grouping,
    as_list,
    build_neighbor_graph,
    check_choice,
    check_count,
    check_distance_matrix_size,
    compact_codes,
    compute_randomized_pca,
    map_on_threads,
    normalize_rows,
    spawn_seeds,
)

DEFAULT_RESOLUTIONS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0, 3.0)
MODULE_RESOLUTIONS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
DEFAULT_RESOLUTIONS_BY_METHOD = {"leiden": DEFAULT_RESOLUTIONS, "modules": MODULE_RESOLUTIONS}
DEFAULT_N_CLUSTERS = tuple(range(2, 11))
MAX_RESAMPLE_RESTARTS = 10  # per fit to a resample
# Leiden's cost model: runs per search for k, shared coarsening in runs, and seconds per edge.
RUNS_PER_K, SHARED_RUNS, SECONDS_PER_EDGE = 4, 10, 2e-8

N_MODULE_NEIGHBORS = 6
MIN_COMPONENTS, MAX_COMPONENTS, COMPONENTS_PER_PROGRAMME = 20, 100, 3


@dataclass(frozen=True, eq=False)
class ClusteringFit:
    """One partition.

    `groups` holds the label names if they are not 0..k-1, and `restarts` the codes of every restart
    if there were several.
    """

    codes: Codes
    groups: pd.Index | None = None
    restarts: Codes | None = None
    memberships: NDArray | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ClusteringMethod:
    """A clusterer, and the `values` of its `parameter` at which to fit it."""

    name: str
    parameter: str
    values: tuple[Any, ...]
    n_restarts: int | None = None
    options: ClustererOptions = field(default_factory=dict)

    uses_graph: ClassVar[bool] = False
    releases_gil: ClassVar[bool] = False
    shares_computation: ClassVar[bool] = False  # one dendrogram or one call serves all `values`
    supports_missing: ClassVar[bool] = False
    option_names: ClassVar[tuple[str, ...]] = ()

    def fit(
        self, observations: Observations, seed: int, n_jobs: int | None = 1
    ) -> list[ClusteringFit]:
        """Return one fit for each of `values`. Each is independent of the other values."""
        raise NotImplementedError

    def estimate_seconds(self, observations: Observations) -> float:
        """Estimate the run time of `fit`. With 0 it runs in the calling process."""
        return 0

    @property
    def candidate_names(self) -> list[str]:
        """The name of each value's partition, such as `leiden_0.5`."""
        return [self.name if value is None else f"{self.name}_{value}" for value in self.values]

    def with_values(self, values: Sequence[Any]) -> ClusteringMethod:
        """Return a copy with `values` replaced."""
        return replace(self, values=tuple(values))

    def limit_restarts(
        self, n_observations: int, n_restarts: int = MAX_RESAMPLE_RESTARTS
    ) -> ClusteringMethod:
        """Return a copy for a resample of `n_observations`, with at most `n_restarts` restarts."""
        values = self.values
        if self.parameter == "n_clusters":
            values = tuple(min(k, n_observations) for k in values)
        capped_restarts = None if self.n_restarts is None else min(self.n_restarts, n_restarts)
        return replace(self, values=values, n_restarts=capped_restarts)

    def resolve_defaults(self, observations: Observations) -> ClusteringMethod:
        """Validate `observations`, and return a copy with the default `n_restarts` filled in."""
        if self.parameter == "n_clusters" and max(self.values) > len(observations):
            raise InputError(
                f"`n_clusters` is {max(self.values)}; expected at most {len(observations)}, the "
                "number of observations."
            )
        if observations.space.has_missing and not self.supports_missing:
            observations.space.require_coordinates(f"method={self.name!r}")
        return self


def _derive_seed(seed: int, value: float | None) -> int:
    return zlib.crc32(f"{seed} {value}".encode())


class KMeansMethod(ClusteringMethod):
    """Hartigan's k-means; keeps the restart with the lowest sum of squares."""

    releases_gil, option_names = True, ("init",)

    def fit(
        self, observations: Observations, seed: int, n_jobs: int | None = 1
    ) -> list[ClusteringFit]:
        fits = []
        for k in self.values:
            init = self.options.get("init", "kmeans++")
            run = fit_kmeans(
                observations.space, k, self.n_restarts, init, _derive_seed(seed, k), n_jobs
            )
            fits.append(ClusteringFit(run.labels, restarts=run.restart_labels.T))
        return fits

    def estimate_seconds(self, observations: Observations) -> float:
        return (self.n_restarts or 1) * sum(
            estimate_run_seconds(observations.space, k) for k in self.values
        )

    def limit_restarts(
        self, n_observations: int, n_restarts: int = MAX_RESAMPLE_RESTARTS
    ) -> ClusteringMethod:
        method = super().limit_restarts(n_observations, n_restarts)
        return replace(method, n_restarts=method.n_restarts or n_restarts)

    def resolve_defaults(self, observations: Observations) -> ClusteringMethod:
        observations.space.require_coordinates("k-means")
        method = super().resolve_defaults(observations)
        return replace(
            method, n_restarts=self.n_restarts or get_default_n_restarts(observations.space)
        )


@dataclass(frozen=True)
class LeidenMethod(ClusteringMethod):
    """Leiden on the neighbour graph; keeps the restart with the highest modularity."""

    uses_graph = releases_gil = shares_computation = True
    option_names = ("n_iterations",)

    n_starts: int = MAX_STARTS

    def fit(
        self, observations: Observations, seed: int, n_jobs: int | None = 1
    ) -> list[ClusteringFit]:
        network = observations.with_graph(n_jobs).leiden_network
        assert network is not None
        optimizers = map_on_threads(
            lambda restart_seed: LeidenOptimizer(
                network, restart_seed, n_starts=self.n_starts, **self.options
            ),
            [seed, *spawn_seeds(seed, (self.n_restarts or 1) - 1)],
            n_jobs=n_jobs,
        )

        def select_best_run(value: Any) -> ClusteringFit:
            if self.parameter == "resolution":
                runs = [optimizer.cluster_at_resolution(value) for optimizer in optimizers]
                resolution = value
            else:
                runs, resolution = [optimizer.find_k_clusters(value) for optimizer in optimizers], 1
            if len(runs) == 1:
                return ClusteringFit(runs[0])
            best = max(runs, key=lambda codes: network.compute_quality(codes, resolution))
            return ClusteringFit(best, restarts=np.array(runs))

        return map_on_threads(select_best_run, self.values, n_jobs=n_jobs, progress_label="Leiden")

    def limit_restarts(
        self, n_observations: int, n_restarts: int = MAX_RESAMPLE_RESTARTS
    ) -> ClusteringMethod:
        return replace(super().limit_restarts(n_observations, n_restarts), n_starts=1)  # type: ignore[call-arg]

    def estimate_seconds(self, observations: Observations) -> float:
        n_runs = len(self.values) * (1 if self.parameter == "resolution" else RUNS_PER_K)
        n_edges = len(observations) * observations.n_neighbors
        return (self.n_restarts or 1) * (n_runs + SHARED_RUNS) * n_edges * SECONDS_PER_EDGE


@dataclass(frozen=True)
class GeneModulesMethod(LeidenMethod):
    """Leiden on the gene graph of `_build_module_graph`."""

    uses_graph = False
    n_starts: int = 3

    def fit(
        self, observations: Observations, seed: int, n_jobs: int | None = 1
    ) -> list[ClusteringFit]:
        graph_observations = Observations(
            observations.space, _build_module_graph(observations.space, n_jobs)
        )
        return super().fit(graph_observations, seed, n_jobs)

    def estimate_seconds(self, observations: Observations) -> float:
        return (
            super().estimate_seconds(observations)
            + len(observations) * observations.space.n_features * 5e-8
        )

    def resolve_defaults(self, observations: Observations) -> ClusteringMethod:
        observations.space.require_coordinates("method='modules'")
        return super().resolve_defaults(observations)


class HierarchicalMethod(ClusteringMethod):
    """One dendrogram, cut at each k."""

    shares_computation = supports_missing = True
    option_names = ("linkage",)

    def fit(
        self, observations: Observations, seed: int, n_jobs: int | None = 1
    ) -> list[ClusteringFit]:
        from biocv.cluster._hierarchical import hierarchical

        tree = hierarchical(observations.space, n_jobs=n_jobs, **self.options)
        return [ClusteringFit(tree.cut(k)) for k in self.values]

    def resolve_defaults(self, observations: Observations) -> ClusteringMethod:
        from biocv.cluster._hierarchical import LIMIT_ADVICE

        check_distance_matrix_size(len(observations), LIMIT_ADVICE)
        return super().resolve_defaults(observations)


class RMethod(ClusteringMethod):
    """One of R's clusterers."""

    shares_computation = supports_missing = True

    def fit(
        self, observations: Observations, seed: int, n_jobs: int | None = 1
    ) -> list[ClusteringFit]:
        options = dict(self.options)
        if self.n_restarts is not None and "n_restarts" in R_METHODS[self.name].options:
            options["n_restarts"] = self.n_restarts
        return [
            ClusteringFit(
                compact_codes(run.labels)[0], memberships=run.memberships, notes=run.notes
            )
            for run in cluster_in_r(observations.space, self.name, self.values, rng=seed, **options)
        ]

    def resolve_defaults(self, observations: Observations) -> ClusteringMethod:
        method = super().resolve_defaults(observations)
        validate_r_input(observations.space, self.name, list(self.values))
        return method


@dataclass(frozen=True)
class ExternalMethod(ClusteringMethod):
    """A scikit-learn estimator, or a function `(X)` or `(X, value)` that returns labels."""

    clusterer: Any = None

    supports_missing: ClassVar[bool] = True  # the clusterer validates its input

    def fit(
        self, observations: Observations, seed: int, n_jobs: int | None = 1
    ) -> list[ClusteringFit]:
        space = observations.space
        if space.weighted_spaces:
            raise InputError(
                f"{self.name} does not support mixed data types. Use method='hierarchical'."
            )
        X = space.X if space.scale is None else space.to_dense(self.name)
        run = self._fit_estimator if hasattr(self.clusterer, "fit_predict") else self._call_function
        fits = []
        for value in self.values:
            grouping = as_grouping(run(X.copy(), value, _derive_seed(seed, value)))
            if grouping.n_objects != len(space):
                raise InputError(
                    f"{self.name} returned {grouping.n_objects} labels; expected {len(space)}, "
                    "the number of observations."
                )
            fits.append(ClusteringFit(grouping.codes, grouping.groups))
        return fits

    def _fit_estimator(self, X: Matrix, value: float | None, seed: int) -> Labels:
        from sklearn.base import clone

        estimator = clone(self.clusterer).set_params(**self.options)
        for name, current in estimator.get_params().items():
            if name.endswith("random_state") and current is None:
                estimator.set_params(**{name: seed})
        if value is not None:
            estimator.set_params(**{_find_estimator_parameter(estimator, self.parameter): value})
        return estimator.fit_predict(X)

    def _call_function(self, X: Matrix, value: float | None, seed: int) -> Labels:
        parameters = inspect.signature(self.clusterer).parameters
        seed_arguments = {
            name: seed for name in ("rng", "seed", "random_state") if name in parameters
        }
        arguments = [X] if value is None else [X, value]
        return self.clusterer(*arguments, **{**seed_arguments, **self.options})


def _find_estimator_parameter(estimator: Any, parameter: str) -> str:
    """Return the name under which `estimator` takes `parameter`, such as `gmm__n_components`."""
    suffixes = ("n_clusters", "n_components") if parameter == "n_clusters" else (parameter,)
    for suffix in suffixes:
        if names := [name for name in estimator.get_params() if name.endswith(suffix)]:
            return names[-1]
    raise InputError(
        f"{type(estimator).__name__} has no parameter `{parameter}`. Omit that option."
    )


BUILT_IN_METHODS: dict[str, type[ClusteringMethod]] = {
    "kmeans": KMeansMethod,
    "leiden": LeidenMethod,
    "modules": GeneModulesMethod,
    "hierarchical": HierarchicalMethod,
}


def as_clustering_method(
    method: Clusterer | ClusteringMethod,
    *,
    n_clusters: ClusterCounts | None = None,
    resolutions: Resolutions | None = None,
    n_restarts: int | None = None,
    options: ClustererOptions | None = None,
    n_observations: int | None = None,
) -> ClusteringMethod:
    """Convert a method name, an estimator or a function to a `ClusteringMethod`.

    By default Leiden uses `DEFAULT_RESOLUTIONS`, and other named methods k = 2..10. An estimator
    keeps its configured parameters.
    """
    if isinstance(method, ClusteringMethod):
        return method
    if n_clusters is not None and resolutions is not None:
        raise InputError("Pass `n_clusters` or `resolutions`, not both.")
    if n_restarts is not None:
        check_count("n_restarts", n_restarts)
    options = dict(options or {})
    default_resolutions = (
        DEFAULT_RESOLUTIONS_BY_METHOD.get(method) if isinstance(method, str) else None
    )
    values: tuple[float, ...]
    if n_clusters is not None:
        parameter, values = (
            "n_clusters",
            tuple(sorted(set(as_count_list("n_clusters", n_clusters)))),
        )
    elif resolutions is not None:
        parameter, values = "resolution", _parse_resolutions(resolutions)
    elif default_resolutions is not None:
        parameter, values = "resolution", default_resolutions
    else:
        max_clusters = (
            max(DEFAULT_N_CLUSTERS) if n_observations is None else max(n_observations - 1, 2)
        )
        parameter, values = "n_clusters", tuple(k for k in DEFAULT_N_CLUSTERS if k <= max_clusters)

    if isinstance(method, str):
        check_choice("method", method, (*BUILT_IN_METHODS, *R_METHODS))
        if method in BUILT_IN_METHODS:  # `cluster_in_r` validates the options of R's methods
            for option in options:
                check_choice("options", option, BUILT_IN_METHODS[method].option_names)
        if parameter == "resolution" and default_resolutions is None:
            raise InputError(
                f"method={method!r} takes `n_clusters`; `resolutions` applies only to Leiden."
            )
        return BUILT_IN_METHODS.get(method, RMethod)(method, parameter, values, n_restarts, options)
    if not (hasattr(method, "fit_predict") or callable(method)) or isinstance(method, type):
        raise InputError(f"method={method!r} is not a name, an estimator instance or a function.")
    name = getattr(method, "__name__", type(method).__name__).strip("<>").lower()
    if n_clusters is None and resolutions is None and not _has_required_value_argument(method):
        return ExternalMethod(name, "", (None,), n_restarts, options, clusterer=method)
    return ExternalMethod(name, parameter, values, n_restarts, options, clusterer=method)


def _has_required_value_argument(clusterer: Any) -> bool:
    """Return whether `clusterer` requires a second positional argument: the number of clusters."""
    if hasattr(clusterer, "fit_predict"):
        return False
    parameters = list(inspect.signature(clusterer).parameters.values())[1:2]
    return any(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def _parse_resolutions(resolutions: Resolutions) -> tuple[float, ...]:
    """Validate `resolutions`, and return the distinct values in ascending order."""
    values = as_list("resolutions", resolutions)
    for value in values:
        if not (isinstance(value, int | float | np.number) and 0 <= value < np.inf):
            raise InputError(f"`resolutions` contains {value!r}; expected finite numbers >= 0.")
    # Rounded, or np.arange would name a column leiden_0.30000000000000004.
    return tuple(sorted({float(f"{value:.6g}") for value in values}))


def serialize_methods(methods: Sequence[ClusteringMethod]) -> list[dict[str, Any]]:
    """Return the settings of `methods` as dicts, for a result's `params`."""
    return [
        {
            "name": method.name,
            method.parameter or "values": list(method.values),
            "n_restarts": method.n_restarts or 1,
            "options": dict(method.options),
        }
        for method in methods
    ]


def _build_module_graph(profiles: Space, n_jobs: int | None) -> sparse.csr_array:
    """Build the 5-nearest-neighbour graph of genes in which modules are detected.

    A few expression programmes, such as growth and stress, affect most genes and dominate the
    correlations. Singular values above the noise threshold are therefore shrunk to their geometric
    mean with it. This and the small number of neighbours make small modules detectable.
    """
    scores = compute_randomized_pca(profiles, MAX_COMPONENTS, centred=False)
    singular_values = np.maximum(np.linalg.norm(scores, axis=0), MIN_DIVISOR)
    n_genes, n_features = len(profiles), profiles.n_features
    noise_sd = np.sqrt(np.mean(profiles.compute_row_moments(centre=False)[1] ** 2) / n_features)
    # The upper edge of the noise spectrum (Marchenko and Pastur 1967).
    noise_threshold = noise_sd * (np.sqrt(n_genes) + np.sqrt(n_features))
    n_components = max(
        COMPONENTS_PER_PROGRAMME * np.count_nonzero(singular_values > noise_threshold),
        MIN_COMPONENTS,
    )
    shrunk_scores = (scores * np.minimum(np.sqrt(noise_threshold / singular_values), 1))[
        :, :n_components
    ]
    return build_neighbor_graph(
        as_euclidean_space(normalize_rows(shrunk_scores).astype(np.float32)),
        N_MODULE_NEIGHBORS,
        n_jobs,
    )
