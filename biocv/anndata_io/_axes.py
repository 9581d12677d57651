"""Resolve an axis of an AnnData, and read its boolean masks and label columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from biocv.anndata_io._slots import get_expression_values
from biocv.core import (
    Codes,
    Grouping,
    InputError,
    MissingKeyError,
    Partitions,
    check_choice,
    find_row_indices,
    format_name_list,
    get_strided_slice,
    stack_partitions,
    take_with_fill,
)
from biocv.results import BARCODE_PATTERN

type Mask = str | NDArray[np.bool_] | pd.Series | None

OBS_NOUN_KEY = "biocv_objects"  # key in uns of the noun for obs, such as "samples"
AXIS_NOUNS = {"obs": "cells", "var": "genes"}
MAX_BULK_SAMPLES = 3000
MAX_BULK_ZERO_FRACTION = 0.05  # in the more often detected half of the genes
MIN_COUNT_GENES = 100  # fewer integer features are more likely scores or pixels than counts


def as_key_list(keys: str | Sequence[str]) -> list[str]:
    """Return one column name or several as a list without duplicates."""
    key_list = [keys] if isinstance(keys, str) else list(dict.fromkeys(keys))
    if not key_list:
        raise InputError("The list of keys is empty; expected at least one column name.")
    return key_list


def resolve_axis(adata: AnnData, axis: str | None, keys: Sequence[str] = ()) -> str:
    """Return the axis after checking that it has the columns `keys`; infer it if `axis` is None."""
    if not hasattr(adata, "obs"):
        raise InputError(
            f"`adata` has type {type(adata).__name__}; expected an AnnData. "
            "For arrays, use `biocv.metrics`."
        )
    if not isinstance(adata.obs, pd.DataFrame):
        raise InputError("`adata` is lazy. Call `adata.to_memory()`, or read it with `read_zarr`.")
    if axis is None:
        matching_axes = [name for name in AXIS_NOUNS if keys and keys[0] in getattr(adata, name)]
        if len(matching_axes) > 1:
            raise InputError(f"{keys[0]!r} is a column of both obs and var. Specify `axis`.")
        axis = matching_axes[0] if matching_axes else "obs"
    check_choice("axis", axis, AXIS_NOUNS)
    frame, other_axis = getattr(adata, axis), "var" if axis == "obs" else "obs"
    for key in keys:
        if key not in frame:
            columns = format_name_list(frame.columns, 12)
            message = f"{key!r} is not a column of {axis}, which has {columns}."
            if key in getattr(adata, other_axis):
                message += f" It is in {other_axis}: pass axis={other_axis!r}."
            raise MissingKeyError(message)
    return axis


def resolve_mask(adata: AnnData, axis: str, mask: Mask) -> NDArray[np.intp]:
    """Convert a boolean vector, or the name of a boolean column, to row indices."""
    frame = getattr(adata, axis)
    if mask is None:
        return np.arange(len(frame))
    if isinstance(mask, str):
        mask = getattr(adata, resolve_axis(adata, axis, [mask]))[mask]
    flags = Grouping.from_labels(mask)
    if flags.groups.inferred_type != "boolean":
        raise InputError(
            f"`mask` has {flags.groups.inferred_type} values; "
            f"expected True or False for each of the {AXIS_NOUNS[axis]}."
        )
    codes = align_codes(flags, frame.index)
    rows = np.flatnonzero(take_with_fill(flags.groups.to_numpy(dtype=bool), codes, False))
    if len(rows) == 0:
        raise InputError(f"`mask` selects none of the {AXIS_NOUNS[axis]}.")
    return rows


def get_labelled_mask(adata: AnnData, axis: str, key: str, mask: Mask) -> NDArray[np.bool_]:
    """Restrict `mask` to the observations with a non-missing label in the column `key`."""
    is_labelled = getattr(adata, axis)[key].notna().to_numpy()
    return is_labelled & build_mask(resolve_mask(adata, axis, mask), len(is_labelled))


def build_mask(rows: NDArray[np.intp], n_rows: int) -> NDArray[np.bool_]:
    """Return a boolean mask of length `n_rows` that is True at `rows`."""
    mask = np.zeros(n_rows, dtype=bool)
    mask[rows] = True
    return mask


def align_codes(labels: Grouping, names: pd.Index) -> Codes:
    """Align label codes with `names`: by name, or by position if `labels` has no names."""
    is_named = not isinstance(labels.objects, pd.RangeIndex)
    return take_with_fill(
        labels.codes, find_row_indices(labels, names if is_named else None, len(names)), -1
    )


def get_observation_noun(adata: AnnData, axis: str) -> str:
    """Return the plural noun for the observations on `axis`: genes, cells or samples."""
    if axis == "var":
        return "genes"
    if OBS_NOUN_KEY in adata.uns:
        return str(adata.uns[OBS_NOUN_KEY])
    has_barcodes = any(BARCODE_PATTERN.search(str(name)) for name in adata.obs_names[:1])
    return "samples" if not has_barcodes and _is_bulk(adata) else "cells"


def _is_bulk(adata: AnnData) -> bool:
    """Detect bulk samples, which unlike cells have few zeros in the more often detected genes."""
    if adata.n_obs > MAX_BULK_SAMPLES or adata.n_vars < MIN_COUNT_GENES:
        return False
    # Imputation, regression and Pearson residuals remove the zeros from `X`, but not from these.
    raw_values = None if adata.raw is None else adata.raw.X
    matrices = [get_expression_values(adata), adata.layers.get("counts"), raw_values]
    return _has_few_zeros(matrices[0]) and all(
        _has_few_zeros(X) for X in matrices[1:] if isinstance(X, np.ndarray) or sparse.issparse(X)
    )


def _has_few_zeros(X: Any) -> bool:
    if not (isinstance(X, np.ndarray) or sparse.issparse(X)):
        return False
    rows = X[get_strided_slice(X.shape[0], 100)]
    rows = rows.toarray() if sparse.issparse(rows) else np.asarray(rows)
    if rows.min() > 0:  # intensities, possibly clipped at a positive minimum
        return True
    zero_counts = (rows == rows.min(axis=0)).sum(axis=0) - 1  # scaling may have shifted the zeros
    lowest_zero_counts = np.sort(zero_counts[zero_counts < len(rows) - 1])
    lowest_zero_counts = lowest_zero_counts[: 1 + len(lowest_zero_counts) // 2]
    return lowest_zero_counts.sum() < MAX_BULK_ZERO_FRACTION * len(rows) * len(lowest_zero_counts)


def read_partitions(
    adata: AnnData, axis: str, keys: Sequence[str], rows: NDArray[np.intp] | None = None
) -> Partitions:
    """Read the label columns `keys` at `rows`."""
    frame = getattr(adata, resolve_axis(adata, axis, keys))
    indexer = slice(None) if rows is None or len(rows) == len(frame) else rows
    columns = [frame[key].values[indexer] for key in keys]
    for key, column in zip(keys, columns, strict=True):
        if column.dtype.kind == "f" and (np.asarray(column, dtype=float) % 1 > 0).any():
            raise InputError(f"{axis}[{key!r}] has non-integer values; expected cluster labels.")
    stacked = stack_partitions(columns, pd.Index(keys), None)
    return Partitions(stacked.codes, stacked.groups, stacked.names, frame.index[indexer])
