"""Serialise results to dicts that h5ad and zarr can store, and snapshot their columns.

A snapshot is a copy of the columns that a result read and wrote, used to detect later edits. It
identifies observations by a hash of their names, so it remains valid after a subset or a `concat`.
"""

import hashlib
import json
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import remap_codes, take_with_fill
from biocv.results import RESULT_CLASSES, Result

MAP_COLUMNS = ["kind", "column", "level"]
COMPOSITION_COLUMNS = [*MAP_COLUMNS, "cluster", "count"]

_hash_cache: dict[int, NDArray[np.uint64]] = {}  # by `id`; an Index is immutable and slow to hash


def to_record(result: Result) -> dict[str, Any]:
    """Serialise `result`: tables and arrays as they are, all other fields as one JSON string."""
    record: dict[str, Any] = {"kind": type(result).__name__}
    json_fields = {}
    for name in (field.name for field in fields(result)):
        value = getattr(result, name)
        if isinstance(value, Result):
            record[name] = to_record(value)
        elif isinstance(value, pd.DataFrame):
            record[name] = encode_table(value)
        elif isinstance(value, np.ndarray):
            record[name] = value.copy()
        elif name in ("params", "versions"):
            record[name] = {key: _to_uns_scalar(v) for key, v in value.items() if v is not None}
            json_fields[name] = value
        else:
            json_fields[name] = value
    record["fields"] = json.dumps(json_fields, default=_to_json_value)
    return record


def from_record(record: Mapping[str, Any]) -> Result:
    """Deserialise a record written by `to_record`."""
    result_class = RESULT_CLASSES[record["kind"]]
    values = json.loads(record["fields"])
    for name in {field.name for field in fields(result_class)}.intersection(record).difference(
        values
    ):
        value = record[name]
        if isinstance(value, pd.DataFrame):
            values[name] = _decode_table(value)
        elif isinstance(value, np.ndarray):
            values[name] = value.copy()
        else:
            values[name] = from_record(value)
    return result_class(**values)


def compute_digest(record: Mapping[str, Any], outputs: Sequence[Any] = ()) -> str:
    """Hash the parameters, tables and arrays of `record`, and its output columns and matrices.

    The library versions and the lineage, which later merges extend, are excluded.
    """
    json_fields = json.loads(record["fields"]) | {"versions": None, "lineage": None}
    digest = hashlib.sha256(json.dumps(json_fields, sort_keys=True).encode())
    field_values = (value for name, value in record.items() if name not in json_fields)
    for value in (*field_values, *outputs):
        if isinstance(value, Mapping):
            digest.update(compute_digest(value).encode())
        elif not isinstance(value, str):
            table = pd.DataFrame(value.ravel() if isinstance(value, np.ndarray) else value)
            if table.size:
                digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return digest.hexdigest()


def _to_json_value(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray | pd.Index | pd.Series):
        return value.tolist()
    return list(value) if isinstance(value, range) else str(value)


def _to_uns_scalar(value: Any) -> Any:
    """Convert a parameter to a scalar for browsing `uns`; `fields` stores the exact value."""
    value = json.loads(json.dumps(value, default=_to_json_value))
    return json.dumps(value) if isinstance(value, list | dict) else value


def encode_table(table: pd.DataFrame) -> pd.DataFrame:
    """Copy `table` with a string index, and with object and string columns as categoricals."""
    table = table.copy()
    if not isinstance(table.index, pd.RangeIndex):
        table.index = table.index.astype(str)
        if table.index.name in table.columns:
            table.index.name = None
    for name, column in table.items():
        if column.dtype.kind == "O":
            table[name] = as_string_categorical(column)
    return table


def as_string_categorical(column: pd.Series) -> pd.Categorical:
    """Convert labels of any type to a categorical of strings, preserving missing values."""
    codes, unique_labels = pd.factorize(column)
    string_codes, strings = pd.factorize(
        np.array([str(label) for label in unique_labels], dtype=object)
    )
    return pd.Categorical.from_codes(remap_codes(codes, string_codes), pd.Index(strings, dtype=str))


def _decode_table(table: pd.DataFrame) -> pd.DataFrame:
    string_columns = table.select_dtypes("category").columns
    table = table.astype(dict.fromkeys(string_columns, object)).infer_objects()
    return table.reset_index(drop=True) if table.index.dtype.kind in "iu" else table


def hash_names(names: pd.Index) -> NDArray[np.uint64]:
    """Hash each name, reproducibly across processes and file formats."""
    if id(names) not in _hash_cache:
        strings = names.astype(str).to_numpy(dtype=object)
        _hash_cache[id(names)] = pd.util.hash_array(strings, categorize=False)
        weakref.finalize(names, _hash_cache.pop, id(names), None)
    return _hash_cache[id(names)]


def create_snapshot(
    names: pd.Index, rows: NDArray[np.intp] | None, columns: Sequence[pd.Series | None]
) -> pd.DataFrame:
    """Tabulate each observation's name `hash`, whether it was `used`, and its column values."""
    used = np.zeros(len(names), dtype=bool)
    used[slice(None) if rows is None else rows] = True
    copies = {
        str(index): column.to_numpy(copy=True)
        if _has_float_dtype(column)
        else as_string_categorical(column)
        for index, column in enumerate(columns)
        if column is not None
    }
    return pd.DataFrame({"hash": hash_names(names), "used": used, **copies})


def find_snapshot_rows(snapshot: pd.DataFrame, names: pd.Index) -> NDArray[np.intp]:
    """Return the row of each name in `snapshot`, or -1.

    Observations that were only renamed keep their rows. Otherwise, duplicate names map to -1.
    """
    stored, current = snapshot["hash"].to_numpy(), hash_names(names)
    if np.array_equal(stored, current) or _is_renaming(stored, current):
        return np.arange(len(current))
    unique_rows = np.flatnonzero(~pd.Index(stored).duplicated(keep=False))
    return take_with_fill(unique_rows, pd.Index(stored[unique_rows]).get_indexer(current), -1)


def _is_renaming(stored: NDArray[np.uint64], current: NDArray[np.uint64]) -> bool:
    return (
        len(stored) == len(current) and not pd.Index(current[current != stored]).isin(stored).any()
    )


def infer_label_map(stored: pd.Series, current: pd.Series) -> dict[str, str] | None:
    """Map stored to current labels; return None if a cluster was split or missingness changed."""
    before, after = as_string_categorical(stored), as_string_categorical(current)
    is_labelled = before.codes >= 0
    if not np.array_equal(is_labelled, after.codes >= 0):
        return None
    old_codes, new_codes = before.codes[is_labelled], after.codes[is_labelled]
    code_map = np.zeros(len(before.categories), dtype=np.intp)
    code_map[old_codes] = new_codes
    if (code_map[old_codes] != new_codes).any():
        return None
    return dict(zip(before.categories, after.categories[code_map], strict=True))


def are_values_equal(stored: pd.Series, current: pd.Series) -> bool:
    """Compare two columns by position, ignoring dtype changes from a file round trip."""
    if _has_float_dtype(stored) and _has_float_dtype(current):
        return np.array_equal(stored.to_numpy(), current.to_numpy(), equal_nan=True)
    label_map = infer_label_map(stored, current)
    return label_map is not None and all(old == new for old, new in label_map.items())


def _has_float_dtype(column: pd.Series) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind == "f"
