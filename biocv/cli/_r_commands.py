"""Commands that call R or export to it."""

from pathlib import Path
from tempfile import TemporaryDirectory

import biocv as bcv
from biocv.cli._argument_parsing import split_commas
from biocv.cli._input import read_input
from biocv.cli._options import (
    DEFAULT_DATA,
    DEFAULT_INPUT,
    Axis,
    DataOptions,
    InputOptions,
    ReferenceFileOptions,
)
from biocv.cli._output_directory import NO_OUTPUT, OutputOptions, RequiredOutputOptions
from biocv.cli._result_files import get_exit_status


def run_crosscheck(
    file: Path,
    key: str,
    *,
    output: OutputOptions = NO_OUTPUT,
    axis: Axis | None = None,
    reference: str | None = None,
    saved: Path | None = None,
    quantities: list[str] | None = None,
    max_objects: int | None = None,
    rng: int = 0,
    data: DataOptions = DEFAULT_DATA,
    input_options: InputOptions = DEFAULT_INPUT,
) -> int:
    """Compute the indices of the column KEY in biocv and in R. Exit with 1 if any differs.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    key
        The column of cluster labels.
    axis
        obs or var; by default the axis that has the column.
    reference
        A column or file of reference groups, which adds the distances to it.
    saved
        A silhouette saved in R, to compare too.
    quantities
        The quantities to compute; by default all that are defined for this input.
    max_objects
        The number of observations above which biocv and R use the same subsample. By default it is
        1,000 to 100,000, according to the memory that R needs for each quantity.
    rng
        The random seed of the subsample.
    """
    file_name, reference_options = "crosscheck.csv", ReferenceFileOptions(reference=reference)
    inputs = read_input(
        file,
        output,
        [file_name],
        input_options=input_options,
        axis=axis,
        keys=[key],
        data=data,
        reference_options=reference_options,
    )
    table = bcv.tl.crosscheck(
        inputs.adata,
        key,
        axis=inputs.axis,
        reference=inputs.reference,
        saved=saved,
        quantities=split_commas(quantities),
        max_objects=max_objects,
        rng=rng,
        **inputs.data.to_kwargs(),
    )
    print(table[["biocv", "r", "difference", "agrees", "note"]].to_string())
    output.write_files({file_name: table})
    return get_exit_status(table)


def run_export_r(
    file: Path, *, output: RequiredOutputOptions, key: str = "biocv", axis: Axis | None = None
) -> None:
    """Write a stored validation as an .rds file, with an R script that recomputes its indices.

    Parameters
    ----------
    file
        The result.h5ad of biocv validate.
    key
        The --out under which the validation is stored.
    axis
        The axis of the result, if --key was used for both cells and genes; by default that of the
        later one.
    """
    file_names = ("validation.rds", "recompute.R")
    output.check_writable([file], file_names)
    with TemporaryDirectory() as temporary_directory:
        bcv.tl.export_r(bcv.io.read_expression(file), temporary_directory, key=key, axis=axis)
        output.write_files(
            {
                file_name: Path(temporary_directory, file_name).read_bytes()
                for file_name in file_names
            }
        )


def run_doctor() -> int:
    """Report the detected R, rpy2 and R packages, and how to fix a version mismatch."""
    import r_bridge

    diagnosis = r_bridge.diagnose()
    print(diagnosis)
    return int(not diagnosis.ok)
