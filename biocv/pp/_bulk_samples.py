"""Preprocess bulk samples as a transaction that removes no sample."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from biocv.anndata_io import OBS_NOUN_KEY
from biocv.pp._prepare import copy_annotations, prepare, replace_contents
from biocv.pp._stale_reduction import drop_stale_reduction, record_values_digest

INDEX_COLUMN = "biocv_index"  # temporary


@contextmanager
def prepare_samples(
    adata: AnnData, *, commit: bool
) -> Iterator[tuple[AnnData, NDArray[np.bool_] | None]]:
    """Yield a preprocessed copy of `adata`, and a mask if `prepare` excluded any sample.

    With `commit`, the copy replaces the contents of `adata` unless the block raises.
    """
    original = copy_annotations(adata)
    original.uns[OBS_NOUN_KEY] = "samples"
    is_stale = drop_stale_reduction(original)
    prepared, mask = copy_annotations(original), None
    if is_stale:
        prepared.obsm = {}  # `prepare` skips data that has any embedding
    prepared.obs[INDEX_COLUMN] = np.arange(adata.n_obs)
    prepared.var[INDEX_COLUMN] = np.arange(adata.n_vars)
    prepare(prepared, axis="obs")
    rows, columns = (
        getattr(prepared, axis).pop(INDEX_COLUMN).to_numpy() for axis in ("obs", "var")
    )
    if len(rows) < adata.n_obs:
        mask = np.isin(np.arange(adata.n_obs), rows)
        prepared = _restore_rows(original.to_memory()[:, columns].copy(), prepared, rows)
    for key, values in original.obsm.items():
        prepared.obsm.setdefault(key, values)
    yield prepared, mask
    if commit:
        replace_contents(adata, prepared)
        adata.obs = prepared.obs


def _restore_rows(original: AnnData, prepared: AnnData, rows: NDArray[np.intp]) -> AnnData:
    """Write `prepared` to the `rows` of `original`, whose other samples get NaN coordinates.

    Their values stay in `X`, or in the new layer if `X` was transformed.
    """

    def scatter_rows(values: Any, fill_value: Any = np.nan) -> NDArray:
        scattered = np.full((original.n_obs, values.shape[1]), fill_value, dtype=values.dtype)
        scattered[rows] = _densify(values)
        return scattered

    new_layers = set(prepared.layers) - set(original.layers)
    for key in new_layers:
        original.layers[key] = original.X
    original.X = scatter_rows(prepared.X, 0 if new_layers else _densify(original.X))
    for key in set(prepared.obsm) - set(original.obsm):
        original.obsm[key] = scatter_rows(prepared.obsm[key])
    original.var = prepared.var
    original.uns = {key: value for key, value in prepared.uns.items() if key != "neighbors"}
    record_values_digest(original)
    return original


def _densify(values: Any) -> NDArray:
    return values.toarray() if sparse.issparse(values) else np.asarray(values)
