"""Replication of clusters across batches or donors: presence, and leave-one-batch-out AUROC."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import Codes, combine_codes, compute_contingency_table
from biocv.diagnostics._covariates import BATCH_KINDS, DESIGN_KINDS, Covariate, is_confounded
from biocv.metrics import compute_auc
from biocv.significance import (
    GRADIENT,
    MIN_SAMPLED_PER_CLUSTER,
    UNTESTED,
    BoundaryGrades,
    DiscriminantProjection,
    MemberIndices,
    SampledPoints,
)

# A cluster is present in a batch if it has 10% of the count expected from the batch size, and at
# least 3 members, or half of the batch's mean cluster size if that is lower.
MIN_EXPECTED_FRACTION, MIN_MEMBERS = 0.1, 3
MIN_SIDE_SIZE = 5  # members of each cluster in one batch, for their boundary to be tested there
MIN_AUROC = 0.75  # in the held-out batch, to count in `n_found` or `n_held`
# Minimum separation in one batch, relative to the median over batches, to count in `n_held`.
MIN_SEPARATION_RATIO = 0.5
N_NEIGHBOR_CLUSTERS = 3
REPLICATION_DTYPES = {
    **dict.fromkeys(["cluster", "covariate", "column"], object),
    **dict.fromkeys(["n_levels", "n_present", "n_found", "n_held", "n_testable"], int),
    "neighbor": object,
    "auroc": float,
    "main_level": object,
    "main_share": float,
    "confounded": bool,
}


def _compute_presence(counts: NDArray) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return the presence mask of `counts` (clusters x batches), and the confounded clusters."""
    proportions = counts.sum(axis=0) / max(counts.sum(), 1)
    expected = np.outer(counts.sum(axis=1), proportions)
    min_members = np.minimum(MIN_MEMBERS, counts.mean(axis=0) / 2)
    min_counts = np.maximum(MIN_EXPECTED_FRACTION * expected, min_members)
    return (counts >= min_counts) & (counts > 0), is_confounded(counts)


def compute_batch_columns(
    codes: Codes, batch_covariates: Sequence[Covariate]
) -> dict[str, NDArray]:
    """Return `n_batches` for the first covariate, and whether any covariate is `confounded`."""
    tables = [_count_by_level(codes, covariate) for covariate in batch_covariates]
    present, confounded = zip(*map(_compute_presence, tables), strict=True)
    return {"n_batches": present[0].sum(axis=1), "confounded": np.any(confounded, axis=0)}


def build_replication_table(
    points: SampledPoints,
    codes: Codes,
    labels: pd.Index,
    grades: BoundaryGrades | None,
    covariates: Sequence[Covariate],
) -> pd.DataFrame:
    """Return one row of replication statistics per cluster and design covariate."""
    rows = []
    if grades is not None:
        for covariate in covariates:
            if covariate.kind in DESIGN_KINDS:
                rows += _build_replication_rows(points, codes, labels, grades, covariate)
    return pd.DataFrame(rows, columns=list(REPLICATION_DTYPES)).astype(REPLICATION_DTYPES)


def _build_replication_rows(
    points: SampledPoints,
    codes: Codes,
    labels: pd.Index,
    grades: BoundaryGrades,
    covariate: Covariate,
) -> list[dict[str, object]]:
    batches, levels = covariate.encoded
    counts = _count_by_level(codes, covariate)
    present, confounded = _compute_presence(counts)
    members = points.get_cluster_members(combine_codes(codes, batches, len(levels)))
    empty_rows = np.zeros(0, dtype=np.intp)
    members += [empty_rows] * (counts.size - len(members))
    model = _BatchCentroids(
        points.X, [rows[:MIN_SAMPLED_PER_CLUSTER] for rows in members], counts, present
    )
    rows = []
    for cluster, label in enumerate(labels.astype(str)):
        grade, weakest = grades.get_weakest_boundary(cluster)
        # Any cut through a continuum separates its sides in every batch, so the grade is a gate.
        is_supported = grade >= GRADIENT
        others = [c for c in np.argsort(grades.distance[cluster], kind="stable") if c != cluster]
        aurocs = model.compute_held_out_aurocs(cluster, others)
        neighbor, holds = model.evaluate_boundary(
            cluster, others if weakest is None else [weakest, *others]
        )
        if grade == UNTESTED:  # an untested boundary fails in no batch
            neighbor, holds = None, []
        rows.append(
            {
                "cluster": label,
                "covariate": covariate.kind,
                "column": covariate.name,
                "n_levels": len(levels),
                "n_present": present[cluster].sum(),
                "n_found": np.count_nonzero(aurocs >= MIN_AUROC) if is_supported else 0,
                "n_held": sum(holds) if is_supported else 0,
                "n_testable": len(holds),
                "neighbor": None if neighbor is None else str(labels[neighbor]),
                "auroc": pd.Series(aurocs).mean(),
                "main_level": str(levels[counts[cluster].argmax()]),
                "main_share": counts[cluster].max() / max(counts[cluster].sum(), 1),
                "confounded": confounded[cluster] and covariate.kind in BATCH_KINDS,
            }
        )
    return rows


