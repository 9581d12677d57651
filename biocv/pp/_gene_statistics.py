"""One pass over an expression matrix: the scale of its values, and the variability of its genes."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import (
    ExpressionMatrix,
    RowBlock,
    are_values_unlogged,
    compile_kernel,
    compute_row_sums,
)

N_MEAN_BINS = 20


@dataclass(frozen=True, eq=False)
class MatrixSummary:
    """Statistics of a matrix, or of a block of its rows. NaN propagates to `low` and `high`.

    `gene_sums` has four columns: the sums of the values and of their squares, as they are and after
    dividing each row by its total.
    """

    low: float
    high: float
    is_integer: bool
    n_nonzero: int
    totals: NDArray
    gene_sums: NDArray

    @property
    def is_finite(self) -> bool:
        """Whether no value is missing or infinite."""
        return bool(np.isfinite([self.low, self.high]).all())

    @property
    def is_counts(self) -> bool:
        """Whether the values are non-negative integers, some above 1."""
        return self.is_integer and self.low >= 0 and self.high > 1

    @property
    def is_unlogged(self) -> bool:
        """Whether the values are counts, possibly fractional, or too large to be logarithms."""
        zero_fraction = 1 - self.n_nonzero / (len(self.totals) * len(self.gene_sums))
        return self.is_counts or are_values_unlogged(self.low, self.high, zero_fraction)

    @property
    def median_total(self) -> float:
        """The median total of the rows with counts: the default of `scanpy.pp.normalize_total`."""
        return float(np.median(self.totals[self.totals > 0]))

    def compute_gene_moments(self, *, normalized: bool) -> tuple[NDArray, NDArray]:
        """Return each gene's mean and variance, optionally of rows normalised to `median_total`."""
        n_rows, scale, sums = len(self.totals), 1.0, self.gene_sums[:, :2]
        if normalized:
            n_rows, scale = int(np.count_nonzero(self.totals)), self.median_total
            sums = self.gene_sums[:, 2:]
        means, mean_squares = sums.T / n_rows
        variances = np.maximum(mean_squares - means**2, 0) * n_rows / max(n_rows - 1, 1)
        return means * scale, variances * scale**2

    def concatenate(self, other: MatrixSummary) -> MatrixSummary:
        """Summarise these rows followed by those of `other`."""
        return MatrixSummary(
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.is_integer and other.is_integer,
            self.n_nonzero + other.n_nonzero,
            np.concatenate([self.totals, other.totals]),
            self.gene_sums + other.gene_sums,
        )


def summarize_matrix(matrix: ExpressionMatrix, n_jobs: int | None) -> MatrixSummary:
    """Compute the statistics of `matrix` in one pass over blocks of rows."""
    blocks = matrix.map_blocks(_summarize_block, n_jobs=n_jobs, progress_label="Gene variances")
    return reduce(MatrixSummary.concatenate, blocks)


def _summarize_block(block: RowBlock) -> MatrixSummary:
    if isinstance(block, np.ndarray):  # keeping the zeros is faster than searching for them
        n_rows, n_genes = block.shape
        indices = np.tile(np.arange(n_genes, dtype=np.int32), n_rows)
        indptr = np.arange(n_rows + 1, dtype=np.int32) * n_genes
        block = sparse.csr_array((block.ravel(), indices, indptr), shape=block.shape)
    values, totals = block.data, compute_row_sums(block)
    return MatrixSummary(
        values.min(initial=0),
        values.max(initial=0),
        bool((values == np.floor(values)).all()),
        int(np.count_nonzero(values != 0)),
        totals,
        _sum_gene_powers(block.indptr, block.indices, values, totals, block.shape[1]),
    )


@compile_kernel
def _sum_gene_powers(
    indptr: NDArray, indices: NDArray, data: NDArray, totals: NDArray, n_genes: int
) -> NDArray:
    sums = np.zeros((n_genes, 4))
    for row in range(len(totals)):
        factor = 1 / totals[row] if totals[row] > 0 else 0.0
        for position in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene, value = np.uint32(indices[position]), np.float64(data[position])
            sums[gene, 0] += value
            sums[gene, 1] += value * value
            sums[gene, 2] += value * factor
            sums[gene, 3] += (value * factor) ** 2
    return sums


def compute_dispersions(summary: MatrixSummary, n_top_genes: int) -> pd.DataFrame:
    """Return the `var` columns of `scanpy.pp.highly_variable_genes(flavor="seurat")`.

    The log dispersions of the normalised counts are standardised within bins of the log mean
    (Satija et al. 2015). The only gene of a bin scores 1, and a constant gene NaN.
    """
    means, variances = summary.compute_gene_moments(normalized=True)
    means = np.where(means == 0, 1e-12, means)
    dispersions = pd.Series(np.log(np.where(variances > 0, variances / means, np.nan)))
    bins = dispersions.groupby(pd.cut(np.log1p(means), N_MEAN_BINS, labels=False))
    centres, deviations = bins.transform("mean"), bins.transform("std")
    scores = ((dispersions - centres) / deviations).where(deviations.notna(), dispersions / centres)
    return pd.DataFrame(
        {
            "highly_variable": scores >= scores.nlargest(n_top_genes).min(),
            "means": np.log1p(means),
            "dispersions": dispersions,
            "dispersions_norm": scores.astype(np.float32),
        }
    )
