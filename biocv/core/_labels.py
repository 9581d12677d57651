"""Label vectors as integer codes, with -1 for an unlabelled observation."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from biocv.core._errors import InputError, format_name_list

Codes = NDArray[np.int32]

R_INTEGER_NA = -(2**31)
MAX_COUNTED_LABEL = 1024  # integer labels below this or the label count are not hashed
MAX_CLUSTERS = 1000  # per partition; larger partitions are not tested or listed
UNASSIGNED = "unassigned"
NOISE_LABELS = ("-1", "-1.0", "grey", "gray", "noise", UNASSIGNED)
PLACEHOLDER_LABELS = (
    *("", "?", "-", "n/a", "nan", "<na>", "none", "null", "unknown", "undefined", UNASSIGNED),
    *("unlabeled", "unlabelled", "unannotated", "unclassified", "undetermined", "unidentified"),
    *("not assigned", "not available", "not applicable"),
)


def encode_labels(labels: Any) -> tuple[Codes, pd.Index]:
    """Return codes 0..k-1 and the k distinct labels, in sorted or category order.

    NaN and None get the code -1. The label -1 is treated as an ordinary label.

    >>> codes, names = encode_labels([7, -1, None, 7])
    >>> codes.tolist(), names.tolist()
    ([1, 0, -1, 1], [-1, 7])
    """
    if np.ma.isMaskedArray(labels):
        labels = labels.tolist()  # a masked entry becomes None
    if isinstance(labels, list | tuple | range):
        labels = pd.Series(labels, dtype=object)  # numpy converts NaN among strings to "nan"
    if np.ndim(labels) != 1:
        raise InputError(
            f"`labels` has shape {np.shape(labels)}; expected one value per observation."
        )
    values = labels.values if isinstance(labels, pd.Series | pd.Index) else labels
    if _has_r_missing(values):
        values = pd.Categorical(values).remove_categories(R_INTEGER_NA)
    if isinstance(values, pd.Categorical):
        codes, used_codes = compact_codes(values.codes)
        return codes, values.categories[used_codes]
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu" and len(values):
        values = np.ascontiguousarray(values)
        low, high = int(values.min()), int(values.max())
        if max(high, high - low) < max(len(values), MAX_COUNTED_LABEL):
            codes, used_codes = compact_codes(values.astype(np.intp) - low if low else values)
            return codes, pd.Index(used_codes + low)
    try:
        codes, names = pd.factorize(values, sort=True)
    except TypeError as error:
        raise InputError(
            f"`labels` must contain one number or string per observation: {error}."
        ) from None
    if names.dtype == object:
        texts = set(map(str, names))
        if len(texts) < len(names):
            raise InputError(
                "`labels` contains a number and a string with the same text, among "
                f"{format_name_list(texts)}."
            )
    return codes.astype(np.int32), pd.Index(names, tupleize_cols=False).infer_objects()


def _has_r_missing(values: object) -> bool:
    """Return whether integers contain R's NA, which converters represent as the minimum int32."""
    numbers = values.categories if isinstance(values, pd.Categorical) else values
    if not isinstance(numbers, np.ndarray | pd.Index) or numbers.dtype.kind != "i":
        return False
    return len(numbers) > 0 and numbers.min() == R_INTEGER_NA


def take_with_fill(table: ArrayLike, indices: NDArray[np.integer], fill_value: Any) -> NDArray:
    """Return `table[indices]`, with `fill_value` wherever the index is -1.

    >>> take_with_fill([0.5, 0.7], np.array([1, -1, 0]), np.nan).tolist()
    [0.7, nan, 0.5]
    """
    return np.append(table, fill_value)[indices]  # -1 indexes the last entry


def remap_codes(codes: NDArray[np.integer], new_codes: ArrayLike) -> Codes:
    """Replace each code c with `new_codes[c]`. The code -1 is unchanged.

    >>> remap_codes(np.array([0, 1, -1, 2]), [1, 0, 0]).tolist()
    [1, 0, -1, 0]
    """
    return take_with_fill(new_codes, codes, -1).astype(np.int32)


def get_value_per_cluster(codes: NDArray[np.integer], values: NDArray) -> NDArray:
    """Return, for each cluster, the value of its last member. `codes` must be consecutive."""
    table = np.empty(int(codes.max(initial=-1)) + 2, dtype=values.dtype)
    table[codes] = values
    return table[:-1]  # the last entry received the unlabelled observations


def compact_codes(codes: NDArray[np.integer]) -> tuple[Codes, NDArray[np.intp]]:
    """Renumber `codes` consecutively, keeping -1. Also return the old code of each new code."""
    present = np.zeros(int(codes.max(initial=-1)) + 2, dtype=bool)
    present[codes] = True  # -1 indexes the last entry
    used_codes = np.flatnonzero(present[:-1])
    if len(used_codes) == len(present) - 1:
        return codes.astype(np.int32), used_codes
    table = np.full(len(present), -1, dtype=np.int32)
    table[used_codes] = np.arange(len(used_codes))
    return table[codes], used_codes


