"""Write results to an AnnData atomically and without data loss.

A call replaces only an unedited result that equals its own, as a rerun with the same data and
arguments gives. Any other result with a conflicting name is renamed.
Columns that the user created or edited are never changed or renamed.
"""

import json
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from biocv.anndata_io._storage._loading import rename_result_columns
from biocv.anndata_io._storage._records import (
    are_values_equal,
    compute_digest,
    create_snapshot,
    hash_names,
    to_record,
)
from biocv.anndata_io._storage._stored_results import (
    DEFAULT_PREFIX,
    FORMAT_VERSION,
    ColumnLink,
    StoredResult,
    list_stored_results,
)
from biocv.core import InputError, take_with_fill
from biocv.results import Result

_lock = threading.RLock()  # a write replaces all of `obs` and `uns`


def check_output_names(
    adata: AnnData,
    out: str | None,
    axis: str,
    names: Sequence[str] = (),
    inputs: Sequence[str] = (),
) -> None:
    """Raise the error that `write_result` would raise for `out`, before the computation starts."""
    if out is not None:
        with _lock:
            _find_free_prefix(adata, list_stored_results(adata), out, axis, names, inputs)


def write_result[R: Result](
    adata: AnnData,
    result: R,
    out: str | None,
    *,
    columns: Mapping[str, Any] | None = None,
    matrices: Mapping[str, NDArray] | None = None,
    rows: NDArray[np.intp] | None = None,
    inputs: Sequence[str] = (),
    copies: Mapping[str, str] | None = None,
    call: object = None,
) -> R:
    """Store `result` atomically, and return it with notes on any renamed key or column.

    Parameters
    ----------
    out
        Prefix of every output name. None stores nothing.
    columns, matrices, rows
        Outputs for `obs` or `var`, and for `obsm` or `varm`, with values for the indices `rows`.
    inputs
        Columns from which the result was computed.
    copies
        Maps each output column that duplicates another column to that column's name.
    call
        Arguments that identify a rerun and are not in `result`; by default `inputs`.
    """
    if out is None:
        return result
    axis, columns, matrices, copies = result.axis, columns or {}, matrices or {}, copies or {}
    with _lock:
        stored, frame = list_stored_results(adata), getattr(adata, axis)
        prefix, conflict = _find_free_prefix(
            adata, stored, out, axis, [*columns, *matrices], inputs
        )
        output_names = {name: prefix + name.removeprefix(out) for name in [*columns, *matrices]}
        links = _build_manifest(inputs, columns, matrices, copies, output_names)
        columns = {
            output_names[name]: _scatter_values(v, rows, len(frame)) for name, v in columns.items()
        }
        matrices = {
            output_names[name]: _scatter_values(v, rows, len(frame)) for name, v in matrices.items()
        }

        rows_hash = int(hash_names(frame.index)[slice(None) if rows is None else rows].sum())
        result_record = to_record(result)
        digest = compute_digest(result_record, [*columns.values(), *matrices.values()])
        call_signature = json.dumps(
            [type(result).__name__, axis, out, call or list(inputs), rows_hash, digest]
        )
        kept = [
            stored_result
            for stored_result in stored
            if not _is_rerun_by(stored_result, call_signature, inputs)
        ]
        deleted = _find_orphaned_outputs(stored, kept, axis)
        changed = [
            name
            for name, values in columns.items()
            if name in frame and not are_values_equal(frame[name], pd.Series(values))
        ]
        conflicting_names = {*changed, *(set(matrices) & set(getattr(adata, f"{axis}m")))} - deleted
        keys, renames = _plan_renames(adata, kept, prefix, axis, conflicting_names)

        frame = frame.drop(columns=list(deleted), errors="ignore").rename(columns=renames)
        frame = frame.assign(**columns)
        linked_columns = [None if link.role == "matrix" else frame[link.name] for link in links]
        record = result_record | {
            "format_version": FORMAT_VERSION,
            "axis": axis,
            "out": out,
            "call": call_signature,
            "serial": 1
            + max((stored_result.record["serial"] for stored_result in stored), default=0),
            "manifest": _encode_manifest(links),
            "snapshot": create_snapshot(getattr(adata, axis).index, rows, linked_columns),
        }
        uns = {key: value for key, value in adata.uns.items() if key not in {e.key for e in stored}}
        uns = _update_keys(uns, renames, deleted, suffix="_colors")
        uns |= {
            keys[stored_result.key]: _update_manifest(stored_result, axis, renames)
            for stored_result in kept
        }
        changes = {axis: frame, "uns": uns | {prefix: record}}
        if matrices or deleted.intersection(getattr(adata, f"{axis}m")):
            changes[f"{axis}m"] = (
                _update_keys(getattr(adata, f"{axis}m"), renames, deleted) | matrices
            )
        _commit_changes(adata, changes)

    notes = [
        f"{axis}[{old!r}] is kept as {new!r}." for old, new in renames.items() if old == prefix
    ]
    if keys.get(prefix, prefix) != prefix:
        notes.insert(0, f"The earlier result is kept: tl.load(adata, {keys[prefix]!r}).")
    if conflict:
        notes.insert(0, f"{conflict}. That stays, and this result is under {prefix!r}.")
        warnings.warn(notes[0], UserWarning, stacklevel=3)
        result = rename_result_columns(result, links)
    if not notes:
        return result
    return replace(result, notes=[*result.notes, *notes], params={**result.params, "stored": notes})


