"""Heuristics that detect a table's header row and its column of row names."""

import re
from collections.abc import Sequence
from itertools import pairwise

SAMPLE_SIZE = 40
MISSING_HEADING_TOKENS = ("", "NA", "NAN", "N/A", "NULL")
NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?\Z")
GO_TERM = re.compile(r"GO:\d{7}")


def _compile_heading_pattern(words: str) -> re.Pattern[str]:
    """Compile a pattern for headings of `words`: `Gene symbol` or `GO_ID`, but not `gene1`."""
    suffix_pattern = r"(?:[\s_.-]?(?:ids?|names?|symbol|ref|code|accession|term|set|stable|gene))*"
    return re.compile(rf"#?\s*(?:{words})s?{suffix_pattern}\Z", re.IGNORECASE)


OBSERVATION_HEADING = _compile_heading_pattern(
    "(?:official.)?gene|y?orf|uid|id|name|symbol|probe|feature|target|member|locus|systematic|protein|"
    "transcript|ensembl|entrez|ncbi|hgnc|cell|barcode|sample|object|index"
)
GROUP_HEADING = _compile_heading_pattern(
    "term|go|funcat|source|set|gene.?set|gs|pathway|category|class|group|cluster|module|label|"
    "code|tf|regulator|cell.?type|phase|annotation"
)


