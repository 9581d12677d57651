"""Load a stored cluster hierarchy, aligned with the current observations of the AnnData."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from biocv.anndata_io._storage._loading import find_stored_result, load_stored_result
from biocv.anndata_io._storage._stored_results import StoredResult, list_stored_results
from biocv.core import InputError, take_with_fill
from biocv.results import Validation


@dataclass(frozen=True, eq=False)
class StoredHierarchy:
    """A validation, and the `leaves` of the current observations: missing if not analysed."""

    validation: Validation
    leaves: pd.Series


def load_hierarchy(adata: AnnData, key: str, axis: str | None) -> StoredHierarchy:
    """Load the hierarchy of the validation `key`, and raise `InputError` if it has none."""
    stored_result = find_stored_result(adata, key, axis)
    if (kind := stored_result.record["kind"]) != "Validation":
        raise InputError(f"uns[{key!r}] has type {kind}; expected Validation.")
    if not _has_hierarchy(stored_result):
        raise InputError(
            f"uns[{key!r}] has no hierarchy: it was stored by an earlier version, or has too many "
            "clusters. Run `tl.validate` again."
        )
    return align_hierarchy(adata, stored_result)


def iter_cell_hierarchies(adata: AnnData) -> Iterator[StoredHierarchy]:
    """Yield the stored hierarchies of `obs`, oldest first."""
    for stored_result in reversed(list_stored_results(adata)):
        if stored_result.axis == "obs" and _has_hierarchy(stored_result):
            yield align_hierarchy(adata, stored_result)


def _has_hierarchy(stored_result: StoredResult) -> bool:
    return len(stored_result.record.get("hierarchy", ())) > 0


def align_hierarchy(adata: AnnData, stored_result: StoredResult) -> StoredHierarchy:
    """Load a stored validation, and align its leaves with the current observations."""
    validation = load_stored_result(adata, stored_result)
    assert isinstance(validation, Validation)
    is_used = stored_result.record["snapshot"]["used"].to_numpy()
    object_rows = np.where(is_used, np.cumsum(is_used) - 1, -1)
    rows = take_with_fill(object_rows, stored_result.snapshot_rows, -1)
    leaves = pd.Categorical(validation.objects["fine"]).take(rows, allow_fill=True)
    return StoredHierarchy(validation, pd.Series(leaves))
