"""Read clusterings from label columns, membership matrices and Series."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from biocv.anndata_io._axes import AXIS_NOUNS, Mask, read_partitions, resolve_axis, resolve_mask
from biocv.core import (
    Codes,
    Grouping,
    InputError,
    as_partitions,
    convert_whole_floats,
    format_name_list,
)
from biocv.reference import NamedClusterings

type ClusteringKey = str | pd.Series


def read_labels(
    adata: AnnData, axis: str, key: str, rows: NDArray[np.intp] | None = None
) -> tuple[Codes, pd.Index]:
    """Read the column `key` as integer codes and string labels."""
    column = read_partitions(adata, axis, [key], rows)
    return column.codes[0], column.groups[0].astype(str)


def find_cluster_indices(
    labels: pd.Index, requested: Hashable | Iterable[Hashable], column: pd.Series
) -> list[int]:
    """Return the indices in `labels` of one label of `column` or several, compared as strings."""
    requested_labels = (
        requested
        if isinstance(requested, Iterable) and not isinstance(requested, str)
        else [requested]
    )
    key = column.name
    names = [  # R passes the number 3 as 3.0
        str(label if str(label) in labels else convert_whole_floats(label))
        for label in requested_labels
    ]
    values = column.cat.categories if column.dtype == "category" else column
    if values.dtype.kind == "f":  # a missing value converts an integer column to float
        names = [f"{name}.0" if f"{name}.0" in labels else name for name in names]
    if missing := [name for name in names if name not in labels]:
        raise InputError(
            f"{key!r} has no cluster {format_name_list(missing)}. Its labels are "
            f"{format_name_list(labels, 12)}."
        )
    if not names:
        raise InputError(f"The list of clusters is empty; expected at least one label of {key!r}.")
    return labels.get_indexer(list(dict.fromkeys(names))).tolist()


def read_partition(
    adata: AnnData, axis: str, key: ClusteringKey, rows: NDArray[np.intp]
) -> Grouping:
    """Read a label column, or align a Series by name, at `rows`."""
    partition = replace(
        _read_full_partition(adata, axis, key), objects=getattr(adata, axis).index
    ).take(rows)
    if not partition.observed.any():
        raise InputError(f"All selected labels of {get_clustering_name(key)!r} are missing.")
    return partition


def read_clusterings(
    adata: AnnData, axis: str, keys: Sequence[ClusteringKey], mask: Mask
) -> NamedClusterings:
    """Read labels or memberships for the observations in `mask`."""
    groupings = {get_clustering_name(key): read_grouping(adata, axis, key) for key in keys}
    selected_rows = resolve_mask(adata, axis, mask)
    rows = selected_rows[
        np.all([is_observed[selected_rows] for _, is_observed in groupings.values()], axis=0)
    ]
    by_name = {name: grouping.take(rows) for name, (grouping, _) in groupings.items()}
    return NamedClusterings(by_name, rows, len(selected_rows))


def read_grouping(
    adata: AnnData, axis: str, key: ClusteringKey
) -> tuple[Grouping, NDArray[np.bool_]]:
    """Read labels from `obs` or `var`, or memberships from `obsm` or `varm`.

    Also return a mask of the observed rows, since a membership `Grouping` cannot mark missing ones.
    """
    frame, matrices = getattr(adata, axis), getattr(adata, f"{axis}m")
    is_observed = np.ones(len(frame), dtype=bool)
    if isinstance(key, pd.Series) or key in frame or key not in matrices:
        return _read_full_partition(adata, axis, key), is_observed
    matrix = matrices[key]
    if not sparse.issparse(matrix):
        matrix = pd.DataFrame(matrix)
        is_observed = matrix.notna().any(axis=1).to_numpy()
        if not is_observed.all():
            matrix = matrix.mask(pd.Series(~is_observed, matrix.index), 0, axis=0)
    try:
        return replace(Grouping.from_membership(matrix), objects=None), is_observed
    except InputError as error:
        raise InputError(f"{axis}m[{key!r}] is not a membership matrix. {error}") from None


def _read_full_partition(adata: AnnData, axis: str, key: ClusteringKey) -> Grouping:
    if isinstance(key, pd.Series):
        column = as_partitions([key], objects=getattr(adata, axis).index)
    else:
        column = read_partitions(adata, axis, [key])
    return Grouping(column.codes[0], column.groups[0])


def get_clustering_name(key: ClusteringKey) -> str:
    """Return the name of a clustering that is given as a key or a Series."""
    return key if isinstance(key, str) else str(key.name or "clustering")


def infer_clustering_axis(adata: AnnData, axis: str | None, key: ClusteringKey) -> str:
    """Infer the axis from `key`, which may also name memberships in `obsm` or `varm`."""
    if isinstance(key, pd.Series):
        is_gene_index = not key.index.isin(adata.obs_names).all()
        return resolve_axis(adata, axis or ("var" if is_gene_index else "obs"))
    if axis is not None or key in adata.obs or key in adata.var:
        return resolve_axis(adata, axis, [] if axis else [key])
    matching_axes = [name for name in AXIS_NOUNS if key in getattr(adata, f"{name}m")]
    if len(matching_axes) > 1:
        raise InputError(f"{key!r} is a key of both obsm and varm. Specify `axis`.")
    return matching_axes[0] if matching_axes else resolve_axis(adata, None, [key])
