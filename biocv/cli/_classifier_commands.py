"""Commands for ensembles of classifiers and annotators."""

from pathlib import Path
from typing import Literal

import biocv as bcv
from biocv.cli._argument_parsing import parse_floats
from biocv.cli._input import read_input
from biocv.cli._options import DEFAULT_INPUT, Axis, InputOptions
from biocv.cli._output_directory import NO_OUTPUT, OutputOptions, RequiredOutputOptions
from biocv.cli._result_files import STORED_RESULT_FILES, write_result
from biocv.core import InputError, format_name_list

TRUE_STRINGS = ("1", "1.0", "true", "t", "yes")
FALSE_STRINGS = ("0", "0.0", "false", "f", "no")


def run_vote(
    file: Path,
    keys: list[str],
    *,
    output: RequiredOutputOptions,
    truth: str | None = None,
    placeholders: list[str] | None = None,
    method: Literal["plurality", "majority"] = "plurality",
    axis: Axis | None = None,
    mask: str | None = None,
    input_options: InputOptions = DEFAULT_INPUT,
) -> None:
    """Combine the annotators in the columns KEYS by vote.

    Parameters
    ----------
    file
        An expression table, or an h5ad, zarr or 10x data set.
    keys
        Two or more label columns.
    truth
        A column of true labels. Cells without one are voted on, but not scored.
    placeholders
        The values of --truth that mean no label; by default Unknown, unassigned, nan and the like.
    method
        plurality takes the label with the most votes. majority takes it only if it has more than
        half of the votes cast.
    axis
        obs or var; by default the axis that has the columns.
    mask
        A boolean column that selects the cells.
    """
    file_names = ("annotators.csv", *STORED_RESULT_FILES)
    inputs = read_input(file, output, file_names, input_options=input_options, axis=axis, keys=keys)
    result = bcv.tl.vote(
        inputs.adata,
        keys,
        truth=truth,
        placeholders=placeholders,
        method=method,
        axis=inputs.axis,
        mask=mask,
    )
    write_result(inputs, result, output, {file_names[0]: result.annotators})


def run_bounds(accuracies: list[str], *, ties: Literal["random", "reject"] = "random") -> None:
    """Bound the accuracy of a majority vote among classifiers with these accuracies.

    Parameters
    ----------
    accuracies
        The accuracy of each classifier, from 0 to 1.
    ties
        random counts a tie as half correct. reject gives the accuracy among the samples that are
        not tied. An odd number of classifiers never ties.
    """
    bounds = bcv.classifiers.majority_bounds(parse_floats(accuracies, "bounds") or [], ties=ties)
    for name in ("lower", "upper", "independent", "improvement"):
        print(f"{name:12} {getattr(bounds, name):.10g}")
    if bounds.reason:
        print(bounds.reason)


def run_diversity(
    file: Path, *, truth: str | None = None, output: OutputOptions = NO_OUTPUT
) -> None:
    """Measure the diversity of classifiers, both absolute and relative to its bounds.

    Parameters
    ----------
    file
        A table with a named row per sample and a column per classifier: 1 correct, 0 incorrect.
    truth
        The column of true labels, if the others hold predictions.
    """
    file_names = ("diversity.csv", "relative.csv")
    output.check_writable([file], file_names)
    table = bcv.io.read_labels(file)
    if truth is not None:
        if truth not in table:
            raise InputError(
                f"--truth {truth!r} is not a column of {file.name}; "
                f"expected one of {format_name_list(table.columns, 12)}."
            )
        table = table.dropna(subset=truth)
        correct = table.drop(columns=truth).eq(table[truth], axis=0)
    else:
        strings = table.map(lambda cell: str(cell).lower())
        is_boolean = strings.isin([*TRUE_STRINGS, *FALSE_STRINGS])
        if not is_boolean.all(axis=None):
            row, column = is_boolean.stack().idxmin()
            raise InputError(
                f"{file.name}: row {row!r} has {table.loc[row, column]!r} in column {column!r}; "
                "expected 1 or 0. For predicted labels, pass the true labels' column as --truth."
            )
        correct = strings.isin(TRUE_STRINGS)
    measures = bcv.classifiers.diversity(correct).to_frame("value")
    relative = bcv.classifiers.relative_diversity(correct)
    print(measures.to_string(), relative.to_string(), sep="\n\n")
    output.write_files(dict(zip(file_names, (measures, relative), strict=True)))
