"""Evaluate each candidate: test its boundaries, and measure its stability under resampling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.cluster import ClusteringMethod, Observations
from biocv.core import Codes, Partitions, check_count, compact_codes, is_noise_label, map_on_threads
from biocv.metrics import compute_silhouettes
from biocv.selection._candidates import CandidateRequest, compute_consensus_codes
from biocv.selection._resample_cache import call_cached
from biocv.significance import BoundaryGrades, BoundaryTestData, grade_boundaries
from biocv.stability import (
    MIN_STABLE_JACCARD,
    ClusteringParameters,
    Perturbation,
    Resample,
    Stability,
    TargetSettings,
    cluster_resamples,
    compare_with_resamples,
    infer_resampling_settings,
)

SILHOUETTE_SAMPLE_SIZE = 3000  # observations, for the silhouette in a candidate's weight
# Below this, interpreter time dominates and threads add overhead.
MIN_THREADED_OBSERVATIONS = 10_000

DEFAULT_N_RESAMPLES = 10
# If those leave the choice uncertain: the limits on resamples, and on resamples x observations.
MAX_N_RESAMPLES, MAX_RESAMPLED_OBSERVATIONS = 30, 300_000
STABILITY_UNMEASURED_NOTE = "Stability was not measured, so no cluster is trusted"


@dataclass(frozen=True, eq=False)
class CandidateEvaluation:
    """One candidate with its boundary tests, and its stability at the `target` settings.

    `silhouette` is the mean width in a subsample. It is NaN for refined labels, which have no
    weight in the consensus.
    """

    codes: Codes
    groups: pd.Index
    grades: BoundaryGrades | None
    target: TargetSettings
    stability: Stability
    silhouette: float = np.nan

    @property
    def is_unstable(self) -> NDArray[np.bool_]:
        """Mask of the clusters whose mean Jaccard recovery is below the stability threshold."""
        return self.stability.mean_recovery < MIN_STABLE_JACCARD

    @property
    def has_stable_structure(self) -> bool:
        """Whether some boundary is supported, and every cluster is stable."""
        is_supported = self.grades is not None and self.grades.structure != "none"
        return is_supported and not self.is_unstable.any()


def evaluate_candidates(
    observations: Observations,
    test_data: BoundaryTestData,
    partitions: Partitions,
    resamples: Sequence[Resample],
    targets: Sequence[TargetSettings],
    n_jobs: int | None,
) -> list[CandidateEvaluation]:
    """Test the boundaries of every candidate, and compare it with `resamples`."""
    widths = _estimate_mean_silhouettes(observations, test_data, partitions, n_jobs)

    def evaluate_candidate(j: int) -> CandidateEvaluation:
        codes, groups = partitions.codes[j], partitions.groups[j]
        grades = grade_boundaries(test_data, codes, is_noise_label(groups))
        stability = measure_graded_stability(codes, groups, grades, resamples, targets[j])
        return CandidateEvaluation(codes, groups, grades, targets[j], stability, widths[j])

    workers = n_jobs if len(observations) > MIN_THREADED_OBSERVATIONS else 1
    return map_on_threads(
        evaluate_candidate,
        range(len(partitions.names)),
        n_jobs=workers,
        progress_label="Boundaries",
    )


def remeasure_stability(
    evaluation: CandidateEvaluation, resamples: Sequence[Resample]
) -> CandidateEvaluation:
    """Return `evaluation` with its stability in `resamples`."""
    stability = measure_graded_stability(
        evaluation.codes, evaluation.groups, evaluation.grades, resamples, evaluation.target
    )
    return replace(evaluation, stability=stability)


def evaluate_refined_labels(
    codes: Codes,
    groups: pd.Index,
    grades: BoundaryGrades | None,
    base: CandidateEvaluation,
    evaluations: Sequence[CandidateEvaluation],
    resamples: Sequence[Resample],
) -> CandidateEvaluation:
    """Measure the stability of labels refined from `base`.

    No parameter setting produced them, so they are compared with the resamples at every setting.
    """
    settings = sorted(
        {setting for candidate in evaluations for setting in candidate.target.settings}
    )
    target = TargetSettings(settings, is_exact=False, base_setting=base.stability.setting)
    stability = measure_graded_stability(codes, groups, grades, resamples, target)
    return CandidateEvaluation(codes, groups, grades, target, stability)


def measure_graded_stability(
    codes: Codes,
    groups: pd.Index,
    grades: BoundaryGrades | None,
    resamples: Sequence[Resample],
    target: TargetSettings,
    *,
    per_object: bool = False,
) -> Stability:
    """Measure stability, without penalising a separate population that the resamples subdivide."""
    may_split = None if grades is None else grades.is_distinct
    return compare_with_resamples(
        codes, groups, resamples, target, may_split=may_split, per_observation=per_object
    )


def _estimate_mean_silhouettes(
    observations: Observations,
    test_data: BoundaryTestData,
    partitions: Partitions,
    n_jobs: int | None,
) -> NDArray:
    """Estimate each candidate's mean silhouette in a subsample, which suffices for its weight."""
    if observations.graph_only or len(partitions.names) == 1:
        return np.zeros(len(partitions.names))
    rows = np.sort(test_data.points.sampling_order[:SILHOUETTE_SAMPLE_SIZE])
    sample = Partitions.from_codes(
        np.array([compact_codes(codes[rows])[0] for codes in partitions.codes])
    )
    results = compute_silhouettes(
        observations.space.take(rows), sample.codes, sample.groups, n_jobs=n_jobs
    )
    return np.array([pd.Series(silhouette.width).mean() for silhouette in results])


