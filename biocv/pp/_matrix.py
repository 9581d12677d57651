"""Access to the expression matrix, shared by the preprocessing functions."""

from anndata import AnnData

from biocv.anndata_io import read_matrix, resolve_axis
from biocv.core import InputError, Space, as_euclidean_space


def read_profiles(adata: AnnData, axis: str = "var", use: str = "X") -> Space:
    """Return a `Space` with one row per entry of `axis`, checked for infinite values."""
    matrix, _ = read_matrix(adata, resolve_axis(adata, axis), use)
    return as_euclidean_space(matrix, getattr(adata, axis).index)


def make_writable(adata: AnnData) -> None:
    """Materialise a view, as scanpy does, so that its parent is never modified."""
    if adata.isbacked:
        raise InputError("Cannot modify `X` of a backed `adata`. Call adata.to_memory() first.")
    if adata.is_view:
        adata._init_as_actual(adata.copy())