def find_header(rows: Sequence[list[str]], *, required: bool) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row is a header.

    Title rows have far fewer non-empty cells than the table. An ambiguous row, such as a title that
    contains a comma, is skipped if a later row is clearly a header. If `required` is True, the
    first row is a header unless it contains measurements.
    """
    max_cell_count = max((_count_nonempty(row) for row in rows if not _is_comment(row)), default=0)
    wide_rows = [index for index, row in enumerate(rows) if _is_wide(row, max_cell_count)] or [0]
    start = next(
        (
            index
            for index, next_index in pairwise(wide_rows)
            if not _is_title_row(rows, index, next_index, max_cell_count)
        ),
        wide_rows[-1],
    )
    row, body = rows[start], rows[start + 1 :]
    if all(any(map(GO_TERM.match, cells)) for cells in rows[start : start + 2]):
        return start, False  # the first row is an annotation like the second
    is_short = bool(body) and len(row) < len(body[0])
    if is_short or _has_headings(row) or _has_text_above_numbers(row, body):
        return start, True
    is_data = _is_value_row(row, body) if required else _is_similar_to_body(row, body)
    return start, not is_data


def find_name_column(columns: Sequence[str], rows: Sequence[list[str]]) -> int:
    """Return the index of the column of row names.

    This is the first column, unless it contains tree nodes, or it contains row numbers, values or
    categories while another column's heading matches `OBSERVATION_HEADING`.
    """

    def is_distinct(index: int) -> bool:
        return len(set(_get_column_cells(rows, index))) > 0.8 * len(rows)

    if columns[0].upper() == "GID" and len(columns) > 2:
        return 1
    first_column = _get_column_cells(rows, 0)
    if columns[0] == "":
        is_unsuitable = any(
            first_column == [str(row + base) for row in range(len(first_column))] for base in (0, 1)
        )
    else:
        is_group = GROUP_HEADING.match(columns[0]) is not None
        is_unsuitable = is_group or not is_distinct(0) or all(map(NUMBER.match, first_column))
    if OBSERVATION_HEADING.match(columns[0]) or not is_unsuitable:
        return 0
    candidate_columns = (
        index for index, name in enumerate(columns) if OBSERVATION_HEADING.match(name)
    )
    return next(filter(is_distinct, candidate_columns), 0)


def _is_title_row(
    rows: Sequence[list[str]], index: int, next_index: int, max_cell_count: int
) -> bool:
    """Return whether row `index` is a title, so that row `next_index` is the likelier header."""
    row, next_row, body = rows[index], rows[next_index], rows[next_index + 1 :]
    is_next_header = (
        _has_headings(next_row)
        and not _has_recurring_cell(next_row, body)
        and not _has_measurements(next_row)
    )
    if _is_comment(row):
        return is_next_header or _count_nonempty(row) < max_cell_count or not _has_headings(row)
    if _count_nonempty_with_corner(row) < max_cell_count or row[0].endswith(":"):
        return is_next_header or _has_text_above_numbers(next_row, body)
    return is_next_header and not _has_headings(row) and not any(map(NUMBER.match, next_row))


def _count_nonempty(row: list[str]) -> int:
    return sum(map(bool, row))


def _count_nonempty_with_corner(row: list[str]) -> int:
    """Count non-empty cells, and the first cell regardless: many headers leave it empty."""
    return 1 + _count_nonempty(row[1:])


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith(("#", "!"))


def _is_wide(row: list[str], max_cell_count: int) -> bool:
    nonempty_count = _count_nonempty(row)
    if nonempty_count == max_cell_count - 1 and row[0]:  # R's header lacks one cell; exclude titles
        return nonempty_count > 1 or (len(row) == 1 and not re.search(r"[\s=]", row[0]))
    return _count_nonempty_with_corner(row) > 0.7 * max_cell_count or (
        nonempty_count > 1 and _has_headings(row)
    )


def _has_headings(row: list[str]) -> bool:
    """Return whether the corner cell is empty or one of the first two is a standard heading."""
    matches = (OBSERVATION_HEADING.match(cell) or GROUP_HEADING.match(cell) for cell in row[:2])
    return (not row[0] and all(row[1:2])) or any(matches)


def _get_column_cells(body: Sequence[list[str]], index: int) -> list[str]:
    return [row[index] for row in body if index < len(row) and row[index]]


def _has_text_above_numbers(row: list[str], body: Sequence[list[str]]) -> bool:
    def is_numeric_column_heading(index: int) -> bool:
        column_cells = _get_column_cells(body, index)
        is_word = row[index].upper() not in MISSING_HEADING_TOKENS
        return (
            is_word
            and not NUMBER.match(row[index])
            and bool(column_cells)
            and all(map(NUMBER.match, column_cells))
        )

    return any(map(is_numeric_column_heading, range(min(len(row), SAMPLE_SIZE))))


def _has_recurring_cell(row: list[str], body: Sequence[list[str]]) -> bool:
    return any(
        cell in _get_column_cells(body, index) for index, cell in enumerate(row[:SAMPLE_SIZE])
    )


def _has_measurements(row: list[str]) -> bool:
    """Return whether `row` has measurements, not increasing time points or long sample ids."""
    cells = [cell for cell in row[1:] if cell]
    if not cells or not all(map(NUMBER.match, cells)):
        return False
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    are_sample_ids = all(cell.isdigit() and len(cell) > 3 for cell in cells)
    return not are_sample_ids and numbers != sorted(set(numbers))


def _is_value_row(row: list[str], body: Sequence[list[str]]) -> bool:
    """Return whether `row` is a data row like `body`. Integers above fractions are names."""
    numeric_columns = [
        j for j in range(1, len(row)) if _is_mostly_numeric(_get_column_cells(body, j))
    ]
    cells = [row[j] for j in numeric_columns if NUMBER.match(row[j])]
    if not body:
        return _has_measurements(row)
    body_cells = [
        cell for j in numeric_columns for cell in _get_column_cells(body, j) if NUMBER.match(cell)
    ]
    are_names = all(map(str.isdigit, cells)) and not _has_measurements(row) and len(cells) > 1
    is_body_fractional = (
        sum(not cell.lstrip("-").isdigit() for cell in body_cells) > len(body_cells) / 2
    )
    has_words = any(
        row[j].upper() not in MISSING_HEADING_TOKENS and not NUMBER.match(row[j])
        for j in numeric_columns
    )
    return bool(cells) and not has_words and not (are_names and is_body_fractional)


def _is_mostly_numeric(cells: list[str]) -> bool:
    return 2 * sum(bool(NUMBER.match(cell)) for cell in cells) > len(cells)


def _is_similar_to_body(row: list[str], body: Sequence[list[str]]) -> bool:
    """Return whether `row` is similar to `body`: a cell recurs or has the same digit pattern."""

    def to_digit_pattern(cell: str) -> str:
        return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", cell))

    patterns = [to_digit_pattern(cell) for cell in row[:SAMPLE_SIZE]]
    matches = [
        cell_pattern in map(to_digit_pattern, _get_column_cells(body, index))
        for index, cell_pattern in enumerate(patterns)
    ]
    has_digit_match = any(
        is_match and "0" in cell_pattern
        for is_match, cell_pattern in zip(matches, patterns, strict=True)
    )
    return (
        not body
        or _has_recurring_cell(row, body)
        or has_digit_match
        or (all(matches) and row[0].isupper())
    )
