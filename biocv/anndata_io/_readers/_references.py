"""Read reference groupings, with the names, strata and expression that a comparison needs."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from biocv import io
from biocv.anndata_io._axes import align_codes, get_observation_noun, resolve_axis
from biocv.anndata_io._readers._clusterings import read_grouping, read_partition
from biocv.anndata_io._readers._expression import get_gene_symbols, get_gene_table, read_expression
from biocv.anndata_io._slots import find_expression_name, get_expression_values
from biocv.core import (
    Clustering,
    ExpressionMatrix,
    Grouping,
    InputError,
    MissingKeyError,
    as_grouping,
    format_name_list,
    reject_default_names,
)
from biocv.crosscheck import assign_silhouette_names
from biocv.reference import (
    Atlas,
    ExplicitStrata,
    ExpressionLevels,
    MarkerSets,
    ReferenceData,
    ReferenceGroups,
    ReferenceLike,
    ReferenceOptions,
    SharedGenes,
    as_alias_table,
    match_genes,
    match_shared_genes,
    split_negative_markers,
)

# Columns of var in which scanpy stores expression levels; scaling X does not change them.
LEVEL_COLUMNS = ("mean_counts", "total_counts", "n_counts", "means", "mean")
MARKER_TABLE_COLUMNS = {"cluster", "gene", "auc"}  # identify a table of `tl.markers`


def read_reference_groups(
    adata: AnnData, axis: str, reference: ReferenceLike, options: ReferenceOptions
) -> ReferenceGroups:
    """Read a reference that groups the observations on `axis`."""
    return _build_reference_groups(
        adata, axis, _read_reference_data(adata, axis, reference, options)
    )


def read_reference(
    adata: AnnData, axis: str, reference: ReferenceLike, options: ReferenceOptions
) -> ReferenceGroups | MarkerSets:
    """Read a reference that groups the observations or, for cells, a collection of gene sets."""
    reference_data = _read_reference_data(adata, axis, reference, options)
    members = reference_data.groups.objects
    is_by_name = members is not None and not isinstance(members, pd.RangeIndex)
    if axis == "obs" and is_by_name and not isinstance(reference, str):
        has_no_cell_names = not pd.Index(members).astype(str).isin(adata.obs_names).any()
        expression = read_expression(adata) if has_no_cell_names else None
        if expression is not None:
            return _build_marker_sets(adata, reference_data, expression)
    return _build_reference_groups(adata, axis, reference_data)


def read_atlas(
    adata: AnnData, axis: str, atlas: AnnData, key: str | None, options: ReferenceOptions
) -> Atlas:
    """Read the types `atlas.obs[key]`, and match the genes of `atlas` with those of `adata`."""
    if axis != "obs":
        raise InputError("An AnnData as `reference` names clusters of cells; `key` is in var.")
    if key is None or key not in atlas.obs:
        raise MissingKeyError(
            f"reference_key={key!r} must name the column of cell types in the reference's obs, "
            f"which has {format_name_list(atlas.obs.columns, 12)}."
        )
    return Atlas(
        groups=read_partition(atlas, "obs", key, np.arange(atlas.n_obs)),
        name=key,
        noun=get_observation_noun(adata, axis),
        options=options,
        aliases=None,
        genes=read_shared_genes(adata, atlas, options),
    )


def read_shared_genes(adata: AnnData, other: AnnData, options: ReferenceOptions) -> SharedGenes:
    """Wrap the expression of two data sets of cells, and match their genes by symbol or id."""
    expression, other_expression = read_expression(adata), read_expression(other)
    if expression is None or other_expression is None:
        source = "`adata`" if expression is None else "the other data set"
        raise InputError(f"Comparing data sets requires expression, but {source} has no X or raw.")
    column = options.gene_symbols
    in_other = column in get_gene_table(other)
    in_adata = column in get_gene_table(adata) or not in_other
    columns, other_columns = match_shared_genes(
        _list_gene_identifiers(adata, column if in_adata else None),
        _list_gene_identifiers(other, column if in_other else None),
        _read_aliases(options),
        options.min_shared,
    )
    return SharedGenes(expression, other_expression, columns, other_columns)


def read_marker_table(source: object) -> Grouping | None:
    """Return the up-regulated genes of a table of `tl.markers` or its CSV file; else None."""
    if isinstance(source, os.PathLike) and os.fspath(source).endswith(".csv"):
        with Path(source).open(errors="replace") as file:
            header = file.readline().strip().split(",")
        if MARKER_TABLE_COLUMNS.issubset(header):
            source = pd.read_csv(source, dtype=str, keep_default_na=False)
    if not (isinstance(source, pd.DataFrame) and MARKER_TABLE_COLUMNS.issubset(source.columns)):
        return None
    table = source[source["direction"] == "up"] if "direction" in source else source
    return Grouping.from_pairs(table["gene"], table["cluster"])


def filter_column_names(adata: AnnData, axis: str, *arguments: object) -> list[str]:
    """Return those `arguments` that are column names on `axis`."""
    return [key for key in arguments if isinstance(key, str) and key in getattr(adata, axis)]


def read_saved_silhouette(
    adata: AnnData, axis: str, saved: str | os.PathLike[str] | pd.DataFrame, labels: Grouping
) -> pd.DataFrame:
    """Read a silhouette of `labels` that was saved in R, and index it by observation name."""
    table = saved if isinstance(saved, pd.DataFrame) else io.read_r_silhouette(saved)
    scored_names = pd.Index(labels.objects)[labels.observed]
    return assign_silhouette_names(table, scored_names, getattr(adata, axis).index)


def _read_reference_data(
    adata: AnnData, axis: str, reference: ReferenceLike, options: ReferenceOptions
) -> ReferenceData:
    return ReferenceData(
        groups=_read_reference_grouping(adata, axis, reference),
        name=str(reference) if isinstance(reference, str | os.PathLike) else None,
        noun=get_observation_noun(adata, axis),
        options=options,
        aliases=_read_aliases(options),
    )


def _read_aliases(options: ReferenceOptions) -> pd.DataFrame | None:
    if isinstance(options.aliases, str | os.PathLike):
        return io.read_aliases(options.aliases)
    return None if options.aliases is None else as_alias_table(options.aliases)


def _read_reference_grouping(adata: AnnData, axis: str, reference: ReferenceLike) -> Grouping:
    """Read a reference from an AnnData key, a file, or any input of `as_grouping`."""
    if (marker_sets := read_marker_table(reference)) is not None:
        return marker_sets
    if isinstance(reference, os.PathLike):
        return io.read_groups(reference)
    if not isinstance(reference, str):
        grouping = as_grouping(reference)
        reject_default_names(getattr(adata, axis).index, grouping.objects)
        return grouping
    try:
        grouping, is_observed = read_grouping(adata, axis, reference)
    except MissingKeyError as error:
        raise MissingKeyError(
            f"{error} A string `reference` must be a key of {axis} or {axis}m; "
            "pass a file as a `pathlib.Path`."
        ) from None
    if is_observed.all():
        return grouping
    return replace(grouping, objects=getattr(adata, axis).index).take(np.flatnonzero(is_observed))


def _build_reference_groups(
    adata: AnnData, axis: str, reference_data: ReferenceData
) -> ReferenceGroups:
    frame, column = getattr(adata, axis), reference_data.options.gene_symbols
    names = frame.index
    if column is not None:
        resolve_axis(adata, axis, [column])
        names = pd.Index(np.where(frame[column].isna(), names, frame[column].astype(str)))
    return ReferenceGroups(
        **vars(reference_data),
        observation_names=names,
        symbols=get_gene_symbols(frame, column) if axis == "var" else None,
        strata=_read_strata(adata, axis, reference_data.options.strata),
    )


def _build_marker_sets(
    adata: AnnData, reference_data: ReferenceData, expression: ExpressionMatrix
) -> MarkerSets:
    identifiers = _list_gene_identifiers(adata, reference_data.options.gene_symbols)
    sets, negative_markers = split_negative_markers(
        reference_data.groups, identifiers, reference_data.aliases
    )
    return MarkerSets(
        **vars(replace(reference_data, groups=sets)),
        expression=expression,
        gene_rows=match_genes(sets, identifiers, reference_data.aliases, adata.obs_names),
        negative_markers=negative_markers,
    )


def _list_gene_identifiers(adata: AnnData, column: str | None) -> list[pd.Index]:
    """List the names by which genes can be matched: `column`, or else the symbols and the index."""
    genes = get_gene_table(adata)
    if column is None:
        symbols = get_gene_symbols(genes)
        return [symbols] if symbols.equals(genes.index) else [symbols, genes.index]
    if column not in genes:
        raise MissingKeyError(
            f"gene_symbols={column!r} is not a column of var, which has "
            f"{format_name_list(genes, 12)}."
        )
    return [pd.Index(genes[column].astype(object).fillna("").map(str))]


def _read_strata(
    adata: AnnData, axis: str, strata: str | Clustering | None
) -> ExplicitStrata | list[ExpressionLevels]:
    if strata is None:
        return []
    if isinstance(strata, str) and strata == "auto":
        return _list_expression_levels(adata) if axis == "var" else []
    frame, source = getattr(adata, axis), "the given values"
    if isinstance(strata, str):
        resolve_axis(adata, axis, [strata])
        source, strata = f"{axis}[{strata!r}]", frame[strata]
    labels = as_grouping(strata)
    return ExplicitStrata(source, align_codes(labels, frame.index), labels.groups.to_numpy())


def _list_expression_levels(adata: AnnData) -> list[ExpressionLevels]:
    """List the matrices and columns from which the genes' expression levels can be estimated."""
    levels = []
    var: pd.DataFrame = adata.var
    if name := find_expression_name(adata):
        levels.append(ExpressionLevels(name, get_expression_values(adata)))
    for column in LEVEL_COLUMNS:
        if column in var and var[column].dtype.kind in "iuf":
            values = var[column].to_numpy(dtype=float, na_value=np.nan)
            levels.append(ExpressionLevels(f"var[{column!r}]", values))
    if "counts" in adata.layers:
        levels.append(ExpressionLevels("layers['counts']", adata.layers["counts"]))
    if adata.raw is not None and adata.raw.var_names.is_unique:
        levels.append(
            ExpressionLevels("raw", adata.raw.X, adata.raw.var_names.get_indexer(adata.var_names))
        )
    return levels
