"""Strata within which labels are permuted."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import Codes, take_with_fill

# Narrow strata remove most of the expression-level effect and barely reduce the z of true modules.
STRATUM_SIZE = 5
MAX_STRATA = 200
MIN_GENES = 100
VALUES_PER_CHUNK = 10_000_000


class ExplicitStrata(NamedTuple):
    """Each observation's label or continuous value, as a code into `values`, and its `source`."""

    source: str
    codes: Codes
    values: NDArray


class ExpressionLevels(NamedTuple):
    """Candidate per-gene expression levels, and their `source`.

    `values` is a vector with one level per gene, or a matrix, possibly on disk, whose columns are
    averaged. If its genes differ from the data's, `columns` gives each gene's index in it, or -1.
    """

    source: str
    values: Any
    columns: NDArray[np.intp] | None = None


def resolve_strata(
    strata: ExplicitStrata | list[ExpressionLevels], rows: NDArray[np.intp]
) -> tuple[Codes | None, str | None]:
    """Return the stratum of each observation at `rows`, and a description of their source."""
    if isinstance(strata, ExplicitStrata):
        codes, values = strata.codes[rows], strata.values
        is_continuous = values.dtype.kind == "f" and (values % 1).any()
        return _bin_by_quantile(
            take_with_fill(values, codes, np.nan)
        ) if is_continuous else codes, strata.source
    if len(rows) < MIN_GENES:
        return None, None
    for source, values, columns in strata:
        means = values if len(values.shape) == 1 else _compute_column_means(values)
        if columns is not None:
            means = take_with_fill(means, columns, np.nan)
        if _are_expression_levels(means[rows]):
            return _bin_by_quantile(means[rows]), f"expression level in {source}"
    return None, None


def _compute_column_means(matrix: Any) -> NDArray:
    """Average each column, skipping missing values. A backed matrix is read in chunks."""
    n_rows, n_columns = matrix.shape
    if sparse.issparse(matrix):
        return np.ravel(matrix.sum(axis=0, dtype=np.float64)) / max(n_rows, 1)
    if getattr(matrix, "format", None) == "csc":
        step = max(1, VALUES_PER_CHUNK // max(n_rows, 1))
        return np.concatenate(
            [_compute_column_means(matrix[:, j : j + step]) for j in range(0, n_columns, step)]
        )
    sums, counts, step = (
        np.zeros(n_columns),
        np.full(n_columns, n_rows),
        max(1, VALUES_PER_CHUNK // n_columns),
    )
    for start in range(0, n_rows, step):
        chunk = matrix[start : start + step]
        chunk = chunk.compute() if hasattr(chunk, "compute") else chunk  # may give a sparse chunk
        if sparse.issparse(chunk):
            sums += _compute_column_means(chunk) * chunk.shape[0]
        else:
            chunk = np.asarray(chunk)
            is_finite = np.isfinite(chunk)
            sums += chunk.sum(axis=0, dtype=np.float64, where=is_finite)
            counts -= len(chunk) - is_finite.sum(axis=0)
    return sums / np.maximum(counts, 1)


def _are_expression_levels(means: NDArray) -> bool:
    """Distinguish counts and intensities from log ratios and z-scores, which centre on 0."""
    means = means[np.isfinite(means)]
    return bool(
        len(means) and np.mean(means < 0) <= 0.1 and np.ptp(means) > 1e-5 * max(1, means.max())
    )


def _bin_by_quantile(values: NDArray) -> Codes:
    """Assign `values` to bins of about equal size; tied values share a bin."""
    n_bins = np.clip(len(values) // STRATUM_SIZE, 1, MAX_STRATA)
    ranks = np.searchsorted(np.sort(values), values)
    return (ranks * n_bins // len(values)).astype(np.int32)
