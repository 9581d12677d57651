"""Consensus clustering of cells or genes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from biocv.anndata_io import (
    DEFAULT_METHOD_BY_AXIS,
    Mask,
    Metric,
    SpaceOptions,
    Use,
    as_key_list,
    check_output_names,
    read_clusterer_input,
    read_partitions,
    resolve_axis,
    resolve_mask,
    select_data,
    write_result,
)
from biocv.core import (
    Clusterer,
    ClustererOptions,
    InputError,
    Seed,
    accept_whole_floats,
    as_categorical,
    as_seed,
    compact_codes,
    format_name_list,
)
from biocv.ensemble import DEFAULT_N_LANDMARKS, ConsensusOptions, summarise_consensus
from biocv.results import ConsensusResult
from biocv.selection import make_ensemble


@accept_whole_floats
def consensus(
    adata: AnnData,
    keys: str | Sequence[str] | None = None,
    *,
    axis: str | None = None,
    method: str = "auto",
    n_clusters: int | None = None,
    similarity: str = "confusion",
    reference: str | int | None = None,
    threshold: float | None = None,
    n_landmarks: int = DEFAULT_N_LANDMARKS,
    clusterer: Clusterer | None = None,
    k: int | Sequence[int] | None = None,
    resolutions: float | Sequence[float] | None = None,
    n_partitions: int | None = None,
    fraction: float | None = None,
    options: ClustererOptions | None = None,
    use: Use = None,
    metric: Metric = None,
    neighbors_key: str | None = None,
    mask: Mask = None,
    out: str | None = "biocv_consensus",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> ConsensusResult:
    """Compute the consensus of existing or generated clusterings (Aggarwal, Garg and Gupta).

    Parameters
    ----------
    adata
        Annotated data matrix.
    keys
        Label columns to combine, which may have missing labels. If omitted, an ensemble is
        generated.
    axis
        `"obs"` or `"var"`; by default the axis that has `keys`, else `"obs"`.
    method
        Consensus function: any method of `ensemble.consensus`.
    n_clusters
        Number of consensus clusters; by default it is estimated.
    similarity, reference, threshold, n_landmarks
        Method-specific parameters, as in `ensemble.consensus`.
    clusterer
        Clusterer that generates the ensemble, as `method` in `tl.sweep`: by default Leiden for
        cells and k-means for genes.
    k
        Number of clusters of each partition, or several values to sample from. By default within 2
        of `n_clusters` if that is given, else 3 to 15, or Leiden's `resolutions`.
    n_partitions
        Number of partitions in the ensemble; by default 20.
    resolutions, fraction, options
        As in `ensemble.generate`.
    use, metric, neighbors_key
        The data or graph to cluster, as in `tl.sweep`.
    mask
        Observations to use, as a boolean vector or the name of a boolean column.
    out
        Key in `uns` and prefix of the output columns. None stores nothing.
    rng, n_jobs
        Random seed, and number of workers. The result does not depend on `n_jobs`.

    Returns
    -------
    ConsensusResult
        Each observation's label and `confidence`, and the tables `clusters` and `partitions`. It is
        stored in `uns[out]`, with the columns `{out}` (NaN if unassigned), `{out}_confidence` and
        `{out}_tied`, and `{out}_memberships` in `obsm` or `varm`, whose column j is the cluster
        "j".

    Examples
    --------
    >>> from biocv import datasets
    >>> adata = datasets.gaussian_8dik(4)
    >>> consensus(adata, clusterer="kmeans").clusters["size"].tolist()
    [200, 200, 200, 200]
    >>> adata.obsm["biocv_consensus_memberships"].shape
    (800, 4)
    """
    combination = ConsensusOptions(
        method, n_clusters, similarity, reference, threshold, n_landmarks
    )
    space_options, seed = SpaceOptions(use, metric, neighbors_key), as_seed(rng)
    ensemble_options = _drop_none_values(
        clusterer=clusterer,
        k=k,
        resolutions=resolutions,
        options=options,
        n_partitions=n_partitions,
        fraction=fraction,
    )
    inputs = [] if keys is None else as_key_list(keys)
    axis = resolve_axis(adata, axis, inputs)
    column_names = [f"{out}", f"{out}_confidence", f"{out}_tied"]
    check_output_names(adata, out, axis, [*column_names, f"{out}_memberships"], inputs)
    notes: list[str] = []
    if inputs:
        if unused_options := ensemble_options | _drop_none_values(**vars(space_options)):
            raise InputError(
                f"`keys` combines existing columns; omit {format_name_list(unused_options, 9)}."
            )
        rows = resolve_mask(adata, axis, mask)
        partitions, params = (
            read_partitions(adata, axis, inputs, rows),
            _drop_none_values(keys=inputs),
        )
    else:
        if n_clusters is not None and k is None and resolutions is None:
            ensemble_options["k"] = range(max(n_clusters - 2, 2), n_clusters + 3)
        selected = select_data(adata, axis, space_options, mask)
        objects, graph_notes = read_clusterer_input(adata, selected, space_options)
        partitions, ensemble_method = make_ensemble(
            objects, DEFAULT_METHOD_BY_AXIS[axis], seed, n_jobs, **ensemble_options
        )
        rows, notes = (
            selected.rows,
            selected.notes + (graph_notes if ensemble_method.uses_graph else []),
        )
        params = ensemble_options | _drop_none_values(**vars(space_options)) | selected.params
        params |= {"clusterer": ensemble_method.name, "n_partitions": len(partitions.names)}

    summary = summarise_consensus(partitions, combination, seed)

    params = vars(combination) | params | {"rng": seed}
    result = ConsensusResult(
        axis=axis, params=params, notes=notes + summary.notes, rows=rows, **summary.fields
    )
    if out is None:
        return result
    memberships = summary.consensus.memberships
    memberships[~memberships.any(axis=1)] = np.nan  # missing, as opposed to in no cluster
    values = [
        as_categorical(*compact_codes(result.labels)),
        result.confidence.copy(),
        result.tied.copy(),
    ]
    columns = dict(zip(column_names, values, strict=True))
    matrices = {f"{out}_memberships": memberships}
    return write_result(
        adata, result, out, columns=columns, matrices=matrices, rows=rows, inputs=inputs
    )


def _drop_none_values(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
