"""Read expression values, gene symbols and gene expression profiles."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from biocv.anndata_io._axes import MIN_COUNT_GENES
from biocv.anndata_io._readers._spaces import SelectedData, read_matrix
from biocv.anndata_io._slots import COUNT_LAYERS, find_pca, get_expression_values
from biocv.core import MAX_DENSE_BLOCK_VALUES, ExpressionMatrix, Space, as_euclidean_space
from biocv.significance import FeatureSources

TARGET_SUM_KEY = "biocv_target_sum"  # key in uns, if `pp.prepare` left counts in a backed `X`
SMOOTHED_EMBEDDING_PATTERN = re.compile(r"diffmap|diffusion|dm_eigen|magic|banksy", re.IGNORECASE)
PEAK_EMBEDDING_PATTERN = re.compile(r"obsm\.\S*(lsi|spectral)", re.IGNORECASE)
N_PROBE_ROWS, MIN_SCALED_ZERO_FRACTION = 200, 0.2
SYMBOL_COLUMNS = ("gene_symbols", "gene_symbol", "symbol", "feature_name", "gene_name")


def read_expression(adata: AnnData, symbol_column: str | None = None) -> ExpressionMatrix | None:
    """Wrap `raw.X`, else `X`, without loading it from disk; return None if there are no values."""
    source = adata if adata.raw is None else adata.raw
    values = get_expression_values(adata) if adata.raw is None else adata.raw.X
    if values is None or source.n_vars == 0:
        return None
    target_sum = adata.uns.get(TARGET_SUM_KEY) if adata.raw is None else None
    genes = get_gene_symbols(get_gene_table(adata), symbol_column)
    return ExpressionMatrix(values, genes, fixed_target_sum=target_sum)


def find_free_layer(adata: AnnData, layer: str = "counts") -> str:
    """Return `layer`, prefixed with `"raw_"` until no layer has that name."""
    while layer in adata.layers:
        layer = f"raw_{layer}"
    return layer


def read_counts(adata: AnnData) -> ExpressionMatrix | None:
    """Wrap the first of a counts layer, `X` and `raw.X` that holds unlogged values, if any."""
    sources = [(adata.layers.get(name), adata.var) for name in COUNT_LAYERS]
    sources.insert(
        0 if TARGET_SUM_KEY in adata.uns else len(sources),
        (get_expression_values(adata), adata.var),
    )
    if adata.raw is not None:
        sources.append((adata.raw.X, get_gene_table(adata)))
    for values, var in sources:
        if values is not None and len(var) > 0:
            matrix = ExpressionMatrix(values, get_gene_symbols(var))
            if matrix.target_sum is not None:
                return matrix
    return None


def assign_obs_column(adata: AnnData, name: str, values: pd.Categorical) -> AnnData:
    """Return an AnnData with the added column `name` that shares the matrices of `adata`."""
    obs: pd.DataFrame = adata.obs
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*are not unique")
        return AnnData(
            adata.X,
            obs=obs.assign(**{name: values}),
            var=adata.var,
            uns=dict(adata.uns),
            obsm=dict(adata.obsm),
            obsp=dict(adata.obsp),
            layers={key: layer for key, layer in adata.layers.items() if key is not None},
            raw=None if adata.raw is None else {"X": adata.raw.X, "var": adata.raw.var},
        )


def read_feature_sources(adata: AnnData, selected: SelectedData) -> FeatureSources | None:
    """Return the features behind the space of cells `selected`, for the split-half test."""
    if selected.axis != "obs":
        return None
    adata, selected = selected.resolve_source(adata)
    if PEAK_EMBEDDING_PATTERN.search(selected.use):
        # The most variable peaks have a few reads per cell, so only the components can be tested.
        return FeatureSources(is_integrated=True)
    counts = read_counts(adata)
    positions = adata.obsm.get("spatial")
    if positions is not None:
        positions = np.asarray(positions, dtype=float)[selected.rows]
    if selected.use.startswith(("obsm.", "obsp.")) and not selected.space.weighted_spaces:
        values = read_expression(adata) or counts
        if (X := get_expression_values(adata)) is not None and adata.n_vars >= MIN_COUNT_GENES:
            values = ExpressionMatrix(X, adata.var_names)  # as corrected by the user
        values = _undo_scaling(adata) or values
        sources = FeatureSources(
            values=None if values is None else values.take(selected.rows),
            is_integrated=selected.use != find_pca(adata),
            is_smoothed=bool(SMOOTHED_EMBEDDING_PATTERN.search(selected.use)),
        )
    else:
        sources = FeatureSources.from_space(selected.space)
    return replace(
        sources,
        counts=None if counts is None else counts.take(selected.rows),
        positions=positions if positions is not None and np.isfinite(positions).all() else None,
    )


def _undo_scaling(adata: AnnData) -> ExpressionMatrix | None:
    """Return the logged values behind an `X` that was scaled but not otherwise corrected.

    Scaling inflates the rare genes, through which sequencing depth would pass for structure.
    """
    X = adata.X
    if not isinstance(X, np.ndarray) or X.size == 0 or X[:N_PROBE_ROWS].min() >= 0:
        return None
    probe = X[:N_PROBE_ROWS]
    if (probe == probe.min(axis=0)).mean() < MIN_SCALED_ZERO_FRACTION:
        return None
    if not {"mean", "std"} <= set(adata.var):
        return None if adata.raw is None else read_expression(adata)
    mean, std = (np.asarray(adata.var[name], np.float32) for name in ("mean", "std"))
    blocks = np.array_split(X, 1 + X.size // MAX_DENSE_BLOCK_VALUES)
    logged = ((block * std + mean).astype(np.float32) for block in blocks)
    values = sparse.vstack([sparse.csr_array(block * (block > 1e-4)) for block in logged])
    return ExpressionMatrix(values, adata.var_names, normalize=False)


def get_gene_table(adata: AnnData) -> pd.DataFrame:
    """Return the `var` frame that corresponds to `read_expression`."""
    var: pd.DataFrame = (adata if adata.raw is None else adata.raw).var
    return var.set_index("_index").rename_axis(None) if "_index" in var else var  # SeuratDisk


def get_gene_symbols(var: pd.DataFrame, symbol_column: str | None = None) -> pd.Index:
    """Return the symbols in `symbol_column` of `var`, else in a standard column, else its index."""
    names = pd.Series(var.index.astype(str), dtype=object)
    columns = {str(column).lower(): column for column in var}
    symbol_columns = [columns[name] for name in SYMBOL_COLUMNS if name in columns]
    if symbol_column in var:
        symbol_columns = [symbol_column]
    if not symbol_columns:
        return pd.Index(names)
    gene_symbols = pd.Series(var[symbol_columns[0]].to_numpy(dtype=object))
    return pd.Index(gene_symbols.where(gene_symbols.notna() & (gene_symbols != ""), names).map(str))


def read_gene_profiles(adata: AnnData, selected: SelectedData) -> Space | None:
    """Return the expression profiles of the selected genes, if their space derives from them."""
    adata, selected = selected.resolve_source(adata)
    has_values = get_expression_values(adata) is not None
    from_pca = selected.use == "varm.X_pca" and "gene_pca" in adata.uns and has_values
    use = "X" if from_pca else selected.use
    if (
        selected.axis != "var"
        or selected.space.weighted_spaces
        or not use.startswith(("X", "layers."))
    ):
        return None
    matrix = read_matrix(adata, "var", use)[0]
    return as_euclidean_space(
        (matrix.tocsr() if sparse.issparse(matrix) else matrix)[selected.rows]
    )
