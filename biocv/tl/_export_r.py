"""Export of a validation for use in R."""

import os
from pathlib import Path

from anndata import AnnData

from biocv.anndata_io import SpaceOptions, load_validation, read_partitions, select_data
from biocv.core import InputError
from biocv.crosscheck import export_validation


def export_r(
    adata: AnnData,
    directory: str | os.PathLike[str],
    *,
    key: str = "biocv",
    axis: str | None = None,
) -> Path:
    """Export a validation as `validation.rds`, with a script `recompute.R` that verifies it.

    Writing needs no R. The file is a list of plain data frames, which R reads without any package:

    - `labels`: one row per observation and one factor per candidate;
    - `indices`: one row per candidate, with `recommended` marking the best;
    - `data`: the coordinates that were scored (a list of them for several data types);
    - `checks`: the values that the script recomputes, with their tolerances;
    - `about`: the axis, data, metric, versions and notes;
    - `subsample` and `subsample_data`: above 10,000 observations, the subsample whose silhouette is
      checked.

    Parameters
    ----------
    adata
        The AnnData that :func:`validate` wrote to.
    directory
        Output directory for the two files. Existing files are overwritten.
    key
        The `out` under which the validation was stored.
    axis
        Which validation to export if `out` was used on both axes.

    Returns
    -------
    pathlib.Path
        The path of the script.

    Examples
    --------
    >>> import biocv as bcv
    >>> adata = bcv.datasets.spellman()
    >>> _ = bcv.tl.validate(adata, axis="var", n_clusters=4)
    >>> export_r(adata, getfixture("tmp_path")).name
    'recompute.R'
    """
    result = load_validation(adata, key, axis)
    if mismatch_note := result.params["describes"]:
        raise InputError(f"Cannot export uns[{key!r}]. {mismatch_note}")
    if result.params["spaces"]:
        raise InputError(
            f"The candidates of uns[{key!r}] were evaluated in different spaces. "
            "Validate and export each key separately."
        )
    if not getattr(adata, result.axis).index.is_unique:
        raise InputError(
            f"`{result.axis}_names` has duplicates, which R does not allow as row names. Call "
            f"`adata.{result.axis}_names_make_unique()` first."
        )
    is_scored = getattr(adata, result.axis).index.isin(result.objects.index)
    selected = select_data(
        adata, result.axis, SpaceOptions(**result.params["selection"]), is_scored
    )
    candidates = read_partitions(adata, result.axis, list(result.table.index), selected.rows)
    return export_validation(result, selected.space, candidates, selected.params, Path(directory))
