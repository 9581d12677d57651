"""The writer of CSV and TSV files, with escaping against spreadsheet formula injection."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

from biocv.core import write_atomically
from biocv.io._table import FORMULA
from biocv.io._text import PathLike, get_suffix


def write_table(table: pd.DataFrame | pd.Series, path: PathLike, *, index: bool = True) -> None:
    """Write a table atomically, as UTF-8 CSV.

    Strings are quoted and a missing value is an empty cell, so the label "NA" round-trips. A string
    that a spreadsheet would evaluate as a formula, such as `=1+1`, is prefixed with an apostrophe,
    which `read_labels` strips.

    Parameters
    ----------
    table
        The table.
    path
        The output file. The suffix `.tsv` selects tab separators, and `.gz` gzip compression.
    index
        Whether to write the row names.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "labels.csv"
    >>> write_table(pd.DataFrame({"cluster": ["=1+1", "-1"]}, index=["a", "b"]), path)
    >>> print(path.read_text())
    "","cluster"
    "a","'=1+1"
    "b","-1"
    """
    path, frame = Path(path), pd.DataFrame(table)
    levels = range(frame.index.nlevels) if index else []
    columns = [frame.index.get_level_values(level) for level in levels]
    columns += [column for _, column in frame.items()]
    headings = [_format_cell("" if column.name is None else str(column.name)) for column in columns]
    rows = zip(*map(_format_column, columns), strict=True)
    sep = "\t" if get_suffix(path) == ".tsv" else ","
    content = "\n".join([sep.join(headings), *map(sep.join, rows), ""]).encode()
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(
            gzip.compress(content, 6, mtime=0) if path.suffix == ".gz" else content
        )


def _format_column(column: pd.Series | pd.Index) -> list[str]:
    if isinstance(column.dtype, pd.CategoricalDtype):  # format each category only once
        cells = np.array([*_format_column(column.array.categories), ""], dtype=object)
        return cells[column.array.codes].tolist()
    values = column.to_numpy() if column.dtype == np.float32 else column.tolist()
    if column.dtype.kind in "biuf":
        texts = list(map(str, values))
    elif all(type(value) is str and value[:1].isalnum() and '"' not in value for value in values):
        texts = [f'"{value}"' for value in values]
    else:
        texts = list(map(_format_cell, values))
    for row in np.flatnonzero(column.isna()):
        texts[row] = ""
    return texts


def _format_cell(value: object) -> str:
    if isinstance(value, int | float | np.number):
        return str(value)
    text = str(value).replace('"', '""')
    return f'"\'{text}"' if FORMULA.match(text) else f'"{text}"'