@dataclass(frozen=True, eq=False)
class ClusteredResamples:
    """The clustered resamples, and for each candidate the settings that it is compared with."""

    resamples: list[Resample]
    targets: list[TargetSettings]
    notes: list[str]


def choose_perturbation(
    observations: Observations,
    request: CandidateRequest,
    clustering_parameters: Sequence[ClusteringParameters],
    n_replicates: int | None,
    rebuild_graph: bool,
) -> tuple[Perturbation | None, list[str]]:
    """Resolve the resampling options, or return None and a note if stability is not measured."""
    if n_replicates is None:
        has_clusterer = request.methods or any(
            parameters.is_specified for parameters in clustering_parameters
        )
        if observations.space.has_missing and not has_clusterer:
            return None, [
                f"{STABILITY_UNMEASURED_NOTE}: only method='hierarchical' takes missing "
                "values (NaN)."
            ]
        n_replicates = DEFAULT_N_RESAMPLES
    check_count("n_replicates", n_replicates, 0)
    if n_replicates == 0:
        return None, [f"{STABILITY_UNMEASURED_NOTE}."]
    perturbation = Perturbation(n_replicates=n_replicates, rebuild_graph=rebuild_graph)
    return perturbation.resolve_graph_rebuild(observations), []


def extend_perturbation(perturbation: Perturbation, n_observations: int) -> Perturbation | None:
    """Return `perturbation` with as many replicates as the limits allow, or None if no more."""
    n_replicates = min(MAX_N_RESAMPLES, MAX_RESAMPLED_OBSERVATIONS // n_observations)
    if n_replicates <= perturbation.n_replicates:
        return None
    return replace(perturbation, n_replicates=n_replicates)


def resample_candidates(
    observations: Observations,
    request: CandidateRequest,
    clustering_parameters: Sequence[ClusteringParameters],
    partitions: Partitions,
    perturbation: Perturbation | None,
    seed: int,
    n_jobs: int | None,
) -> ClusteredResamples:
    """Cluster the resamples at every parameter setting that a candidate is compared with."""
    if perturbation is None:
        return ClusteredResamples([], [TargetSettings([0])] * len(partitions.names), [])
    methods: list[ClusteringMethod] = []
    targets: list[TargetSettings] = []
    notes: list[str] = []
    if request.input_partitions is not None:
        methods, targets, notes = infer_resampling_settings(
            observations, request.input_partitions, clustering_parameters, seed, n_jobs
        )
    first_new_index = sum(len(method.values) for method in methods)
    targets += [
        TargetSettings([first_new_index + j]) for j in range(len(request.new_candidate_names))
    ]
    methods += request.methods
    is_labelled = (partitions.codes >= 0).any(axis=0)
    resamples = call_cached(
        cluster_resamples, observations, methods, perturbation, seed, n_jobs, is_labelled
    )
    if request.with_consensus:  # appended as the last setting
        resamples = [
            Resample(
                resample.rows,
                np.vstack([resample.codes, compute_consensus_codes(resample.codes, seed)]),
            )
            for resample in resamples
        ]
    notes.append(perturbation.format_note(any(method.uses_graph for method in methods)))
    return ClusteredResamples(resamples, targets, notes)
