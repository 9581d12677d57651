"""Ranking of embeddings by batch mixing and conservation of structure."""

from collections.abc import Sequence

from anndata import AnnData

from biocv.anndata_io import (
    Mask,
    as_key_list,
    check_output_names,
    find_pca,
    read_embedding,
    read_labels,
    resolve_axis,
    resolve_mask,
    write_result,
)
from biocv.core import Seed, accept_whole_floats, as_seed, compact_codes
from biocv.diagnostics import sample_batches, score_embeddings
from biocv.results import EmbeddingComparison


@accept_whole_floats
def compare_embeddings(
    adata: AnnData,
    keys: Sequence[str],
    *,
    batch: str,
    uncorrected: str | None = None,
    mask: Mask = None,
    out: str | None = "biocv_embeddings",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> EmbeddingComparison:
    """Rank embeddings for clustering, without cell-type labels.

    The score combines batch mixing with conservation of the clusters found within each batch. Above
    12,000 cells, it uses a subsample. The other parameters are those of :func:`validate`.

    Parameters
    ----------
    keys
        Embeddings in `obsm`, such as `["X_pca", "X_harmony"]`.
    batch
        Column of `obs` with the batches that were integrated.
    uncorrected
        Matrix in which each batch is clustered separately: by default the PCA, else the first key.

    Returns
    -------
    EmbeddingComparison
        The `best` embedding, and a `table` of each one's `mixing`, `structure` and `score`. It is
        stored in `uns[out]`.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from anndata import AnnData
    >>> X = np.random.default_rng(0).normal(size=(200, 5)) + np.tile([0, 5], 100)[:, None]
    >>> adata = AnnData(obs=pd.DataFrame({"run": np.repeat([0, 1], 100)}).rename(index=str))
    >>> adata.obsm = {"X_pca": X + np.outer(adata.obs["run"], [9, -9, 0, 0, 0]), "X_mended": X}
    >>> compare_embeddings(adata, ["X_pca", "X_mended"], batch="run").best
    'X_mended'
    """
    keys, seed = as_key_list(keys), as_seed(rng)
    check_output_names(adata, out, resolve_axis(adata, "obs", [batch]))
    rows = resolve_mask(adata, "obs", mask)
    codes, batches = read_labels(adata, "obs", batch, rows)
    sample_indices, notes = sample_batches(codes, batches, batch, seed)
    uncorrected = uncorrected or find_pca(adata) or keys[0]
    spaces = {key: read_embedding(adata, key, rows[sample_indices]) for key in keys}
    uncorrected_space = read_embedding(adata, uncorrected, rows[sample_indices])

    table = score_embeddings(
        spaces, uncorrected_space, compact_codes(codes[sample_indices])[0], seed, n_jobs
    )

    result = EmbeddingComparison(
        axis="obs",
        params={
            "batch": batch,
            "uncorrected": uncorrected,
            "n_objects": len(sample_indices),
            "rng": seed,
        },
        notes=[*notes, f"Each batch was clustered alone in {uncorrected}."],
        embeddings=table,
    )
    return write_result(adata, result, out, rows=rows, call=[batch, *keys])
