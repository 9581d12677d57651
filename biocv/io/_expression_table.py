"""Parser of expression tables: numeric conversion, and the role of each column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import InputError, format_name_list
from biocv.io._header_detection import NUMBER, OBSERVATION_HEADING, find_name_column
from biocv.io._proteomics import (
    drop_flagged_proteins,
    find_intensity_columns,
    find_protein_name_column,
)
from biocv.io._table import MISSING_TOKENS, Table, make_names_unique, parse_table

# Numeric gene annotations: Cluster/TreeView's, featureCounts', DIA-NN's, and database ids.
NUMERIC_ANNOTATION = re.compile(
    r"(gweight|gorder|chr(om(osome)?)?|start|end|strand|(effective.?)?length|name|symbol|"
    r"description|(entrez|ncbi|gene)[\s_.]?(gene)?[\s_.]?id|entrez|"
    r"n[._](proteotypic[._])?sequences)\Z",
    re.IGNORECASE,
)
# Statistics of DESeq2, edgeR and limma. `SHORT_STATISTICS` apply only if several of these match.
STATISTIC = re.compile(
    r"(baseMean|log2FoldChange|lfcSE|stat|[ps][. _]?value|padj|"
    r"logFC|logCPM|AveExpr|adj\.P\.Val|FDR)\Z",
    re.IGNORECASE,
)
SHORT_STATISTICS = ("t", "B", "F", "LR")
SUMMARY_COUNTER = re.compile(
    r'"?(__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)'
    r"|N_(unmapped|multimapping|noFeature|ambiguous))\b"
)
# Rows of array metadata below a Cluster/TreeView header.
ARRAY_ROWS = ("AID", "EWEIGHT", "EORDER")
SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average")
GEO_START = re.compile(r'\s*"*!')
GEO_TABLE = re.compile(r'!series_matrix_table_begin"?[^\n]*\n')

MISSING_NUMBER_TOKENS = {*MISSING_TOKENS, "", "none", "n.a.", "nd", "n.d.", "missing"}
MISSING_NUMBER_TOKENS |= {"#div/0!", "#value!", "#num!"}
MISSING_NUMBER_TOKENS |= {"-", "--", ".", "?", "\N{EN DASH}", "\N{EM DASH}", "\\N"}
MISSING_NUMBER_TOKENS |= {"Filtered"}  # Spectronaut
LOWERCASE_MISSING_TOKENS = {token.lower() for token in MISSING_NUMBER_TOKENS}
AMBIGUOUS_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}\Z")
NUMBER_FORMAT_HINT = "Save the table with one decimal mark and no thousands separators"


@dataclass(frozen=True)
class AnnotatedMatrix:
    """A matrix in the file's orientation, with row and column annotations."""

    values: NDArray[np.float64]
    rows: pd.DataFrame
    columns: pd.DataFrame
    table: Table
    notes: list[str]
    is_proteomics: bool


