"""Give each cluster and each node of the hierarchy its cause, evidence and advice."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import (
    Codes,
    ExpressionMatrix,
    Partitions,
    compact_codes,
    compute_contingency_table,
    limit_blas_threads,
)
from biocv.diagnostics import (
    TECHNICAL_CAUSES,
    CauseFinder,
    Covariate,
    Diagnosis,
    diagnose_repeated_measures,
    make_diagnosis,
    select_diagnosis,
)
from biocv.hierarchy import Hierarchy
from biocv.selection._assessment import get_candidate_clusters

# Receives the rows of a cluster or node. The cause with the highest precedence is reported.
type RowDiagnoser = Callable[[NDArray[np.intp]], Diagnosis | None]

DEFAULT_DIAGNOSES = {
    diagnosis.cause: diagnosis
    for diagnosis in (
        Diagnosis(
            "unsupported",
            "Its difference from its nearest cluster does not reproduce in held-out data.",
            "Merge it with that cluster.",
        ),
        Diagnosis(
            "untested",
            "Its boundary or its stability could not be tested.",
            "Claim no type from it without more data.",
        ),
        Diagnosis(
            "unstable",
            "It is unstable when subsamples are clustered.",
            "Keep it only if its markers are known biology.",
        ),
        make_diagnosis("batch", "It comes almost wholly from one batch or donor."),
    )
}


@dataclass(frozen=True, eq=False)
class DiagnosticData:
    """The data in which causes are found.

    Attributes
    ----------
    expression
        Counts, or else log values, with a row per observation and gene symbols if there are any.
    noun
        What the observations are. Only `"cells"` can be doublets or debris.
    covariates, diagnosers
        The design and QC columns, and further tests of a set of rows.
    replicate_groups
        For bulk samples, a code that the repeated measures of one subject share.
    """

    expression: ExpressionMatrix | None = None
    noun: str = "objects"
    covariates: Sequence[Covariate] = ()
    diagnosers: Sequence[RowDiagnoser] = ()
    replicate_groups: Codes | None = None


class ClusteringDiagnoser:
    """Diagnoses the clusters of one clustering, and any union of the leaves that refine it."""

    def __init__(
        self, data: DiagnosticData, codes: Codes, labels: pd.Index, leaf_codes: Codes
    ) -> None:
        self.data, self.leaf_codes = data, compact_codes(leaf_codes)[0]
        masks = compute_contingency_table(codes, self.leaf_codes) > 0
        self.cluster_masks = dict(zip(labels.astype(str), masks, strict=False))
        self.finder = CauseFinder.from_leaves(
            self.leaf_codes,
            {f"cluster {label}": mask for label, mask in self.cluster_masks.items()},
            data.expression,
            data.covariates,
            are_cells=data.noun == "cells",
        )

    def diagnose_clusters(self, clusters: pd.DataFrame) -> dict[str, Diagnosis]:
        """Diagnose each row of `clusters` against its nearest cluster, by label."""
        diagnoses = {
            label: self._diagnose(
                self.cluster_masks[label], self.cluster_masks.get(neighbor), f"cluster {neighbor}"
            )
            for label, neighbor in clusters["weakest_with"].items()
            if label in self.cluster_masks
        }
        if self.data.replicate_groups is not None:
            for label in clusters.index[clusters["supported"].eq(False)]:
                is_member = self.cluster_masks[label][self.leaf_codes] & (self.leaf_codes >= 0)
                repeats = diagnose_repeated_measures(self.data.replicate_groups[is_member])
                diagnoses[label] = select_diagnosis(diagnoses[label], repeats)
        return {label: found for label, found in diagnoses.items() if found}

    def diagnose_nodes(
        self, hierarchy: Hierarchy, cluster_diagnoses: dict[str, Diagnosis]
    ) -> dict[str, Diagnosis]:
        """Diagnose each node against its sibling.

        A technical cause passes to the parts, except to a type that was clustered with a mixture.
        """
        n_leaves, diagnoses = self.leaf_codes.max() + 1, dict(cluster_diagnoses)
        masks = {
            node: np.bincount(self.leaf_codes[rows], minlength=n_leaves) > 0
            for node, rows in hierarchy.members.items()
        }
        nodes = hierarchy.table.dropna(subset="parent")  # parents precede their children
        names = {
            node: _format_node_name(node, cluster)
            for node, cluster in hierarchy.table["cluster"].items()
        }
        for node, parent, sibling, cluster in nodes[["parent", "sibling", "cluster"]].itertuples():
            if node == cluster:
                continue
            found = self._diagnose(masks[node], masks[sibling], names[sibling])
            outer = diagnoses.get(parent) if pd.notna(cluster) else None
            if (
                outer
                and outer.cause in TECHNICAL_CAUSES
                and (
                    outer.cause not in ("doublets", "ambient")
                    or not self.finder.has_markers(masks[node])
                )
            ):
                evidence = f"It is part of {names[parent]}, which has this cause."
                found = select_diagnosis(found, outer._replace(evidence=evidence))
            if found:
                diagnoses[node] = found
        return diagnoses

    def _diagnose(
        self, leaves: NDArray[np.bool_], neighbor: NDArray[np.bool_] | None, neighbor_name: str
    ) -> Diagnosis | None:
        diagnoses = [self.finder.diagnose(leaves, neighbor, neighbor_name)]
        if self.data.diagnosers:
            rows = np.flatnonzero(leaves[self.leaf_codes] & (self.leaf_codes >= 0))
            diagnoses += [diagnose_rows(rows) for diagnose_rows in self.data.diagnosers]
        return select_diagnosis(*diagnoses)


def _format_node_name(node: Hashable, cluster: str | None) -> str:
    """Name a node of the hierarchy in a sentence. A node above the clusters has no `cluster`."""
    if pd.isna(cluster):
        return str(node)
    return f"cluster {node}" if node == cluster else f"subcluster {node}"


def add_causes(
    data: DiagnosticData,
    clusters: pd.DataFrame,
    partitions: Partitions,
    keys: Sequence[str],
    best: str,
    hierarchy: Hierarchy,
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Diagnose the clusters of `best` and of `keys`, and the nodes of `best`'s `hierarchy`.

    Return the tables of all `clusters` and of the nodes, and notes on what was not checked.
    """
    diagnoses: dict[tuple[str, str], Diagnosis] = {}
    node_diagnoses, notes = {}, []
    for name, codes, labels in zip(
        partitions.names, partitions.codes, partitions.groups, strict=True
    ):
        rows = get_candidate_clusters(clusters, name)
        if name not in (best, *keys) or rows["grade"].isna().all():
            continue
        leaf_codes = hierarchy.leaves.codes.astype(np.int32) if name == best else codes
        with limit_blas_threads():
            diagnoser = ClusteringDiagnoser(data, codes, labels, leaf_codes)
            found = diagnoser.diagnose_clusters(rows)
            if name == best:
                node_diagnoses = diagnoser.diagnose_nodes(hierarchy, found)
        diagnoses |= {(name, label): diagnosis for label, diagnosis in found.items()}
        if data.noun in ("cells", "samples"):
            notes = diagnoser.finder.list_unchecked()
    row_keys = zip(clusters["candidate"], clusters["cluster"], strict=True)
    return (
        _apply_diagnoses(clusters, [diagnoses.get(key) for key in row_keys]),
        _apply_diagnoses(hierarchy.table, list(map(node_diagnoses.get, hierarchy.table.index))),
        notes,
    )


def _apply_diagnoses(table: pd.DataFrame, diagnoses: Sequence[Diagnosis | None]) -> pd.DataFrame:
    """Write a diagnosis into each row. It replaces the row's cause, but never restores trust."""
    rows = [
        found or DEFAULT_DIAGNOSES.get(cause, (None, None, None))
        for found, cause in zip(diagnoses, table["cause"], strict=True)
    ]
    columns = pd.DataFrame(rows, table.index, list(Diagnosis._fields), dtype="str")
    is_rejected = columns["cause"].isin([*TECHNICAL_CAUSES, "unsupported"])
    return table.assign(trusted=table["trusted"].mask(is_rejected, False), **columns)
