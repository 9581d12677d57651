"""Stability of a partition, of each cluster and of each observation under resampling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.cluster import as_clustering_method, as_observations
from biocv.core import (
    Clusterer,
    ClustererOptions,
    Clustering,
    Codes,
    Matrix,
    MatrixOrSpace,
    Partitions,
    Seed,
    as_seed,
    compute_cluster_sizes,
    compute_contingency_table,
    compute_jaccard_index,
    divide_or_nan,
    remap_codes,
    take_with_fill,
)
from biocv.metrics import ContingencyTable, is_scorable, prepare_index_inputs
from biocv.stability._resampling import Perturbation, Resample, cluster_resamples

MIN_STABLE_JACCARD, MAX_DISSOLVED_JACCARD = 0.75, 0.5  # mean Jaccard recovery (Hennig 2007)
MAX_CONFUSION_CLUSTERS = 1000  # with more clusters, no confusion matrix is computed


@dataclass(frozen=True, eq=False)
class Stability:
    """Comparison of one partition with the clusterings of its resamples.

    Attributes
    ----------
    agreement
        Adjusted Rand index of each resample with the partition, on the resampled observations.
    recovery
        Resamples x clusters: the Jaccard index with the resample's most similar cluster, as in
        `fpc::clusterboot`. NaN if the resample contains no member.
    objects
        For each observation, the mean Jaccard index of its cluster and its cluster in a resample.
    confusion
        Clusters x clusters: how often a member of each is assigned to the same cluster in a
        resample. It has no columns for more than 1,000 clusters.
    sizes, groups
        The clusters' sizes and labels.
    setting
        Index of the parameter setting whose resamples agree best with the partition.
    """

    agreement: NDArray
    recovery: NDArray
    objects: NDArray
    confusion: NDArray
    sizes: NDArray
    groups: pd.Index
    setting: int

    @property
    def score(self) -> float:
        """The mean adjusted Rand index."""
        return float(pd.Series(self.agreement).mean())

    @property
    def mean_recovery(self) -> NDArray:
        """Each cluster's mean recovery; NaN if no resample contains a member."""
        counts = np.count_nonzero(~np.isnan(self.recovery), axis=0)
        return divide_or_nan(np.nansum(self.recovery, axis=0), counts)

    @property
    def clusters(self) -> pd.DataFrame:
        """A row per cluster, with its mean `recovery`, `status` and `confused_with` cluster."""
        recovery = self.mean_recovery
        status = np.select(
            [np.isnan(recovery), recovery >= MIN_STABLE_JACCARD, recovery > MAX_DISSOLVED_JACCARD],
            ["unknown", "stable", "doubtful"],
            "dissolved",
        )
        # The padding column means no partner. Above `MAX_CONFUSION_CLUSTERS` it is the only column.
        off_diagonal = np.pad(np.nan_to_num(self.confusion), ((0, 0), (0, 1)))
        np.fill_diagonal(off_diagonal, 0)
        partners = np.array([*self.groups, None], dtype=object)[off_diagonal.argmax(axis=1)]
        partners[off_diagonal.max(axis=1) <= 0] = None
        columns = {
            "size": self.sizes,
            "recovery": recovery,
            "status": status,
            "confused_with": partners,
            "confusion": off_diagonal.max(axis=1),
        }
        return pd.DataFrame(columns, index=self.groups.rename("cluster"))

    def __repr__(self) -> str:
        return f"Stability(ARI {self.score:.3f}, {len(self.agreement)} resamples)\n{self.clusters}"


