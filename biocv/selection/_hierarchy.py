"""Connect the recommendation with the cluster hierarchy."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from biocv.cluster import Observations
from biocv.core import (
    MAX_CLUSTERS,
    InputError,
    Matrix,
    as_categorical,
    as_euclidean_space,
    map_on_threads,
)
from biocv.hierarchy import (
    Hierarchy,
    Node,
    TreeGrower,
    build_hierarchy,
    create_empty_hierarchy,
    cut_at_major_splits,
)
from biocv.selection._evaluation import CandidateEvaluation
from biocv.selection._recommendation import RefinedLabels
from biocv.significance import GRADIENT, FeatureSources, grade_boundaries
from biocv.stability import Resample


def as_feature_sources(
    features: Matrix | FeatureSources | None, observations: Observations
) -> FeatureSources:
    """Wrap the argument `features` of `validate`. By default they are the columns of the space."""
    if isinstance(features, FeatureSources):
        sources = features
    elif features is None:
        sources = FeatureSources.from_space(observations.space)
    else:
        sources = FeatureSources.from_space(as_euclidean_space(features))
    if sources.values is not None and len(sources.values) != len(observations):
        raise InputError(
            f"`features` has {len(sources.values)} rows; expected {len(observations)}, the number "
            "of rows of `X`."
        )
    return replace(sources, is_integrated=sources.is_integrated or observations.graph_only)


def apply_major_splits(
    refined: RefinedLabels, grower: TreeGrower, n_jobs: int | None
) -> RefinedLabels:
    """Grow the tree below the consensus clusters, and recommend its major splits as well.

    One resolution does not suit every lineage, so the consensus leaves some cell types merged.
    """
    points = grower.test_data.points
    roots = [Node(rows) for rows in points.get_cluster_members(refined.codes)]
    if len(roots) > MAX_CLUSTERS:
        return refined
    grower.grow_trees(roots, n_jobs)
    subtrees = [node for cut in cut_at_major_splits(points, roots) for node in cut]
    if not len(roots) < len(subtrees) <= MAX_CLUSTERS:
        return replace(refined, subtrees=roots)
    subtrees.sort(key=lambda node: -len(node.rows))
    codes = refined.codes.copy()
    for code, node in enumerate(subtrees):
        codes[node.rows] = code
    return replace(
        refined,
        codes=codes,
        grades=grade_boundaries(grower.test_data, codes),
        changes=refined.changes | {"split": len(subtrees) - len(roots)},
        subtrees=subtrees,
        consensus_codes=refined.codes,
    )


def add_local_recovery(
    evaluation: CandidateEvaluation, grower: TreeGrower, n_jobs: int | None
) -> CandidateEvaluation:
    """Resample each supported but unstable cluster with its neighbour, in their own components.

    This applies to labels that no single setting produced, such as subclusters.
    """
    grades, stability = evaluation.grades, evaluation.stability
    has_graph = grower.observations.leiden_network is not None
    if grades is None or evaluation.target.is_exact or not (has_graph and grower.can_grow):
        return evaluation
    recovery = stability.recovery.copy()
    members = grower.test_data.points.get_cluster_members(evaluation.codes)

    def update_recovery(cluster: int) -> None:
        grade, neighbor = grades.get_weakest_boundary(cluster)
        if grade >= GRADIENT and neighbor is not None:
            local = grower.measure_local_recovery(
                members[cluster], members[neighbor], len(recovery)
            )
            if pd.Series(local).mean() > stability.mean_recovery[cluster]:
                recovery[:, cluster] = local

    map_on_threads(update_recovery, np.flatnonzero(evaluation.is_unstable).tolist(), n_jobs=n_jobs)
    return replace(evaluation, stability=replace(stability, recovery=recovery))


def build_recommended_hierarchy(
    best: CandidateEvaluation,
    clusters: pd.DataFrame,
    refined: RefinedLabels | None,
    grower: TreeGrower,
    resamples: Sequence[Resample],
    n_jobs: int | None,
) -> Hierarchy:
    """Build the tree in which the clusters of `best` are a cut. `clusters` has their rows."""
    if best.grades is None:
        return Hierarchy(create_empty_hierarchy(), as_categorical(best.codes, best.groups), {})
    points, origins = grower.test_data.points, None
    if refined is None or refined.subtrees is None:
        subtrees = [Node(rows) for rows in points.get_cluster_members(best.codes)]
        is_cluster = best.grades.is_coherent & ~best.grades.noise_mask
        grower.grow_trees([subtrees[c] for c in np.flatnonzero(is_cluster)], n_jobs)
    else:
        subtrees = sorted(refined.subtrees, key=lambda node: best.codes[node.rows[0]])
        if refined.consensus_codes is not None:
            origins = refined.consensus_codes[[node.rows[0] for node in subtrees]]
    return build_hierarchy(points, best.codes, subtrees, clusters, best.grades, resamples, origins)
