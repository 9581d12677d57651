"""Exact principal components of selected genes, computed from blocks of rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from biocv.core import (
    ExpressionMatrix,
    RowBlock,
    apply_log1p,
    compile_kernel,
    compute_scale_factors,
    limit_blas_threads,
)

MAX_COVARIANCE_GENES = 4000


@dataclass(frozen=True, eq=False)
class GeneSelection:
    """The columns of a block that enter the PCA, and the total to normalise to before `log1p`."""

    is_selected: NDArray[np.bool_]
    target_sum: float | None

    def extract_dense(self, block: RowBlock) -> NDArray[np.float32]:
        """Return the selected genes of `block` on the log scale."""
        if isinstance(block, np.ndarray):
            values = np.compress(self.is_selected, block, axis=1)
        else:
            n_selected = np.count_nonzero(self.is_selected)
            columns = np.where(self.is_selected, self.is_selected.cumsum() - 1, n_selected)
            values = np.empty((block.shape[0], n_selected), np.float32)
            _fill_columns(
                block.indptr, block.indices, block.data, columns.astype(np.uint32), values
            )
        if self.target_sum is not None:
            values *= compute_scale_factors(block, self.target_sum)[:, None]
            apply_log1p(values)
        return values

    def extract_sparse(self, block: RowBlock) -> sparse.csr_array:
        """Return the same values as `extract_dense`, as a sparse matrix."""
        return sparse.csr_array(self.extract_dense(block))


@compile_kernel
def _fill_columns(
    indptr: NDArray, indices: NDArray, data: NDArray, columns: NDArray, output: NDArray
) -> None:
    """Densify the genes that `columns` maps into `output`. The rest go to one discarded column."""
    buffer = np.zeros(output.shape[1] + 1, np.float32)
    for row in range(len(output)):
        for position in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            buffer[columns[np.uint32(indices[position])]] = data[position]
        for column in range(output.shape[1]):
            output[row, column], buffer[column] = buffer[column], 0


def compute_block_pca(
    matrix: ExpressionMatrix, selection: GeneSelection, n_components: int, n_jobs: int | None
) -> tuple[NDArray[np.float32], dict[str, NDArray]]:
    """Return the scores of the rows, and each component's `variance` and `variance_ratio`.

    As in scikit-learn, the largest loading of each component is positive. The smaller of the
    covariance and Gram matrices is diagonalised; if both are large, ARPACK is used.
    """
    n_rows, n_genes = len(matrix), int(selection.is_selected.sum())
    map_blocks = partial(matrix.map_blocks, n_jobs=n_jobs, progress_label="Principal components")
    if min(n_rows, n_genes) > MAX_COVARIANCE_GENES:
        from sklearn.decomposition import PCA

        values = sparse.vstack(list(map_blocks(selection.extract_sparse)))
        model = PCA(n_components, svd_solver="arpack", random_state=0)
        return model.fit_transform(values), {
            "variance": model.explained_variance_,
            "variance_ratio": model.explained_variance_ratio_,
        }
    if n_rows < n_genes:
        values = np.vstack(list(map_blocks(selection.extract_dense)), dtype=np.float64)
        values -= values.mean(axis=0)
        with limit_blas_threads():
            scatter = values @ values.T
            eigenvalues, vectors = _compute_top_eigenpairs(scatter, n_components)
            scores = vectors * np.sqrt(eigenvalues) * _get_signs(values.T @ vectors)
    else:
        scatter, sizes, means = np.zeros((n_genes, n_genes)), [], []
        for size, mean, block_scatter in map_blocks(partial(_compute_scatter, selection)):
            scatter += block_scatter
            sizes.append(size)
            means.append(mean)
        centre = np.average(means, axis=0, weights=sizes)
        deviations = (means - centre) * np.sqrt(sizes)[:, None]
        with limit_blas_threads():
            scatter += deviations.T @ deviations
            eigenvalues, axes = _compute_top_eigenpairs(scatter.astype(np.float32), n_components)
        axes = (axes * _get_signs(axes)).astype(np.float32)
        project = partial(_project_block, selection, centre.astype(np.float32), axes)
        scores = np.vstack(list(map_blocks(project)))
    return np.ascontiguousarray(scores, dtype=np.float32), {
        "variance": eigenvalues / (n_rows - 1),
        "variance_ratio": eigenvalues / (np.trace(scatter) or 1),
    }


def _compute_scatter(selection: GeneSelection, block: RowBlock) -> tuple[int, NDArray, NDArray]:
    """Return the size, mean and scatter of a block. Centring limits rounding in float32."""
    values = selection.extract_dense(block)
    mean = values.mean(axis=0, dtype=np.float64)
    values -= mean.astype(np.float32)
    return len(values), mean, values.T @ values


def _project_block(
    selection: GeneSelection, centre: NDArray, axes: NDArray, block: RowBlock
) -> NDArray:
    values = selection.extract_dense(block)
    values -= centre
    return values @ axes


def _compute_top_eigenpairs(scatter: NDArray, count: int) -> tuple[NDArray, NDArray]:
    size = len(scatter)
    eigenvalues, vectors = linalg.eigh(scatter, subset_by_index=(size - count, size - 1))
    return np.maximum(eigenvalues[::-1], 0), vectors[:, ::-1]


def _get_signs(axes: NDArray) -> NDArray:
    return np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
