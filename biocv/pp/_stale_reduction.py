"""Detect a PCA and graph from `prepare` whose `X` has changed since, as after ComBat."""

import hashlib
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from biocv.anndata_io import MAX_BULK_SAMPLES, PREPROCESSING_KEY
from biocv.core import is_in_memory

DIGEST_KEY = "biocv_digest"  # in `uns["pca"]` and `uns["neighbors"]`, which scanpy replaces whole
REDUCTION_KEYS = ("pca", "neighbors")


def record_values_digest(adata: AnnData) -> None:
    """Record the digest of `X` with the PCA and graph that were just computed from it."""
    keys = [key for key in REDUCTION_KEYS if key in adata.uns]
    if keys and (digest := _compute_values_digest(adata)):
        for key in keys:
            adata.uns[key] = {**adata.uns[key], DIGEST_KEY: digest}


def drop_stale_reduction(adata: AnnData) -> bool:
    """Delete the PCA and graph if `prepare` computed both from other values; return whether so."""
    digests = {adata.uns[key].get(DIGEST_KEY) for key in REDUCTION_KEYS if key in adata.uns}
    if not digests or None in digests or _compute_values_digest(adata) in (None, *digests):
        return False
    for key in (*REDUCTION_KEYS, PREPROCESSING_KEY):
        adata.uns.pop(key, None)
    adata.obsm.pop("X_pca", None)
    for key in ("distances", "connectivities"):
        adata.obsp.pop(key, None)
    return True


def _compute_values_digest(adata: AnnData) -> str | None:
    """Hash `X`; return None if it is on disk or has too many rows for `tl.subtypes`."""
    X: Any = adata.X
    if X is None or adata.n_obs > MAX_BULK_SAMPLES or not is_in_memory(X):
        return None
    digest = hashlib.sha256()
    for array in (X.data, X.nonzero()[1].astype(np.int64)) if sparse.issparse(X) else (X,):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
