"""Marker genes of every cluster."""

import pandas as pd
from anndata import AnnData

from biocv.anndata_io import Mask, read_expression, read_labels, resolve_axis, resolve_mask
from biocv.core import InputError, Seed, accept_whole_floats, as_seed, check_count
from biocv.markers import find_cluster_markers


@accept_whole_floats
def markers(
    adata: AnnData, key: str, *, n_genes: int = 50, mask: Mask = None, rng: Seed = 0
) -> pd.DataFrame:
    """Rank the marker genes of each cluster of cells against all other cells.

    Genes are ranked by the AUC, the effect size of the Wilcoxon rank-sum test. Expression comes
    from `raw`, or else `X`; counts are normalised and log-transformed first. There are no p-values,
    because testing the genes that made the clusters is double dipping. For valid p-values of
    differential expression, use :func:`boundary`.

    Parameters
    ----------
    key
        Column of `obs` with the cluster labels.
    n_genes
        Number of up-regulated genes, and of down-regulated genes, to list per cluster.
    mask
        Cells to compare, as a boolean vector or the name of a boolean column.
    rng
        Random seed for subsampling larger clusters: to 2,000 cells, or to fewer if they have
        over 40 million nonzero values in total. Among the others, a cluster is weighted by its
        full size.

    Returns
    -------
    pandas.DataFrame
        One row per cluster and gene: `cluster`; `gene`, as a symbol if `var` has one; `direction`,
        `"up"` or `"down"`; `auc`, the probability that a cell of the cluster has higher expression
        than another cell; `difference` of the means; and the fractions of cells that express the
        gene, `share_in` and `share_out`, unless the values are scaled. `attrs["notes"]` lists the
        clusters that were subsampled.

    Examples
    --------
    >>> import numpy as np
    >>> from anndata import AnnData
    >>> obs = pd.DataFrame({"type": ["B", "B", "T", "T"]}, list("abcd"))
    >>> adata = AnnData(np.array([[2.5, 0], [1.5, 0], [0, 1.5], [0, 0]]), obs)
    >>> markers(adata, "type").iloc[0].tolist()[:3]
    ['B', '0', 'up']
    """
    rows, seed = resolve_mask(adata, resolve_axis(adata, "obs", [key]), mask), as_seed(rng)
    check_count("n_genes", n_genes)
    expression = read_expression(adata)
    if expression is None:
        raise InputError("Marker genes require expression values, but `adata` has no X or raw.")
    codes, labels = read_labels(adata, "obs", key, rows)
    if len(labels) < 2:
        raise InputError(f"Markers require at least two clusters; {key!r} has {len(labels)}.")
    return find_cluster_markers(expression, rows, codes, labels, n_genes, seed)