def _count_by_level(codes: Codes, covariate: Covariate) -> NDArray:
    batches, levels = covariate.encoded
    counts = compute_contingency_table(codes, batches)
    padding = np.subtract((int(codes.max()) + 1, max(len(levels), 1)), counts.shape)
    return np.pad(counts, [(0, padding[0]), (0, padding[1])])


class _BatchCentroids:
    """The centroid of each cluster in each batch, for leave-one-batch-out tests."""

    def __init__(
        self,
        X: NDArray,
        sampled_rows: list[MemberIndices],
        counts: NDArray,
        present: NDArray[np.bool_],
    ) -> None:
        self.X, self.present, self.n_levels = X, present, counts.shape[1]
        self.sampled_rows = sampled_rows
        self.sizes = np.reshape([len(rows) for rows in sampled_rows], counts.shape)
        sums = np.reshape(
            [X[rows].sum(axis=0, dtype=float) for rows in sampled_rows], (*counts.shape, -1)
        )
        self.means = sums / np.maximum(self.sizes, 1)[:, :, None]

    def compute_held_out_aurocs(self, cluster: int, others: list[int]) -> NDArray:
        """Leave out each batch that contains `cluster`, as in MetaNeighbor (Crow et al. 2018).

        Return the minimum AUROC against the first of `others` that occur in the held-out batch and
        in another one. Batches without such a neighbour are omitted.
        """
        recurs = self.present.sum(axis=1) > 1
        aurocs = []
        for batch in np.flatnonzero(self.present[cluster] & recurs[cluster]).tolist():
            neighbors = [c for c in others if recurs[c] and self.present[c, batch]]
            if neighbors:
                projections = [
                    self._project_pair(neighbor, cluster, batch)
                    for neighbor in neighbors[:N_NEIGHBOR_CLUSTERS]
                ]
                aurocs.append(min(map(_compute_auroc, projections)))
        return np.array(aurocs)

    def evaluate_boundary(self, cluster: int, others: list[int]) -> tuple[int | None, list[bool]]:
        """Test the boundary with the first of `others` that is testable in two or more batches.

        Return that neighbour, and whether the boundary holds in each of those batches.
        """
        is_testable = self.sizes >= MIN_SIDE_SIZE
        for neighbor in others:
            batches = np.flatnonzero(is_testable[cluster] & is_testable[neighbor]).tolist()
            if len(batches) > 1:
                projections = [self._project_pair(neighbor, cluster, batch) for batch in batches]
                typical = np.median([projection.separation for projection in projections])
                return neighbor, [
                    _compute_auroc(projection) >= MIN_AUROC
                    and projection.separation >= MIN_SEPARATION_RATIO * typical
                    for projection in projections
                ]
        return None, []

    def _project_pair(self, first: int, second: int, batch: int) -> DiscriminantProjection:
        """Project two clusters of `batch` onto their mean difference within the other batches.

        If no other batch has both, the difference is that of their pooled centroids.
        """
        pair = [first, second]
        sizes = self.sizes[pair] * (np.arange(self.n_levels) != batch)
        inverse_variances = sizes.prod(axis=0) / np.maximum(sizes.sum(axis=0), 1)
        if inverse_variances.any():
            sizes = np.array([inverse_variances] * 2)
        centroids = np.einsum("cb,cbf->cf", sizes / sizes.sum(axis=1)[:, None], self.means[pair])
        direction = centroids[1] - centroids[0]
        low, high = (self.X[self.sampled_rows[c * self.n_levels + batch]] for c in pair)
        return DiscriminantProjection(low @ direction, high @ direction)


def _compute_auroc(projection: DiscriminantProjection) -> float:
    return compute_auc(projection.second_scores, projection.first_scores)
