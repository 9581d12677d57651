"""The gene filters of Narasimhamurthy (2006), section 4.3."""

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from biocv.core import InputError
from biocv.pp._matrix import make_writable, read_profiles


def filter_complete(
    adata: AnnData, *, max_missing: float = 0, use: str = "X", inplace: bool = True
) -> NDArray[np.bool_] | None:
    """Keep the genes that have a value in every sample (Narasimhamurthy 2006, section 4.3).

    Parameters
    ----------
    adata
        Samples x genes, with NaN for a missing value.
    max_missing
        The fraction of a gene's values that may be missing.
    use
        The matrix on which the filter is evaluated.
    inplace
        Subset `adata`. If False, return the mask of the genes to keep.

    Returns
    -------
    ndarray of bool, or None
        With `inplace=False`, True for each gene to keep. Otherwise None, and the other genes are
        removed from `adata`.

    Examples
    --------
    >>> import biocv as bcv
    >>> adata = bcv.datasets.spellman(whole=True)
    >>> int(bcv.pp.filter_complete(adata, inplace=False).sum()) < adata.n_vars
    True
    """
    _check_fraction("max_missing", max_missing)
    space = read_profiles(adata, use=use)
    _, _, n_values = space.compute_row_moments(centre=False)
    missing_fraction = (space.n_features - n_values) / space.n_features
    return _apply_gene_mask(
        adata, missing_fraction <= max_missing, inplace, f"max_missing={max_missing}"
    )


def filter_fold_change(
    adata: AnnData, fold: float = 1.5, *, base: float = 2, use: str = "X", inplace: bool = True
) -> NDArray[np.bool_] | None:
    """Keep genes up- or down-regulated by `fold` at least once (Narasimhamurthy 2006, 4.3).

    Parameters
    ----------
    adata
        Log ratios against a control. Missing values are ignored.
    fold
        A gene is kept if any `|value| >= log(fold)`.
    base
        The base of the logarithms.
    use, inplace
        As in `filter_complete`.

    Returns
    -------
    ndarray of bool, or None
        With `inplace=False`, True for each gene to keep. Otherwise None, and the other genes are
        removed from `adata`.

    Examples
    --------
    >>> import anndata, biocv as bcv
    >>> adata = anndata.AnnData(np.array([[0.1, -0.6], [0.5, 0.0]]))
    >>> bcv.pp.filter_fold_change(adata, inplace=False).tolist()
    [False, True]
    """
    if not (fold >= 1 and base > 1):
        raise InputError(f"fold={fold} must be at least 1, and base={base} greater than 1.")
    space, min_log_ratio = read_profiles(adata, use=use), np.log2(fold) / np.log2(base)
    block_masks = [
        (np.abs(space.get_dense_rows(rows)) >= min_log_ratio).any(axis=1)
        for rows in space.iter_row_blocks()
    ]
    return _apply_gene_mask(adata, np.concatenate(block_masks), inplace, f"fold={fold}")


def filter_cv(
    adata: AnnData, drop: float = 0.1, *, signed: bool = False, use: str = "X", inplace: bool = True
) -> NDArray[np.bool_] | None:
    """Drop the genes with the lowest coefficient of variation (Narasimhamurthy 2006, 4.3).

    Parameters
    ----------
    adata
        Samples x genes. Missing values are ignored, and constant genes are dropped first.
    drop
        The fraction of the genes to drop, rounded down.
    signed
        Use sd / mean as in the thesis, instead of sd / `|mean|`. On log ratios that drops
        repressed genes, regardless of their variance.
    use, inplace
        As in `filter_complete`.

    Returns
    -------
    ndarray of bool, or None
        With `inplace=False`, True for each gene to keep. Otherwise None, and the other genes are
        removed from `adata`.

    Examples
    --------
    >>> import biocv as bcv
    >>> adata = bcv.datasets.spellman()
    >>> bcv.pp.filter_cv(adata)
    >>> adata.n_vars
    611
    """
    _check_fraction("drop", drop)
    mean, norm, count = read_profiles(adata, use=use).compute_row_moments(centre=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        cv = norm / np.sqrt(count - 1) / (mean if signed else np.abs(mean))
    order = np.argsort(np.where(norm > 0, cv, -np.inf), kind="stable")
    gene_mask = np.ones(len(cv), dtype=bool)
    n_dropped = int(round(drop * len(cv), 6))  # otherwise 0.29 * 100 truncates to 28
    gene_mask[order[:n_dropped]] = False
    return _apply_gene_mask(adata, gene_mask, inplace, f"drop={drop}")


def _check_fraction(parameter_name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise InputError(f"{parameter_name}={value} must be a fraction between 0 and 1.")


def _apply_gene_mask(
    adata: AnnData, gene_mask: NDArray[np.bool_], inplace: bool, criterion: str
) -> NDArray[np.bool_] | None:
    if not inplace:
        return gene_mask
    if not gene_mask.any():
        raise InputError(
            f"None of the {len(gene_mask)} genes passes the filter {criterion}. Relax it."
        )
    make_writable(adata)
    adata._inplace_subset_var(gene_mask)
    return None
