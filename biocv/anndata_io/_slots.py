"""Find the expression matrix, the embeddings and the map under the names that other tools use."""

import re
from typing import Any

from anndata import AnnData

from biocv.core import MissingKeyError, format_name_list
from biocv.io import MODALITY_KEY

COUNT_LAYERS = ("raw_counts", "counts", "count", "umi", "raw")
# The layers that stand in for a missing `X`, in order: Seurat's, Bioconductor's, then common ones.
EXPRESSION_LAYERS = ("data", "logcounts", "lognorm", "log1p", "normalized", *COUNT_LAYERS)
LSI_KEY = "X_lsi"
EMBEDDING_PATTERN = re.compile(
    r"pca|lsi|svd|spectral|harmony|scvi|scanvi|totalvi|peakvi|multivi|scanorama|mnn|mofa|glue|"
    r"corrected|integrated|latent|(?<![a-z])(emb|embedding|cca|ica|i?nmf)(?![a-z])",
    re.IGNORECASE,
)
MAP_NAMES = {"umap": "UMAP", "tsne": "t-SNE"}
NON_EMBEDDING_PATTERN = re.compile(r"umap|tsne|draw_graph|spatial|_memberships", re.IGNORECASE)


def find_expression_name(adata: AnnData) -> str | None:
    """Return `"X"`, or without `X` the standard or only layer, as `"layers.data"`; else None."""
    if adata.isbacked or adata.X is not None:
        return "X"
    layers = {key.lower(): key for key in adata.layers or () if key is not None}
    names = [name for name in EXPRESSION_LAYERS if name in layers]
    if not names and len(layers) != 1:
        return None
    return f"layers.{layers[(names or list(layers))[0]]}"


def require_expression_name(adata: AnnData) -> str:
    """Return `find_expression_name`, or raise an error that lists the layers."""
    if name := find_expression_name(adata):
        return name
    if hasattr(adata, "mod"):
        raise MissingKeyError("`adata` is a MuData. Pass one modality, such as mdata['rna'].")
    layers = format_name_list(key for key in adata.layers if key is not None)
    raise MissingKeyError(
        f"`adata.X` is None, and no layer has a standard name (the layers: {layers}). Assign the "
        "expression values to `adata.X`, or specify a matrix with `use`."
    )


def get_expression_values(adata: AnnData) -> Any:
    """Return the matrix that `find_expression_name` names, without loading it; else None."""
    name = find_expression_name(adata)
    if name is None:
        return None
    return adata.X if name == "X" else adata.layers[name.removeprefix("layers.")]


def find_pca(adata: AnnData, axis: str = "obs") -> str | None:
    """Return the name of the PCA as scanpy, Seurat or Bioconductor store it, or None."""
    keys = getattr(adata, f"{axis}m")
    matching_keys = (key for name in ("x_pca", "pca") for key in keys if key.lower() == name)
    return next((f"{axis}m.{key}" for key in matching_keys), None)


def list_embeddings(adata: AnnData, *, any_name: bool = False) -> list[str]:
    """List the cells' embeddings that have a usual name, or `any_name`. The default is first."""
    names = [
        f"obsm.{key}"
        for key, values in adata.obsm.items()
        if (any_name or (EMBEDDING_PATTERN.search(key) and ":" not in key))
        and not NON_EMBEDDING_PATTERN.search(key)
        and _is_coordinate_matrix(values)
    ]
    default = find_default_embedding(adata)
    return sorted(names, key=lambda name: name != default)


def find_default_embedding(adata: AnnData) -> str | None:
    """Return the LSI of data that `pp.prepare` treated as scATAC, else the PCA, else None."""
    if LSI_KEY in adata.obsm and str(adata.uns.get(MODALITY_KEY)) == "atac":
        return f"obsm.{LSI_KEY}"
    return find_pca(adata)


def find_map(adata: AnnData, axis: str) -> tuple[str, str] | None:
    """Return the key and the title of a UMAP or t-SNE. The plain names take precedence."""
    matrices = getattr(adata, f"{axis}m")
    for pattern in ("(x_)?{}", ".*{}.*"):
        for name, title in MAP_NAMES.items():
            for key, values in matrices.items():
                if re.fullmatch(pattern.format(name), key.lower()) and _is_coordinate_matrix(
                    values
                ):
                    return key, title
    return None


def _is_coordinate_matrix(values: Any) -> bool:
    dtypes = getattr(values, "dtypes", [getattr(values, "dtype", None)])
    is_numeric = all(getattr(dtype, "kind", "O") in "fiu" for dtype in dtypes)
    return is_numeric and len(values.shape) == 2 and values.shape[1] > 1
