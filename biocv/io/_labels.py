"""The reader of cluster label tables."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from biocv.core import InputError, format_name_list
from biocv.io._header_detection import OBSERVATION_HEADING, find_name_column
from biocv.io._table import MISSING_TOKENS, make_names_unique, parse_table
from biocv.io._text import PathLike, read_text


def read_labels(
    path: PathLike,
    *,
    names: str | int | None = None,
    missing: Collection[str] = MISSING_TOKENS,
    header: int | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    r"""Read a table with one row per cell or gene and one column per labelling.

    Accepts R's `write.csv` and `write.table` output, Seurat's metadata, and `write_table`'s files.
    Every column is read as strings, so "01" and "1" are distinct labels.

    Parameters
    ----------
    path
        CSV, TSV or xlsx, gzipped or not.
    names
        The column of row names, as in `read_expression`.
    missing
        The tokens that denote a missing label, besides an empty cell. A quoted token, such as
        `"NA"`, is a label.
    header, sheet
        As in `read_expression`.

    Returns
    -------
    DataFrame
        The labels as strings, indexed by cell or gene name, with NaN for a missing label.
        `attrs["notes"]` lists what was skipped.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "labels.csv"
    >>> _ = path.write_text('"","type"\n"c1","NK/T"\n"c2","NA"\n"c3",NA\n')
    >>> read_labels(path)["type"].to_dict()
    {'c1': 'NK/T', 'c2': 'NA', 'c3': nan}
    """
    path = Path(path)
    text = read_text(path, sheet)
    if header is None and re.match(r"\s*\d+\s+\d+\s+1\s*\n\s*#", text):
        raise InputError(
            f"{path.name} is a GSEA .cls file, which has no sample names. Save a table with a "
            "name column and a label column."
        )
    table = parse_table(path, text).parse_header(header, required=False)
    if len(table.columns) < 2:
        raise InputError(
            f"{path.name} has one column; expected a name column and at least one label column."
        )
    cells, notes = table.to_frame(), list(table.notes)
    name_column = (
        find_name_column(table.columns, table.sample_rows)
        if names is None
        else table.get_column_index(names)
    )
    if name_column > 0 and not table.columns[0] and cells[0].str.isdigit().all():
        del cells[0]  # R's row numbers
    name_heading = table.columns[name_column]
    if header is None and name_heading and not OBSERVATION_HEADING.match(name_heading):
        notes.append(f"The row of {name_heading!r} was read as the header; header=0 makes it data.")
    index = cells.pop(name_column).tolist()
    if "" in index:
        raise table.make_error(
            index.index(""), "the row has no name. Add a name or delete the row."
        )
    table.check_unique(
        index, "name", "Keep one row per name, or select another column with `names`."
    )
    labels = {}
    columns = [column for column in cells if table.columns[column] or any(cells[column])]
    column_names = make_names_unique(
        [table.columns[column] or f"column {column + 1}" for column in columns]
    )
    for column, column_name in zip(columns, column_names, strict=True):
        texts = cells[column]
        labels[column_name] = table.mask_missing(texts, frozenset(missing))
        if missing_tokens := [text for text in texts[labels[column_name].isna()].unique() if text]:
            notes.append(
                f"In {column_name!r}, {format_name_list(missing_tokens)} was read as no label."
            )
    frame = pd.DataFrame(labels, index=np.arange(len(index)))
    frame.index = pd.Index(index, name=table.columns[name_column] or None)
    frame.attrs["notes"] = notes
    return frame