def parse_matrix(
    path: Path,
    text: str,
    *,
    header: int | None,
    names: str | int | None,
    annotations: Sequence[str],
    decimal: str | None,
) -> AnnotatedMatrix:
    """Parse a delimited table, a Cluster/TreeView table or a GEO series matrix."""
    geo_marker = GEO_TABLE.search(text) if GEO_START.match(text) else None
    start = geo_marker.end() if geo_marker else 0
    raw_table = parse_table(path, text[start:], text.count("\n", 0, start) + 1)
    table = raw_table.parse_header(header, required=True)
    if header is None and not any(table.columns):
        raise table.make_error(
            0,
            "no header was detected: this row is numeric. Pass header=0 if it is a data row, or "
            f"header={table.lines[0]} if its cells are column names, such as time points.",
        )
    table, array_annotations = _split_array_rows(table)
    table = _drop_unit_and_summary_rows(table).drop_matching_rows(
        SUMMARY_COUNTER, "they are HTSeq's or STAR's counters"
    )
    explicit_annotation_columns = set(map(table.get_column_index, annotations))
    if intensity_columns := find_intensity_columns(table):
        table = drop_flagged_proteins(table)
        explicit_annotation_columns |= set(range(len(table.columns))) - set(intensity_columns)
        names = find_protein_name_column(table) if names is None else names
    numbers = parse_numbers(table, decimal)
    name_column = _detect_name_column(table) if names is None else table.get_column_index(names)
    value_columns, annotation_columns, notes = _classify_columns(
        table, numbers, name_column, explicit_annotation_columns
    )
    # Trailing annotations may be absent, but an absent value could have shifted the other values.
    for row in np.flatnonzero(np.isnan(numbers.values[:, value_columns[-1]])).tolist():
        if len(table.split_row(row)) <= value_columns[-1]:
            raise table.make_width_error(row)
    row_annotations = _build_row_annotations(table, numbers, name_column, annotation_columns, notes)
    column_names = [table.columns[column] for column in value_columns]
    if header == 0:
        column_names = [str(column) for column in value_columns]
    elif "" in column_names:
        raise InputError(
            f"{path.name}: column {value_columns[column_names.index('')] + 1} is numeric but has "
            "no name. Check that the header is aligned with the columns, or pass its line number "
            "as `header`."
        )
    column_annotations = {
        name: [cells[column] for column in value_columns]
        for name, cells in array_annotations.items()
    }
    if geo_marker:
        column_annotations |= _parse_geo_samples(path, text[:start], len(value_columns))
    if value_columns[-1] - value_columns[0] + 1 == len(
        value_columns
    ):  # contiguous columns: a slice avoids a copy
        values = numbers.values[:, value_columns[0] : value_columns[-1] + 1]
    else:
        values = numbers.values[:, value_columns]
    return AnnotatedMatrix(
        values,
        row_annotations,
        pd.DataFrame(column_annotations, index=column_names),
        table,
        [*table.notes, *notes],
        is_proteomics=bool(intensity_columns),
    )


def _split_array_rows(table: Table) -> tuple[Table, dict[str, list]]:
    """Split off the `ARRAY_ROWS` below the header, and return them as column annotations."""
    annotations: dict[str, list] = {}
    while len(table.records) > 1 and (cells := table.split_row(0))[0].upper() in ARRAY_ROWS:
        if cells[0] == "AID" and not any(cell.startswith("ARRY") for cell in cells):
            break  # a gene whose symbol is AID
        cells += [""] * (len(table.columns) - len(cells))
        weights = pd.to_numeric([cell.replace(",", ".") for cell in cells], errors="coerce")
        annotations[cells[0].upper()] = cells if cells[0] == "AID" else list(weights)
        table = table.slice_rows(slice(1, None))
    return table, annotations


def _drop_unit_and_summary_rows(table: Table) -> Table:
    """Drop a row of units below the header, and a trailing summary row."""
    first_row = table.split_row(0)
    if len(table.records) > 1 and not first_row[0] and not any(map(NUMBER.match, first_row)):
        note = f"Line {table.lines[0]} has neither a name nor a number, and was left out."
        table = replace(table.slice_rows(slice(1, None)), notes=(*table.notes, note))
    if len(table.records) > 1 and (last_name := table.split_row(-1, 1)[0]).lower() in SUMMARY_ROWS:
        note = f"The last row, {last_name!r}, was taken for a summary and left out."
        table = replace(table.slice_rows(slice(-1)), notes=(*table.notes, note))
    return table


def _parse_geo_samples(path: Path, preamble: str, sample_count: int) -> dict[str, list]:
    """Parse the `!Sample_` lines. Each characteristic, such as `tissue: brain`, is a column."""
    table = parse_table(path, preamble)
    annotations: dict[str, list] = {}
    has_two_channels = "!Sample_characteristics_ch2" in preamble
    for row in range(len(table.records)):
        label, *cells = table.split_row(row)
        if not label.startswith("!Sample_") or len(cells) < sample_count:
            continue
        name = label.removeprefix("!Sample_")
        if name.startswith("characteristics") and all(": " in cell for cell in cells if cell):
            for sample, cell in enumerate(cells[:sample_count]):
                if cell:
                    characteristic, value = cell.split(": ", 1)
                    if has_two_channels:
                        characteristic += name.removeprefix("characteristics")
                    annotations.setdefault(characteristic, [""] * sample_count)[sample] = value
        else:
            annotations[make_names_unique([*annotations, name])[-1]] = cells[:sample_count]
    return annotations


