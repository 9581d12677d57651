"""Align groupings on their observations: by name if both have names, otherwise by position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core._errors import InputError, format_name_list
from biocv.core._grouping import Clustering, Grouping, as_grouping, require_unique_names
from biocv.core._labels import Codes, compact_codes, is_table, take_with_fill
from biocv.core._types import Matrix

#: Several partitions: an observations x partitions matrix, or a list or dict of label vectors.
type Clusterings = Matrix | Sequence[Clustering] | Mapping[Any, Clustering] | Partitions


def align_observations(a: Clustering, b: Clustering) -> tuple[Grouping, Grouping]:
    """Restrict two groupings to the observations labelled in both, in the row order of `a`.

    >>> a, b = align_observations(pd.Series({"x": 1, "y": 2, "z": 2}), {"set": ["z", "x", "w"]})
    >>> a.objects.tolist(), b.objects.tolist()
    (['x', 'z'], ['x', 'z'])
    """
    a, b = as_grouping(a), as_grouping(b)
    reject_default_names(a.objects, b.objects)
    if a.objects is None and _has_integer_names(b):
        rows = find_row_indices(b, pd.RangeIndex(a.n_objects), a.n_objects)
    elif b.objects is None and _has_integer_names(a):
        return align_observations(b, a)[::-1]
    else:
        rows = find_row_indices(b, a.objects, a.n_objects)
    shared_rows = np.flatnonzero(a.observed & take_with_fill(b.observed, rows, False))
    if len(shared_rows) == 0:
        raise InputError("No observation is labelled in both groupings.")
    return _take_rows(a, shared_rows), _take_rows(b, rows[shared_rows])


def reject_default_names(first: pd.Index | None, second: pd.Index | None) -> None:
    """Raise `InputError` if both indexes are AnnData's default names and differ in length."""
    if first is None or second is None or len(first) == len(second):
        return
    if all(_are_default_names(names) for names in (first, second)):
        raise InputError(
            f"Both inputs are named only 0, 1, 2, ... (the default names), with {len(first):,} and "
            f"{len(second):,} observations, so equal names need not identify the same observation. "
            "Assign unique identifiers as names."
        )


def _are_default_names(names: pd.Index) -> bool:
    starts_at_0 = len(names) > 0 and isinstance(names[0], str) and names[0] == "0"
    return starts_at_0 and names.tolist() == [str(row) for row in range(len(names))]


def _has_integer_names(grouping: Grouping) -> bool:
    """Return whether the observation names are row indices, as in `{"set": [0, 3]}`."""
    names = grouping.objects
    return names is not None and not isinstance(names, pd.RangeIndex) and names.dtype.kind in "iu"


def _is_identity_indexer(grouping: Grouping, rows: NDArray[np.intp]) -> bool:
    return np.array_equal(rows, np.arange(grouping.n_objects))


def _take_rows(grouping: Grouping, rows: NDArray[np.intp]) -> Grouping:
    return grouping if _is_identity_indexer(grouping, rows) else grouping.take(rows)


def find_row_indices(
    grouping: Grouping, objects: pd.Index | None, n_observations: int
) -> NDArray[np.intp]:
    """Return the row index in `grouping` of each observation, or -1 if it is absent."""
    names = grouping.objects
    if names is None or objects is None or names is objects or names.equals(objects):
        if grouping.n_objects != n_observations:
            raise InputError(
                f"An input has length {grouping.n_objects}; expected {n_observations}, the "
                "number of observations. Pass both inputs with names (as Series) to align them on "
                "their shared observations."
            )
        return np.arange(n_observations)
    rows = require_unique_names(names).get_indexer(require_unique_names(objects))
    if (rows < 0).all():
        raise InputError(
            f"The inputs have no observation in common: one has {format_name_list(objects)}; the "
            f"other has {format_name_list(names)}."
        )
    return rows


@dataclass(frozen=True)
class Partitions:
    """Several partitions of the same observations.

    Attributes
    ----------
    codes
        Partitions x observations. Each row has consecutive codes from 0; -1 is unlabelled.
    groups
        Each partition's labels, in the order of its codes.
    names
        Each partition's name.
    objects
        The observation names, or None if no partition has names.
    """

    codes: Codes
    groups: list[pd.Index]
    names: pd.Index
    objects: pd.Index | None

    @classmethod
    def from_codes(cls, codes: Codes) -> Partitions:
        """Create unnamed partitions from rows of consecutive codes."""
        groups = [pd.RangeIndex(row.max() + 1) for row in codes]
        return cls(codes, groups, pd.RangeIndex(len(codes)), None)


def as_partitions(value: Clusterings, *, objects: pd.Index | None = None) -> Partitions:
    """Convert an (n, m) array or DataFrame, or a list or dict of Series or Groupings.

    Named partitions are aligned on `objects`, by default the union of their observation names.
    """
    if isinstance(value, Partitions):
        return value
    columns: Sequence[Any]
    if isinstance(value, pd.DataFrame):
        names, columns = value.columns, [value.iloc[:, j] for j in range(value.shape[1])]
    elif isinstance(value, Mapping):
        names, columns = pd.Index(list(value)), list(value.values())
    elif isinstance(value, Sequence) and value and isinstance(value[0], pd.Series | Grouping):
        names, columns = pd.RangeIndex(len(value)), list(value)
    elif is_table(value):
        if isinstance(value, Sequence) and len({np.size(row) for row in value}) > 1:
            raise InputError(
                "The rows of the label matrix differ in length; expected observations x partitions."
            )
        table = value if isinstance(value, np.ndarray) else np.array(value, dtype=object)
        names, columns = pd.RangeIndex(table.shape[1]), list(table.T)
    else:
        names, columns = pd.RangeIndex(1), [value]
    if not columns:
        raise InputError("The input has no partition; expected at least one column of labels.")
    return stack_partitions(columns, names, objects)


def stack_partitions(
    columns: Sequence[Clustering], names: pd.Index, objects: pd.Index | None
) -> Partitions:
    """Encode the partitions in `columns`, one at a time, into the rows of one array."""
    if objects is None:
        objects = _get_name_union(columns)
    n_observations = as_grouping(columns[0]).n_objects if objects is None else len(objects)
    codes, groups = np.empty((len(columns), n_observations), dtype=np.int32), []
    for j, column in enumerate(columns):
        grouping = as_grouping(column)
        rows = find_row_indices(grouping, objects, n_observations)
        if _is_identity_indexer(grouping, rows):
            codes[j], used_codes = grouping.codes, np.arange(grouping.n_groups)
        else:
            codes[j], used_codes = compact_codes(take_with_fill(grouping.codes, rows, -1))
        groups.append(grouping.groups[used_codes])
    return Partitions(codes, groups, names, objects)


def _get_name_union(columns: Sequence[Clustering]) -> pd.Index | None:
    union = None
    for column in columns:
        names = column.index if isinstance(column, pd.Series) else getattr(column, "objects", None)
        if names is None or (union is not None and names.equals(union)):
            continue
        if union is not None:
            find_row_indices(
                as_grouping(column), union, len(union)
            )  # raises if the names are disjoint
        union = names if union is None else union.union(names, sort=False)
    return union


def require_labels(partitions: Partitions | None) -> None:
    """Raise `InputError` if every label of a partition is missing."""
    if partitions is None:
        return
    unlabelled_names = partitions.names[partitions.codes.max(axis=1) < 0]
    if len(unlabelled_names):
        raise InputError(f"{unlabelled_names[0]!r} has no label: every value is missing (NaN).")
