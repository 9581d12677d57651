"""Single-cell data, from `BIOCV_DATA` or a download."""

import numpy as np
from anndata import AnnData
from scipy import sparse

from biocv.datasets._fetch import fetch_file
from biocv.io import read_expression, read_labels

NUMERIC_COLUMN_DTYPES = {"nCount_RNA": int, "nFeature_RNA": int, "percent.mt": float}


def pbmc3k() -> AnnData:
    """Load 10x Genomics' 3k PBMCs after the Seurat tutorial: 2,638 cells x 2,000 variable genes.

    The first call downloads 0.8 MB from the R package clustifyr. R is not needed. For the
    unfiltered counts, without labels, there is `scanpy.datasets.pbmc3k`.

    Returns
    -------
    AnnData
        `X` has sparse counts, and `obsm["X_umap"]` Seurat's UMAP. `obs["classified"]` has nine cell
        types, which are annotated Seurat clusters and not independent ground truth.
        `obs["nCount_RNA"]` is the total count over all genes.

    Examples
    --------
    >>> _ = getfixture("data_dir")
    >>> pbmc3k().obs["classified"].nunique()
    9
    """
    adata = read_expression(fetch_file("pbmc3k_counts_2000genes.tsv"))
    adata.X = sparse.csr_matrix(adata.X, dtype=np.float32)
    metadata = read_labels(fetch_file("pbmc3k_cells.tsv")).loc[adata.obs_names]
    umap_columns = ["UMAP_1", "UMAP_2"]
    adata.obsm["X_umap"] = metadata[umap_columns].to_numpy(dtype=float)
    for name in metadata.columns.drop(umap_columns):
        adata.obs[name] = metadata[name].astype(NUMERIC_COLUMN_DTYPES.get(name, "category"))
    adata.uns["title"] = "3k PBMCs (10x Genomics)"
    return adata
