"""List the results stored in an AnnData, their columns, and the lineage of those columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from biocv.anndata_io._axes import read_partitions
from biocv.anndata_io._storage._migrations import migrate_record
from biocv.anndata_io._storage._records import are_values_equal, find_snapshot_rows, infer_label_map
from biocv.selection import build_overlap_table

FORMAT_VERSION = 4
DEFAULT_PREFIX = "biocv"
RECORD_KEYS = {"format_version", "kind", "axis", "fields", "manifest"}


class ColumnLink(NamedTuple):
    """A row of a result's manifest.

    `subject` is the column's name in the result's tables, and `name` its current name in the
    AnnData. `role` is `"input"`, `"column"` for an output column, `"copy"` for an output column
    that duplicates `subject`, or `"matrix"`.
    """

    subject: str
    role: str
    name: str


@dataclass(frozen=True, eq=False)
class StoredResult:
    """A record in the current format, with its key in `uns` and its `obs` or `var` frame."""

    key: str
    record: Mapping[str, Any]
    frame: pd.DataFrame

    @property
    def axis(self) -> str:
        """`"obs"` or `"var"`."""
        return self.record["axis"]

    @property
    def out(self) -> str:
        """The `out` argument of the call, which may differ from `key`."""
        return self.record["out"]

    @cached_property
    def links(self) -> list[ColumnLink]:
        """The rows of the manifest."""
        return [ColumnLink(*map(str, row)) for row in self.record["manifest"]]

    @cached_property
    def snapshot_rows(self) -> NDArray[np.intp]:
        """The snapshot row of each current observation, or -1 if it has none."""
        return find_snapshot_rows(self.record["snapshot"], self.frame.index)

    def find_output(self, name: str) -> ColumnLink | None:
        """Return the link of the output column or matrix `name`, or None."""
        outputs = (link for link in self.links if link.role != "input" and link.name == name)
        return next(outputs, None)

    def is_edited(self, link: ColumnLink) -> bool:
        """Return whether a column differs from its snapshot."""
        if (columns := self._get_stored_and_current(link)) is None:
            return False
        return (
            not are_values_equal(*columns)
            or self.frame[link.name][self.snapshot_rows < 0].notna().any()
        )

    def infer_label_map(self, link: ColumnLink) -> dict[str, str] | None:
        """Map stored labels to current labels, or return None if observations were reassigned."""
        columns = self._get_stored_and_current(link)
        if columns is None or are_values_equal(*columns):
            return {}
        return infer_label_map(*columns)

    def _get_stored_and_current(self, link: ColumnLink) -> tuple[pd.Series, pd.Series] | None:
        stored_column = self.record["snapshot"].get(str(self.links.index(link)))
        if stored_column is None or link.name not in self.frame:
            return None
        is_shared = self.snapshot_rows >= 0
        return stored_column.iloc[self.snapshot_rows[is_shared]], self.frame[link.name].reset_index(
            drop=True
        )[is_shared]


def is_record(value: Any) -> bool:
    """Distinguish a complete record from other `uns` values and from partial `concat` merges."""
    if not (isinstance(value, Mapping) and set(value) >= RECORD_KEYS):
        return False
    has_links = {"out", "call", "serial", "snapshot"} <= set(value)
    return has_links or not 2 <= value["format_version"] <= FORMAT_VERSION


def list_stored_results(adata: AnnData) -> list[StoredResult]:
    """List the results whose format this version can read, most recent first."""
    stored_results = [
        StoredResult(key, migrate_record(key, record), getattr(adata, record["axis"]))
        for key, record in adata.uns.items()
        if is_record(record) and record["format_version"] <= FORMAT_VERSION
    ]
    return sorted(stored_results, key=lambda stored_result: -stored_result.record["serial"])


def list_ancestors(adata: AnnData, axis: str, column: str) -> list[str]:
    """List the columns from which `column` was merged or split, nearest ancestor first."""
    sources, ancestors = _get_parent_columns(adata, axis), []
    while column in sources:
        column = sources.pop(column)  # popping terminates cycles
        ancestors.append(column)
    return ancestors


def build_lineage_table(adata: AnnData, axis: str, columns: Sequence[str]) -> pd.DataFrame | None:
    """Tabulate the merges and splits among the ancestors and descendants of `columns`.

    A column that equals its parent adds no level.
    """
    sources, frame = _get_parent_columns(adata, axis), getattr(adata, axis)
    related = {
        *columns,
        *(parent for name in columns for parent in list_ancestors(adata, axis, name)),
    }
    edges = [
        (parent, child)
        for child, parent in reversed(sources.items())
        if child in related or set(columns).intersection(list_ancestors(adata, axis, child))
    ]
    tables = []
    originals: dict[str, str] = {}  # of the columns that equal their parent
    for parent, child in edges:
        original = originals.get(parent, parent)
        if are_values_equal(frame[original], frame[child]):
            originals[child] = original
        else:
            partitions = read_partitions(adata, axis, (original, child))
            tables.append(build_overlap_table(partitions, [(0, 1)]))
    return pd.concat(tables, ignore_index=True) if tables else None


def _get_parent_columns(adata: AnnData, axis: str) -> dict[str, str]:
    """Map each derived column to its parent column, most recent first."""
    sources: dict[str, str] = {}
    for stored_result in list_stored_results(adata):
        is_relabelling = stored_result.record["kind"] == "Relabelling"
        if stored_result.axis == axis and is_relabelling and len(stored_result.links) == 2:
            parent, child = (link.name for link in stored_result.links)
            if parent in stored_result.frame and child in stored_result.frame:
                sources.setdefault(child, parent)
    return sources
