"""An expression matrix that is read by rows, whether it is in memory, on disk or in Dask."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import batched, chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.core._jit import compile_vector_kernel
from biocv.core._logarithms import apply_log1p
from biocv.core._row_reader import RowBlock, RowReader, as_row_block, is_dask_array
from biocv.core._sampling import select_evenly_spaced
from biocv.core._space import as_euclidean_space
from biocv.core._workers import get_worker_count, limit_blas_threads, map_on_threads, show_progress

N_PROBE_ROWS = 200  # rows that determine the scale of the values
MAX_BLOCK_ROWS, MAX_BLOCK_VALUES = 4096, 1 << 25  # the second counts zeros
# Blocks whose results are in memory at once: per local thread, and in total with Dask.
BLOCKS_PER_THREAD, BLOCKS_PER_DASK_BATCH = 4, 64


@dataclass(frozen=True, eq=False)
class ExpressionMatrix:
    """Observations x genes. `values` may be dense, sparse, backed or dask, and is never copied.

    `rows` selects and orders a subset of the rows of `values`. If `normalize` is False, values
    that are not logarithms are read as they are. `fixed_target_sum` replaces the estimate of
    `target_sum` from a sample of rows.
    """

    values: Any
    genes: pd.Index
    rows: NDArray[np.intp] | None = None
    normalize: bool = True
    fixed_target_sum: float | None = None
    reader: RowReader = field(default=RowReader(None), repr=False)  # shared with subsets

    def __post_init__(self) -> None:
        if self.reader.values is not self.values:
            object.__setattr__(self, "reader", RowReader(self.values))

    def __len__(self) -> int:
        return self.values.shape[0] if self.rows is None else len(self.rows)

    def take(self, rows: NDArray[np.intp]) -> ExpressionMatrix:
        """Select `rows`, without reading them."""
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    @cached_property
    def target_sum(self) -> float | None:
        """Total to which each row is normalised before `log1p`; None if no transform applies."""
        if not self.normalize:
            return None
        probe = self.read_rows(select_evenly_spaced(len(self), N_PROBE_ROWS))
        if not as_euclidean_space(probe).is_unlogged():
            return None
        return self.fixed_target_sum or float(np.median(np.maximum(compute_row_sums(probe), 1)))

    def read_rows(self, rows: NDArray[np.intp]) -> RowBlock:
        """Return a float32 copy of `rows`, in that order. NaN and infinity become 0."""
        block = self.reader.read_rows(rows if self.rows is None else self.rows[rows])
        stored_values = block if isinstance(block, np.ndarray) else block.data
        if not np.isfinite(stored_values).all():
            np.nan_to_num(stored_values, copy=False, posinf=0, neginf=0)
        return block

    def read_log_rows(self, rows: NDArray[np.intp]) -> RowBlock:
        """Read `rows` on the log scale: counts are normalised to `target_sum` and logged."""
        block = self.read_rows(rows)
        return block if self.target_sum is None else log_normalize(block, self.target_sum)

    def read_cells(self, rows: NDArray[np.intp]) -> sparse.csr_array:
        """Read `rows` on the log scale, as a sparse matrix without explicit zeros."""
        X = sparse.csr_array(self.read_log_rows(rows))
        if (X.data == 0).any():
            X.eliminate_zeros()
        return X

    @property
    def rows_per_block(self) -> int:
        """The block size. It depends on the shape alone, so all storage formats round alike."""
        return int(np.clip(MAX_BLOCK_VALUES // max(len(self.genes), 1), 1, MAX_BLOCK_ROWS))

    def iter_row_indices(self) -> Iterator[NDArray[np.intp]]:
        """Yield the indices of consecutive blocks of rows, for one pass in bounded memory."""
        for start in range(0, len(self), self.rows_per_block):
            yield np.arange(start, min(start + self.rows_per_block, len(self)))

    def map_blocks[R](
        self,
        function: Callable[[RowBlock], R],
        *,
        n_jobs: int | None = None,
        progress_label: str | None = None,
    ) -> Iterator[R]:
        """Yield `function(block)` for each block of `iter_row_indices`, in order.

        A block is a float32 copy of the stored values, NaN included, which `function` may modify.
        The blocks of a Dask array are processed by its scheduler, and others on threads.
        """
        batches: Iterator[Sequence[R]]
        if is_dask_array(self.values):
            batches = self._map_dask_blocks(function)
        else:
            rows = np.arange(len(self)) if self.rows is None else self.rows
            batch_size = BLOCKS_PER_THREAD * get_worker_count(n_jobs)
            batches = (
                map_on_threads(
                    lambda block: function(self.reader.read_rows(rows[block])), batch, n_jobs=n_jobs
                )
                for batch in batched(self.iter_row_indices(), batch_size, strict=False)
            )
        n_blocks = -(-len(self) // self.rows_per_block)
        return iter(show_progress(chain.from_iterable(batches), n_blocks, progress_label))

    def _map_dask_blocks[R](self, function: Callable[[RowBlock], R]) -> Iterator[tuple[R, ...]]:
        import dask

        values = self.values if self.rows is None else self.values[self.rows]
        blocks = values.rechunk((self.rows_per_block, -1)).to_delayed().ravel()
        shared_function = dask.delayed(function, traverse=False)
        for batch in batched(blocks, BLOCKS_PER_DASK_BATCH, strict=False):
            yield dask.compute(
                *(dask.delayed(_apply_to_copy)(shared_function, block) for block in batch)
            )

    def compute_totals(self, n_jobs: int | None = None) -> NDArray:
        """Return the sum of the stored values of each row, in one pass."""
        return np.concatenate(list(self.map_blocks(compute_row_sums, n_jobs=n_jobs)))


def _apply_to_copy[R](function: Callable[[RowBlock], R], block: Any) -> R:
    with limit_blas_threads():
        return function(as_row_block(block.copy()))


def compute_row_sums(block: RowBlock) -> NDArray:
    """Sum each row in float64."""
    if isinstance(block, np.ndarray):
        return block.sum(axis=1, dtype=np.float64)
    return _sum_sparse_rows(block.indptr, block.data)


def compute_scale_factors(block: RowBlock, target_sum: float) -> NDArray[np.float32]:
    """Return the factor that normalises each row to `target_sum`; 0 for a row without counts."""
    totals = compute_row_sums(block)
    return (target_sum / np.where(totals > 0, totals, np.inf)).astype(np.float32)


def log_normalize(block: RowBlock, target_sum: float) -> RowBlock:
    """Normalise each row to `target_sum` and apply `log1p`, in place. Negative values become 0."""
    factors = compute_scale_factors(block, target_sum)
    if isinstance(block, np.ndarray):
        values = np.maximum(block, 0, out=block)
        values *= factors[:, None]
    else:
        values = block.data
        _scale_sparse_rows(block.indptr, values, factors)
    apply_log1p(values)
    return block


@compile_vector_kernel
def _sum_sparse_rows(indptr: NDArray, data: NDArray) -> NDArray:
    totals = np.zeros(len(indptr) - 1)
    for row in range(len(totals)):
        total, values = 0.0, data[indptr[row] : indptr[row + 1]]
        for index in range(len(values)):
            total += values[index]
        totals[row] = total
    return totals


@compile_vector_kernel
def _scale_sparse_rows(indptr: NDArray, data: NDArray, factors: NDArray) -> None:
    for row in range(len(factors)):
        values, factor = data[indptr[row] : indptr[row + 1]], factors[row]
        for index in range(len(values)):
            values[index] = max(values[index], np.float32(0)) * factor
