"""The shared parser of delimited text: separator, quoting, titles, header and empty rows."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from biocv.core import InputError, MissingKeyError, format_name_list
from biocv.io._header_detection import SAMPLE_SIZE, find_header
from biocv.io._text import make_line_error

# Tokens for a missing label. "None" and "-" are excluded, because they occur as cluster names.
MISSING_TOKENS = frozenset(["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"])
# Spreadsheets evaluate such cells as formulas. Writers prepend an apostrophe; readers strip it.
FORMULA = re.compile(r"(?![-+]?[0-9]+(?:\.[0-9]+)?\Z)['\s]*[-=+@]")
QUOTED = re.compile(r'"[^"]*"')
HAS_CONTENT = re.compile(r'[^\s,;"]')


@dataclass(frozen=True)
class Table:
    """The non-empty rows of a file as unsplit text, so that a large table is split only once.

    Attributes
    ----------
    path
        The file path, for error messages.
    sep
        The separator. A space denotes any run of spaces.
    records
        The text of each row.
    lines
        The 1-based line number at which each row starts.
    columns
        The column names, set by `parse_header`; "" for an unnamed column.
    notes
        Messages about skipped lines.
    """

    path: Path
    sep: str
    records: list[str]
    lines: list[int]
    columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def split_row(self, row: int, max_cells: int | None = None) -> list[str]:
        """Split row `row` into at most `max_cells` cells, stripped of quotes and whitespace."""
        return list(map(str.strip, _split_record(self.records[row], self.sep, max_cells)))

    def get_first_columns(self, column_count: int) -> list[list[str]]:
        """Return the first `column_count` columns as text, without splitting the remaining ones."""
        padding = [""] * column_count  # pads the result if all rows are shorter
        rows = [
            padding,
            *(_split_record(record, self.sep, column_count) for record in self.records),
        ]
        columns = zip_longest(*rows, fillvalue="")
        return [[_unescape_formula(cell.strip()) for cell in column[1:]] for column in columns]

    @cached_property
    def sample_rows(self) -> list[list[str]]:
        """The cells of the first `SAMPLE_SIZE` rows."""
        return [self.split_row(row) for row in range(min(SAMPLE_SIZE, len(self.records)))]

    def make_error(self, row: int, problem: str) -> InputError:
        """Create an `InputError` with the line number of row `row`."""
        return make_line_error(self.path, self.lines[row], problem)

    def slice_rows(self, rows: slice) -> Table:
        """Return the table restricted to the slice `rows`."""
        return replace(self, records=self.records[rows], lines=self.lines[rows])

    def drop_matching_rows(self, pattern: re.Pattern[str], reason: str) -> Table:
        """Drop the rows whose start matches `pattern`, and record `reason` in `notes`."""
        dropped_rows = {row for row, record in enumerate(self.records) if pattern.match(record)}
        if not 0 < len(dropped_rows) < len(self.records):
            return self
        kept_rows = [row for row in range(len(self.records)) if row not in dropped_rows]
        dropped_names = format_name_list(self.split_row(row, 1)[0] for row in sorted(dropped_rows))
        note = f"{dropped_names} were left out: {reason}."
        records, lines = (
            [self.records[row] for row in kept_rows],
            [self.lines[row] for row in kept_rows],
        )
        return replace(self, records=records, lines=lines, notes=(*self.notes, note))

    def get_column_index(self, column: str | int) -> int:
        """Return the index of `column`, which is a name or a 0-based index."""
        if column in self.columns:
            return self.columns.index(column)
        if isinstance(column, int) and 0 <= column < len(self.columns):
            return column
        raise MissingKeyError(
            f"{self.path.name} has no column {column!r}; it has "
            f"{format_name_list(self.columns, 12)}."
        )

    def parse_header(self, header: int | None, *, required: bool) -> Table:
        """Set `columns` from the header, and remove it, titles and footnotes from the rows.

        `header` is a 1-based line number, 0 for no header, or None to detect it.
        """
        if header is None:
            start, has_header = find_header(self.sample_rows, required=required)
        elif header == 0:
            start, has_header = 0, False
        elif header in self.lines:
            start, has_header = self.lines.index(header), True
        else:
            raise InputError(f"header={header!r}, but {self.path.name} has no row on that line.")
        names = self.split_row(start) if has_header else []
        first_row = start + 1 if has_header else start
        body = self.slice_rows(slice(first_row, None))
        body_sample = self.sample_rows[first_row:] or body.sample_rows
        width = max(map(_count_trimmed_cells, body_sample), default=0)
        if has_header:
            if len(names) == width - 1 and all(len(row) >= width for row in body_sample[:3]):
                names = ["", *names]  # R omits the heading of the row name column
            # A trailing separator on each row adds no column.
            width = max(_count_trimmed_cells(names), min(width, len(names)))
        stop = len(body.records)
        while stop and width > 1 and _is_footnote(body.split_row(stop - 1), width):
            stop -= 1
        if stop == 0:
            raise InputError(f"{self.path.name} has no rows of data.")
        skipped = [*self.records[:start], *body.records[stop:]]
        skipped = [text.strip(self.sep + '"')[:40] for text in skipped if text[0] not in "#!"]
        notes = (
            (f"Lines around the table were skipped: {format_name_list(skipped, 3)}.",)
            if skipped
            else ()
        )
        columns = tuple(map(_unescape_formula, (names + [""] * width)[:width]))
        return replace(body.slice_rows(slice(stop)), columns=columns, notes=notes)

    def parse_csv(self, **options: Any) -> pd.DataFrame:
        """Parse the rows with `pandas.read_csv`, into columns labelled from 0."""
        width = len(self.columns)
        separator_counts = np.array([record.count(self.sep) for record in self.records])
        for row in np.flatnonzero(separator_counts >= width).tolist():
            if _count_trimmed_cells(self.split_row(row)) > width:
                raise self.make_width_error(row)
        text = "\n".join([self.sep.join(map(str, range(width))), *self.records])
        default_options = {"usecols": range(width), "index_col": False, "skipinitialspace": True}
        try:
            frame = pd.read_csv(
                io.StringIO(text), sep=self.sep, low_memory=False, **default_options | options
            )
        except pd.errors.ParserError as error:
            raise InputError(f"{self.path.name} has misplaced quotes: {error}") from None
        if len(frame) != len(self.records):
            raise InputError(f"{self.path.name} has misplaced quotes that span rows.")
        return frame

    def to_frame(self) -> pd.DataFrame:
        """Return the cells as strings, in columns labelled from 0, padding short rows with ""."""
        strings, text = self.parse_csv(dtype=object, na_filter=False), "\n".join(self.records)
        # One substring search avoids a pass over every cell for most files.
        if " " in text or (self.sep != "\t" and "\t" in text):
            strings = strings.apply(lambda column: column.str.strip())
        if "'" in text:
            strings = strings.map(_unescape_formula).astype(object)
        return strings.set_axis(range(len(self.columns)), axis="columns")

    def mask_missing(self, cells: pd.Series, missing: frozenset[str] = MISSING_TOKENS) -> pd.Series:
        """Replace the `missing` tokens in a column with NaN. As in R, a quoted token is a label."""
        is_missing = cells.isin([*missing, ""]).to_numpy(copy=True)
        texts = cells.to_numpy()
        for row in np.flatnonzero(is_missing):
            if texts[row] and (quoted := f'"{texts[row]}"') in self.records[row]:
                substituted_cells = _split_record(
                    self.records[row].replace(quoted, '"text"'), self.sep
                )
                is_missing[row] = substituted_cells[cells.name].strip() != "text"
        return cells.mask(is_missing) if is_missing.any() else cells

    def make_width_error(self, row: int) -> InputError:
        """Create the error for a row whose cell count does not match the header."""
        return self.make_error(
            row,
            f"{len(self.split_row(row))} cells, but the header has {len(self.columns)}. Check for "
            f"an extra or missing {self.sep!r} or a truncated file, or pass the header's line "
            "number as `header`.",
        )

    def check_unique(self, names: list[str], description: str, hint: str) -> None:
        """Raise `InputError` if `names`, which has one entry per row, contains duplicates."""
        if len(duplicate_rows := np.flatnonzero(pd.Index(names).duplicated())):
            name = names[duplicate_rows[0]]
            raise self.make_error(
                duplicate_rows[0],
                f"the {description} {name!r} is repeated from line {self.lines[names.index(name)]} "
                f"({len(duplicate_rows)} duplicates in total). {hint}",
            )


def parse_table(path: Path, text: str, first_line: int = 1, sep: str | None = None) -> Table:
    """Split `text` into rows, and detect the separator unless `sep` is given."""
    records = text.split("\n")
    lines = [line for line, record in enumerate(records) if HAS_CONTENT.search(record)]
    if not lines:
        raise InputError(f"{path.name} is empty.")
    sep = sep or _detect_separator(
        [records[line] for line in lines[:SAMPLE_SIZE] + lines[SAMPLE_SIZE:][-SAMPLE_SIZE:]]
    )
    if '"' in text and any(record.count('"') % 2 for record in records):
        records = _join_quoted_lines(path, records, sep, first_line)
        lines = [line for line, record in enumerate(records) if HAS_CONTENT.search(record)]
    records = [records[line].strip(" ") for line in lines]
    return Table(path, sep, records, [line + first_line for line in lines])


def make_names_unique(names: list[str]) -> list[str]:
    """Make `names` unique by numbering duplicates: a, a (2), a (3)."""
    existing_names, occurrences, result = set(names), Counter[str](), []
    for name in names:
        occurrences[name] += 1
        while occurrences[name] > 1 and f"{name} ({occurrences[name]})" in existing_names:
            occurrences[name] += 1
        result.append(name if occurrences[name] == 1 else f"{name} ({occurrences[name]})")
    return result


def _detect_separator(records: list[str]) -> str:
    """Detect the separator that occurs in most rows, with the most consistent count."""
    unquoted_records = [
        QUOTED.sub("", record) for record in records if record[0] not in "#!"
    ] or records

    def count_occurrences(sep: str) -> tuple[int, int]:
        counts = Counter(record.count(sep) for record in unquoted_records if sep in record)
        return counts.total(), max(counts.values(), default=0)

    for sep in ("\t", max(";,|", key=count_occurrences)):
        if count_occurrences(sep)[0] > len(unquoted_records) / 2 or (
            sep in unquoted_records[-1] and len(unquoted_records) < 10
        ):
            return sep
    return " "


def _split_record(record: str, sep: str, max_cells: int | None = None) -> list[str]:
    delimiter = None if sep == " " else sep  # None splits at any run of whitespace
    if '"' not in record:
        return record.split(delimiter, max_cells or -1)[:max_cells]
    if max_cells:  # text after the last quote cannot affect the leading cells
        end = record.rindex('"')
        trailing_cells = record[end:].split(delimiter, max_cells)
        record = record[:end] + sep.join(trailing_cells[:max_cells])
    try:
        return next(csv.reader([record], delimiter=sep, skipinitialspace=True))[:max_cells]
    except csv.Error as error:
        raise InputError(
            f"Cannot split the row that starts with {record[:30]!r}: {error}."
        ) from None


def _join_quoted_lines(path: Path, lines: list[str], sep: str, first_line: int) -> list[str]:
    """Join the lines of each multi-line quoted cell into the record at which it starts."""
    lines = [line.replace('"', "") if line.startswith(("#", "!")) else line for line in lines]
    # The sentinel empty line is consumed only by an unterminated quote.
    reader = csv.reader([*lines, ""], delimiter=sep, skipinitialspace=True)
    records, start = [""] * len(lines), 0
    try:
        for _ in reader:
            if reader.line_num > len(lines):
                break
            records[start] = " ".join(lines[start : reader.line_num])
            start = reader.line_num
    except csv.Error:
        pass  # the cell exceeds csv.field_size_limit, so its quote is treated as unterminated
    if start < len(lines):
        raise make_line_error(path, start + first_line, "unterminated quote.")
    return records


def _count_trimmed_cells(cells: list[str]) -> int:
    """Return the number of cells, excluding trailing empty ones."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1]), 0)


def _is_footnote(cells: list[str], width: int) -> bool:
    if cells and cells[0].startswith(("#", "!")) and _count_trimmed_cells(cells) < width:
        return True
    return _count_trimmed_cells(cells) == 1 and " " in cells[0]


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
