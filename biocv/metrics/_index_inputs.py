"""Validation and alignment of the `X` and `labels` arguments of the internal indices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from biocv.core import (
    Clusterings,
    Codes,
    IndexValue,
    InputError,
    MatrixOrSpace,
    Partitions,
    Space,
    as_grouping,
    as_partitions,
    as_space,
    find_unique_partitions,
    is_table,
    map_on_threads,
    stack_partitions,
)


def is_scorable(codes: Codes) -> bool:
    """Return whether the number of clusters is between 2 and n - 1."""
    return bool(2 <= codes.max(initial=-1) + 1 < np.count_nonzero(codes >= 0))


@dataclass(frozen=True)
class IndexInputs:
    """A space and partitions of its observations. `is_multiple` is False for one label vector."""

    space: Space
    codes: Codes
    groups: list[pd.Index]
    objects: pd.Index | None
    is_multiple: bool

    def encode_labels(self, labels: Clusterings) -> Codes:
        """Encode another labelling of the same observations."""
        return _encode_partitions(labels, self.objects, len(self.space))[0].codes[0]

    def require_clusters(self, index_name: str) -> None:
        """Raise if the index is undefined for a single partition. One of several gets NaN."""
        if not self.is_multiple and not is_scorable(self.codes[0]):
            raise InputError(
                f"{index_name} needs between 2 and n - 1 clusters, but `labels` has "
                f"{len(self.groups[0])} for n = {np.count_nonzero(self.codes[0] >= 0)} labelled "
                "observations."
            )

    def format_values(self, values: Sequence[float] | np.ndarray) -> IndexValue:
        """Return a float for a single partition, and an array for multiple partitions."""
        return np.array(values, dtype=float) if self.is_multiple else float(values[0])

    def map_partitions(
        self, score_partition: Callable[[Codes], float], n_jobs: int | None = None
    ) -> IndexValue:
        """Call `score_partition` once per distinct partition."""
        distinct_indices, inverse = find_unique_partitions(self.codes)
        estimated_seconds = 1e-9 * len(distinct_indices) * len(self.space) * self.space.n_features
        values = map_on_threads(
            score_partition,
            [self.codes[j] for j in distinct_indices],
            n_jobs=n_jobs,
            estimated_seconds=estimated_seconds,
        )
        return self.format_values(np.array(values)[inverse])


def prepare_index_inputs(
    X: MatrixOrSpace, labels: Clusterings, metric: str = "euclidean"
) -> IndexInputs:
    """Validate `X` and align `labels` with its rows."""
    space = as_space(X, metric)
    observation_names = X.index if isinstance(X, pd.DataFrame) else None
    partitions, is_multiple = _encode_partitions(labels, observation_names, len(space))
    return IndexInputs(space, partitions.codes, partitions.groups, observation_names, is_multiple)


def _encode_partitions(
    labels: Clusterings, observation_names: pd.Index | None, n_rows: int
) -> tuple[Partitions, bool]:
    if isinstance(labels, Partitions):
        return labels, True
    is_multiple = is_table(labels) and not _is_membership(labels)
    if is_multiple:
        partitions = as_partitions(labels, objects=observation_names)
    else:
        if isinstance(labels, Mapping) and observation_names is None:
            observation_names = pd.RangeIndex(n_rows)
        partitions = stack_partitions([as_grouping(labels)], pd.RangeIndex(1), observation_names)
    if partitions.codes.shape[1] != n_rows:
        raise InputError(
            f"`labels` has length {partitions.codes.shape[1]}; expected {n_rows}, the number of "
            "rows of `X`."
        )
    if (partitions.codes.max(axis=1) < 0).any():
        raise InputError("`labels` contains a partition in which every label is missing (NaN).")
    return partitions, is_multiple


def _is_membership(table: Clusterings) -> bool:
    """Distinguish a membership matrix (fractional or one-hot) from several label columns."""
    if sparse.issparse(table):
        return True
    if isinstance(table, pd.DataFrame) and any(dtype.kind not in "biuf" for dtype in table.dtypes):
        return False
    values = np.asarray(table, dtype=float) if isinstance(table, pd.DataFrame) else table
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf" or not values.size:
        return False
    if not (values.min() >= 0 and values.max() <= 1):
        return False
    return bool((values % 1 > 0).any() or (values.shape[1] > 2 and (values.sum(axis=1) == 1).all()))
