"""Standardisation of profiles to mean 0 and standard deviation 1."""

import numpy as np
from anndata import AnnData
from scipy import sparse

from biocv.core import check_limit
from biocv.pp._matrix import make_writable, read_profiles

MAX_DENSE_VALUES = 250_000_000


def standardize(adata: AnnData, *, axis: str = "var", copy: bool = False) -> AnnData | None:
    """Scale each gene to mean 0 and standard deviation 1 (ddof=1; Narasimhamurthy 2006, 4.3).

    Replaces `X` with a dense float64 matrix. Unlike in `scanpy.pp.scale`, missing values stay
    missing and do not propagate. A constant gene becomes 0. The `tl` functions standardise genes
    themselves, without densifying a sparse matrix.

    Parameters
    ----------
    adata
        Samples x genes.
    axis
        `"obs"` standardises each sample instead.
    copy
        Return a modified copy instead of modifying `adata`.

    Returns
    -------
    AnnData or None
        The modified copy if `copy=True`, otherwise None. `X` is replaced.

    Examples
    --------
    >>> import anndata, biocv as bcv
    >>> adata = anndata.AnnData(np.array([[1.0], [3.0], [5.0]]))
    >>> bcv.pp.standardize(adata)
    >>> adata.X.ravel().round(9).tolist()
    [-1.0, 0.0, 1.0]
    """
    space = read_profiles(adata, axis)
    if sparse.issparse(space.X):
        hint = "Select genes first, or rely on the sparse standardisation in the `tl` functions."
        check_limit(
            "Values in the dense result", adata.n_obs * adata.n_vars, MAX_DENSE_VALUES, hint
        )
    values = space.standardize_rows().get_dense_rows(slice(None))
    adata = adata.to_memory(copy=True) if copy else adata
    make_writable(adata)
    adata.X = np.ascontiguousarray(values.T) if axis == "var" else values
    return adata if copy else None
