"""Parameter sweep over clusterings of cells or genes."""

from collections.abc import Sequence

from anndata import AnnData

from biocv.anndata_io import (
    Mask,
    Metric,
    SpaceOptions,
    SweepOptions,
    Use,
    get_graph_params,
    get_new_columns,
    read_sweep_input,
    write_result,
)
from biocv.core import (
    ClusterCounts,
    Clusterer,
    ClustererOptions,
    Resolutions,
    Seed,
    accept_whole_floats,
    as_seed,
)
from biocv.results import SweepResult
from biocv.selection import build_cluster_table, build_tree_table, make_candidates, score_candidates


@accept_whole_floats
def sweep(
    adata: AnnData,
    *,
    axis: str = "obs",
    method: Clusterer | Sequence[Clusterer] | None = None,
    n_clusters: ClusterCounts | None = None,
    resolutions: Resolutions | None = None,
    n_restarts: int | None = None,
    options: ClustererOptions | None = None,
    use: Use = None,
    metric: Metric = None,
    neighbors_key: str | None = None,
    mask: Mask = None,
    exact: bool = False,
    out: str | None = "biocv",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> SweepResult:
    """Cluster at each k or resolution, and score each result and restart (thesis 4.3).

    This is the first step of :func:`validate`, whose parameters it shares.

    Returns
    -------
    SweepResult
        A `table` with each candidate's indices, and the tables `restarts` and `clusters`. It is
        stored in `uns[out]`, with one categorical column per candidate, such as `biocv_leiden_0.5`
        or `biocv_kmeans_4`. Soft memberships, from `"r_fanny"`, are written to `obsm` or `varm` as
        `{column}_memberships`.

    Examples
    --------
    >>> import biocv as bcv
    >>> adata = bcv.datasets.spellman()
    >>> result = bcv.tl.sweep(adata, axis="var", n_clusters=[4, 5])
    >>> adata.var["biocv_kmeans_5"].value_counts().tolist()
    [184, 148, 143, 115, 88]
    """
    sweep_options = SweepOptions(method, n_clusters, resolutions, n_restarts, options)
    space_options, seed = SpaceOptions(use, metric, neighbors_key), as_seed(rng)
    sweep_input = read_sweep_input(adata, axis, [], sweep_options, space_options, mask, out)
    selected, request = sweep_input.selected, sweep_input.request

    objects = sweep_input.objects.with_graph(n_jobs) if request.uses_graph else sweep_input.objects
    candidates = make_candidates(objects, request, seed, n_jobs)
    scored_sweep = score_candidates(
        objects, candidates, request.methods, seed, exact=exact, n_jobs=n_jobs
    )

    graph_notes = sweep_input.graph_notes if request.uses_graph else []
    result = SweepResult(
        axis=selected.axis,
        params={
            **sweep_input.params,
            **get_graph_params(sweep_input.objects, used=request.uses_graph),
            "rng": seed,
        },
        notes=[*selected.notes, *graph_notes, *scored_sweep.notes],
        table=scored_sweep.table,
        restarts=scored_sweep.restarts,
        clusters=build_cluster_table(scored_sweep),
        tree=build_tree_table(scored_sweep),
    )
    return write_result(
        adata,
        result,
        out,
        columns=get_new_columns(scored_sweep),
        matrices=scored_sweep.memberships,
        rows=selected.rows,
    )
