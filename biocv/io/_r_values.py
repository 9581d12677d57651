"""Convert R's vectors, tables and matrices to pandas, numpy and scipy."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import InputError
from biocv.io._r_serialization import NA_INTEGER, RValue

type Names = list[str] | None

NUMERIC_KINDS = ("logical", "integer", "double")
VECTOR_KINDS = (*NUMERIC_KINDS, "character")


def convert_vector(value: RValue) -> Any:
    """Convert a vector or factor to an array with missing values. Return None for other values."""
    if "Rle" in value.classes:
        runs = convert_vector(value.get_slot("values"))
        return None if runs is None else runs.repeat(value.get_slot("lengths").content)
    if value.kind not in VECTOR_KINDS:
        return None
    if value.kind == "character":
        return pd.array(value.content, dtype="str")
    if "factor" in value.classes:
        levels = pd.Categorical(labels := list(value.get_slot("levels").content))
        categories = [label for label in dict.fromkeys(labels) if label is not None]
        codes = np.append(-1, levels.set_categories(categories).codes)  # addNA() makes NA a level
        return pd.Categorical.from_codes(
            codes[np.maximum(value.content, 0)],
            pd.Index(categories, dtype="str"),
            ordered="ordered" in value.classes,
        )
    if unit := {"Date": "D", "POSIXct": "s"}.get(value.classes[0]):
        return pd.to_datetime(convert_numbers(value), unit=unit).astype("str").array
    if value.kind == "double":
        return convert_numbers(value)
    values = value.content.astype(bool if value.kind == "logical" else np.int64)
    if not (is_missing := value.content == NA_INTEGER).any():
        return values
    array_type = pd.arrays.BooleanArray if value.kind == "logical" else pd.arrays.IntegerArray
    return array_type(values, is_missing)


def convert_numbers(value: RValue) -> NDArray[np.float64]:
    """Return a numeric vector as floats, with NaN for NA. A vector of doubles is not copied."""
    numbers = value.content.astype(np.float64, copy=False)
    # R's NA is a signalling NaN, on which numpy's arithmetic would warn.
    numbers[np.isnan(numbers) if value.kind == "double" else value.content == NA_INTEGER] = np.nan
    return numbers


def is_table(value: RValue) -> bool:
    """Return whether `value` is a data frame, of base R or of Bioconductor."""
    return "data.frame" in value.classes or bool(value.get_slot("nrows"))


def get_columns(table: RValue) -> dict[str, RValue]:
    """Return the elements of a list or data frame, of base R or of Bioconductor."""
    return (table.get_slot("listData") or table).elements


def convert_table(table: RValue) -> tuple[pd.DataFrame, Names, list[str]]:
    """Return a data frame's plain columns, its row names, and the names of its other columns."""
    row_names = table.get_slot("row.names") or table.get_slot("rownames")
    if row_names.kind == "integer" and row_names.first == NA_INTEGER:  # the compact form of 1:n
        names, row_count = None, abs(row_names.content[1])
    elif row_names.kind in VECTOR_KINDS:
        names, row_count = list(map(str, row_names.content)), len(row_names.content)
    else:
        names, row_count = None, table.get_slot("nrows").first or 0
    container = table.get_slot("listData") or table
    columns, skipped_names = [], []
    for name, value in zip(container.get_slot("names").content, container.content, strict=True):
        column = convert_vector(value)
        if column is None or len(column) != row_count:
            skipped_names.append(name)
        else:
            columns.append((str(name), column))
    frame = pd.DataFrame(dict(enumerate(column for _, column in columns)), pd.RangeIndex(row_count))
    return frame.set_axis([name for name, _ in columns], axis="columns"), names, skipped_names


def get_dimnames(matrix: RValue) -> tuple[Names, Names]:
    """Return the row and column names of a base or Matrix matrix."""
    dimnames = (matrix.get_slot("dimnames") or matrix.get_slot("Dimnames")).content or (None, None)
    rows, columns = (list(map(str, names.content)) if names else None for names in dimnames)
    return rows, columns


def get_shape(matrix: RValue) -> tuple[int, ...]:
    """Return the dimensions of an in-memory matrix; empty for any other value."""
    shape = matrix.get_slot("dim") if matrix.kind in VECTOR_KINDS else matrix.get_slot("Dim")
    return tuple(map(int, shape.content))


def convert_matrix(matrix: RValue, description: str) -> Any:
    """Convert a numeric matrix to an array or a sparse matrix. Errors name it by `description`."""
    shape, class_name = get_shape(matrix), matrix.classes[0]
    if len(shape) != 2 or matrix.kind == "character":
        raise InputError(
            f"{description} has the class {class_name}; expected a numeric matrix whose values are "
            "in the file, not on disk. In R, replace it by as(matrix, 'dgCMatrix'), and save the "
            "object again with saveRDS."
        )
    if matrix.kind in NUMERIC_KINDS:
        return convert_numbers(matrix).reshape(shape, order="F")
    rows, columns, pointers, values = map(matrix.get_slot, ("i", "j", "p", "x"))
    if class_name in ("dgeMatrix", "lgeMatrix"):
        return convert_numbers(values).reshape(shape, order="F")
    if not (rows or columns):
        raise InputError(
            f"{description} has the class {class_name}; expected a dense or sparse general matrix. "
            "In R, replace it by as.matrix(matrix), and save the object again with saveRDS."
        )
    indices = (rows or columns).content
    data = convert_numbers(values) if values else np.ones(len(indices))
    if pointers:
        matrix_type = sparse.csc_matrix if rows else sparse.csr_matrix
        result = matrix_type((data, indices, pointers.content), shape)
        result.check_format()
    else:
        result = sparse.csc_matrix((data, (indices, columns.content)), shape)
    if matrix.get_slot("diag").first == "U":  # a triangular matrix with an implicit diagonal
        return result + sparse.identity(shape[0], format="csc")
    if matrix.get_slot("uplo") and not matrix.get_slot("diag"):  # one half of a symmetric matrix
        return result + result.T - sparse.diags(result.diagonal())
    return result