def _build_manifest(
    inputs: Iterable[str],
    columns: Iterable[str],
    matrices: Iterable[str],
    copies: Mapping[str, str],
    output_names: Mapping[str, str],
) -> list[ColumnLink]:
    links = [ColumnLink(name, "input", name) for name in dict.fromkeys(inputs)]
    for name in columns:
        role = "copy" if name in copies else "column"
        links.append(ColumnLink(copies.get(name, name), role, output_names[name]))
    return links + [ColumnLink(name, "matrix", output_names[name]) for name in matrices]


def _find_free_prefix(
    adata: AnnData,
    stored: Sequence[StoredResult],
    out: str,
    axis: str,
    names: Sequence[str],
    inputs: Sequence[str],
) -> tuple[str, str]:
    """Return a prefix that conflicts with no user data, and the conflict of `out` itself, if any.

    A conflicting `out` that starts with `DEFAULT_PREFIX` gets a numeric suffix; any other raises.
    """
    if not isinstance(out, str) or not out or "/" in out:
        raise InputError(
            f"out={out!r} must be a non-empty string without '/', which h5ad cannot store."
        )
    previous_results = [
        stored_result
        for stored_result in stored
        if (stored_result.axis, stored_result.out) == (axis, out)
    ]

    def describe_conflict(prefix: str) -> str:
        if prefix in adata.uns and prefix not in {stored_result.key for stored_result in stored}:
            return f"uns[{prefix!r}] is not a result of this version of biocv"
        for name in (prefix + name.removeprefix(out) for name in names):
            if name in inputs:
                return f"{axis} already has {name!r}, an input of this call"
            slots = [slot for slot in (axis, f"{axis}m") if name in getattr(adata, slot)]
            if slots and not any(
                _has_unedited_output(stored_result, name) for stored_result in previous_results
            ):
                return f"{slots[0]} already has {name!r}, made or edited by you or another tool"
        return ""

    conflict = describe_conflict(out)
    if not conflict:
        return out, ""
    if not out.startswith(DEFAULT_PREFIX):
        raise InputError(f"{conflict}. Pass a different `out`.")
    return next(f"{out}_{n}" for n in count(2) if not describe_conflict(f"{out}_{n}")), conflict


def _has_unedited_output(stored_result: StoredResult, name: str) -> bool:
    link = stored_result.find_output(name)
    return link is not None and not stored_result.is_edited(link)


def _is_rerun_by(stored_result: StoredResult, call_signature: str, inputs: Sequence[str]) -> bool:
    outputs = [link for link in stored_result.links if link.role != "input"]
    return stored_result.record["call"] == call_signature and not any(
        link.name in inputs or stored_result.is_edited(link) for link in outputs
    )


