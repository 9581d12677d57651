"""Commands that test a result across batches, parameters and data sets."""

from pathlib import Path

import biocv as bcv
from biocv.cli._argument_parsing import parse_integers, split_commas
from biocv.cli._input import read_input
from biocv.cli._options import (
    DEFAULT_DATA,
    DEFAULT_EXECUTION,
    DEFAULT_INPUT,
    Axis,
    DataOptions,
    ExecutionOptions,
    InputOptions,
)
from biocv.cli._output_directory import NO_OUTPUT, OutputOptions

DEFAULT_N_NEIGHBORS = ["10", "15", "30"]  # strings, because the flag accepts ranges


def run_compare_embeddings(
    file: Path,
    keys: list[str],
    *,
    batch: str,
    output: OutputOptions = NO_OUTPUT,
    uncorrected: str | None = None,
    mask: str | None = None,
    input_options: InputOptions = DEFAULT_INPUT,
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> None:
    """Recommend which of the embeddings KEYS to cluster, without cell-type labels.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    keys
        Embeddings in obsm, such as X_pca X_harmony.
    batch
        The column of obs that the integration corrected for.
    uncorrected
        The data in which each batch is clustered separately: by default the PCA, else the first
        key.
    mask
        A boolean column that selects the observations.
    """
    file_names, keys = ("embeddings.csv", "embeddings.svg"), split_commas(keys) or []
    needs_expression = "X" in (*keys, uncorrected)
    inputs = read_input(
        file,
        output,
        file_names,
        input_options=input_options,
        axis="obs",
        keys=[batch],
        needs_expression=needs_expression,
    )
    result = bcv.tl.compare_embeddings(
        inputs.adata, keys, batch=batch, uncorrected=uncorrected, mask=mask, **vars(execution)
    )
    print(result)
    if output.directory is not None:
        output.write_files(
            {file_names[0]: result.table, file_names[1]: bcv.pl.compare_embeddings(result).figure}
        )


def run_robustness(
    file: Path,
    key: str,
    *,
    output: OutputOptions = NO_OUTPUT,
    components: list[str] | None = None,
    n_neighbors: list[str] = DEFAULT_N_NEIGHBORS,
    n_seeds: int = 3,
    data: DataOptions = DEFAULT_DATA,
    input_options: InputOptions = DEFAULT_INPUT,
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> None:
    """Measure the robustness of each cluster of the column KEY to other graphs and seeds.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    key
        The column of obs with the cluster labels.
    components
        The numbers of principal components, n_pcs in Python; by default 10,20,30,50.
    n_neighbors
        The numbers of neighbours from which graphs are built.
    n_seeds
        The number of runs on each graph.
    """
    file_names = ("robustness.csv", "robustness_runs.csv", "robustness.svg")
    inputs = read_input(
        file,
        output,
        file_names,
        input_options=input_options,
        axis="obs",
        keys=[key],
        data=data,
        reduce_logged=True,
    )
    result = bcv.tl.robustness(
        inputs.adata,
        key,
        n_pcs=parse_integers(components, "--components"),
        n_neighbors=parse_integers(n_neighbors, "--n-neighbors") or [],
        n_seeds=n_seeds,
        **inputs.data.to_kwargs(),
        **vars(execution),
    )
    print(result)
    if output.directory is not None:
        contents = result.clusters, result.grid, bcv.pl.robustness(result).figure
        output.write_files(dict(zip(file_names, contents, strict=True)))


def run_preservation(
    file: Path,
    key: str,
    other: Path,
    *,
    output: OutputOptions = NO_OUTPUT,
    axis: Axis | None = None,
    gene_symbols: str | None = None,
    aliases: Path | None = None,
    min_shared: int | None = None,
    input_options: InputOptions = DEFAULT_INPUT,
) -> None:
    """Test whether the cell types or gene modules in the column KEY recur in the OTHER data set.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    key
        The column of obs with the cell types, or of var with the module labels.
    other
        The second data set. It needs no labels. Its genes are matched by name, ignoring case.
    axis
        obs or var; by default the axis that has the column.
    gene_symbols
        For cells, a column of var that holds the names to match.
    aliases
        For cells, a table of alternative gene names.
    min_shared
        For cells, the minimum number of genes in common; by default 50.
    """
    file_name = "preservation.csv"
    output.check_writable([other], [file_name])
    inputs = read_input(
        file,
        output,
        [file_name],
        input_options=input_options,
        axis=axis,
        keys=[key],
        data=DEFAULT_DATA,
        prepared_axes=["var"],
        aliases=aliases,
        needs_expression=True,
    )
    is_cell_axis = inputs.axis == "obs"
    other_adata = bcv.io.read_expression(other, genes=input_options.genes, backed=is_cell_axis)
    if not is_cell_axis:
        bcv.pp.prepare(other_adata, axis="var", n_top_genes=None)
    table = bcv.tl.preservation(
        inputs.adata,
        key,
        other_adata,
        axis=inputs.axis,
        gene_symbols=gene_symbols,
        aliases=aliases,
        min_shared=min_shared,
    )
    print(table.round(3).to_string(), *table.attrs["notes"], sep="\n")
    output.write_files({file_name: table})
