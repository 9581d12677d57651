"""A new search for clusters, with the settings of a stored validation."""

from itertools import chain, count

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from biocv.anndata_io import (
    Covariates,
    SelectedData,
    SpaceOptions,
    align_hierarchy,
    find_covariates,
    find_recorded_validation,
    resolve_axis,
    resolve_grading_settings,
    resolve_mask,
    resolve_space_options,
    select_data,
)
from biocv.core import (
    InputError,
    Seed,
    accept_whole_floats,
    as_seed,
    compute_coordinates,
    encode_labels,
)
from biocv.diagnostics import ARTEFACT_CAUSES, BATCH_KINDS
from biocv.results import Validation
from biocv.tl._validate import validate

HARMONY_KEY = "X_harmony"


@accept_whole_floats
def revalidate(
    adata: AnnData,
    key: str = "biocv",
    *,
    integrate: bool = False,
    drop_artefacts: bool = False,
    axis: str | None = None,
    out: str = "biocv_revalidated",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Validation:
    """Search for clusters again, with the settings of a stored validation.

    Runs the default sweep of :func:`validate` with the space, `mask`, `covariates` and `alpha` of
    the latest validation of `key`. The other parameters are those of `validate`.

    Parameters
    ----------
    key
        Column of cluster labels that :func:`validate` wrote or evaluated.
    integrate
        First integrate the batches with scanpy's Harmony: those of the columns that confound a
        cluster, else of the first batch or donor column. A missing batch is a batch of its own.
        The embedding is written to `obsm["X_harmony"]`, with a numeric suffix if that key is taken.
    drop_artefacts
        Exclude the cells of every cluster and subcluster whose cause is doublets, ambient RNA or
        low quality. They stay in `adata`, without a label.

    Returns
    -------
    Validation
        As from :func:`validate`. The earlier validation is unchanged.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import biocv as bcv
    >>> from anndata import AnnData
    >>> X = np.random.default_rng(0).normal(size=(100, 5)) + np.repeat([0, 6], 50)[:, None]
    >>> adata = AnnData(obs=pd.DataFrame({"guess": ["a", "b"] * 50}).rename(index=str))
    >>> adata.obsm["X_latent"] = X
    >>> _ = bcv.tl.validate(adata, keys="guess", use="X_latent")
    >>> revalidate(adata, "guess").best_clusters["size"].tolist()
    [50, 50]
    """
    axis, seed = resolve_axis(adata, axis, [key]), as_seed(rng)
    if (stored_result := find_recorded_validation(adata, axis, key)) is None:
        raise InputError(f"{axis}[{key!r}] has no stored validation. Run `tl.validate` first.")
    if axis != "obs" and (integrate or drop_artefacts):
        raise InputError(f"`integrate` and `drop_artefacts` need cells, but {key!r} is in {axis}.")
    stored = align_hierarchy(adata, stored_result)
    space_options = resolve_space_options(adata, axis, [key], SpaceOptions())
    mask, covariates, alpha = resolve_grading_settings(adata, axis, [key])
    if drop_artefacts:
        nodes = stored.validation.hierarchy
        is_kept = ~stored.leaves.isin(nodes.index[nodes["cause"].isin(ARTEFACT_CAUSES)]).to_numpy()
        mask = is_kept & np.isin(np.arange(adata.n_obs), resolve_mask(adata, axis, mask))

    def run_validation(options: SpaceOptions) -> Validation:
        return validate(
            adata,
            axis=axis,
            mask=mask,
            covariates=covariates,
            alpha=alpha,
            out=out,
            rng=seed,
            n_jobs=n_jobs,
            **vars(options),
        )

    if not integrate:
        return run_validation(space_options)
    selected = select_data(adata, axis, space_options, mask)
    batches = _read_batches(adata, selected, covariates, stored.validation)
    embedding = _run_harmony(selected, batches, adata.n_obs, seed)
    embedding_key = _find_embedding_key(adata, embedding)
    is_new = embedding_key not in adata.obsm
    try:
        adata.obsm[embedding_key] = embedding
        return run_validation(SpaceOptions(embedding_key))
    except BaseException:
        if is_new:
            adata.obsm.pop(embedding_key, None)
        raise


def _read_batches(
    adata: AnnData, selected: SelectedData, covariates: Covariates, validation: Validation
) -> pd.DataFrame:
    """Return the columns to integrate as categoricals, in which -1 is the missing level."""
    tables = find_covariates(adata, selected, covariates)
    columns = {
        name: column for kind in BATCH_KINDS for name, column in tables.get(kind, {}).items()
    }
    if not columns:
        raise InputError(
            "`integrate` needs a batch or donor column, but the stored validation has none. "
            "Validate with covariates={'batch': 'column'} first."
        )
    table = validation.replication
    confounding = [] if table is None else table.loc[table["confounded"], "column"].tolist()
    names = [name for name in columns if name in confounding] or list(columns)[:1]
    codes = {f"batch{index}": encode_labels(columns[name])[0] for index, name in enumerate(names)}
    return pd.DataFrame(codes).rename(index=str).astype(str).astype("category")


def _run_harmony(selected: SelectedData, batches: pd.DataFrame, n_obs: int, seed: int) -> NDArray:
    """Return the integrated coordinates of all `n_obs` cells, with NaN for unselected ones."""
    import scanpy as sc

    cells = AnnData(obs=batches, obsm={"X_pca": np.array(compute_coordinates(selected.space))})
    corrected = sc.pp.harmony_integrate(
        cells, [f"obs.{name}" for name in batches], use="obsm.X_pca", out=True, rng=seed
    )
    embedding = np.full((n_obs, corrected.shape[1]), np.nan, dtype=np.float32)
    embedding[selected.rows] = corrected
    return embedding


def _find_embedding_key(adata: AnnData, embedding: NDArray) -> str:
    """Return the first numbered `HARMONY_KEY` that is free or already holds `embedding`."""
    keys = chain([HARMONY_KEY], (f"{HARMONY_KEY}_{n}" for n in count(2)))
    return next(
        key
        for key in keys
        if key not in adata.obsm
        or np.array_equal(np.asarray(adata.obsm[key]), embedding, equal_nan=True)
    )
