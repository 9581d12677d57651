"""Commands on individual clusters: their boundaries, markers, merges, splits and hierarchy."""

from pathlib import Path

import biocv as bcv
from biocv.cli._argument_parsing import parse_labels
from biocv.cli._input import CommandInput, read_input
from biocv.cli._options import (
    DEFAULT_DATA,
    DEFAULT_EXECUTION,
    DEFAULT_INPUT,
    Axis,
    DataOptions,
    ExecutionOptions,
    InputOptions,
)
from biocv.cli._output_directory import NO_OUTPUT, OutputOptions, RequiredOutputOptions
from biocv.cli._result_files import STORED_RESULT_FILES, write_result

N_PRINTED_MARKERS = 8  # per cluster
BOUNDARY_FILES = ("boundary.csv", "boundary_markers.csv", "boundary.svg")


def run_merge(
    file: Path,
    key: str,
    *,
    output: RequiredOutputOptions,
    out: str = "merged",
    groups: list[str] | None = None,
    axis: Axis | None = None,
    alpha: float | None = None,
    input_options: InputOptions = DEFAULT_INPUT,
) -> None:
    """Merge clusters of the column KEY, and write the labels to a new column.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    key
        The column of cluster labels.
    out
        The name of the new column.
    groups
        The labels to merge, as in 1,8 2,5. A label may contain commas; a group may also be a JSON
        list. By default, those whose boundaries are unsupported.
    axis
        obs or var; by default the axis that has the column.
    alpha
        The significance level of each test for a density gap or a reproducible difference.
        By default that of the stored validation, else 0.05.
    """
    data = None if groups else DEFAULT_DATA
    inputs = read_input(
        file,
        output,
        STORED_RESULT_FILES,
        input_options=input_options,
        axis=axis,
        keys=[key],
        data=data,
        reduce_logged=True,
    )
    label_groups = None
    if groups is not None:
        label_groups = [parse_labels(group, inputs.list_labels(key), 2) for group in groups]
    result = bcv.tl.merge(inputs.adata, key, label_groups, out=out, axis=inputs.axis, alpha=alpha)
    write_result(inputs, result, output, {})


