"""The steps of a validation, each as a separate command."""

from pathlib import Path
from typing import Literal

import biocv as bcv
from biocv.cli._argument_parsing import parse_floats, parse_integers, split_commas
from biocv.cli._input import read_input
from biocv.cli._options import (
    DEFAULT_CLUSTERING,
    DEFAULT_DATA,
    DEFAULT_EXECUTION,
    DEFAULT_INPUT,
    Axis,
    ClusteringOptions,
    DataOptions,
    ExecutionOptions,
    InputOptions,
)
from biocv.cli._output_directory import RequiredOutputOptions
from biocv.cli._result_files import STORED_RESULT_FILES, write_result


def run_sweep(
    file: Path,
    *,
    output: RequiredOutputOptions,
    axis: Axis = "obs",
    clustering: ClusteringOptions = DEFAULT_CLUSTERING,
    data: DataOptions = DEFAULT_DATA,
    input_options: InputOptions = DEFAULT_INPUT,
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> None:
    """Cluster at each k or resolution, and score every candidate and restart.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    axis
        obs clusters cells or samples; var clusters genes.
    """
    file_names = ("candidates.csv", "restarts.csv", *STORED_RESULT_FILES)
    inputs = read_input(
        file,
        output,
        file_names,
        input_options=input_options,
        axis=axis,
        data=data,
        reduce_logged=True,
    )
    options = clustering.to_kwargs() | inputs.data.to_kwargs() | vars(execution)
    result = bcv.tl.sweep(inputs.adata, axis=axis, **options)
    write_result(
        inputs, result, output, {file_names[0]: result.table, file_names[1]: result.restarts}
    )


def run_silhouette(
    file: Path,
    key: str,
    *,
    output: RequiredOutputOptions,
    axis: Axis | None = None,
    within: str | None = None,
    n_jobs: int | None = None,
    data: DataOptions = DEFAULT_DATA,
    input_options: InputOptions = DEFAULT_INPUT,
) -> None:
    """Compute the exact silhouette of the clustering in the column KEY.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    key
        The column of cluster labels.
    axis
        obs or var; by default the axis that has the column.
    within
        A column whose groups are scored separately. The silhouette of batches within cell types is
        near 0 if the batches mix within each type.
    n_jobs
        The number of workers, by default one per core. It does not affect the result.
    """
    file_names = ("clusters.csv", *STORED_RESULT_FILES)
    inputs = read_input(
        file, output, file_names, input_options=input_options, axis=axis, keys=[key], data=data
    )
    result = bcv.tl.silhouette(
        inputs.adata, key, axis=inputs.axis, within=within, n_jobs=n_jobs, **inputs.data.to_kwargs()
    )
    write_result(inputs, result, output, {file_names[0]: result.clusters})


def run_stability(
    file: Path,
    key: list[str],
    *,
    output: RequiredOutputOptions,
    axis: Axis | None = None,
    method: str | None = None,
    scheme: Literal["subsample", "bootstrap", "restart", "noise"] = "subsample",
    n_replicates: int = 20,
    fraction: float = 0.8,
    noise: float = 0.25,
    rebuild_graph: bool = False,
    measures: list[str] | None = None,
    data: DataOptions = DEFAULT_DATA,
    input_options: InputOptions = DEFAULT_INPUT,
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> None:
    """Measure the stability of the clusterings in the columns KEY under resampling.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    key
        One or more columns of cluster labels.
    axis
        obs or var; by default the axis that has the columns.
    method
        The clusterer for the resamples. By default, the one that biocv or sc.tl.leiden recorded for
        the column, else Leiden for cells and k-means for genes. A column from biocv is reclustered
        with the same options and data. If no setting reproduces the column, as after an edit, each
        cluster is scored with the setting that matches it best.
    scheme
        subsample draws a fraction of the observations. bootstrap draws with replacement, as
        fpc::clusterboot does. restart changes only the seed. noise adds Gaussian noise.
    n_replicates
        The number of resamples.
    fraction
        The fraction of the observations in a subsample.
    noise
        The standard deviation of the added noise, relative to that of each feature.
    rebuild_graph
        Rebuild the neighbour graph for each subsample, instead of using the induced subgraph. With
        noise it is always rebuilt. The PCA is never recomputed.
    measures
        Further columns of the table: prediction_strength, apn, ad, adm and fom.
    """
    file_names = ("candidates.csv", "clusters.csv", *STORED_RESULT_FILES)
    inputs = read_input(
        file,
        output,
        file_names,
        input_options=input_options,
        axis=axis,
        keys=key,
        data=data,
        reduce_logged=True,
    )
    result = bcv.tl.stability(
        inputs.adata,
        key,
        axis=inputs.axis,
        method=method,
        scheme=scheme,
        n_replicates=n_replicates,
        fraction=fraction,
        noise=noise,
        rebuild_graph=rebuild_graph,
        measures=split_commas(measures) or (),
        **inputs.data.to_kwargs(),
        **vars(execution),
    )
    write_result(
        inputs, result, output, {file_names[0]: result.table, file_names[1]: result.clusters}
    )


def run_consensus(
    file: Path,
    *,
    output: RequiredOutputOptions,
    keys: list[str] | None = None,
    axis: Axis | None = None,
    method: str = "auto",
    n_clusters: int | None = None,
    similarity: str = "confusion",
    threshold: float | None = None,
    clusterer: str | None = None,
    k: list[str] | None = None,
    resolutions: list[str] | None = None,
    n_partitions: int | None = None,
    data: DataOptions = DEFAULT_DATA,
    input_options: InputOptions = DEFAULT_INPUT,
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> None:
    """Combine existing columns, or a new ensemble, into one clustering with confidences.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    keys
        The label columns to combine, which may have missing labels. Without them, an ensemble is
        generated.
    axis
        obs or var; by default the axis that has the columns, else obs.
    method
        The consensus function: any method of ensemble.consensus.
    n_clusters
        The number of consensus clusters; by default it is estimated.
    similarity
        The similarity by which the voting methods match the clusters of two partitions.
    threshold
        The fraction of the votes that the method majority requires.
    clusterer
        The method that generates the ensemble, as --method of sweep: by default Leiden for cells
        and k-means for genes.
    k
        The numbers of clusters to sample from for the ensemble, such as 3-15.
    resolutions
        The Leiden resolutions that the runs cycle through, such as 0.5,1.
    n_partitions
        The number of clusterings in the ensemble, by default 20.
    """
    file_names = ("clusters.csv", *STORED_RESULT_FILES)
    inputs = read_input(
        file,
        output,
        file_names,
        input_options=input_options,
        axis=axis,
        keys=keys or (),
        data=None if keys else data,
    )
    result = bcv.tl.consensus(
        inputs.adata,
        keys,
        axis=inputs.axis,
        method=method,
        n_clusters=n_clusters,
        similarity=similarity,
        threshold=threshold,
        clusterer=clusterer,
        k=parse_integers(k, "--k"),
        resolutions=parse_floats(resolutions, "--resolutions"),
        n_partitions=n_partitions,
        **(data if keys else inputs.data).to_kwargs(),
        **vars(execution),
    )
    write_result(inputs, result, output, {file_names[0]: result.clusters})


def run_som(
    file: Path,
    *,
    output: RequiredOutputOptions,
    axis: Axis = "obs",
    n_clusters: int | None = None,
    grid: tuple[int, int] | None = None,
    n_steps: int | None = None,
    data: DataOptions = DEFAULT_DATA,
    input_options: InputOptions = DEFAULT_INPUT,
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> None:
    """Train a self-organising map on one or more data types.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    axis
        obs clusters cells or samples; var clusters genes.
    n_clusters
        The number of units.
    grid
        The numbers of rows and columns of the map, instead of --n-clusters.
    n_steps
        The number of training steps, each of which presents one observation.
    """
    file_names = ("units.csv", *STORED_RESULT_FILES)
    inputs = read_input(file, output, file_names, input_options=input_options, axis=axis, data=data)
    result = bcv.tl.som(
        inputs.adata,
        axis=axis,
        n_clusters=n_clusters,
        grid=grid,
        n_steps=n_steps,
        **inputs.data.to_kwargs(),
        **vars(execution),
    )
    write_result(inputs, result, output, {file_names[0]: result.units})