def _find_orphaned_outputs(
    stored: Sequence[StoredResult], kept: Sequence[StoredResult], axis: str
) -> set[str]:
    """Return the outputs of replaced results that no kept result reads or writes."""
    replaced = [stored_result for stored_result in stored if stored_result not in kept]
    outputs = {
        link.name
        for stored_result in replaced
        for link in stored_result.links
        if link.role != "input"
    }
    return outputs - {
        link.name
        for stored_result in kept
        if stored_result.axis == axis
        for link in stored_result.links
    }


def _plan_renames(
    adata: AnnData,
    kept: Sequence[StoredResult],
    prefix: str,
    axis: str,
    conflicting_names: Iterable[str],
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the new `uns` key of each kept result, and new names for `conflicting_names`."""
    used_names = [*adata.uns, *map(str, getattr(adata, axis)), *getattr(adata, f"{axis}m")]
    numbered_keys = (f"{prefix}_earlier{n}" for n in count(1))
    axis_keys = [f"{prefix}_{e.axis}" for e in kept if e.key == prefix and e.axis != axis]
    backup_key = next(
        key
        for key in chain(axis_keys, numbered_keys)
        if not any(f"{name}_".startswith(f"{key}_") for name in used_names)
    )
    keys = {
        stored_result.key: backup_key if stored_result.key == prefix else stored_result.key
        for stored_result in kept
    }
    renames = {}
    for name in sorted(conflicting_names):
        owner_keys = [
            keys[stored_result.key]
            for stored_result in kept
            if stored_result.axis == axis and stored_result.find_output(name)
        ]
        candidates = (key + name.removeprefix(prefix) for key in [*owner_keys, backup_key])
        renames[name] = next(candidate for candidate in candidates if candidate not in used_names)
    return keys, renames


def _update_keys(
    values: Mapping[str, Any], renames: Mapping[str, str], deleted: set[str], suffix: str = ""
) -> dict[str, Any]:
    """Apply `renames` and `deleted` to the keys of `values`, which end in `suffix`."""
    renamed = {old + suffix: new + suffix for old, new in renames.items()}
    dropped = {name + suffix for name in deleted}
    return {renamed.get(key, key): value for key, value in values.items() if key not in dropped}


def _update_manifest(
    stored_result: StoredResult, axis: str, renames: Mapping[str, str]
) -> Mapping[str, Any]:
    if stored_result.axis != axis:
        return stored_result.record
    links = [link._replace(name=renames.get(link.name, link.name)) for link in stored_result.links]
    return {**stored_result.record, "manifest": _encode_manifest(links)}


def _encode_manifest(links: Sequence[ColumnLink]) -> NDArray[np.object_]:
    return np.array(links, dtype=object).reshape(-1, 3)


def _commit_changes(adata: AnnData, changes: dict[str, Any]) -> None:
    """Set every attribute in `changes`, and roll back on any exception."""
    if adata.is_view and adata.isbacked:
        raise InputError(
            "`adata` is a view of a backed AnnData, which cannot store results. "
            "Pass the full AnnData with `mask`, call `to_memory()`, or pass out=None."
        )
    before = {name: getattr(adata, name) for name in changes}
    before |= {name: dict(before[name]) for name in before if name in ("obsm", "varm")}
    try:
        with warnings.catch_warnings():
            # As in scanpy, a view becomes an actual AnnData and its parent is unchanged.
            warnings.filterwarnings("ignore", ".*(initializing view as actual|are not unique)")
            for name, value in changes.items():
                setattr(adata, name, value)
    except BaseException:
        for name, value in before.items():
            setattr(adata, name, value)
        raise


def _scatter_values(values: Any, rows: NDArray[np.intp] | None, n_rows: int) -> Any:
    """Scatter `values` to the indices `rows` of `n_rows`, filling with NaN or False."""
    values = values.values if isinstance(values, pd.Series) else values
    if isinstance(values, pd.Categorical):
        values = values.rename_categories(str)
    if rows is None or len(rows) == n_rows:
        return values
    source_indices = np.full(n_rows, -1)
    source_indices[rows] = np.arange(len(rows))
    if values.dtype == bool:
        return take_with_fill(values, source_indices, False)
    return pd.api.extensions.take(values, source_indices, allow_fill=True)
