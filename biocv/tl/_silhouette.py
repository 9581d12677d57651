"""Silhouette of a clustering of cells or genes."""

from anndata import AnnData

from biocv.anndata_io import (
    Mask,
    Metric,
    SpaceOptions,
    Use,
    check_output_names,
    is_graph_only,
    read_partitions,
    resolve_axis,
    resolve_space_options,
    select_data,
    write_result,
)
from biocv.core import InputError, accept_whole_floats, format_label_notes
from biocv.results import SilhouetteResult
from biocv.selection import build_silhouette_tables


@accept_whole_floats
def silhouette(
    adata: AnnData,
    key: str,
    *,
    axis: str | None = None,
    within: str | None = None,
    use: Use = None,
    metric: Metric = None,
    neighbors_key: str | None = None,
    mask: Mask = None,
    out: str | None = "biocv_silhouette",
    n_jobs: int | None = None,
) -> SilhouetteResult:
    """Compute each observation's exact silhouette width and neighbour cluster (thesis eq. 4.3).

    The other parameters are those of :func:`validate`.

    Parameters
    ----------
    key
        Column of cluster labels.
    within
        Column whose groups are scored separately. The silhouette of batches within cell types is
        near 0 when the batches are mixed within each type.

    Returns
    -------
    SilhouetteResult
        The mean width as `score`, and the tables `objects` and `clusters`. The widths are written
        to the column `out`, the neighbours to `{out}_neighbor`, and the result to `uns[out]`.

    Examples
    --------
    >>> import biocv as bcv
    >>> round(bcv.tl.silhouette(bcv.datasets.spellman(), "phase").score, 2)
    0.09
    """
    keys = [key] if within is None else [key, within]
    axis, column_names = resolve_axis(adata, axis, keys), [f"{out}", f"{out}_neighbor"]
    check_output_names(adata, out, axis, column_names, keys)
    space_options = resolve_space_options(
        adata, axis, [key], SpaceOptions(use, metric, neighbors_key)
    )
    if space_options.use is None and is_graph_only(adata, axis, space_options.neighbors_key):
        raise InputError(
            "No embedding represents the neighbour graph, so there is no default space for a "
            "silhouette. Specify `use`, or evaluate the graph with `tl.validate`."
        )
    selected = select_data(adata, axis, space_options, mask)
    partitions = read_partitions(adata, axis, keys, selected.rows)

    tables = build_silhouette_tables(selected.space, partitions, n_jobs)

    widths, neighbors = tables["objects"]["silhouette"], tables["objects"]["neighbor"]
    result = SilhouetteResult(
        axis=axis,
        params=selected.params | {"key": key, "within": within},
        notes=[
            *selected.notes,
            *format_label_notes(key, partitions.codes[0], partitions.groups[0]),
        ],
        key=key,
        score=float(widths.mean()),
        **tables,
    )
    columns = dict(zip(column_names, [widths.to_numpy(copy=True), neighbors.copy()], strict=True))
    return write_result(adata, result, out, columns=columns, rows=selected.rows, inputs=keys)