def _detect_name_column(table: Table) -> int:
    name_column = find_name_column(table.columns, table.sample_rows)
    heading, cells = (
        table.columns[name_column],
        [cells[name_column] for cells in table.sample_rows if name_column < len(cells)],
    )
    is_values = all(map(NUMBER.match, cells)) and not all(map(str.isdigit, cells))
    if is_values and heading and not OBSERVATION_HEADING.match(heading):
        raise table.make_error(
            0,
            f"the rows start with values such as {cells[0]!r}; expected row names. Add a column "
            "of row names, or select one with `names`.",
        )
    return name_column


def _classify_columns(
    table: Table, numbers: NumericCells, name_column: int, explicit_annotation_columns: set[int]
) -> tuple[list[int], list[int], list[str]]:
    """Return the indices of the value columns and of the annotation columns, and notes."""
    text_counts = numbers.is_text.sum(axis=0)
    nonempty_counts = text_counts + np.count_nonzero(~np.isnan(numbers.values), axis=0)
    statistics = {name for name in table.columns if STATISTIC.match(name)}
    if len(statistics) > 1:
        statistics.update(SHORT_STATISTICS)
    value_columns, annotation_columns, empty_columns = [], [], []
    for column, name in enumerate(table.columns):
        if column == name_column:
            continue
        if nonempty_counts[column] == 0:
            empty_columns.append(name or f"column {column + 1}")
        elif (
            column < name_column < len(table.columns) - 1
            or column in explicit_annotation_columns
            or name in statistics
            or NUMERIC_ANNOTATION.match(name)
        ):
            annotation_columns.append(column)
        elif text_counts[column] == 0:
            value_columns.append(column)
        else:
            is_mostly_non_numeric = 2 * (nonempty_counts[column] - text_counts[column]) < len(
                table.records
            )
            _check_text_column(table, numbers, column, is_mostly_non_numeric)
            annotation_columns.append(column)
    if not value_columns:
        raise InputError(
            f"{table.path.name} has no numeric sample column. With the separator "
            f"{table.sep!r}, its columns are {format_name_list(table.columns)}. Use `read_labels` "
            "for labels and `read_groups` for gene sets."
        )
    notes = (
        [f"{len(empty_columns)} empty columns were left out: {format_name_list(empty_columns)}."]
        if empty_columns
        else []
    )
    if annotation_columns:
        names = format_name_list(table.columns[column] for column in annotation_columns)
        notes.append(
            f"{len(annotation_columns)} columns were read as annotations, not as values: {names}."
        )
    if any(value_columns[0] < column < value_columns[-1] for column in annotation_columns):
        notes.append("Annotations stand between the values: check that all samples are samples.")
    if name_column > 0:
        notes.append(f"Rows are named by the column {table.columns[name_column]!r}.")
    return value_columns, annotation_columns, notes


def _check_text_column(
    table: Table, numbers: NumericCells, column: int, is_mostly_non_numeric: bool
) -> None:
    """Reject a value column that has a non-numeric cell, or a format such as 1,234.5 or 12%."""
    rows = np.flatnonzero(numbers.is_text[:, column])[:20]
    cells = [table.split_row(row, column + 1)[-1] for row in rows]
    marks = set(".,").intersection(cells[0]) - {numbers.decimal}
    if marks and all(map(NUMBER.match, cells)):
        actual_mark, expected_mark = ("comma", "point") if "," in marks else ("point", "comma")
        problem = (
            f"has a {actual_mark}, but the decimal mark is a {expected_mark}. {NUMBER_FORMAT_HINT}."
        )
        raise table.make_error(rows[0], f"{cells[0]!r} {problem}")
    if not is_mostly_non_numeric or all(re.fullmatch(r"\W*\d[\d\s.,']*%?", cell) for cell in cells):
        name = table.columns[column]
        raise table.make_error(
            rows[0],
            f"{cells[0]!r} in column {name!r} is not a finite, unformatted number. Correct or "
            f"clear the cell, or pass annotations=[{name!r}] if the column has no expression "
            "values.",
        )


