"""Stability of existing clusterings of cells or genes."""

from collections.abc import Sequence

from anndata import AnnData

from biocv.anndata_io import (
    Mask,
    Metric,
    SpaceOptions,
    Use,
    as_key_list,
    check_output_names,
    find_clustering_parameters,
    read_clusterer_input,
    read_partitions,
    resolve_axis,
    resolve_recorded_mask,
    resolve_space_options,
    select_data,
    write_result,
)
from biocv.cluster import serialize_methods
from biocv.core import Clusterer, ClustererOptions, Seed, accept_whole_floats, as_seed
from biocv.results import StabilityResult
from biocv.stability import Perturbation, measure_clustering_stability


@accept_whole_floats
def stability(
    adata: AnnData,
    key: str | Sequence[str],
    *,
    axis: str | None = None,
    method: Clusterer | None = None,
    options: ClustererOptions | None = None,
    scheme: str = "subsample",
    n_replicates: int = 20,
    fraction: float = 0.8,
    noise: float = 0.25,
    rebuild_graph: bool = False,
    measures: str | Sequence[str] = (),
    use: Use = None,
    metric: Metric = None,
    neighbors_key: str | None = None,
    mask: Mask = None,
    out: str | None = "biocv_stability",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> StabilityResult:
    """Measure cluster stability by reclustering perturbed copies of the data (Hennig 2007).

    The other parameters are those of :func:`validate`.

    Parameters
    ----------
    key
        One label column or several.
    method
        Clusterer for the resamples. By default, the one that biocv or `sc.tl.leiden` recorded for
        the column, else Leiden for cells and k-means for genes. A column that biocv wrote is also
        reclustered with the same options and data. If no setting reproduces the column, as after an
        edit, each cluster is scored at the setting that matches it best.
    scheme
        `"subsample"` draws a `fraction` of the observations. `"bootstrap"` draws with replacement,
        as `fpc::clusterboot`. `"restart"` changes only the seed. `"noise"` adds Gaussian noise of
        `noise` times each feature's standard deviation.
    n_replicates
        Number of resamples.
    fraction
        Fraction of the observations in a subsample.
    noise
        Standard deviation of the added noise, relative to that of each feature.
    rebuild_graph
        Rebuild the neighbour graph for each subsample, instead of using the induced subgraph. With
        noise it is always rebuilt. PCA is never recomputed.
    measures
        Additional columns of `table`: `"prediction_strength"`, `"apn"`, `"ad"`, `"adm"` and
        `"fom"`.

    Returns
    -------
    StabilityResult
        A `table` with one row per clustering, and each cluster's stability in `clusters`. Each
        observation's stability, from 0 to 1, is written to the column `out`, or for several keys to
        `{out}_{key}`, and the result to `uns[out]`.

    Examples
    --------
    >>> import biocv as bcv
    >>> adata = bcv.datasets.spellman()
    >>> _ = bcv.tl.sweep(adata, axis="var", n_clusters=4)
    >>> bcv.tl.stability(adata, "biocv_kmeans_4").clusters["status"].unique().tolist()
    ['stable']
    """
    keys, seed = as_key_list(key), as_seed(rng)
    axis = resolve_axis(adata, axis, keys)
    column_names = [f"{out}"] if len(keys) == 1 else [f"{out}_{name}" for name in keys]
    check_output_names(adata, out, axis, column_names, keys)
    space_options = resolve_space_options(
        adata, axis, keys, SpaceOptions(use, metric, neighbors_key)
    )
    mask = resolve_recorded_mask(adata, axis, keys, mask)
    selected = select_data(adata, axis, space_options, mask)
    objects, graph_notes = read_clusterer_input(adata, selected, space_options)
    partitions = read_partitions(adata, axis, keys, selected.rows)
    clustering_parameters = find_clustering_parameters(adata, axis, keys, method, options)

    perturbation = Perturbation(scheme, n_replicates, fraction, noise, rebuild_graph)
    perturbation = perturbation.resolve_graph_rebuild(objects)
    measures = [measures] if isinstance(measures, str) else measures
    outcome = measure_clustering_stability(
        objects, partitions, clustering_parameters, perturbation, measures, seed, n_jobs
    )

    notes = [*selected.notes, *outcome.notes]
    if outcome.used_graph:
        notes += graph_notes
    notes.append(
        perturbation.format_note(any(clusterer.uses_graph for clusterer in outcome.methods))
    )
    settings = {"keys": keys, "methods": serialize_methods(outcome.methods), "rng": seed}
    params = selected.params | vars(perturbation) | settings
    result = StabilityResult(axis=axis, params=params, notes=notes, **outcome.tables)
    columns = dict(zip(column_names, outcome.observation_stabilities, strict=True))
    return write_result(adata, result, out, columns=columns, rows=selected.rows, inputs=keys)
