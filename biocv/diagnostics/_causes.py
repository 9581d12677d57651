"""Diagnose clusters, or the nodes of a hierarchy, from their counts and QC columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from biocv.core import Codes, ExpressionMatrix, compute_contingency_table
from biocv.diagnostics._count_causes import (
    MAX_DEBRIS_CELL_EQUIVALENTS,
    CountComparison,
    Sources,
)
from biocv.diagnostics._covariates import DESIGN_KINDS, MIN_FLAG_AUC, Covariate, is_confounded
from biocv.diagnostics._diagnosis import (
    ARTEFACT_CAUSES,
    Diagnosis,
    make_diagnosis,
    select_diagnosis,
)
from biocv.diagnostics._expression_programs import find_expression_program
from biocv.diagnostics._pooled_expression import (
    LeafMask,
    PooledExpression,
    pool_expression,
    sample_leaves,
)
from biocv.metrics import compute_auc

MIN_CLUSTER_SIZE = 5  # a smaller cluster is neither diagnosed nor a source
MAX_SOURCE_CLUSTERS = 100  # the largest; the cost of a fit is quadratic in their number
MIN_COUNT_GENES = 100
MAX_CELL_DEPTH = 50_000  # median counts; bulk samples have millions
MIN_DOUBLET_SCORE = 0.25  # median; singlets score lower in Scrublet, scDblFinder and DoubletFinder
MIN_MITOCHONDRIAL_FRACTION, MIN_MITOCHONDRIAL_RATIO = 0.1, 2
# Some types are rich in mitochondria. They have markers, and most have a normal depth.
MAX_DAMAGED_MARKER_FRACTION, MAX_SHALLOW_DAMAGED_MARKER_FRACTION = 0.03, 0.15


@dataclass(frozen=True, eq=False)
class CauseFinder:
    """Diagnoses any union of leaves, from one sample of cells. Create it with `from_leaves`.

    Attributes
    ----------
    leaf_codes, rows
        The leaf of each observation, and the sampled rows.
    clusters
        The leaves of each cluster, by name. They are the candidate sources of a mixture.
    """

    leaf_codes: Codes
    rows: NDArray[np.intp]
    clusters: Sources
    pooled: PooledExpression | None
    covariates: Sequence[Covariate]
    are_cells: bool

    @classmethod
    def from_leaves(
        cls,
        leaf_codes: Codes,
        clusters: Mapping[str, LeafMask],
        matrix: ExpressionMatrix | None,
        covariates: Sequence[Covariate] = (),
        *,
        are_cells: bool = True,
    ) -> Self:
        """Sample and pool `matrix`: counts, or else log values. No leaf may be empty.

        If `are_cells` is False, the artefacts of cells are tested only in counts as shallow as a
        cell's.
        """
        rows = sample_leaves(leaf_codes)
        pooled = None if matrix is None else pool_expression(matrix, leaf_codes, rows)
        if pooled and pooled.counts and np.median(pooled.counts.depth) <= MAX_CELL_DEPTH:
            are_cells = True
        return cls(leaf_codes, rows, clusters, pooled, covariates, are_cells)

    def diagnose(
        self, node: LeafMask, neighbor: LeafMask | None = None, neighbor_name: str = ""
    ) -> Diagnosis | None:
        """Return the cause of `node`, if any. `neighbor` is its sibling or nearest cluster."""
        if self._sizes[node].sum() < MIN_CLUSTER_SIZE or node.all():
            return select_diagnosis(*self._iter_confounders(node))
        sources = dict(self._source_clusters)
        remark = None
        if neighbor is not None:
            for name, leaves in list(sources.items()):
                if (leaves >= neighbor).all():  # a finer source than the rest of its cluster
                    sources[name] = leaves & ~neighbor
                    sources[neighbor_name] = neighbor
            if self.pooled is not None and self._sizes[neighbor].sum() >= MIN_CLUSTER_SIZE:
                remark = find_expression_program(self.pooled, node, neighbor, neighbor_name)
        technical = self._find_technical_cause(node, sources)
        return select_diagnosis(technical, remark, *self._iter_confounders(node))

    def has_markers(self, node: LeafMask) -> bool:
        """Return whether `node` has counts that no mixture of the other clusters explains."""
        comparison = self._compare_counts(node, self._source_clusters)
        return comparison is not None and comparison.has_markers

    def list_unchecked(self) -> list[str]:
        """Describe each check that the data does not allow, in one sentence."""
        notes = []
        if self.are_cells and not self._has_counts:
            notes.append(
                "Doublets, ambient RNA, low quality and depth were not checked: "
                f"no counts of {MIN_COUNT_GENES} or more genes were found."
            )
        if self.are_cells and self._mitochondrial_fraction is None:
            notes.append(
                "The mitochondrial fraction was not checked: there is no such column, and no "
                "counts of genes with symbols such as MT-CO1."
            )
        if self.pooled is None or not self.pooled.has_gene_symbols:
            notes.append(
                "Cell cycle, sex, receptor genes and stress were not checked: no human or mouse "
                "gene symbols were found."
            )
        return notes

    @cached_property
    def _sizes(self) -> NDArray:
        return np.bincount(self.leaf_codes[self.leaf_codes >= 0])

    @property
    def _has_counts(self) -> bool:
        return bool(
            self.pooled and self.pooled.counts and len(self.pooled.genes) >= MIN_COUNT_GENES
        )

    @cached_property
    def _source_clusters(self) -> Sources:
        """The clusters that are not artefacts.

        An artefact and its source can explain each other, so they are removed one at a time, the
        most atypical depth first.
        """
        names = sorted(self.clusters, key=lambda name: -self._sizes[self.clusters[name]].sum())
        sources = {name: self.clusters[name] for name in names[:MAX_SOURCE_CLUSTERS]}
        if not (self.pooled and self.pooled.counts):
            return sources
        log_depths = np.log1p(self.pooled.counts.means.means.sum(axis=1))
        deviations = (log_depths - np.average(log_depths, weights=self._sizes)) * self._sizes
        for name, leaves in sorted(
            sources.items(),
            key=lambda item: -abs(deviations[item[1]].sum()) / self._sizes[item[1]].sum(),
        ):
            found = self._find_technical_cause(leaves, sources)
            if found and found.cause in ARTEFACT_CAUSES:
                del sources[name]
        return sources

    def _compare_counts(self, node: LeafMask, sources: Sources) -> CountComparison | None:
        sources = {
            f"the rest of {name}" if (leaves & node).any() else name: leaves & ~node
            for name, leaves in sources.items()
        }
        sources = {k: v for k, v in sources.items() if self._sizes[v].sum() >= MIN_CLUSTER_SIZE}
        if not (self._has_counts and self.pooled and self.pooled.counts and sources):
            return None
        is_whole_cluster = any(np.array_equal(node, leaves) for leaves in self.clusters.values())
        enclosing = next(
            (leaves for leaves in self.clusters.values() if (leaves >= node).all()), node
        )
        return CountComparison(self.pooled.counts, node, sources, is_whole_cluster, enclosing)

    def _find_technical_cause(self, node: LeafMask, sources: Sources) -> Diagnosis | None:
        if not self.are_cells or self._sizes[node].sum() < MIN_CLUSTER_SIZE or node.all():
            return None
        comparison = self._compare_counts(node, sources)
        from_counts = comparison.diagnose() if comparison else None
        if from_counts and from_counts.cause == "doublets":  # this evidence names the sources
            return from_counts
        return (
            self._find_called_doublets(node) or self._find_damage(node, comparison) or from_counts
        )

    def _split_sample(self, values: NDArray, node: LeafMask) -> tuple[NDArray, NDArray]:
        """Return the sampled `values` inside and outside `node`, in proportion to leaf sizes."""
        leaves = self.leaf_codes[self.rows]
        weights = (self._sizes / np.bincount(leaves))[leaves]
        samples = []
        for mask in (node[leaves], ~node[leaves]):
            totals = np.cumsum(weights[mask])
            positions = (np.arange(len(totals)) + 0.5) * totals[-1] / len(totals)
            sample = values[mask][np.searchsorted(totals, positions)]
            samples.append(sample[~np.isnan(sample)])
        return samples[0], samples[1]

    def _get_sampled_columns(self, kind: str) -> dict[str, NDArray]:
        return {c.name: c.float_values[self.rows] for c in self.covariates if c.kind == kind}

    def _find_called_doublets(self, node: LeafMask) -> Diagnosis | None:
        for name, values in self._get_sampled_columns("doublet").items():
            inside, outside = self._split_sample(values, node)
            if not len(inside) or not len(outside):
                continue
            if np.isin(values[~np.isnan(values)], (0, 1)).all():
                if inside.mean() > max(0.5, outside.mean()):
                    return make_diagnosis(
                        "doublets",
                        f"{name} calls {inside.mean():.0%} of its cells doublets, against "
                        f"{outside.mean():.0%} of the rest.",
                    )
            elif (
                np.median(inside) >= MIN_DOUBLET_SCORE
                and compute_auc(inside, outside) >= MIN_FLAG_AUC
            ):
                return make_diagnosis(
                    "doublets",
                    f"Its median {name} is {np.median(inside):.2f}, against "
                    f"{np.median(outside):.2f} in the rest.",
                )
        return None

    @cached_property
    def _mitochondrial_fraction(self) -> NDArray | None:
        """Per sampled cell. A QC column takes precedence, since it was computed on all genes."""
        for values in self._get_sampled_columns("mito").values():
            if (values > 0).any():
                return values / 100 if np.nanmax(values) > 1 else values
        counts = self.pooled.counts if self.pooled else None
        return counts.mitochondrial_fraction if counts else None

    def _find_damage(self, node: LeafMask, comparison: CountComparison | None) -> Diagnosis | None:
        if self._mitochondrial_fraction is None:
            return None
        inside, outside = self._split_sample(self._mitochondrial_fraction, node)
        if compute_auc(inside, outside) < MIN_FLAG_AUC:
            return None
        fraction, other_fraction = np.median(inside), np.median(outside)
        if fraction < max(MIN_MITOCHONDRIAL_FRACTION, MIN_MITOCHONDRIAL_RATIO * other_fraction):
            return None
        if comparison is not None:
            is_shallow = comparison.fit.cell_equivalents <= MAX_DEBRIS_CELL_EQUIVALENTS
            limit = (
                MAX_SHALLOW_DAMAGED_MARKER_FRACTION if is_shallow else MAX_DAMAGED_MARKER_FRACTION
            )
            if comparison.fit.marker_fraction > limit:
                return None
        return make_diagnosis(
            "low quality",
            f"Its median mitochondrial fraction is {fraction:.0%}, against {other_fraction:.0%} "
            "in the rest.",
        )

    @cached_property
    def _design_tables(self) -> list[tuple[Covariate, NDArray]]:
        return [
            (column, compute_contingency_table(self.leaf_codes, column.encoded[0]))
            for column in self.covariates
            if column.kind in DESIGN_KINDS
        ]

    def _iter_confounders(self, node: LeafMask) -> Iterator[Diagnosis]:
        """Yield a diagnosis for each design column that confines `node` to one level."""
        for column, leaf_table in self._design_tables:
            table = np.array([node, ~node])[:, : len(leaf_table)] @ leaf_table
            if is_confounded(table)[0]:
                level = table[0].argmax()
                evidence = (
                    f"{table[0, level] / table[0].sum():.0%} of it is from {column.kind} "
                    f"{column.encoded[1][level]} ({column.name}), against "
                    f"{table[:, level].sum() / table.sum():.0%} of all."
                )
                if column.kind == "condition":
                    yield make_diagnosis("condition", evidence)
                else:
                    yield make_diagnosis("batch", evidence)
