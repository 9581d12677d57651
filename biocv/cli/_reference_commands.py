"""Commands that compare clusterings with reference groups."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import biocv as bcv
from biocv.cli._argument_parsing import split_commas
from biocv.cli._input import CommandInput, read_input
from biocv.cli._options import (
    DEFAULT_COMPARISON,
    DEFAULT_EXECUTION,
    DEFAULT_INPUT,
    DEFAULT_REFERENCE,
    Axis,
    ComparisonOptions,
    ExecutionOptions,
    InputOptions,
    ReferenceFileOptions,
)
from biocv.cli._output_directory import NO_OUTPUT, OutputOptions, RequiredOutputOptions
from biocv.cli._result_files import STORED_RESULT_FILES, write_result
from biocv.core import InputError

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

Weights = Literal["uniform", "size"]
ANNOTATION_TABLES = (
    *("measures", "clusters", "enrichment", "plan"),
    *("relations", "discordant", "best_nodes", "similarity"),
)


def _read_input_with_reference(
    file: Path,
    keys: list[str],
    output: OutputOptions,
    output_names: Sequence[str],
    axis: str | None,
    reference_options: ReferenceFileOptions,
    comparison: ComparisonOptions,
    input_options: InputOptions,
) -> tuple[CommandInput, str | bcv.Grouping]:
    """Read the input of a command that requires `--reference`."""
    if reference_options.reference is None:
        raise InputError("--reference is required; expected a column name or a file.")
    inputs = read_input(
        file,
        output,
        output_names,
        input_options=input_options,
        axis=axis,
        keys=keys,
        reference_options=reference_options,
        aliases=comparison.aliases,
    )
    assert inputs.reference is not None
    return inputs, inputs.reference


def _write_table(table: pd.DataFrame, output: OutputOptions, file_name: str) -> None:
    print(table.to_string(float_format="{:.6g}".format), *table.attrs["notes"], sep="\n")
    if "verdict" in table.attrs:
        print(table.attrs["verdict"])
    output.write_files({file_name: table})


def run_compare(
    file: Path,
    key: list[str],
    *,
    output: OutputOptions = NO_OUTPUT,
    axis: Axis | None = None,
    measures: list[str] | None = None,
    weights: Weights = "uniform",
    unmatched: str = "free",
    reference_options: ReferenceFileOptions = DEFAULT_REFERENCE,
    comparison: ComparisonOptions = DEFAULT_COMPARISON,
    input_options: InputOptions = DEFAULT_INPUT,
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> None:
    """Compare the clusterings in the columns KEY with a reference, with a permutation test.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    key
        One or more keys of labels in obs or var, or of memberships in obsm or varm.
    axis
        obs or var; by default the axis that has the columns.
    measures
        Any measures of metrics.permutation_test; by default all that apply.
    weights
        The weight of each cluster and term in the Mallows distance: uniform, or its size.
    unmatched
        The cost of an unmatched group in the matching distance: nothing (free), or its size.
    """
    inputs, reference = _read_input_with_reference(
        file, key, output, ("compare.csv",), axis, reference_options, comparison, input_options
    )
    table = bcv.tl.compare(
        inputs.adata,
        key[0] if len(key) == 1 else key,
        reference,
        axis=inputs.axis,
        measures=split_commas(measures),
        weights=weights,
        unmatched=unmatched,
        **comparison.to_kwargs(),
        **vars(execution),
    )
    _write_table(table, output, "compare.csv")


def run_annotate(
    file: Path,
    key: str,
    *,
    output: RequiredOutputOptions,
    axis: Axis | None = None,
    reference_key: str | None = None,
    max_fdr: float = 0.05,
    reference_options: ReferenceFileOptions = DEFAULT_REFERENCE,
    comparison: ComparisonOptions = DEFAULT_COMPARISON,
    input_options: InputOptions = DEFAULT_INPUT,
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> None:
    """Name each cluster in the column KEY by cell types, its markers, an atlas or enriched terms.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    key
        The column of cluster labels.
    axis
        obs or var; by default the axis that has the column.
    reference_key
        The column of cell types, if --reference is another data set.
    max_fdr
        The maximum false discovery rate of a term that names a cluster.
    """
    tables = {f"{name}.csv": name for name in ANNOTATION_TABLES}
    file_names = (*tables, *STORED_RESULT_FILES)
    reference: str | bcv.Grouping | AnnData
    if reference_key is None:
        inputs, reference = _read_input_with_reference(
            file, [key], output, file_names, axis, reference_options, comparison, input_options
        )
    else:
        atlas_path = Path(reference_options.reference or "")
        if reference_options.reference is None or not atlas_path.exists():
            raise InputError(
                f"--reference-key requires a data set as --reference; got "
                f"{reference_options.reference}, which does not exist."
            )
        output.check_writable([atlas_path], file_names)
        inputs = read_input(
            file,
            output,
            file_names,
            input_options=input_options,
            axis=axis,
            keys=[key],
            aliases=comparison.aliases,
        )
        reference = bcv.io.read_expression(atlas_path, backed=True)
    result = bcv.tl.annotate(
        inputs.adata,
        key,
        reference,
        axis=inputs.axis,
        reference_key=reference_key,
        max_fdr=max_fdr,
        **comparison.to_kwargs(),
        **vars(execution),
    )
    contents = {file_name: getattr(result, name) for file_name, name in tables.items()}
    relations = contents["relations.csv"]
    relations["partners"] = relations["partners"].map("; ".join)
    write_result(inputs, result, output, contents)


def run_compare_difference(
    file: Path,
    first: str,
    second: str,
    *,
    output: OutputOptions = NO_OUTPUT,
    axis: Axis | None = None,
    n_resamples: int = 999,
    reference_options: ReferenceFileOptions = DEFAULT_REFERENCE,
    comparison: ComparisonOptions = DEFAULT_COMPARISON,
    input_options: InputOptions = DEFAULT_INPUT,
    execution: ExecutionOptions = DEFAULT_EXECUTION,
) -> None:
    """Test which of two clusterings is closer to a reference, with a bootstrap interval.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    first
        The key of the first clustering.
    second
        The key of the second. They are compared on the observations that both label.
    axis
        obs or var; by default the axis that has the columns.
    n_resamples
        The number of bootstrap resamples, and of permutations for the expected values.
    """
    inputs, reference = _read_input_with_reference(
        file,
        [first, second],
        output,
        ("difference.csv",),
        axis,
        reference_options,
        comparison,
        input_options,
    )
    options = comparison.to_kwargs()
    del options["n_permutations"]  # the tool uses n_resamples for both
    table = bcv.tl.compare_difference(
        inputs.adata,
        first,
        second,
        reference,
        axis=inputs.axis,
        n_resamples=n_resamples,
        **options,
        **vars(execution),
    )
    _write_table(table, output, "difference.csv")
