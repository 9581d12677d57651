"""Score embeddings by batch mixing and by conservation of within-batch structure.

Each batch is clustered separately, before any correction. This needs no cell-type labels, and
cannot contain a batch effect. The uncorrected embedding conserves all of that structure, and scores
at least 0.5.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.cluster import leiden
from biocv.core import (
    Codes,
    InputError,
    Space,
    build_neighbor_graph,
    compute_centroids,
    compute_cluster_sizes,
    compute_squared_distances,
    find_nearest_neighbors,
    format_name_list,
    sample_rows,
)
from biocv.metrics import compute_silhouettes

N_NEIGHBORS = 14
RESOLUTION = 0.5
MIN_BATCH_SIZE = 20  # observations
MAX_SAMPLE_SIZE, MIN_SAMPLED_PER_BATCH = 12_000, 100  # observations in total, and per batch


@dataclass(frozen=True, eq=False)
class WithinBatchClusters:
    """Row indices of each batch, within-batch cluster codes, and cross-batch cluster matches."""

    batches: Codes
    members: list[NDArray[np.intp]]
    codes: Codes
    is_match: NDArray[np.bool_]

    @classmethod
    def from_batches(
        cls, uncorrected: Space, batches: Codes, seed: int, n_jobs: int | None
    ) -> WithinBatchClusters:
        """Cluster each batch, and pair every cluster with its nearest in each other batch."""
        members = [np.flatnonzero(batches == batch) for batch in range(batches.max() + 1)]
        codes = np.full(len(batches), -1, dtype=np.int32)
        for rows in members:
            graph = build_neighbor_graph(uncorrected.take(rows), N_NEIGHBORS + 1, n_jobs)
            codes[rows] = codes.max() + 1 + leiden(graph, resolution=RESOLUTION, rng=seed)
        centers = compute_centroids(uncorrected, codes)
        squared_distances = compute_squared_distances(centers, centers)
        is_match = np.zeros(squared_distances.shape, dtype=bool)
        for rows in members:
            batch_clusters = np.unique(codes[rows])
            is_match[
                np.arange(len(is_match)),
                batch_clusters[squared_distances[:, batch_clusters].argmin(axis=1)],
            ] = True
        return cls(batches, members, codes, is_match | is_match.T)

    def compute_mixing(self, space: Space, n_jobs: int | None) -> NDArray:
        """Return each observation's fraction of neighbours in matched clusters of other batches.

        It is divided by the probability that two random observations differ in batch.
        """
        neighbors = find_nearest_neighbors(space, N_NEIGHBORS, n_jobs)[0]
        in_other_batch = self.batches[neighbors] != self.batches[:, None]
        expected_fraction = (
            1 - ((compute_cluster_sizes(self.batches) / len(self.batches)) ** 2).sum()
        )
        is_match = self.is_match[self.codes[:, None], self.codes[neighbors]]
        return (in_other_batch & is_match).mean(axis=1) / expected_fraction

    def compute_separation(self, space: Space, n_jobs: int | None) -> NDArray:
        """Sum the chance-corrected neighbour purity, and the silhouette widths, over batches."""
        totals = np.zeros(2)
        for rows in self.members:
            codes, batch = self.codes[rows] - self.codes[rows].min(), space.take(rows)
            if codes.max() > 0:
                purity = (
                    codes[find_nearest_neighbors(batch, N_NEIGHBORS, n_jobs)[0]] == codes[:, None]
                ).mean()
                purity -= ((compute_cluster_sizes(codes) / len(rows)) ** 2).sum()
                groups = [pd.RangeIndex(codes.max() + 1)]
                widths = compute_silhouettes(batch, codes[None], groups, n_jobs=n_jobs)[0].width
                totals += purity * len(rows), np.nansum(widths)
        return totals


def sample_batches(
    codes: Codes, batches: pd.Index, key: str, seed: int
) -> tuple[NDArray[np.intp], list[str]]:
    """Subsample each batch of at least `MIN_BATCH_SIZE` cells. Return row indices and notes."""
    sizes = compute_cluster_sizes(codes)
    is_large = sizes >= MIN_BATCH_SIZE
    if is_large.sum() < 2:
        raise InputError(
            f"`batch={key!r}` has {is_large.sum()} level(s) with at least {MIN_BATCH_SIZE} cells; "
            "expected at least two batches of that size."
        )
    sampled_rows = []
    for code in np.flatnonzero(is_large):
        sample_size = max(round(MAX_SAMPLE_SIZE * sizes[code] / sizes.sum()), MIN_SAMPLED_PER_BATCH)
        sampled_rows.append(
            np.flatnonzero(codes == code)[sample_rows(sizes[code], sample_size, seed)]
        )
    rows, notes = np.sort(np.concatenate(sampled_rows)), []
    if not is_large.all():
        notes.append(
            f"Batches of under {MIN_BATCH_SIZE} cells were left out: "
            f"{format_name_list(batches[~is_large])}."
        )
    if len(rows) < sizes[is_large].sum():
        notes.append(
            f"The scores are those of a sample of {len(rows):,} cells; mixing_se has its error."
        )
    return rows, notes


def score_embeddings(
    spaces: Mapping[str, Space], uncorrected: Space, batches: Codes, seed: int, n_jobs: int | None
) -> pd.DataFrame:
    """Return each embedding's `mixing`, `structure` and `score` in [0, 1], by descending score."""
    clusters = WithinBatchClusters.from_batches(uncorrected, batches, seed, n_jobs)
    baseline, rows = clusters.compute_separation(uncorrected, n_jobs), {}
    for name, space in spaces.items():
        mixing_scores = clusters.compute_mixing(space, n_jobs)
        conserved = np.divide(
            clusters.compute_separation(space, n_jobs), baseline, out=np.ones(2), where=baseline > 0
        )
        mixing, structure = min(mixing_scores.mean(), 1), conserved.clip(0, 1).mean()
        rows[name] = {
            "score": structure**2 * (1 + mixing) / 2,
            "mixing": mixing,
            "structure": structure,
            "mixing_se": mixing_scores.std() / np.sqrt(len(mixing_scores)),
            "n_features": space.n_features,
        }
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("embedding")
    return table.sort_values("score", ascending=False, kind="stable")
