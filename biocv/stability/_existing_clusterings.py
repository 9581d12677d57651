"""Stability of existing clusterings, and the parameter settings that reproduce them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.cluster import (
    DEFAULT_RESOLUTIONS_BY_METHOD,
    ClusteringMethod,
    Observations,
    as_clustering_method,
)
from biocv.core import Clusterer, ClustererOptions, Codes, Partitions, check_choice, require_labels
from biocv.metrics import compute_ari_from_codes
from biocv.stability._cluster_stability import (
    TargetSettings,
    build_stability_tables,
    compare_with_resamples,
)
from biocv.stability._column_stability import column_stability
from biocv.stability._prediction_strength import prediction_strength
from biocv.stability._resampling import Perturbation, cluster_resamples

MIN_REPRODUCTION_ARI = 0.99
SWEEP_BELOW_K, SWEEP_ABOVE_K = 2, 3  # the fallback sweep covers k - 2 to k + 3 clusters

FEATURE_MEASURES = ("apn", "ad", "adm", "fom")
MEASURES = ("prediction_strength", *FEATURE_MEASURES)


@dataclass(frozen=True)
class ClusteringParameters:
    """Method and parameters of an existing clustering. `is_specified` is False for a default."""

    method: Clusterer
    resolution: float | None = None
    options: ClustererOptions = field(default_factory=dict)
    is_specified: bool = True


def infer_resampling_settings(
    observations: Observations,
    partitions: Partitions,
    parameter_sets: Sequence[ClusteringParameters],
    seed: int,
    n_jobs: int | None,
) -> tuple[list[ClusteringMethod], list[TargetSettings], list[str]]:
    """Return the methods to run on resamples, each partition's target settings, and notes.

    A recorded setting is used only if it reproduces the partition. A partition that was merged,
    edited or imported has no single setting, so each of its clusters is matched over a parameter
    sweep.
    """
    requests: list[tuple[ClusteringMethod, bool]] = []
    for codes, parameters in zip(partitions.codes, parameter_sets, strict=True):
        recorded, sweep = _build_methods(observations, parameters, int(codes.max()) + 1)
        if (
            parameters.is_specified
            and recorded
            and _is_reproduced(observations, recorded, codes, seed, n_jobs)
        ):
            requests.append((recorded, True))
        else:
            requests.append((sweep, False))

    # Methods that differ only in their parameter values are combined, with the union of the values.
    templates = [method.with_values(()) for method, _ in requests]
    methods: list[ClusteringMethod] = []
    targets: dict[int, TargetSettings] = {}
    for index, template in enumerate(templates):
        if index in targets:
            continue
        matching = {j: request for j, request in enumerate(requests) if templates[j] == template}
        values = sorted({value for method, _ in matching.values() for value in method.values})
        offset = sum(len(method.values) for method in methods)
        for j, (method, is_exact) in matching.items():
            targets[j] = TargetSettings(
                [offset + values.index(value) for value in method.values], is_exact
            )
        methods.append(template.with_values(values))
    notes = [
        f"No known setting gives {name} back, so each of its clusters is as stable as "
        f"{method.name} finds it at any setting. Name another clusterer with method=."
        for name, (method, is_exact) in zip(partitions.names, requests, strict=True)
        if not is_exact
    ]
    return methods, [targets[j] for j in range(len(requests))], notes


def _build_methods(
    observations: Observations, parameters: ClusteringParameters, k: int
) -> tuple[ClusteringMethod | None, ClusteringMethod]:
    """Return the method at the recorded setting, if there is one, and a sweep that includes it."""
    settings: dict[str, Any] = {"options": parameters.options, "n_observations": len(observations)}
    if parameters.method in tuple(DEFAULT_RESOLUTIONS_BY_METHOD):
        sweep = as_clustering_method(parameters.method, **settings)
        if parameters.resolution is None:
            return None, sweep.resolve_defaults(observations)
        recorded = as_clustering_method(
            parameters.method, resolutions=parameters.resolution, **settings
        )
    elif _has_n_clusters_parameter(parameters.method):
        recorded = as_clustering_method(parameters.method, n_clusters=k, **settings)
        cluster_counts = [
            count
            for count in range(k - SWEEP_BELOW_K, k + SWEEP_ABOVE_K + 1)
            if 1 < count < len(observations)
        ]
        sweep = recorded.with_values(cluster_counts)
    else:
        recorded = sweep = as_clustering_method(parameters.method, **settings)
    values = sorted({*sweep.values, *recorded.values})
    return recorded.resolve_defaults(observations), sweep.with_values(values).resolve_defaults(
        observations
    )


def _has_n_clusters_parameter(method: Clusterer) -> bool:
    if hasattr(method, "get_params"):
        return any(name.endswith(("n_clusters", "n_components")) for name in method.get_params())
    return as_clustering_method(method).parameter == "n_clusters"


def _is_reproduced(
    observations: Observations,
    method: ClusteringMethod,
    codes: Codes,
    seed: int,
    n_jobs: int | None,
) -> bool:
    rows = np.flatnonzero(codes >= 0)
    if len(rows) < 3:
        return False
    if len(rows) < len(observations):
        observations = observations.take(rows, keep_graph=method.uses_graph)
    (fit,) = method.fit(observations, seed, n_jobs)
    return compute_ari_from_codes(fit.codes, codes[rows]) >= MIN_REPRODUCTION_ARI


class StabilityOutput(NamedTuple):
    """The tables of a `StabilityResult`, per-observation stabilities, and the methods used."""

    tables: dict[str, pd.DataFrame]
    observation_stabilities: list[NDArray]
    methods: list[ClusteringMethod]
    used_graph: bool
    notes: list[str]


def measure_clustering_stability(
    observations: Observations,
    partitions: Partitions,
    parameter_sets: Sequence[ClusteringParameters],
    perturbation: Perturbation,
    measures: Sequence[str],
    seed: int,
    n_jobs: int | None,
) -> StabilityOutput:
    """Cluster resamples of `observations`, and compare each of `partitions` with them."""
    require_labels(partitions)
    for measure in measures:
        check_choice("measures", measure, MEASURES)
    if any(parameters.method == "leiden" for parameters in parameter_sets):
        observations = observations.with_graph(n_jobs)
    methods, targets, notes = infer_resampling_settings(
        observations, partitions, parameter_sets, seed, n_jobs
    )
    is_labelled = (partitions.codes >= 0).any(axis=0)
    resamples = cluster_resamples(observations, methods, perturbation, seed, n_jobs, is_labelled)
    stabilities = [
        compare_with_resamples(codes, groups, resamples, target)
        for codes, groups, target in zip(partitions.codes, partitions.groups, targets, strict=True)
    ]
    tables = build_stability_tables(partitions, stabilities)
    table = tables["table"]
    table.insert(0, "n_clusters", [len(groups) for groups in partitions.groups])

    settings = [method.with_values([value]) for method in methods for value in method.values]
    feature_measures = [measure for measure in FEATURE_MEASURES if measure in measures]
    for name, stability in zip(partitions.names, stabilities, strict=True):
        method = settings[stability.setting]
        if "prediction_strength" in measures:
            n_splits = perturbation.n_replicates
            splits = prediction_strength(
                observations, method=method, n_replicates=n_splits, rng=seed, n_jobs=n_jobs
            )
            table.loc[name, "prediction_strength"] = splits.to_numpy().mean()
        if feature_measures:
            scores = column_stability(observations, method=method, rng=seed, n_jobs=n_jobs)
            table.loc[name, feature_measures] = scores[feature_measures].iloc[0].tolist()
    observation_stabilities = [stability.objects for stability in stabilities]
    return StabilityOutput(
        tables, observation_stabilities, methods, bool(observations.leiden_network), notes
    )
