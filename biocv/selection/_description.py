"""Describe the recommended labels: marker genes, a 2-D embedding and the consensus over k."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.coexpression import ModuleProfiles, describe_modules
from biocv.core import (
    MAX_CLUSTERS,
    Codes,
    ExpressionMatrix,
    Partitions,
    Space,
    check_count,
    check_limit,
    compute_coordinates,
    compute_neighbor_embedding,
    compute_randomized_pca,
    sample_rows,
    sample_with_cluster_minimum,
    select_evenly_spaced,
)
from biocv.ensemble import CONSENSUS_SUBSAMPLE_FRACTION, iter_consensus_over_k
from biocv.markers import (
    find_recommended_markers,
    find_sibling_markers,
    find_split_markers,
    select_top_markers,
)
from biocv.selection._assessment import Assessment
from biocv.selection._tables import build_overlap_table

MAX_EMBEDDED_POINTS = 20_000  # in a stored embedding or on principal components
MAX_NEIGHBOR_MAP_POINTS = 5000
MIN_POINTS_PER_CLUSTER = 30

MAX_CONSENSUS_SAMPLES = 3000
MAX_CONSENSUS_RESAMPLES = 10_000
MAX_DISPLAYED_SAMPLES = 200
MAX_CATEGORICAL_LEVELS = 12  # a numeric column with more distinct values is continuous
MAX_CONSENSUS_CLUSTERS = 10
# A pair is ambiguous if its consensus is in (min, max], as in `consensus_cdf`.
MIN_AMBIGUOUS_CONSENSUS, MAX_AMBIGUOUS_CONSENSUS = 0.1, 0.9
N_PERMUTATIONS = 9999


@dataclass(frozen=True, eq=False, kw_only=True)
class ObservationMetadata:
    """Metadata of the observations, in addition to the space in which they are evaluated.

    Attributes
    ----------
    rows, expression
        Their row indices in the data, and for cells the matrix for differential expression.
    genes, samples
        For genes, their symbols and the feature names.
    input_partitions, embedding
        Their input labels, and their stored UMAP or t-SNE coordinates.
    clinical, n_resamples
        Clinical columns to test against the clusters, and the number of resamples for the consensus
        over k (0 disables it).
    """

    rows: NDArray[np.intp]
    expression: ExpressionMatrix | None
    genes: pd.Index
    samples: pd.Index
    input_partitions: Partitions | None
    embedding: NDArray | None
    clinical: pd.DataFrame
    n_resamples: int


@dataclass(frozen=True, eq=False, kw_only=True)
class ClusterDescription:
    """The parts of a validation that are derived from its labels and do not affect the ranking."""

    markers: pd.DataFrame
    top_markers: pd.DataFrame | None
    all_markers: pd.DataFrame | None
    node_markers: pd.Series
    modules: ModuleProfiles | None
    candidate_map: CandidateMap
    consensus: dict[str, Any] | None
    notes: list[str]


def describe_assessment(
    assessment: Assessment,
    space: Space,
    profiles: Space | None,
    context: ObservationMetadata,
    seed: int,
) -> ClusterDescription:
    """Find the marker or hub genes of the recommended clusters, and embed all candidates."""
    labels, candidates = assessment.labels, assessment.sweep.partitions
    if context.input_partitions is not None and len(candidates.names) < len(assessment.table):
        candidates = context.input_partitions  # each was evaluated in a different space
    marker_table, notes = find_recommended_markers(context.expression, context.rows, labels, seed)
    node_markers, node_notes = find_sibling_markers(
        context.expression, context.rows, assessment.hierarchy, assessment.objects["fine"], seed
    )
    consensus = None
    if context.n_resamples:
        consensus = compute_consensus_sweep(
            space, labels, context.clinical, context.n_resamples, seed
        )
    return ClusterDescription(
        markers=find_split_markers(
            context.expression, context.rows, labels, assessment.best_clusters
        ),
        top_markers=select_top_markers(marker_table),
        all_markers=marker_table,
        node_markers=node_markers,
        modules=describe_modules(profiles, labels, context.genes, context.samples),
        candidate_map=map_candidates(space, context.embedding, candidates, assessment.best, seed),
        consensus=consensus,
        notes=notes + node_notes,
    )


@dataclass(frozen=True, eq=False)
class CandidateMap:
    """The 2-D `embedding` of the observations, and the `Validation` fields of the same names."""

    embedding: NDArray
    map_points: pd.DataFrame
    map_labels: NDArray[np.int16]
    overlaps: pd.DataFrame


def map_candidates(
    space: Space, embedding: NDArray | None, candidates: Partitions, best: str, seed: int
) -> CandidateMap:
    """Sample the points to display in `embedding`, and look up their label in each candidate.

    If `embedding` is None, up to 20,000 observations are projected on two principal components, and
    the displayed points use a neighbour embedding, in which clusters overlap less.
    """
    best_index = candidates.names.get_loc(best)
    if embedding is None:
        embedding, points = _compute_embeddings(space, candidates.codes[best_index], seed)
    else:
        points = sample_map_points(embedding, candidates.codes[best_index], seed)
    listed_indices = [
        j for j, labels in enumerate(candidates.groups) if len(labels) <= MAX_CLUSTERS
    ]
    labels = np.full((len(points), len(candidates.names)), -1, dtype=np.int16)
    labels[:, listed_indices] = candidates.codes[np.ix_(listed_indices, points["row"])].T
    pairs_with_best = (
        [(other, best_index) for other in listed_indices if other != best_index]
        if best_index in listed_indices
        else []
    )
    return CandidateMap(embedding, points, labels, build_overlap_table(candidates, pairs_with_best))


def sample_map_points(embedding: NDArray, codes: Codes, seed: int) -> pd.DataFrame:
    """Sample the points to display from the rows of `embedding` that are finite."""
    embedded_rows = np.flatnonzero(np.isfinite(embedding).all(axis=1))
    rows = embedded_rows[
        sample_with_cluster_minimum(
            codes[embedded_rows], MAX_EMBEDDED_POINTS, MIN_POINTS_PER_CLUSTER, seed
        )
    ]
    return pd.DataFrame({"row": rows, "x": embedding[rows, 0], "y": embedding[rows, 1]})


def _compute_embeddings(space: Space, codes: Codes, seed: int) -> tuple[NDArray, pd.DataFrame]:
    """Return the principal component scores, and the points of the neighbour embedding."""
    neighbor_map_rows = sample_with_cluster_minimum(
        codes, MAX_NEIGHBOR_MAP_POINTS, MIN_POINTS_PER_CLUSTER, seed
    )
    embedded_rows = np.union1d(
        sample_rows(len(codes), MAX_EMBEDDED_POINTS, seed), neighbor_map_rows
    )
    X = compute_coordinates(space.take(embedded_rows))
    scores = compute_randomized_pca(Space(X, "euclidean"), 2)
    embedding = np.full((len(codes), 2), np.nan)
    embedding[embedded_rows] = np.pad(scores, ((0, 0), (0, 2 - scores.shape[1])))
    x, y = compute_neighbor_embedding(X[np.searchsorted(embedded_rows, neighbor_map_rows)], seed).T
    return embedding, pd.DataFrame({"row": neighbor_map_rows, "x": x, "y": y})


def check_resample_count(n_resamples: int, minimum: int = 1) -> None:
    """Raise an error if `n_resamples` is invalid for a consensus over k."""
    check_count("n_resamples", n_resamples, minimum)
    check_limit("`n_resamples`", n_resamples, MAX_CONSENSUS_RESAMPLES, "1,000 is sufficient.")


def compute_consensus_sweep(
    space: Space, recommended: pd.Series, clinical: pd.DataFrame, n_resamples: int, seed: int
) -> dict[str, Any]:
    """Run consensus clustering at each k, and test each clinical column against `recommended`.

    Returns the fields of a `ConsensusSweep`.
    """
    n = len(space)
    cluster_counts = list(range(2, max(min(MAX_CONSENSUS_CLUSTERS, n // 2), 2) + 1))
    curve, labels, matrices, displayed_rows = [], [], [], []
    consensus_results = iter_consensus_over_k(
        compute_coordinates(space), cluster_counts, n_resamples, seed
    )
    for k, (matrix, codes, order) in zip(cluster_counts, consensus_results, strict=True):
        pairs = matrix[np.triu_indices(n, 1)]
        ambiguous = (pairs > MIN_AMBIGUOUS_CONSENSUS) & (pairs <= MAX_AMBIGUOUS_CONSENSUS)
        curve.append((k, ambiguous.mean(), 1 - pairs.mean()))
        rows = order[select_evenly_spaced(n, MAX_DISPLAYED_SAMPLES)]
        labels.append(codes)
        matrices.append(np.round(100 * matrix[np.ix_(rows, rows)]))
        displayed_rows.append(rows)
    values = [
        row for name, column in clinical.items() for row in _list_clinical_values(name, column)
    ]
    tests = [(name, *_test_association(column, recommended)) for name, column in clinical.items()]
    return {
        "params": {
            "n_resamples": n_resamples,
            "fraction": CONSENSUS_SUBSAMPLE_FRACTION,
            "rng": seed,
        },
        "curve": pd.DataFrame(curve, columns=["n_clusters", "pac", "area"]),
        "labels": np.transpose(labels),
        "matrices": np.array(matrices, dtype=np.uint8),
        "shown": np.array(displayed_rows),
        "clinical": pd.DataFrame(values, columns=["column", "row", "value", "number"]),
        "associations": pd.DataFrame(tests, columns=["column", "test", "p_value"]),
    }


def _is_continuous(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and column.nunique() > MAX_CATEGORICAL_LEVELS


def _list_clinical_values(name: str, column: pd.Series) -> list[tuple[str, int, str | None, float]]:
    observed_values = [(row, value) for row, value in enumerate(column) if pd.notna(value)]
    if _is_continuous(column):
        return [(name, row, None, float(value)) for row, value in observed_values]
    return [(name, row, str(value), np.nan) for row, value in observed_values]


def _test_association(column: pd.Series, clusters: pd.Series) -> tuple[str, float]:
    """Run the Kruskal-Wallis test if `column` is continuous, else a chi-square permutation test."""
    from scipy import stats

    is_observed = column.notna().to_numpy() & clusters.notna().to_numpy()
    values, groups = column.to_numpy()[is_observed], clusters.to_numpy()[is_observed]
    if min(len(set(values)), len(set(groups))) < 2:
        return "none", np.nan
    if _is_continuous(column):
        samples = [values[groups == group].astype(float) for group in set(groups)]
        return "Kruskal-Wallis", float(stats.kruskal(*samples).pvalue)
    table = pd.crosstab(groups, values.astype(str)).to_numpy()
    expected = stats.contingency.expected_freq(table)
    permuted_tables = stats.random_table(table.sum(axis=1), table.sum(axis=0), seed=0).rvs(
        N_PERMUTATIONS
    )
    observed = ((table - expected) ** 2 / expected).sum()
    null = ((permuted_tables - expected) ** 2 / expected).sum(axis=(1, 2))
    p_value = (1 + np.sum(null >= observed - 1e-9)) / (1 + N_PERMUTATIONS)
    return f"Chi-square, {N_PERMUTATIONS:,} shuffles", p_value