def _build_row_annotations(
    table: Table,
    numbers: NumericCells,
    name_column: int,
    annotation_columns: list[int],
    notes: list[str],
) -> pd.DataFrame:
    cells = table.get_first_columns(max([name_column, *annotation_columns]) + 1)
    index = [
        name or f"line {line}" for name, line in zip(cells[name_column], table.lines, strict=True)
    ]
    if unnamed := [name for name, cell in zip(index, cells[name_column], strict=True) if not cell]:
        notes.append(
            f"{len(unnamed)} rows have no name, so they are called {format_name_list(unnamed)}."
        )
    names = make_names_unique([table.columns[c] or f"column {c + 1}" for c in annotation_columns])
    annotations = {}
    for name, column in zip(names, annotation_columns, strict=True):
        is_text = numbers.is_text[:, column].any() or OBSERVATION_HEADING.match(name)
        annotations[name] = cells[column] if is_text else numbers.values[:, column]
    return pd.DataFrame(annotations, index=index)


@dataclass(frozen=True)
class NumericCells:
    """The value of each cell (NaN if not numeric), a mask of text cells, and the decimal mark."""

    values: NDArray[np.float64]
    is_text: NDArray[np.bool_]
    decimal: str


def parse_numbers(table: Table, decimal: str | None) -> NumericCells:
    """Convert every cell to float, and reject rows with more cells than the header."""
    lengths = np.array([len(record) for record in table.records])
    # Padding short rows to the width of a long header could allocate unbounded memory.
    if 2 * lengths.mean() < len(table.columns):
        raise table.make_width_error(int(lengths.argmin()))
    mark = decimal or _detect_decimal_mark(table)
    frame = table.parse_csv(
        decimal=mark, na_values=sorted(MISSING_NUMBER_TOKENS), keep_default_na=False
    )
    is_numeric = np.array([dtype.kind in "iuf" for dtype in frame.dtypes])
    values, is_text = np.empty(frame.shape), np.zeros(frame.shape, dtype=bool)
    values[:, is_numeric] = frame.loc[:, is_numeric].to_numpy(dtype=float)
    for column in np.flatnonzero(~is_numeric):
        cells = frame.iloc[:, column].astype(object).fillna("").astype(str).str.strip()
        normalized_cells = cells.str.translate(str.maketrans(".,", ",.")) if mark == "," else cells
        values[:, column] = pd.to_numeric(normalized_cells, errors="coerce")
        is_text[:, column] = np.isnan(values[:, column]) & ~cells.str.lower().isin(
            LOWERCASE_MISSING_TOKENS
        )
    is_text |= np.isinf(values)
    return NumericCells(np.where(is_text, np.nan, values), is_text, mark)


def _detect_decimal_mark(table: Table) -> str:
    """Infer the decimal mark from the first rows; reject a possible thousands separator."""
    sample_text = "\n".join(table.records[:40])
    n_commas, n_points = (
        len(_compile_number_pattern(table, mark).findall(sample_text)) for mark in ",."
    )
    if table.sep == "," or (n_points and table.sep != ";" and n_points >= n_commas):
        return "."
    marks_by_frequency = ",." if n_commas >= n_points else ".,"
    for mark in marks_by_frequency:
        cells = (
            (row, cell)
            for row, record in enumerate(table.records)
            if mark in record
            for cell in _compile_number_pattern(table, mark).findall(record)
        )
        if (first_match := next(cells, None)) is None:
            continue
        first_row, first_cell = first_match
        is_ambiguous = (mark == "," or table.sep == ";") and AMBIGUOUS_THOUSANDS.match(first_cell)
        if is_ambiguous and all(AMBIGUOUS_THOUSANDS.match(cell) for _, cell in cells):
            raise table.make_error(
                first_row,
                f"{first_cell!r} has either a decimal mark or a thousands separator. "
                f"{NUMBER_FORMAT_HINT}, or pass decimal={mark!r}.",
            )
        return mark
    return "."


def _compile_number_pattern(table: Table, mark: str) -> re.Pattern[str]:
    """Compile a pattern for a cell, other than the first, that is a number containing `mark`."""
    sep = re.escape(table.sep)
    number = rf"[-+]?\d*{re.escape(mark)}\d+(?:[eE][-+]?\d+)?"
    return re.compile(rf'{sep} *"?({number})"? *(?={sep}|$)', re.MULTILINE)