def stability(
    X: MatrixOrSpace,
    labels: Clustering,
    *,
    method: Clusterer = "kmeans",
    resolution: float | None = None,
    options: ClustererOptions | None = None,
    metric: str = "euclidean",
    graph: Matrix | None = None,
    scheme: str = "subsample",
    n_replicates: int = 20,
    fraction: float = 0.8,
    noise: float = 0.25,
    rebuild_graph: bool = False,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Stability:
    """Cluster perturbed copies of an array, and compare them with `labels` (Hennig 2007).

    `method` is run with the number of clusters in `labels`, or at `resolution`. The other
    parameters are those of :func:`biocv.tl.stability`.

    Returns
    -------
    Stability
        The mean adjusted Rand index with the resamples as `score`, and a row per cluster in
        `clusters`, with its mean Jaccard `recovery` and its `status`.

    Examples
    --------
    >>> X = np.repeat([0, 10], 10) + np.linspace(0, 1, 20)
    >>> stability(X, X > 5).clusters["status"].tolist()
    ['stable', 'stable']
    """
    observations = as_observations(X, metric, graph)
    data = prepare_index_inputs(
        X if isinstance(X, pd.DataFrame) else observations.space, labels, metric
    )
    data.require_clusters("Stability")
    k = len(data.groups[0]) if resolution is None else None
    clusterer = as_clustering_method(method, n_clusters=k, resolutions=resolution, options=options)
    perturbation = Perturbation(
        scheme, n_replicates, fraction, noise, rebuild_graph
    ).resolve_graph_rebuild(observations)
    resamples = cluster_resamples(
        observations,
        [clusterer.resolve_defaults(observations)],
        perturbation,
        as_seed(rng),
        n_jobs,
        data.codes[0] >= 0,
    )
    return compare_with_resamples(data.codes[0], data.groups[0], resamples, TargetSettings([0]))


@dataclass(frozen=True)
class TargetSettings:
    """Indices of the parameter settings whose resamples a partition is compared with.

    If `is_exact`, the single setting produced the partition. Otherwise each cluster is compared at
    the setting that recovers it best, and may also be matched by a union of clusters at
    `base_setting`, which defaults to the setting that agrees best with the partition.
    """

    settings: Sequence[int]
    is_exact: bool = True
    base_setting: int | None = None


@dataclass(frozen=True, eq=False)
class _Overlap:
    """Contingency table of a partition and a resample, with each nonzero cell's Jaccard index."""

    reference_codes: Codes
    resample_codes: Codes
    table: ContingencyTable
    jaccard: NDArray

    @classmethod
    def from_codes(cls, reference_codes: Codes, resample_codes: Codes) -> _Overlap:
        table = ContingencyTable.from_codes(reference_codes, resample_codes)
        row_sizes, column_sizes = (
            np.bincount(side, table.counts)[side] for side in (table.rows, table.columns)
        )
        return cls(
            reference_codes,
            resample_codes,
            table,
            compute_jaccard_index(table.counts, row_sizes, column_sizes),
        )

    def compute_recovery(self, k: int) -> NDArray:
        """Return the best Jaccard index of each of `k` reference clusters; NaN if not sampled."""
        best = np.full(k, np.nan)
        np.fmax.at(best, self.table.rows, self.jaccard)
        return best

    def compute_agreement(self) -> float:
        return self.table.compute_adjusted_rand() if self.table.n > 1 else np.nan

    def get_observation_jaccard(self, mask: NDArray[np.bool_]) -> NDArray:
        """Return the Jaccard index of the two clusters of each observation in `mask`."""
        width = np.int64(self.resample_codes.max()) + 1
        cells = self.table.rows * width + self.table.columns
        return self.jaccard[
            np.searchsorted(cells, self.reference_codes[mask] * width + self.resample_codes[mask])
        ]

    def merge_by_reference(self) -> _Overlap:
        """Merge the resample's clusters whose largest overlap is the same reference cluster."""
        best_reference = np.full(int(self.resample_codes.max()) + 1, -1)
        ascending_order = np.argsort(
            self.table.counts, kind="stable"
        )  # the largest is written last
        best_reference[self.table.columns[ascending_order]] = self.table.rows[ascending_order]
        return _Overlap.from_codes(
            self.reference_codes, remap_codes(self.resample_codes, best_reference)
        )


def compare_with_resamples(
    codes: Codes,
    groups: pd.Index,
    resamples: Sequence[Resample],
    target: TargetSettings,
    *,
    may_split: NDArray[np.bool_] | None = None,
    per_observation: bool = True,
) -> Stability:
    """Compare the partition `codes` with the clusterings of `resamples`.

    A cluster marked in `may_split` is not penalized if a resample splits it without mixing it with
    other clusters.
    """
    k, sizes = len(groups), compute_cluster_sizes(codes)
    observation_stability = np.full(len(codes) if per_observation else 0, np.nan)
    if not (resamples and is_scorable(codes)):
        return Stability(
            agreement=np.full(len(resamples), np.nan),
            recovery=np.full((len(resamples), k), np.nan),
            objects=observation_stability,
            confusion=_compute_confusion([], k),
            sizes=sizes,
            groups=groups,
            setting=target.settings[0] if resamples else 0,
        )

    # Settings x resamples, plus a last row of merged clusters if any cluster may use it.
    reference_codes = [codes[resample.rows] for resample in resamples]
    overlaps = [
        [
            _Overlap.from_codes(reference, resample.codes[setting])
            for reference, resample in zip(reference_codes, resamples, strict=True)
        ]
        for setting in target.settings
    ]
    best_setting = int(_select_best_setting(_compute_agreements(overlaps)))
    is_mergeable = np.full(k, not target.is_exact)
    if may_split is not None:
        is_mergeable |= may_split
    if is_mergeable.any():
        base = (
            best_setting
            if target.base_setting is None
            else target.settings.index(target.base_setting)
        )
        overlaps.append([overlap.merge_by_reference() for overlap in overlaps[base]])

    agreements = _compute_agreements(overlaps)
    recoveries = np.array([[overlap.compute_recovery(k) for overlap in row] for row in overlaps])
    overall_row = 0 if target.is_exact else int(_select_best_setting(agreements))
    cluster_rows = np.where(is_mergeable, _select_best_setting(recoveries), 0)
    if per_observation:
        observation_stability = _compute_observation_stability(
            len(codes), resamples, overlaps, cluster_rows
        )
    return Stability(
        agreement=agreements[overall_row],
        recovery=recoveries[cluster_rows, :, np.arange(k)].T,
        objects=observation_stability,
        confusion=_compute_confusion(overlaps[overall_row], k),
        sizes=sizes,
        groups=groups,
        setting=target.settings[best_setting],
    )


def _compute_agreements(overlaps: list[list[_Overlap]]) -> NDArray:
    return np.array([[overlap.compute_agreement() for overlap in row] for row in overlaps])


def _select_best_setting(values: NDArray) -> NDArray[np.intp]:
    """Return the index of the setting with the highest mean over resamples. NaN ranks lowest."""
    return np.ma.masked_invalid(values).mean(axis=1).filled(-1).argmax(axis=0)


def _compute_observation_stability(
    n: int,
    resamples: Sequence[Resample],
    overlaps: list[list[_Overlap]],
    cluster_rows: NDArray[np.intp],
) -> NDArray:
    """Average each observation's Jaccard index over resamples, at its cluster's setting."""
    totals, counts = np.zeros((2, n))
    for row in np.unique(cluster_rows).tolist():
        for resample, overlap in zip(resamples, overlaps[row], strict=True):
            mask = take_with_fill(cluster_rows == row, overlap.reference_codes, False) & (
                overlap.resample_codes >= 0
            )
            totals[resample.rows[mask]] += overlap.get_observation_jaccard(mask)
            counts[resample.rows[mask]] += 1
    return divide_or_nan(totals, counts)


def _compute_confusion(overlaps: Sequence[_Overlap], k: int) -> NDArray:
    if k > MAX_CONFUSION_CLUSTERS:
        return np.empty((k, 0))
    coclustered_pairs, total_pairs = np.zeros((2, k, k))
    for table in (overlap.table for overlap in overlaps):
        counts = np.zeros((k, table.columns.max(initial=0) + 1))
        counts[table.rows, table.columns] = table.counts
        coclustered_pairs += counts @ counts.T
        total_pairs += np.outer(counts.sum(axis=1), counts.sum(axis=1))
    return divide_or_nan(coclustered_pairs, total_pairs)


def build_stability_tables(
    partitions: Partitions, stabilities: Sequence[Stability]
) -> dict[str, pd.DataFrame]:
    """Build the tables of a `StabilityResult` from the stability of each partition."""
    rows, clusters, resamples, recovery = [], [], [], []
    for name, stability in zip(partitions.names, stabilities, strict=True):
        labels, agreement = stability.groups.astype(str), stability.agreement
        cluster_table = stability.clusters.reset_index(drop=True)
        cluster_table["confused_with"] = cluster_table["confused_with"].map(str, na_action="ignore")
        clusters.append(pd.DataFrame({"candidate": name, "cluster": labels}).join(cluster_table))
        n_stable = (cluster_table["status"] == "stable").sum()
        rows.append((stability.score, pd.Series(agreement).std(), n_stable))
        resample_indices = range(len(agreement))
        resamples.append(
            pd.DataFrame(
                {"candidate": name, "replicate": resample_indices, "adjusted_rand": agreement}
            )
        )
        columns = {
            "candidate": name,
            "replicate": np.repeat(resample_indices, len(labels)),
            "cluster": np.tile(labels, len(resample_indices)),
            "jaccard": stability.recovery.ravel(),
        }
        recovery.append(pd.DataFrame(columns))
    index = partitions.names.rename("candidate")
    return {
        "table": pd.DataFrame(rows, index=index, columns=["stability", "stability_sd", "n_stable"]),
        "clusters": pd.concat(clusters, ignore_index=True),
        "replicates": pd.concat(resamples, ignore_index=True),
        "recovery": pd.concat(recovery, ignore_index=True),
    }


def compute_union_recovery(
    codes: Codes, unions: NDArray[np.bool_], resamples: Sequence[Resample]
) -> NDArray:
    """Return the Jaccard recovery of unions of clusters, as resamples x unions.

    `unions` is a unions x clusters mask. Each is matched with all the clusters of a resample that
    lie mostly within it, at the setting that recovers it best.
    """
    recoveries = np.empty((len(resamples[0].codes), len(resamples), len(unions)))
    for j, resample in enumerate(resamples):
        resampled_codes = codes[resample.rows]
        for setting, resample_codes in enumerate(resample.codes):
            table = compute_contingency_table(resampled_codes, resample_codes)
            overlaps, sizes = unions[:, : len(table)] @ table, table.sum(axis=0)
            is_matched = 2 * overlaps > sizes
            union_sizes = overlaps.sum(axis=1)
            jaccard = compute_jaccard_index(
                (overlaps * is_matched).sum(axis=1), union_sizes, is_matched @ sizes
            )
            recoveries[setting, j] = np.where(union_sizes > 0, jaccard, np.nan)
    return recoveries[_select_best_setting(recoveries), :, np.arange(len(unions))].T
