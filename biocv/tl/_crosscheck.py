"""Compute the same quantities in biocv and in R, and compare them."""

import os
from collections.abc import Sequence

import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from biocv.anndata_io import (
    Mask,
    Metric,
    SpaceOptions,
    Use,
    as_key_list,
    read_clusterings,
    read_partition,
    read_reference_groups,
    read_saved_silhouette,
    resolve_axis,
    resolve_mask,
    resolve_space_options,
    select_data,
)
from biocv.core import Seed, accept_whole_floats, as_seed
from biocv.crosscheck import check_against_r
from biocv.reference import ReferenceLike, ReferenceOptions, align_with_default_terms


@accept_whole_floats
def crosscheck(
    adata: AnnData,
    key: str | pd.Series,
    *,
    axis: str | None = None,
    use: Use = None,
    metric: Metric = None,
    neighbors_key: str | None = None,
    mask: Mask = None,
    reference: ReferenceLike | None = None,
    ensemble: str | Sequence[str] | None = None,
    gap: tuple[ArrayLike, ArrayLike] | None = None,
    saved: str | os.PathLike[str] | pd.DataFrame | None = None,
    quantities: str | Sequence[str] | None = None,
    max_objects: int | None = None,
    rng: Seed = 0,
    timeout: float | None = None,
) -> pd.DataFrame:
    """Compute a clustering's indices in biocv and in R, and check that they agree.

    Nothing is written to `adata`. docs/reference/r.md lists the quantities and their size limits.

    Parameters
    ----------
    adata, key
        Annotated data matrix, and the column of `obs` or `var` with the cluster labels. A Series of
        labels is aligned by name, on `obs` unless `axis` is given.
    axis, use, metric, neighbors_key, mask
        The observations, data matrix and distance, as in :func:`validate`.
    reference
        As in :func:`compare`, with its default terms. Adds the agreement measures, and the Mallows
        and matching distances.
    ensemble
        Additional label columns. Adds their DWH consensus with `key`.
    gap
        Gap statistic curve as `(gaps, errors)`, on which the rules for selecting k are checked. By
        default they are checked on random curves.
    saved
        Silhouette saved in R, as a file or from `io.read_r_silhouette`, to include in the
        comparison.
    quantities
        Quantities to compute; by default all that are defined for this input.
    max_objects
        Number of observations above which biocv and R use the same subsample. By default each
        quantity has its own limit, from 1,000 to 100,000, set by R's memory use.
    rng
        Random seed for the subsample.
    timeout
        Timeout of each call to R, in seconds.

    Returns
    -------
    pandas.DataFrame
        One row per quantity, with the columns `biocv`, `r`, `difference`, `agrees`, `tolerance`,
        `n_objects`, `call`, `versions` and `note`. For an array, the row shows the element with the
        largest difference. `agrees` is missing where R could not compute the quantity, for example
        because a package is not installed. pandas' `all()` skips missing values, so use
        `table["agrees"].fillna(False).all()` to require every check. `attrs["notes"]` lists the
        excluded observations.

    Raises
    ------
    r_bridge.RError
        If R is unavailable, crashes or times out.

    Examples
    --------
    >>> import biocv as bcv
    >>> table = crosscheck(bcv.datasets.spellman(), "phase", quantities="silhouette")  # needs R
    >>> bool(table.loc["silhouette", "agrees"])
    True
    """
    columns = [key] if isinstance(key, str) else []
    axis, seed = resolve_axis(adata, axis, columns), as_seed(rng)
    space_options = resolve_space_options(
        adata, axis, columns, SpaceOptions(use, metric, neighbors_key)
    )
    selected = select_data(adata, axis, space_options, mask)
    labels = read_partition(adata, axis, key, selected.rows)
    if saved is not None:
        saved = read_saved_silhouette(adata, axis, saved, labels)
    ensemble_partitions = []
    if ensemble is not None:
        rows = resolve_mask(adata, axis, mask)
        ensemble_partitions = [
            read_partition(adata, axis, column, rows) for column in [key, *as_key_list(ensemble)]
        ]
    aligned_reference = None
    if reference is not None:
        reference_groups = read_reference_groups(
            adata, axis, reference, ReferenceOptions(strata=None)
        )
        aligned_reference = align_with_default_terms(
            read_clusterings(adata, axis, [key], mask), reference_groups
        )

    table = check_against_r(
        labels,
        selected.space,
        reference=aligned_reference,
        ensemble=ensemble_partitions,
        gap=gap,
        saved=saved,
        quantities=quantities,
        max_objects=max_objects,
        seed=seed,
        timeout=timeout,
    )
    table.attrs |= {"params": selected.params, "notes": selected.notes}
    return table
