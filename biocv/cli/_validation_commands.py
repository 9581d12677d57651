"""The commands that write a report: `validate`, `revalidate`, `subtypes`, `report` and `demo`."""

import io
import sys
import warnings
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import biocv as bcv
from biocv.cli._argument_parsing import parse_assignments, split_commas
from biocv.cli._input import read_input
from biocv.cli._options import (
    DEFAULT_CLUSTERING,
    DEFAULT_COMPARISON,
    DEFAULT_DATA,
    DEFAULT_EXECUTION,
    DEFAULT_INPUT,
    DEFAULT_REFERENCE,
    Axis,
    ClusteringOptions,
    ComparisonOptions,
    DataOptions,
    ExecutionOptions,
    InputOptions,
    ReferenceFileOptions,
)
from biocv.cli._output_directory import NO_OUTPUT, OutputOptions, RequiredOutputOptions
from biocv.cli._result_files import VALIDATION_FILES, get_exit_status, write_validation

if TYPE_CHECKING:
    from anndata import AnnData

EXIT_UNTRUSTED = 3


def run_validate(
    file: Path,
    *,
    output: RequiredOutputOptions,
    axis: Axis = "obs",
    keys: list[str] | None = None,
    alpha: float | None = None,
    n_replicates: int | None = None,
    rebuild_graph: bool = False,
    n_levels: int = 2,
    covariates: Annotated[list[str] | None, Parameter(negative="--no-covariates")] = None,
    markers: bool = True,
    max_fdr: float = 0.05,
    clinical: list[str] | None = None,
    n_resamples: int = 0,
    check_r: bool = False,
    min_trusted: float | None = None,
    out: str = "biocv",
    clustering: ClusteringOptions = DEFAULT_CLUSTERING,
    data: DataOptions = DEFAULT_DATA,
    reference_options: ReferenceFileOptions = DEFAULT_REFERENCE,
    comparison: ComparisonOptions = DEFAULT_COMPARISON,
    input_options: InputOptions = DEFAULT_INPUT,
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> int:
    """Cluster, recommend a candidate, compare it with a reference, and write a report.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    axis
        obs clusters cells or samples; var clusters genes.
    keys
        Existing label columns to evaluate instead of a sweep, each in the space in which biocv
        computed it. With --n-clusters or --resolutions, they compete with that sweep.
    alpha
        The significance level of each test for a density gap or a reproducible difference.
        By default 0.05, or that of the run from which --keys derive.
    n_replicates
        The number of subsamples for stability, by default 10. With 0, no cluster is trusted.
    n_levels
        Rounds of clustering within each cluster. With 0, the tree ends at the recommended clusters.
    rebuild_graph
        Rebuild the neighbour graph for each subsample. The PCA is never recomputed.
    covariates
        Design and technical columns, as in donor=patient depth=nUMI; by default they are detected
        by name.
    markers
        Find marker genes of each cell cluster and of doubtful splits, in raw or else X.
    max_fdr
        The maximum false discovery rate of a term that names a cluster.
    clinical
        For up to 3,000 samples: columns to show beside the clusters. They do not affect the
        recommendation.
    n_resamples
        The number of resamples for a consensus over k, which does not affect the recommendation.
        --clinical alone sets it to 200.
    check_r
        Cross-check the results against R, and exit with 1 if any differs.
    min_trusted
        Exit with 3 if a smaller fraction of the labelled observations is in trusted clusters. The
        files are still written, with the reason in verdict.json.
    out
        The prefix of the new columns.
    """
    from biocv.core import InputError
    from biocv.results import describe_trust_shortfall

    if min_trusted is not None and not 0 <= min_trusted <= 1:
        raise InputError(f"--min-trusted is {min_trusted}; expected a fraction from 0 to 1.")
    covariates_by_kind: dict[str, list[str]] = {}
    for kind, column in parse_assignments(covariates, "--covariates"):
        covariates_by_kind.setdefault(kind, []).extend(column.split(","))
    inputs = read_input(
        file,
        output,
        VALIDATION_FILES,
        input_options=input_options,
        axis=axis,
        keys=keys or (),
        data=data,
        reference_options=reference_options,
        aliases=comparison.aliases,
        reduce_logged=True,
    )
    result = bcv.tl.validate(
        inputs.adata,
        axis=axis,
        keys=keys,
        reference=inputs.reference,
        reference_options=comparison.to_kwargs() | {"max_fdr": max_fdr},
        alpha=alpha,
        n_replicates=n_replicates,
        rebuild_graph=rebuild_graph,
        n_levels=n_levels,
        covariates=None if covariates is None else covariates_by_kind,
        markers=markers,
        clinical=split_commas(clinical),
        n_resamples=n_resamples,
        check_r=check_r,
        out=out,
        **clustering.to_kwargs(),
        **inputs.data.to_kwargs(),
        **vars(execution),
    )
    write_validation(inputs.adata, result, output, markers=markers, min_trusted=min_trusted)
    if min_trusted is not None and (reason := describe_trust_shortfall(result, min_trusted)):
        print(f"biocv: {reason}", file=sys.stderr)
        return EXIT_UNTRUSTED
    return get_exit_status(result.crosscheck)


def run_revalidate(
    file: Path,
    key: str = "biocv",
    *,
    output: RequiredOutputOptions,
    integrate: bool = False,
    drop_artefacts: bool = False,
    axis: Axis | None = None,
    out: str = "biocv_revalidated",
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> None:
    """Search for clusters again, with the settings of the stored validation of the column KEY.

    Parameters
    ----------
    file
        An h5ad or zarr that stores the validation.
    key
        The column of cluster labels.
    integrate
        First integrate the batches with Harmony.
    drop_artefacts
        Exclude the cells that may be doublets, ambient RNA or of low quality.
    axis
        obs or var; by default the axis that has the column.
    out
        The prefix of the new columns.
    """
    inputs = read_input(
        file, output, VALIDATION_FILES, input_options=DEFAULT_INPUT, axis=axis, keys=[key]
    )
    result = bcv.tl.revalidate(
        inputs.adata,
        key,
        integrate=integrate,
        drop_artefacts=drop_artefacts,
        axis=inputs.axis,
        out=out,
        **vars(execution),
    )
    write_validation(inputs.adata, result, output)


def run_subtypes(
    file: Path,
    *,
    output: RequiredOutputOptions,
    clinical: list[str] | None = None,
    n_resamples: int = 200,
    reference_options: ReferenceFileOptions = DEFAULT_REFERENCE,
    comparison: ComparisonOptions = DEFAULT_COMPARISON,
    input_options: InputOptions = DEFAULT_INPUT,
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> None:
    """Find subtypes of bulk samples, with consensus heat maps over k in the report.

    Parameters
    ----------
    file
        A table of counts, TPM or intensities.
    clinical
        Columns to draw as annotation bars, such as those of the --labels table.
    n_resamples
        The number of resamples for the consensus over k.
    """
    inputs = read_input(
        file,
        output,
        VALIDATION_FILES,
        input_options=input_options,
        axis="obs",
        reference_options=reference_options,
        aliases=comparison.aliases,
    )
    result = bcv.tl.subtypes(
        inputs.adata,
        reference=inputs.reference,
        reference_options=comparison.to_kwargs(),
        clinical=split_commas(clinical),
        n_resamples=n_resamples,
        **vars(execution),
    )
    print(*result.params["preprocessing"], sep="\n")
    write_validation(inputs.adata, result, output)


def run_report(
    file: Path, *, output: RequiredOutputOptions, out: str = "biocv", axis: Axis | None = None
) -> None:
    """Regenerate the report of a stored validation.

    Parameters
    ----------
    file
        An h5ad or zarr that stores the result.
    out
        The prefix under which the result is stored.
    axis
        The axis of the result, if --out was used for both cells and genes; by default that of the
        later one.
    """
    from biocv.anndata_io import load_validation

    output.check_writable([file], ["report.html"])
    result = load_validation(bcv.io.read_expression(file, matrices=False), out, axis)
    print(result)
    output.write_files({"report.html": result})


def run_demo(*, output: OutputOptions = NO_OUTPUT) -> None:
    """Validate three clusterings of bundled data, without a network or R.

    The yeast report is written to the output directory, by default demo, and the others to its
    subdirectories pbmc_cells and pbmc_genes.
    """
    from biocv.core import map_on_workers

    directory = output.directory or Path("demo")
    example_outputs = {name: replace(output, directory=directory / name) for name in DEMO_EXAMPLES}
    for example_output in example_outputs.values():
        example_output.check_writable([], VALIDATION_FILES)
    # Processes, because a first run is mostly numba compilation, which threads cannot parallelise.
    print(
        *map_on_workers(
            _run_example, example_outputs, list(DEMO_EXAMPLES), progress_label="Examples"
        ),
        sep="\n",
    )
    print(f"Open {directory / 'report.html'}")


def _run_example(example_outputs: dict[str, OutputOptions], name: str) -> str:
    """Run one example and return its standard output."""
    with redirect_stdout(io.StringIO()) as stdout:
        DEMO_EXAMPLES[name](example_outputs[name])
    return stdout.getvalue()


def _validate_yeast_genes(output: OutputOptions) -> None:
    print("Yeast cell-cycle genes, against their peak phases")
    adata = bcv.datasets.spellman()
    write_validation(adata, bcv.tl.validate(adata, axis="var", reference="phase"), output)


def _validate_pbmc_cells(output: OutputOptions) -> None:
    print("Blood cells, against their labels")
    adata = _load_pbmc()
    write_validation(adata, bcv.tl.validate(adata, reference="bulk_labels"), output)


def _validate_pbmc_genes(output: OutputOptions) -> None:
    print("Gene modules of the blood cells, against the Gene Ontology")
    adata = _load_pbmc()
    n_clusters = range(5, 11)  # fewer modules would only separate lymphoid from myeloid genes
    modules = bcv.tl.validate(
        adata, axis="var", n_clusters=n_clusters, reference=bcv.datasets.pbmc_go()
    )
    write_validation(adata, modules, output)


def _load_pbmc() -> AnnData:
    import scanpy as sc

    with warnings.catch_warnings(action="ignore"):  # the file is in an old anndata format
        adata = sc.datasets.pbmc68k_reduced()
    adata.uns["title"] = "Blood cells (10x Genomics, 68k PBMCs reduced)"
    return adata


# The keys are the subdirectories of the output directory.
DEMO_EXAMPLES = {
    "": _validate_yeast_genes,
    "pbmc_cells": _validate_pbmc_cells,
    "pbmc_genes": _validate_pbmc_genes,
}