def run_subcluster(
    file: Path,
    key: str,
    cluster: str,
    *,
    output: RequiredOutputOptions,
    out: str = "subclustered",
    n_clusters: int | None = None,
    use: str | None = None,
    alpha: float | None = None,
    input_options: InputOptions = DEFAULT_INPUT,
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> None:
    """Split one CLUSTER of the column KEY if its parts are supported, and write a new column.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    key
        The column of obs with the cluster labels.
    cluster
        The label of the cluster to split.
    out
        The name of the new column.
    n_clusters
        The number of parts to cut it into. By default, the first level with trusted parts.
    use
        The embedding to cluster in; by default that of the column.
    alpha
        The significance level of each test for a density gap or a reproducible difference.
        By default that of the stored validation, else 0.05.
    """
    inputs = read_input(
        file,
        output,
        STORED_RESULT_FILES,
        input_options=input_options,
        axis="obs",
        keys=[key],
        data=DEFAULT_DATA,
    )
    result = bcv.tl.subcluster(
        inputs.adata,
        key,
        cluster,
        out=out,
        n_clusters=n_clusters,
        use=use,
        alpha=alpha,
        **vars(execution),
    )
    write_result(inputs, result, output, {})


def run_cut_tree(
    file: Path,
    *,
    output: RequiredOutputOptions,
    n_clusters: int | None = None,
    nodes: list[str] | None = None,
    out: str = "level",
    key: str = "biocv",
    axis: Axis | None = None,
) -> None:
    """Cut the hierarchy of a stored validation, and write the labels to a new column.

    Parameters
    ----------
    file
        An h5ad or zarr that stores the validation.
    n_clusters
        The number of clusters, from 1 to the number of leaves.
    nodes
        Instead of --n-clusters, the nodes that each become a cluster. The rest keep their
        recommended clusters.
    out
        The name of the new column.
    key
        The prefix under which the validation is stored.
    axis
        The axis of the validation, if --key was used for both cells and genes; by default that of
        the later one.
    """
    output.check_writable([file], STORED_RESULT_FILES)
    adata = bcv.io.read_expression(file)
    result = bcv.tl.cut_tree(adata, n_clusters=n_clusters, nodes=nodes, out=out, key=key, axis=axis)
    write_result(CommandInput(adata, result.axis, DEFAULT_DATA, None), result, output, {})


def run_hierarchy(
    file: Path, *, output: RequiredOutputOptions, key: str = "biocv", axis: Axis | None = None
) -> None:
    """Plot the hierarchy of a stored validation.

    Parameters
    ----------
    file
        An h5ad or zarr that stores the validation.
    key
        The prefix under which the validation is stored.
    axis
        The axis of the validation, if --key was used for both cells and genes; by default that of
        the later one.
    """
    from biocv.anndata_io import load_validation

    output.check_writable([file], ["hierarchy.svg"])
    result = load_validation(bcv.io.read_expression(file, matrices=False), key, axis)
    output.write_files({"hierarchy.svg": bcv.pl.hierarchy(result).figure})


def run_markers(
    file: Path,
    key: str,
    *,
    output: OutputOptions = NO_OUTPUT,
    n_genes: int = 50,
    mask: str | None = None,
    rng: int = 0,
    input_options: InputOptions = DEFAULT_INPUT,
) -> None:
    """List the marker genes of each cluster of the column KEY, strongest first.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    key
        The column of obs with the cluster labels.
    n_genes
        The number of up-regulated genes to list per cluster, and of down-regulated ones.
    mask
        A boolean column that selects the cells.
    rng
        The random seed for sampling cells from large clusters.
    """
    inputs = read_input(
        file,
        output,
        ["markers.csv"],
        input_options=input_options,
        axis="obs",
        keys=[key],
        needs_expression=True,
    )
    table = bcv.tl.markers(inputs.adata, key, n_genes=n_genes, mask=mask, rng=rng)
    for cluster, genes in table.query("direction == 'up'").groupby("cluster", sort=False)["gene"]:
        print(f"{cluster}: {', '.join(genes.head(N_PRINTED_MARKERS))}")
    for note in table.attrs["notes"]:
        print(note)
    output.write_files({"markers.csv": table})


def run_boundary(
    file: Path,
    key: str,
    a: str,
    b: str,
    *,
    output: OutputOptions = NO_OUTPUT,
    axis: Axis | None = None,
    alpha: float | None = None,
    markers: bool = True,
    rng: int = 0,
    data: DataOptions = DEFAULT_DATA,
    input_options: InputOptions = DEFAULT_INPUT,
) -> None:
    """Test whether the clusters A and B of the column KEY differ.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    key
        The column of cluster labels.
    a
        A label, or several comma-separated labels that count as one cluster.
    b
        The other cluster, in the same form.
    axis
        obs or var; by default the axis that has the column.
    alpha
        The significance level of the tests for a density gap and for a difference.
        By default that of the stored validation, else 0.05.
    markers
        Find differentially expressed genes, in raw or else X. Only for cells and samples.
    rng
        The random seed that splits the genes in half to find markers. The grade is deterministic.
    """
    import pandas as pd

    inputs = read_input(
        file,
        output,
        BOUNDARY_FILES,
        input_options=input_options,
        axis=axis,
        keys=[key],
        data=data,
        reduce_logged=True,
        needs_expression=markers,
    )
    first, second = (parse_labels(side, inputs.list_labels(key)) for side in (a, b))
    result = bcv.tl.boundary(
        inputs.adata,
        key,
        first,
        second,
        axis=inputs.axis,
        alpha=alpha,
        markers=markers,
        out=None,
        rng=rng,
        **inputs.data.to_kwargs(),
    )
    print(result)
    if output.directory is not None:
        fields = ("key", "a", "b", "grade", "p_gap", "p_difference", "separation", "sentence")
        summary = pd.DataFrame([{name: getattr(result, name) for name in fields}])
        figure = bcv.pl.boundary(result).figure
        output.write_files(
            dict(zip(BOUNDARY_FILES, (summary, result.markers, figure), strict=True))
        )
