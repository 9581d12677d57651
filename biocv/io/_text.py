"""File access: decompression, decoding, worksheets as text, and error wrapping."""

import csv
import datetime
import gzip
import importlib
import io
import os
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from biocv.core import InputError, format_name_list
from biocv.io._binary_formats import describe_binary_format

type PathLike = str | os.PathLike[str]


def get_suffix(path: Path) -> str:
    """Return the lowercase file extension, ignoring a trailing `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def make_line_error(path: Path, line: int, problem: str) -> InputError:
    """Create an `InputError` prefixed with the file name and line number."""
    return InputError(f"{path.name}, line {line}: {problem}")


@contextmanager
def wrap_read_errors(path: Path, format_name: str) -> Iterator[None]:
    """Convert the library-specific exceptions of a reader to an `InputError` that names `path`."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        is_bare_key = isinstance(error, KeyError) and " " not in str(error)
        problem = f"the required entry {error} is missing." if is_bare_key else error
        raise InputError(f"{path.name} cannot be read as {format_name}: {problem}") from error


def import_extra(module_name: str, extra: str, path: Path) -> ModuleType:
    """Import the optional library that reads `path`, or name the extra that installs it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise InputError(
            f"Reading {path.name} requires {module_name}: pip install 'biocv[{extra}]'."
        ) from error


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, decompressed if its name ends in `.gz`."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}.") from None


def read_text(path: Path, sheet: str | None = None) -> str:
    """Return UTF-8 text with LF line endings. A worksheet is converted to tab-separated text."""
    text = (
        _read_worksheet(path, sheet)
        if get_suffix(path) in (".xlsx", ".xlsm")
        else _decode_file(path)
    )
    if not text.isascii():  # homoglyphs would split a label in two, or make a number non-numeric
        text = unicodedata.normalize("NFC", text)
        text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{MINUS SIGN}", "-")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _decode_file(path: Path) -> str:
    content = read_bytes(path)
    try:
        text = content.decode("utf-8-sig")
        offset = content.find(b"\0")
    except UnicodeDecodeError as error:
        text, offset = "", error.start
    if offset < 0:
        return text
    if description := describe_binary_format(content):
        raise InputError(f"{path.name} is {description}")
    line = content.count(b"\n", 0, offset) + 1
    raise make_line_error(path, line, "this is not UTF-8 text. Save it as UTF-8 or .xlsx.")


def _read_worksheet(path: Path, sheet: str | None) -> str:
    import openpyxl

    text = io.StringIO()
    with wrap_read_errors(path, "a workbook"):
        workbook = openpyxl.load_workbook(
            io.BytesIO(read_bytes(path)), read_only=True, data_only=True
        )
        for worksheet in workbook.worksheets:
            worksheet.reset_dimensions()  # R's openxlsx always writes the dimension A1
        sheets = {
            candidate.title: candidate
            for candidate in workbook.worksheets
            if _contains_table(candidate.values)
        }
        if sheet not in sheets and (sheet is not None or len(sheets) != 1):
            raise InputError(
                f"The worksheets with a table in {path.name} are: {format_name_list(sheets)}. "
                "Select one with sheet=, or save it as a separate file."
            )
        rows = list(sheets[sheet or next(iter(sheets))].values)
        width = max(map(len, rows))
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
            [*map(_format_date_cell, row), *[None] * (width - len(row))] for row in rows
        )
    return text.getvalue()


def _contains_table(rows: Iterable[tuple]) -> bool:
    """Return whether a worksheet has a row with several values, unlike a column of notes."""
    return any(len(row) - row.count(None) > 1 for row in rows)


def _format_date_cell(cell: object) -> object:
    """Format a date as spreadsheets do, so that a gene converted to `1-Mar` is recognisable."""
    return f"{cell.day}-{cell:%b}" if isinstance(cell, datetime.date) else cell