def relabel_by_first_appearance(codes: NDArray[np.integer]) -> Codes:
    """Number clusters by first appearance, so that equal partitions get equal codes."""
    out = np.full(len(codes), -1, dtype=np.int32)
    labelled = codes >= 0
    out[labelled] = pd.factorize(codes[labelled])[0]
    return out


def relabel_by_size(codes: NDArray[np.integer]) -> Codes:
    """Number clusters by decreasing size, as scanpy does, breaking ties by first appearance."""
    codes = relabel_by_first_appearance(codes)
    rank = np.argsort(np.argsort(-compute_cluster_sizes(codes), kind="stable"))
    return remap_codes(codes, rank)


def build_merge_mapping(n_clusters: int, groups: Iterable[Sequence[int]]) -> Codes:
    """Return the new code of each cluster after merging each of `groups`, which may overlap.

    >>> build_merge_mapping(5, [[3, 1], [3, 4]]).tolist()
    [0, 1, 2, 1, 1]
    """
    mapping = np.arange(n_clusters)
    for group in groups:
        mapping[np.isin(mapping, mapping[list(group)])] = mapping[list(group)].min()
    return compact_codes(mapping)[0]


def compute_cluster_sizes(codes: NDArray[np.integer]) -> NDArray[np.intp]:
    """Count the members of each cluster."""
    return np.bincount(codes + 1, minlength=1)[1:]


def argsort_codes(codes: NDArray[np.integer], n_clusters: int) -> NDArray[np.intp]:
    """Return the row indices that stably sort `codes`, which are all below `n_clusters`."""
    narrow_codes = codes.astype(
        np.min_scalar_type(-n_clusters - 1)
    )  # up to 16 bits sort in linear time
    return np.argsort(narrow_codes, kind="stable")


def list_cluster_members(codes: NDArray[np.integer], n_clusters: int) -> list[NDArray[np.intp]]:
    """List the row indices of the members of each cluster.

    >>> [rows.tolist() for rows in list_cluster_members(np.array([1, -1, 0, 1]), 3)]
    [[2], [0, 3], []]
    """
    ends = np.cumsum(np.bincount(codes + 1, minlength=n_clusters + 1))
    _unlabelled, *members = np.split(argsort_codes(codes, n_clusters), ends[:-1])
    return members


def combine_codes(codes: Codes, levels: Codes, n_levels: int) -> Codes:
    """Return a code for each combination of a cluster and a level; -1 if either is missing."""
    return np.where((codes >= 0) & (levels >= 0), codes * n_levels + levels, -1)


def find_unique_partitions(partitions: Codes) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the indices of the rows that are unique up to relabelling, and the inverse indices."""
    if len(partitions) == 1:
        return np.zeros(1, dtype=np.intp), np.zeros(1, dtype=np.intp)
    keys = np.array(
        [relabel_by_first_appearance(codes).tobytes() for codes in partitions], dtype=object
    )
    inverse = pd.factorize(keys)[0]
    return np.unique(inverse, return_index=True)[1], inverse


def as_categorical(
    codes: NDArray[np.integer], names: Iterable[object] | None = None
) -> pd.Categorical:
    """Convert codes to a Categorical with string categories, as scanpy writes clusters."""
    names = range(int(codes.max(initial=-1)) + 1) if names is None else names
    return pd.Categorical.from_codes(codes, categories=[str(name) for name in names])


def is_noise_label(groups: pd.Index) -> NDArray[np.bool_]:
    """Return a mask of the labels that denote noise, such as WGCNA's grey and DBSCAN's -1."""
    return np.array([str(label).lower() in NOISE_LABELS for label in groups], dtype=bool)


def is_placeholder_label(groups: pd.Index) -> NDArray[np.bool_]:
    """Return a mask of the labels that stand for a missing annotation, such as "Unknown"."""
    names = [str(label).strip().lower().replace("_", " ") for label in groups]
    return np.isin(names, PLACEHOLDER_LABELS)


def format_label_notes(name: str, codes: Codes, groups: pd.Index) -> list[str]:
    """Return notes on how missing labels and noise labels were handled."""
    notes = []
    if n_missing := np.count_nonzero(codes < 0):
        notes.append(f"{name}: {n_missing:,} unlabelled observations were left out.")
    noise_labels = groups[is_noise_label(groups)]
    if len(noise_labels):
        notes.append(
            f"{name}: the label {noise_labels[0]} is scored as a cluster, but is never trusted."
        )
    return notes


def is_table(value: object) -> bool:
    """Return whether `value` is two-dimensional, and not a vector or a `{name: members}` dict."""
    if isinstance(value, list | tuple):
        return len(value) > 0 and np.ndim(value[0]) > 0
    return not isinstance(value, Mapping) and len(getattr(value, "shape", ())) == 2
