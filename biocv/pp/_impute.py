"""Imputation of missing values in an expression matrix."""

import warnings

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import (
    InputError,
    Space,
    accept_whole_floats,
    check_choice,
    check_count,
    check_limit,
    map_on_threads,
)
from biocv.pp._matrix import make_writable, read_profiles

METHODS = ("zero", "mean", "knn", "iterative")
MAX_KNN_OPERATIONS = 1e13
MAX_ITERATIVE_SAMPLES = 500
MAX_DENSE_VALUES = 100_000_000
MAX_DISTANCES_PER_BLOCK = 1 << 21


@accept_whole_floats
def impute(
    adata: AnnData,
    method: str = "knn",
    *,
    n_neighbors: int = 10,
    copy: bool = False,
    n_jobs: int | None = None,
) -> AnnData | None:
    """Impute the missing values (NaN) of `X`, and store per-gene counts in `var["n_imputed"]`.

    A gene with only missing values becomes constant, so that `tl` excludes it. A sparse matrix
    stays sparse.

    Parameters
    ----------
    adata
        Samples x genes.
    method
        `"zero"`; the gene's `"mean"`; `"knn"`, the mean of the nearest genes that have a value in
        that sample, by scikit-learn's `KNNImputer`; or `"iterative"`, which regresses
        each sample on the others for ten iterations, with scikit-learn's `IterativeImputer`.
    n_neighbors
        The number of genes that `"knn"` averages.
    copy
        Return a modified copy instead of modifying `adata`.
    n_jobs
        The number of threads for `"knn"`.

    Returns
    -------
    AnnData or None
        The modified copy if `copy=True`, otherwise None. If any values were missing, `X` is
        replaced and `var["n_imputed"]` is written.

    Examples
    --------
    >>> import anndata, biocv as bcv
    >>> adata = anndata.AnnData(np.array([[1.0], [np.nan], [5.0]]))
    >>> bcv.pp.impute(adata, "mean")
    >>> adata.X.ravel().tolist()
    [1.0, 3.0, 5.0]
    """
    check_choice("method", method, METHODS)
    check_count("n_neighbors", n_neighbors)
    space = read_profiles(adata)
    if not space.has_missing:
        return adata.to_memory(copy=True) if copy else None
    imputed = space.X.copy()
    if sparse.issparse(imputed):
        is_missing = np.isnan(imputed.data)
        genes, samples = (index[is_missing] for index in imputed.tocoo().coords)
        imputed.data[is_missing] = _estimate_missing_values(
            space, genes, samples, method, n_neighbors, n_jobs
        )
    else:
        genes, samples = np.nonzero(np.isnan(imputed))
        imputed[genes, samples] = _estimate_missing_values(
            space, genes, samples, method, n_neighbors, n_jobs
        )
    adata = adata.to_memory(copy=True) if copy else adata
    make_writable(adata)
    matrix_type: type = type(adata.X)
    adata.X = matrix_type(imputed.T) if sparse.issparse(adata.X) else imputed.T.copy()
    adata.var["n_imputed"] = np.bincount(genes, minlength=adata.n_vars)
    return adata if copy else None


def _estimate_missing_values(
    space: Space,
    genes: NDArray,
    samples: NDArray,
    method: str,
    n_neighbors: int,
    n_jobs: int | None,
) -> NDArray:
    """Estimate the missing values at the coordinates (`genes`, `samples`)."""
    mean, _, count = space.compute_row_moments(centre=True)
    if not count.any():
        raise InputError("Every value of `X` is missing; cannot impute.")
    if method == "zero":
        return np.zeros(len(genes))
    mean[count == 0] = np.average(mean, weights=count)
    if method == "mean":
        return mean[genes]
    hint = "Select genes first, or use method='mean'."
    check_limit("Values to impute from", len(space) * space.n_features, MAX_DENSE_VALUES, hint)
    X = space.get_dense_rows(slice(None))
    observed_indices = np.ix_(count > 0, ~np.isnan(X).all(axis=0))
    imputed = np.repeat(mean[:, None], space.n_features, axis=1)
    imputed[observed_indices] = (
        _impute_knn(X[observed_indices], n_neighbors, n_jobs)
        if method == "knn"
        else _impute_iteratively(X[observed_indices])
    )
    return imputed[genes, samples]


def _impute_knn(X: NDArray, n_neighbors: int, n_jobs: int | None) -> NDArray:
    """Impute from the `n_neighbors` nearest rows, in blocks of rows to bound memory use."""
    from sklearn.impute import KNNImputer

    incomplete_rows = np.flatnonzero(np.isnan(X).any(axis=1))
    operation_count = len(incomplete_rows) * X.size
    check_limit(
        "Incomplete genes x genes x samples",
        operation_count,
        MAX_KNN_OPERATIONS,
        "Use method='mean'.",
    )
    imputer, imputed = KNNImputer(n_neighbors=n_neighbors).fit(X), X.copy()

    def impute_block(rows: NDArray) -> None:
        imputed[rows] = imputer.transform(X[rows])

    block_size = max(1, MAX_DISTANCES_PER_BLOCK // len(X))
    blocks = [
        incomplete_rows[start : start + block_size]
        for start in range(0, len(incomplete_rows), block_size)
    ]
    map_on_threads(
        impute_block,
        blocks,
        n_jobs=n_jobs,
        estimated_seconds=operation_count / 1e9,
        progress_label="Imputing",
    )
    return imputed


def _impute_iteratively(X: NDArray) -> NDArray:
    from sklearn import impute
    from sklearn.exceptions import ConvergenceWarning

    check_limit("Samples to regress", X.shape[1], MAX_ITERATIVE_SAMPLES, "Use method='knn'.")
    # The method is defined as ten iterations, so non-convergence is not an error.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return impute.IterativeImputer(skip_complete=True, random_state=0).fit_transform(X)
