"""Preservation of cell types or gene modules in a second data set."""

import pandas as pd
from anndata import AnnData

from biocv.anndata_io import (
    get_labelled_mask,
    read_partition,
    read_shared_genes,
    resolve_axis,
    resolve_mask,
    select_data,
)
from biocv.core import InputError, Seed, accept_whole_floats, as_seed
from biocv.reference import (
    Aliases,
    ReferenceOptions,
    evaluate_preserved_cell_types,
    evaluate_preserved_modules,
)


@accept_whole_floats
def preservation(
    adata: AnnData,
    key: str,
    other: AnnData,
    *,
    axis: str | None = None,
    gene_symbols: str | None = None,
    aliases: Aliases | None = None,
    min_shared: int | None = None,
    n_permutations: int = 999,
    alpha: float = 0.05,
    rng: Seed = 0,
) -> pd.DataFrame:
    """Test whether each cell type or gene module recurs in a second data set.

    For cells, `other` is clustered finely and needs no labels. A type is preserved if one of those
    groups has its expression profile, and matches it clearly better than any other type. Both data
    sets need counts or log values in `raw` or else `X`, and no integration.

    For genes, a permutation test compares a module's mean correlation in `other` with that of
    equally large random sets of the clustered genes. Both data sets must be log-transformed and
    have no missing values, as after `pp.prepare`. Nothing is written to `adata`.

    Parameters
    ----------
    key
        Column of `obs` with the cell types, or of `var` with the module labels.
    other
        The second data set. Genes are matched by name, ignoring case.
    axis
        `"obs"` or `"var"`; by default the axis that has `key`.
    gene_symbols, aliases, min_shared
        For cell types, how genes are matched: see :class:`ReferenceOptions`. By default 50 genes
        must be shared.
    n_permutations, alpha
        For modules, the number of random gene sets and the false discovery rate.
    rng
        Random seed.

    Returns
    -------
    pandas.DataFrame
        One row per cell type: its `size`; `share_other`, the fraction of the other cells in groups
        that match it best; its best group's `correlation` with it; that group's best other type,
        `runner_up`, and the `margin` over it; and `preserved`, which requires a correlation of 0.3
        and a margin of 0.1.

        One row per module: its `size`, and the number of its genes in `other`, `n_shared`; the mean
        pairwise `correlation` in `adata` and `correlation_other` in `other`; the `expected`
        correlation in `other`; `z`, `p_value`, `fdr`; and `preserved`, which requires an FDR within
        `alpha`, a z of at least 2, and a `correlation_other` at least 0.05 above that of the
        unassigned genes. The correlations of an unsigned module use its genes' signs in `adata`.
        `attrs["notes"]` reports the number of shared genes.

    Examples
    --------
    >>> import biocv as bcv
    >>> adata = bcv.datasets.spellman()
    >>> bool(preservation(adata[:6], "phase", adata[6:]).loc["G1", "preserved"])
    True
    """
    if not isinstance(other, AnnData):
        raise InputError(f"`other` has type {type(other).__name__}; expected an AnnData.")
    options = ReferenceOptions(gene_symbols=gene_symbols, aliases=aliases, min_shared=min_shared)
    if resolve_axis(adata, axis, [key]) == "obs":
        rows = resolve_mask(adata, "obs", None)
        genes = read_shared_genes(adata, other, options)
        types = read_partition(adata, "obs", key, rows)
        return evaluate_preserved_cell_types(genes, rows, types, as_seed(rng))
    if any(value is not None for value in (gene_symbols, aliases, min_shared)):
        raise InputError(
            f"`gene_symbols`, `aliases` and `min_shared` apply to cell types; {key!r} is in var."
        )
    discovery = select_data(adata, "var", mask=get_labelled_mask(adata, "var", key, None))
    replication = select_data(other, "var")
    modules = read_partition(adata, "var", key, discovery.rows)
    return evaluate_preserved_modules(
        discovery.space,
        discovery.names,
        modules,
        replication.space,
        replication.names,
        n_permutations=n_permutations,
        alpha=alpha,
        seed=as_seed(rng),
    )
