"""Convert Python values to and from nodes, the serialisation format of calls to R.

A node is `(type, content, attributes)`, mirroring an R value: R's type name, a flat array or list
in column-major order, and a dict of attribute nodes. The child process therefore needs no pandas.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

Node = tuple[str, Any, dict[str, Any]]

NA_INTEGER = np.iinfo(np.int32).min
NA_REAL_BITS = 0x7FF00000000007A2  # the NaN that R prints as NA


def encode_value(value: Any) -> Node:
    """Convert a Python value to a node."""
    if value is None:
        return "NULL", None, {}
    if isinstance(value, pd.DataFrame):
        return _encode_data_frame(value)
    if isinstance(value, Mapping):
        return (
            "list",
            [encode_value(item) for item in value.values()],
            {"names": _encode_strings(value)},
        )
    if isinstance(value, pd.Series | pd.Index):
        value = value.array
    if isinstance(value, pd.Categorical):
        classes = ["ordered", "factor"] if value.ordered else ["factor"]
        codes = np.where(value.codes < 0, NA_INTEGER, value.codes.astype(np.int32) + 1)
        return (
            "integer",
            codes,
            {"levels": _encode_strings(value.categories), "class": _encode_strings(classes)},
        )
    if isinstance(value, list | tuple | range):
        if not all(item is None or pd.api.types.is_scalar(item) for item in value):
            return "list", [encode_value(item) for item in value], {}
    elif not (pd.api.types.is_scalar(value) or hasattr(value, "__array__")):
        raise TypeError(
            f"A value of type {type(value).__name__} cannot be converted to R. Pass an array or a "
            "DataFrame."
        )
    array = np.asarray(
        value, dtype=None if isinstance(value, np.ndarray) else _get_array_dtype(value)
    )
    kind, content, attributes = _encode_vector(array.ravel(order="F"))
    if array.ndim > 1:
        attributes["dim"] = encode_value(array.shape)
    return kind, content, attributes


def _get_array_dtype(value: Any) -> type | None:
    """Return None (keep the dtype) for a numpy-backed column; otherwise `object`, for inference."""
    return None if isinstance(value, pd.arrays.NumpyExtensionArray) else object


def _encode_vector(flat: np.ndarray) -> Node:
    missing = pd.isna(flat)
    kind = pd.api.types.infer_dtype(flat[~missing] if flat.dtype == object else flat)
    if kind not in ("boolean", "integer", "floating", "mixed-integer-float", "empty"):
        return _encode_strings(np.where(missing, None, flat))  # type: ignore[call-overload]
    numbers = np.where(missing, 0, flat).astype(np.float64, copy=False)
    if kind in ("boolean", "empty") or (kind == "integer" and np.all(abs(numbers) < 2**31)):
        integers = np.where(missing, NA_INTEGER, numbers).astype(np.int32)
        return "integer" if kind == "integer" else "logical", integers, {}
    numbers.view(np.uint64)[missing] = NA_REAL_BITS
    return "double", numbers, {}


def _encode_strings(items: Any) -> Node:
    content = [None if item is None else str(item) for item in items]
    for item in content:
        if item and "\0" in item:
            raise ValueError(f"R strings cannot contain the NUL character; got {item!r}.")
    return "character", content, {}


def _encode_data_frame(frame: pd.DataFrame) -> Node:
    if not frame.index.is_unique:
        duplicate = frame.index[frame.index.duplicated()][0]
        raise ValueError(f"R requires unique row names, but {duplicate!r} is duplicated.")
    has_default_index = frame.index.equals(pd.RangeIndex(len(frame)))
    attributes = {
        "names": _encode_strings(frame.columns),
        "row.names": encode_value(np.arange(1, len(frame) + 1))
        if has_default_index
        else _encode_strings(frame.index),
        "class": _encode_strings(["data.frame"]),
    }
    return "list", [encode_value(column) for _, column in frame.items()], attributes


def decode_node(node: Node, *, is_column: bool = False) -> Any:
    """Convert a node to a Python value. With `is_column`, an NA gives a nullable dtype."""
    kind, content, attribute_nodes = node
    attributes = {name: attribute[1] for name, attribute in attribute_nodes.items()}
    classes = attributes.get("class", [])
    if kind == "NULL":
        return None
    if "data.frame" in classes:
        return _decode_data_frame(content, attributes["names"], attributes["row.names"])
    if kind == "list":
        items = [decode_node(item) for item in content]
        return (
            dict(zip(attributes["names"], items, strict=True)) if "names" in attributes else items
        )
    if "factor" in classes:
        levels = np.array([*attributes["levels"], None], dtype=object)
        values = levels[np.where(content == NA_INTEGER, 0, content) - 1]
        categories = [level for level in levels if level is not None]  # addNA() makes NA a level
        return pd.Categorical(values, categories=categories, ordered="ordered" in classes)
    array = _decode_array(kind, content, is_column and "dim" not in attributes)
    return array.reshape(attributes["dim"], order="F") if "dim" in attributes else array


def _decode_array(kind: str, content: Any, nullable: bool) -> Any:
    if kind == "character":
        return np.array(content, dtype=object)
    if kind == "double":
        # R's NA is a signalling NaN, on which numpy's arithmetic would warn.
        return np.where(np.isnan(content), np.nan, content)
    missing = content == NA_INTEGER
    values = content.astype(bool if kind == "logical" else np.int64)
    if not missing.any():
        return values
    if nullable:
        masked_array_type = pd.arrays.BooleanArray if kind == "logical" else pd.arrays.IntegerArray
        return masked_array_type(values, missing)
    return np.where(missing, None if kind == "logical" else np.nan, values)  # type: ignore[arg-type]


def _decode_data_frame(columns: list[Node], names: list[str], rows: Any) -> pd.DataFrame:
    has_default_index = isinstance(rows, np.ndarray) and np.array_equal(
        rows, np.arange(1, len(rows) + 1)
    )
    index = pd.RangeIndex(len(rows)) if has_default_index else pd.Index([str(row) for row in rows])
    decoded = {i: decode_node(node, is_column=True) for i, node in enumerate(columns)}
    return pd.DataFrame(decoded, index=index).set_axis(names, axis="columns")
