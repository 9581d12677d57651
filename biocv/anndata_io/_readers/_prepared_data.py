"""Preprocess raw values for a tool, on a copy, so that the user's AnnData stays as it is."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from biocv.anndata_io._slots import find_default_embedding, get_expression_values
from biocv.io import MODALITY_KEY

PREPARED_NAME = "X.prepared"  # as a value of `use`
NO_PREPARATION = "none"  # as the recorded modality: the tools take the values as they are


@dataclass(frozen=True, eq=False)
class PreparedData:
    """A preprocessed copy of an AnnData.

    Attributes
    ----------
    use
        Name of the matrix to cluster in the copy `adata`.
    rows
        For each observation of the original, its index in the copy; -1 if it was removed.
    steps
        The sentences that `pp.prepare` returned.
    """

    adata: AnnData
    use: str
    rows: NDArray[np.intp]
    steps: list[str]


def read_prepared_data(adata: AnnData, axis: str) -> PreparedData | None:
    """Return a preprocessed copy of `adata`, or None if its values can be used as they are."""
    values = get_expression_values(adata)
    if values is None or str(adata.uns.get(MODALITY_KEY)) == NO_PREPARATION:
        return None
    from biocv.pp import prepare_copy  # pp depends on this package

    if (outcome := prepare_copy(adata, axis)) is None:
        return None
    copy, kept_rows, steps = outcome
    rows = np.full(len(getattr(adata, axis)), -1)
    rows[kept_rows] = np.arange(len(kept_rows))
    use = find_default_embedding(copy) if axis == "obs" else None
    return PreparedData(copy, use or "X", rows, steps)
