"""Summary statistics and plot data of a consensus clustering."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import (
    InputError,
    Partitions,
    compact_codes,
    compute_cluster_sizes,
    compute_contingency_table,
    divide_or_nan,
)
from biocv.ensemble._coassociation import coassociation, consensus_cdf
from biocv.ensemble._consensus import Consensus, check_consensus_options, consensus
from biocv.ensemble._label_patterns import as_ensemble
from biocv.metrics import ContingencyTable

MATRIX_SAMPLE_SIZE = 400


@dataclass(frozen=True)
class ConsensusOptions:
    """The options of `consensus`, validated before the ensemble is generated."""

    method: str
    n_clusters: int | None
    similarity: str
    reference: str | int | None
    threshold: float | None
    n_landmarks: int

    def __post_init__(self) -> None:
        if np.iterable(self.n_clusters):
            raise InputError(
                f"`n_clusters` is {self.n_clusters!r}; expected one number, the cluster count of "
                "the consensus. Pass a range as `k`."
            )
        check_consensus_options(**vars(self))


class ConsensusSummary(NamedTuple):
    """A consensus, the fields of a `ConsensusResult` that describe it, and notes."""

    consensus: Consensus
    fields: dict[str, Any]
    notes: list[str]


def summarise_consensus(
    partitions: Partitions, options: ConsensusOptions, seed: int
) -> ConsensusSummary:
    """Compute the consensus of `partitions`, and each partition's and cluster's agreement."""
    ensemble = as_ensemble(partitions)
    result = consensus(ensemble, **vars(options), rng=seed)
    distribution = consensus_cdf(ensemble, rng=seed)
    notes = list(result.notes)
    if distribution.error:
        notes.append(
            f"The CDF and PAC are within {distribution.error:.2g}: {distribution.n_pairs:,} pairs "
            "drawn."
        )
    matrix_rows = _sample_matrix_rows(result)
    sampled_partitions = replace(partitions, codes=partitions.codes[:, matrix_rows], objects=None)
    fields = {
        "labels": result.labels,
        "confidence": result.confidence,
        "tied": result.tied,
        "cdf": distribution.cdf,
        "pac": distribution.pac,
        "ambiguous": list(distribution.ambiguous),
        "matrix": coassociation(sampled_partitions).astype(np.float32),
        "matrix_rows": matrix_rows,
    }
    return ConsensusSummary(result, fields | _build_tables(result, partitions), notes)


def _sample_matrix_rows(result: Consensus) -> NDArray[np.intp]:
    """Select rows at evenly spaced confidence quantiles of each cluster, the unassigned last."""
    n = len(result.labels)
    groups = np.where(result.labels < 0, result.labels.max() + 1, result.labels)
    order, sizes = np.lexsort((-result.confidence, groups)), compute_cluster_sizes(groups)
    counts = np.minimum(sizes, np.ceil(sizes * MATRIX_SAMPLE_SIZE / n).astype(int))
    indices = [
        start + (2 * np.arange(count) + 1) * size // (2 * count)
        for start, size, count in zip(np.cumsum(sizes) - sizes, sizes, counts, strict=True)
    ]
    return order[np.concatenate(indices)]


def _build_tables(result: Consensus, partitions: Partitions) -> dict[str, pd.DataFrame]:
    """Return the per-cluster and per-partition summary tables."""
    labels, cluster_codes = compact_codes(result.labels)
    sizes, rows = compute_cluster_sizes(labels), []
    matches, trials = np.zeros(len(cluster_codes)), np.zeros(len(cluster_codes))
    for codes, groups in zip(partitions.codes, partitions.groups, strict=True):
        table = compute_contingency_table(codes, labels)
        matches += (table * (table - 1)).sum(axis=0)
        trials += table.sum(axis=0) * (table.sum(axis=0) - 1)
        adjusted_rand = (
            ContingencyTable.from_dense(table).compute_adjusted_rand() if table.any() else np.nan
        )
        rows.append((len(groups), np.mean(codes >= 0), adjusted_rand))
    assigned = labels >= 0
    clusters = {
        "size": sizes,
        "confidence": np.bincount(labels[assigned], result.confidence[assigned]) / sizes,
        "consensus": divide_or_nan(matches, trials),
    }
    columns = ["n_clusters", "coverage", "adjusted_rand"]
    return {
        "clusters": pd.DataFrame(clusters, pd.Index(cluster_codes.astype(str), name="cluster")),
        "partitions": pd.DataFrame(rows, partitions.names.rename("partition"), columns),
    }
