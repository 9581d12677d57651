"""Robustness of clusters to the parameters of the neighbour graph."""

from collections.abc import Sequence

from anndata import AnnData

from biocv.anndata_io import (
    Mask,
    Metric,
    SpaceOptions,
    check_output_names,
    get_labelled_mask,
    is_graph_only,
    load_validated_clusters,
    read_labels,
    read_leading_components,
    resolve_axis,
    resolve_space_options,
    select_data,
    write_result,
)
from biocv.core import InputError, Seed, accept_whole_floats, as_count_list, as_seed
from biocv.results import Robustness
from biocv.stability import compute_robustness_tables


@accept_whole_floats
def robustness(
    adata: AnnData,
    key: str,
    *,
    n_pcs: Sequence[int] | None = None,
    n_neighbors: Sequence[int] = (10, 15, 30),
    n_seeds: int = 3,
    use: str | None = None,
    metric: Metric = None,
    neighbors_key: str | None = None,
    mask: Mask = None,
    out: str | None = "biocv_robustness",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Robustness:
    """Measure each cell cluster's robustness to the components, neighbours and seed.

    Each run is a Leiden resolution sweep, and each cluster is scored at the resolution that
    matches it best. The other parameters are those of :func:`validate`.

    Parameters
    ----------
    key
        Column of `obs` with the cluster labels.
    n_pcs
        Numbers of leading embedding columns to use. By default 10, 20, 30 and 50, up to the number
        available. An embedding with unordered columns, such as scVI's, is not truncated.
    n_neighbors
        Numbers of neighbours from which graphs are built.
    n_seeds
        Number of runs on each graph.

    Returns
    -------
    Robustness
        `clusters` has each cluster's mean `recovery` and whether it is `robust`, `grid` has every
        run, and `sentence` is a summary, which names the clusters on which a stored validation of
        `key` disagrees. It is stored in `uns[out]`.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from anndata import AnnData
    >>> X = np.random.default_rng(0).normal(size=(100, 20)) + np.repeat([0, 4], 50)[:, None]
    >>> obs = pd.DataFrame({"type": np.repeat(["B", "T"], 50)}).rename(index=str)
    >>> robustness(AnnData(obs=obs, obsm={"X_pca": X}), "type").clusters["robust"].tolist()
    [True, True]
    """
    check_output_names(adata, out, resolve_axis(adata, "obs", [key]))
    space_options = resolve_space_options(
        adata, "obs", [key], SpaceOptions(use, metric, neighbors_key)
    )
    seed = as_seed(rng)
    if space_options.use is None and is_graph_only(adata, "obs", space_options.neighbors_key):
        raise InputError("No embedding represents the neighbour graph. Specify one with `use`.")
    selected = select_data(adata, "obs", space_options, get_labelled_mask(adata, "obs", key, mask))
    codes, labels = read_labels(adata, "obs", key, selected.rows)
    if not 1 < len(labels) < len(codes):
        raise InputError(f"{key!r} has {len(labels)} clusters; expected 2 to {len(codes) - 1}.")
    neighbor_counts = sorted(
        {min(k, len(codes) - 1) for k in as_count_list("n_neighbors", n_neighbors, 2)}
    )
    spaces, notes = read_leading_components(adata, selected, n_pcs)

    clusters, grid = compute_robustness_tables(
        spaces, codes, labels, neighbor_counts, n_seeds, seed, n_jobs
    )

    validated = load_validated_clusters(adata, key)
    if validated is not None and set(validated.index) == set(clusters.index):
        clusters = clusters.join(validated["trusted"])
    result = Robustness(
        axis="obs",
        params={
            **selected.params,
            "n_pcs": list(spaces),
            "n_neighbors": neighbor_counts,
            "n_seeds": n_seeds,
            "rng": seed,
        },
        notes=[*selected.notes, *notes],
        key=key,
        clusters=clusters,
        grid=grid,
    )
    return write_result(adata, result, out, rows=selected.rows, inputs=[key])
