"""Principal components of cells, or of standardised gene profiles."""

from anndata import AnnData
from anndata.acc import A

from biocv.anndata_io import require_expression_name
from biocv.core import InputError, accept_whole_floats, check_count, compute_exact_pca
from biocv.pp._matrix import make_writable, read_profiles

DEFAULT_COMPONENTS = 50


@accept_whole_floats
def pca(
    adata: AnnData, n_comps: int | None = None, *, axis: str, copy: bool = False
) -> AnnData | None:
    """Project genes or cells on their principal components (Narasimhamurthy 2006, 4.3).

    For cells this is `scanpy.pp.pca`. For genes, each profile is standardised and the samples
    are centred but not scaled, in float64, without densifying a sparse matrix.

    Parameters
    ----------
    adata
        Samples or cells x genes, with no missing value.
    n_comps
        The number of components: by default 50, or `min(X.shape) - 1` if that is smaller.
    axis
        `"var"` for genes, `"obs"` for cells.
    copy
        Return a modified copy instead of modifying `adata`.

    Returns
    -------
    AnnData or None
        The modified copy if `copy=True`, otherwise None. For cells, scanpy writes
        `obsm["X_pca"]` and `uns["pca"]`. For genes, `varm["X_pca"]` has their coordinates, and
        `uns["gene_pca"]` has each component's `variance` and `variance_ratio`, and the `loadings`:
        samples x components, each with its largest entry positive.

    Examples
    --------
    >>> import biocv as bcv
    >>> adata = bcv.datasets.spellman()
    >>> bcv.pp.pca(adata, 3, axis="var")
    >>> adata.uns["gene_pca"]["variance_ratio"].round(3).tolist()
    [0.371, 0.263, 0.118]
    """
    space = read_profiles(adata, axis)
    space.require_coordinates("PCA")
    shape = adata.shape
    if axis == "obs" and "highly_variable" in adata.var:  # scanpy uses only these genes
        shape = (adata.n_obs, int(adata.var["highly_variable"].sum()))
    min_dimension = min(shape)
    # scanpy's solver returns at most min(shape) - 1 components.
    max_components = min_dimension - 1 if axis == "obs" else min_dimension
    if n_comps is None:
        n_comps = min(DEFAULT_COMPONENTS, min_dimension - 1)
    check_count("n_comps", n_comps)
    if n_comps > max_components:
        raise InputError(
            f"n_comps={n_comps} exceeds {max_components}, the maximum for the shape {shape}."
        )
    adata = adata.to_memory(copy=True) if copy else adata
    if adata.is_view:
        make_writable(adata)
    if axis == "obs":
        import scanpy as sc

        layer = require_expression_name(adata).partition(".")[2]
        with sc.settings.override(preset=sc.Preset.ScanpyV1):  # others change the output keys
            sc.pp.pca(adata, n_comps=n_comps, use=A.layers[layer] if layer else None)
    else:
        adata.varm["X_pca"], adata.uns["gene_pca"] = compute_exact_pca(
            space.standardize_rows(), n_comps
        )
    return adata if copy else None
