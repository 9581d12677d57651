"""One type for hard, overlapping and soft clusterings."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.core._errors import InputError, format_name_list
from biocv.core._labels import Codes, compact_codes, compute_cluster_sizes, encode_labels, is_table
from biocv.core._types import Labels, Matrix, Names, Sets

#: One clustering: labels, a membership matrix, sets, or a `Grouping`.
type Clustering = Labels | Matrix | Sets | Grouping


GroupingKind = Literal["hard", "overlapping", "soft"]


@dataclass(frozen=True, eq=False, repr=False)
class Grouping:
    """A membership matrix of observations x groups, with names on both axes.

    An observation can be *in no group* (an all-zero row, which comparisons include) or *not
    observed* (a NaN label or an absent row, which comparisons exclude).

    Attributes
    ----------
    values
        One code per observation for a hard grouping, with -1 where not observed. Otherwise a
        sparse observations x groups membership matrix.
    groups
        The groups' ids.
    objects
        The observation names, or None if observations are identified by position.
    titles
        A readable name for each group id that has one, such as a GO term's.
    aliases
        Alternative observation names: a table with the columns `alias`, `object` and `rank`.
        A lower rank takes precedence: 0 an id or systematic name, 1 a symbol, 2 a synonym.
    notes
        Messages from the file reader about dropped, merged or unusual entries.
    source
        The file or database that the groups come from, with its version, for a methods paragraph.

    Examples
    --------
    >>> grouping = Grouping.from_sets({"S": ["a", "b"], "M": ["b"]}, objects=["a", "b", "c"])
    >>> grouping
    Grouping(overlapping, 3 objects x 2 groups)
    >>> grouping.to_sets()["M"]
    {'b'}
    """

    values: Codes | sparse.csr_array
    groups: pd.Index
    objects: pd.Index | None = None
    titles: Mapping[Hashable, str] = field(default_factory=dict)
    aliases: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    source: str = ""

    @classmethod
    def from_labels(cls, labels: Labels, *, objects: Names | None = None) -> Grouping:
        """Create a hard grouping from labels. The index of a Series names the observations.

        Returns
        -------
        Grouping
            A group for each label. An observation labelled NaN is not observed.
        """
        codes, groups = encode_labels(labels)
        return cls(codes, groups, _resolve_names(objects, labels, len(codes)))

    @classmethod
    def from_membership(
        cls, matrix: Matrix, *, objects: Names | None = None, groups: Names | None = None
    ) -> Grouping:
        """Create a grouping from a dense, sparse or DataFrame matrix of memberships in [0, 1].

        Returns
        -------
        Grouping
            A group for each column: hard, overlapping or soft, depending on the values.
        """
        objects = _resolve_names(objects, matrix, np.shape(matrix)[0])
        if groups is None:
            groups = getattr(matrix, "columns", range(np.shape(matrix)[1]))
        try:
            dense_or_sparse = matrix if sparse.issparse(matrix) else np.asarray(matrix, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"Memberships must be numbers in [0, 1]: {error}.") from None
        values = sparse.csr_array(dense_or_sparse, dtype=np.float64, copy=True)
        values.sum_duplicates()
        values.eliminate_zeros()
        invalid = np.flatnonzero(~((values.data > 0) & (values.data <= 1 + 1e-6)))
        if len(invalid):
            row = np.searchsorted(values.indptr, invalid[0], side="right") - 1
            raise InputError(
                f"Memberships must lie in [0, 1], but row {row} contains "
                f"{values.data[invalid[0]]}. To pass labels, use one column; to exclude an "
                "observation, drop its row."
            )
        return cls._from_sparse_matrix(values, pd.Index(groups, tupleize_cols=False), objects)

    @classmethod
    def from_pairs(
        cls, members: Labels, groups: Labels, *, objects: Names | None = None
    ) -> Grouping:
        """Create a binary grouping from parallel vectors: `members[i]` belongs to `groups[i]`.

        Returns
        -------
        Grouping
            Hard if each observation is in exactly one group, otherwise overlapping.
        """
        columns, ids = pd.factorize(pd.Series(groups))
        return cls._from_indexed_pairs(members, columns, pd.Index(ids), objects)

    @classmethod
    def from_sets(cls, sets: Sets, *, objects: Names | None = None) -> Grouping:
        """Create a binary grouping from `{group id: members}`.

        `objects` lists the observations: members outside it are dropped, and observations that are
        in no set are in no group. By default it is the union of the sets.

        Returns
        -------
        Grouping
            Hard if each observation is in exactly one set, otherwise overlapping.
        """
        member_lists = []
        for name, members in sets.items():
            if isinstance(members, str) or not isinstance(members, Iterable):
                raise InputError(
                    f"The members of {name!r} must be a collection, not {members!r}. "
                    "For one label per observation, pass a Series."
                )
            is_unordered = isinstance(members, set | frozenset)
            member_lists.append(sorted(members, key=str) if is_unordered else list(members))
        columns = np.repeat(
            np.arange(len(member_lists)), [len(members) for members in member_lists]
        )
        all_members = [member for members in member_lists for member in members]
        return cls._from_indexed_pairs(
            all_members, columns, pd.Index(list(sets), tupleize_cols=False), objects
        )

    @classmethod
    def _from_indexed_pairs(
        cls, members: Labels, columns: NDArray, groups: pd.Index, objects: Names | None
    ) -> Grouping:
        if objects is None:
            rows, names = pd.factorize(pd.Series(members), sort=True)
        else:
            names = sorted(objects, key=str) if isinstance(objects, set) else objects
            rows = require_unique_names(pd.Index(names)).get_indexer(members)
        is_valid = (rows >= 0) & (columns >= 0)
        values = sparse.csr_array(
            (np.ones(is_valid.sum()), (rows[is_valid], columns[is_valid])),
            shape=(len(names), len(groups)),
        )
        values.data[:] = 1  # duplicate pairs were summed
        return cls._from_sparse_matrix(values, groups, pd.Index(names))

    @classmethod
    def _from_sparse_matrix(
        cls, values: sparse.csr_array, groups: pd.Index, objects: pd.Index | None
    ) -> Grouping:
        if len(groups) != values.shape[1]:
            raise InputError(
                f"`groups` has length {len(groups)}; expected {values.shape[1]}, the number of "
                "columns."
            )
        is_hard = (np.diff(values.indptr) == 1).all() and (values.data == 1).all()
        if is_hard and len(np.unique(values.indices)) == len(groups):
            return cls(values.indices.astype(np.int32), groups, objects)
        return cls(values, groups, objects)

    @cached_property
    def kind(self) -> GroupingKind:
        """`"hard"` (a partition), `"overlapping"` (other 0/1 memberships) or `"soft"`."""
        if isinstance(self.values, np.ndarray):
            return "hard"
        return "overlapping" if (self.values.data == 1).all() else "soft"

    @property
    def n_objects(self) -> int:
        """The number of rows, observed or not."""
        return self.values.shape[0]

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return len(self.groups)

    @property
    def observed(self) -> NDArray[np.bool_]:
        """A boolean mask of the observations whose memberships are not missing."""
        if isinstance(self.values, np.ndarray):
            return self.values >= 0
        return np.ones(self.n_objects, dtype=bool)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The memberships as a sparse observations x groups matrix, for any kind."""
        if not isinstance(self.values, np.ndarray):
            return self.values
        observed = self.observed
        return sparse.csr_array(
            (np.ones(observed.sum()), self.values[observed], np.append(0, np.cumsum(observed))),
            shape=(self.n_objects, self.n_groups),
        )

    @property
    def sizes(self) -> NDArray:
        """Each group's total membership."""
        if isinstance(self.values, np.ndarray):
            return compute_cluster_sizes(self.values)
        return self.values.sum(axis=0)

    @property
    def codes(self) -> Codes:
        """The integer codes of a partition. Other kinds raise `InputError`."""
        if not isinstance(self.values, np.ndarray):
            raise InputError(
                "Expected a partition, with each observation in one cluster, but the grouping is "
                f"{self.kind}. Use mallows or matching, or omega_index or overlapping_nmi for sets."
            )
        return self.values

    def take(self, rows: NDArray[np.integer]) -> Grouping:
        """Select the observations at `rows`, which may repeat, and drop groups that become empty.

        Returns
        -------
        Grouping
            A new grouping, with the observations in the order given.
        """
        objects = None if self.objects is None else self.objects[rows]
        if isinstance(self.values, np.ndarray):
            codes, used_codes = compact_codes(self.values[rows])
            return replace(self, values=codes, groups=self.groups[used_codes], objects=objects)
        subset = replace(self, values=self.values[rows], objects=objects)
        return subset.take_groups(np.flatnonzero((subset.sizes > 0) | (self.sizes == 0)))

    def take_groups(self, columns: NDArray[np.integer]) -> Grouping:
        """Select the groups at `columns`. Observations left in no group remain observed.

        Returns
        -------
        Grouping
            A new grouping, with the groups in the order given.
        """
        rows = np.flatnonzero(self.observed)
        objects = None if self.objects is None else self.objects[rows]
        values = self.matrix if len(rows) == self.n_objects else self.matrix[rows]
        subset = self._from_sparse_matrix(values[:, columns], self.groups[columns], objects)
        return replace(self, values=subset.values, groups=subset.groups, objects=objects)

    def to_sets(self) -> dict[Hashable, set[Hashable]]:
        """Return `{group id: set of observation names}` for all positive memberships.

        Returns
        -------
        dict
            A set for each group. Observations without names are given by row index.
        """
        names = pd.RangeIndex(self.n_objects) if self.objects is None else self.objects
        columns = self.matrix.tocsc()
        members = np.split(names.to_numpy(dtype=object)[columns.indices], columns.indptr[1:-1])
        return dict(zip(self.groups, map(set, members), strict=False))

    def to_frame(self) -> pd.DataFrame:
        """Return the memberships as a dense DataFrame.

        Returns
        -------
        pandas.DataFrame
            Observations x groups, of numbers from 0 to 1.
        """
        return pd.DataFrame(self.matrix.toarray(), index=self.objects, columns=self.groups)

    def to_series(self) -> pd.Series:
        """Return a partition's labels as a categorical Series.

        Returns
        -------
        pandas.Series
            A label for each observation, and NaN where it was not observed.
        """
        return pd.Series(pd.Categorical.from_codes(self.codes, self.groups), index=self.objects)

    def __repr__(self) -> str:
        return f"Grouping({self.kind}, {self.n_objects} objects x {self.n_groups} groups)"


def as_grouping(value: Clustering) -> Grouping:
    """Convert labels, a Series, a membership matrix or DataFrame, or a dict of sets."""
    if isinstance(value, Grouping):
        return value
    if isinstance(value, Mapping):
        return Grouping.from_sets(value)
    if isinstance(value, pd.DataFrame) and {"source", "target"} <= set(value.columns):
        return Grouping.from_pairs(value["target"], value["source"])
    return Grouping.from_membership(value) if is_table(value) else Grouping.from_labels(value)


def _resolve_names(objects: Names | None, value: object, n_rows: int) -> pd.Index | None:
    if objects is None and isinstance(value, pd.Series | pd.DataFrame):
        objects = value.index
    names = None if objects is None else pd.Index(objects)
    if names is not None and len(names) != n_rows:
        raise InputError(
            f"`objects` has length {len(names)}; expected {n_rows}, the number of rows."
        )
    return names


def require_unique_names(names: pd.Index) -> pd.Index:
    """Return `names`, or raise `InputError` listing the duplicates, which prevent alignment."""
    if not names.is_unique:
        duplicates = format_name_list(names[names.duplicated()].unique())
        raise InputError(f"Observations cannot be aligned by name; duplicate names: {duplicates}.")
    return names
