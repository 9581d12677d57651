"""Expression of a sample of cells, pooled once per leaf so that any union of leaves is a sum."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import (
    MAX_DENSE_BLOCK_VALUES,
    Codes,
    ExpressionMatrix,
    list_cluster_members,
    select_evenly_spaced,
)
from biocv.diagnostics._gene_sets import match_gene_sets

type LeafMask = NDArray[np.bool_]

TARGET_SAMPLE_SIZE = 6000  # cells, over all leaves
MIN_CELLS_PER_LEAF, MAX_CELLS_PER_LEAF = 40, 200
MAX_PROFILE_GENES = 3000
MIN_INTEGER_FRACTION = 0.95  # of the values that are recovered from normalised data
MIN_DEPTH_VARIATION = 0.02  # coefficient of variation; normalised values have less


@dataclass(frozen=True, eq=False)
class LeafMeans:
    """The mean of each gene in each leaf, and the sampling variance of that mean."""

    sizes: NDArray
    means: NDArray
    variances: NDArray
    _unions: dict[bytes, tuple[NDArray, NDArray]] = field(default_factory=dict)

    @classmethod
    def from_cells(
        cls, X: sparse.csr_array, leaves: Codes, sizes: NDArray, scale: NDArray | None = None
    ) -> Self:
        """Pool the rows of `X` by `leaves`. Variation in proportion to `scale` is not counted."""
        scale = np.ones(len(leaves), np.float32) if scale is None else scale
        means, variances = np.zeros((2, len(sizes), X.shape[1]), np.float32)
        for leaf, cells in enumerate(list_cluster_members(leaves, len(sizes))):
            values = X[cells].toarray()
            means[leaf] = values.mean(axis=0)
            values -= np.outer(scale[cells] / max(scale[cells].mean(), 1e-9), means[leaf])
            variances[leaf] = np.einsum("cg,cg->g", values, values)
            variances[leaf] /= len(cells) * max(len(cells) - 1, 1)
        return cls(sizes, means, variances)

    def pool(self, *masks: LeafMask) -> tuple[NDArray, NDArray]:
        """Return the means and their variances, with a row for each union of leaves."""
        for mask in masks:
            if mask.tobytes() not in self._unions:
                weights = (self.sizes[mask] / self.sizes[mask].sum()).astype(np.float32)
                moments = weights @ self.means[mask], weights**2 @ self.variances[mask]
                self._unions[mask.tobytes()] = moments
        means, variances = zip(*(self._unions[mask.tobytes()] for mask in masks), strict=True)
        return np.array(means), np.array(variances)


@dataclass(frozen=True, eq=False)
class PooledCounts:
    """The counts of the sampled cells, and their means per leaf.

    Attributes
    ----------
    counts, means
        The pooled genes only. Mitochondrial and nuclear genes are zero, since damage raises them.
    leaves, depth, mitochondrial_fraction
        Per sampled cell. The fraction is None if no mitochondrial gene is named.
    """

    counts: sparse.csr_array
    means: LeafMeans
    leaves: Codes
    depth: NDArray
    mitochondrial_fraction: NDArray | None


@dataclass(frozen=True, eq=False)
class PooledExpression:
    """The most abundant genes and those of the gene sets, with their expression per leaf.

    `gene_sets` holds masks over `genes`. `counts` is None if the counts cannot be recovered.
    """

    genes: pd.Index
    gene_sets: dict[str, NDArray[np.bool_]]
    log_means: LeafMeans
    counts: PooledCounts | None

    @property
    def has_gene_symbols(self) -> bool:
        """Whether any gene of any gene set was found."""
        return any(mask.any() for mask in self.gene_sets.values())


def sample_leaves(leaf_codes: Codes) -> NDArray[np.intp]:
    """Return evenly spaced rows of each leaf, in ascending order. Code -1 is in no leaf."""
    members = pd.Series(leaf_codes).groupby(leaf_codes).indices
    members.pop(-1, None)
    size = int(np.clip(TARGET_SAMPLE_SIZE // len(members), MIN_CELLS_PER_LEAF, MAX_CELLS_PER_LEAF))
    samples = [rows[select_evenly_spaced(len(rows), size)] for rows in members.values()]
    return np.sort(np.concatenate(samples))


def pool_expression(
    matrix: ExpressionMatrix, leaf_codes: Codes, rows: NDArray[np.intp]
) -> PooledExpression:
    """Read `rows` of `matrix`, which holds counts or log values, and pool them by leaf."""
    leaves, sizes = leaf_codes[rows], np.bincount(leaf_codes[leaf_codes >= 0])
    blocks = np.array_split(rows, 1 + len(rows) * len(matrix.genes) // (8 * MAX_DENSE_BLOCK_VALUES))
    X = sparse.vstack([sparse.csr_array(matrix.read_rows(block)) for block in blocks], "csr")
    X.eliminate_zeros()
    counts = _recover_counts(X, is_logged=matrix.target_sum is None)
    gene_sets = match_gene_sets(matrix.genes)
    is_pooled = _select_genes(X if counts is None else counts, leaves)
    is_pooled |= np.any(list(gene_sets.values()), axis=0)
    genes, pooled_sets = matrix.genes[is_pooled], {k: v[is_pooled] for k, v in gene_sets.items()}

    log_values = pooled_values = X[:, is_pooled]
    if matrix.target_sum is not None:
        log_values = _scale_rows(log_values, matrix.target_sum / np.maximum(X.sum(axis=1), 1))
        log_values = log_values.log1p()
    log_means = LeafMeans.from_cells(log_values, leaves, sizes)
    if counts is None:
        return PooledExpression(genes, pooled_sets, log_means, None)

    depth = np.maximum(counts.sum(axis=1), 1)
    is_mitochondrial = gene_sets["mitochondrial"]
    fraction = counts @ is_mitochondrial.astype(np.float32) / depth
    counts = pooled_values.copy() if counts is X else counts[:, is_pooled]
    counts.data[(pooled_sets["mitochondrial"] | pooled_sets["nuclear"])[counts.indices]] = 0
    count_means = LeafMeans.from_cells(counts, leaves, sizes, counts.sum(axis=1))
    pooled_counts = PooledCounts(
        counts, count_means, leaves, depth, fraction if is_mitochondrial.any() else None
    )
    return PooledExpression(genes, pooled_sets, log_means, pooled_counts)


def _recover_counts(X: sparse.csr_array, *, is_logged: bool) -> sparse.csr_array | None:
    """Undo `log1p` and normalisation, given that the lowest count in a sparse cell is 1."""
    if X.nnz == 0 or X.data.min() < 0:
        return None
    if not is_logged and _is_integer(X.data):
        return X
    for log_base in (1.0, np.log(2)) if is_logged else (None,):
        values = X if log_base is None else (X * np.float32(log_base)).expm1()
        is_filled = np.diff(values.indptr) > 0
        unit = np.ones(X.shape[0], np.float32)
        unit[is_filled] = np.minimum.reduceat(values.data, values.indptr[:-1][is_filled])
        counts = _scale_rows(values, 1 / unit)
        if _is_integer(counts.data[counts.data > 1.01]):
            counts.data = counts.data.round()
            return counts
    totals = X.sum(axis=1)  # fractional counts, as from alevin or SoupX, still vary in depth
    return None if is_logged or totals.std() < MIN_DEPTH_VARIATION * totals.mean() else X


def _is_integer(values: NDArray) -> bool:
    probe = values[select_evenly_spaced(len(values), 10_000)]
    return len(probe) > 0 and np.mean(abs(probe - probe.round()) < 0.02) >= MIN_INTEGER_FRACTION


def _select_genes(X: sparse.csr_array, leaves: Codes) -> NDArray[np.bool_]:
    """Mark the most abundant genes. Leaves have equal weight, so that rare types keep markers."""
    leaf_totals = np.bincount(leaves, abs(X.sum(axis=1)))
    abundance = (1 / np.maximum(leaf_totals, 1e-9))[leaves].astype(np.float32) @ X
    is_selected = np.zeros(X.shape[1], dtype=bool)
    is_selected[np.argsort(-abundance, kind="stable")[:MAX_PROFILE_GENES]] = True
    return is_selected


def _scale_rows(X: sparse.csr_array, factors: NDArray) -> sparse.csr_array:
    data = X.data * np.repeat(factors.astype(np.float32), np.diff(X.indptr))
    return sparse.csr_array((data, X.indices, X.indptr), X.shape)
