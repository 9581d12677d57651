"""Load stored results, updated to the current column names and cluster labels of the AnnData."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from biocv.anndata_io._axes import AXIS_NOUNS, resolve_axis
from biocv.anndata_io._storage._current_names import apply_current_names
from biocv.anndata_io._storage._records import as_string_categorical, from_record
from biocv.anndata_io._storage._stored_results import (
    DEFAULT_PREFIX,
    FORMAT_VERSION,
    ColumnLink,
    StoredResult,
    build_lineage_table,
    is_record,
    list_stored_results,
)
from biocv.core import InputError, MissingKeyError, format_name_list, take_with_fill
from biocv.results import Result, Validation
from biocv.selection import get_candidate_clusters

# Result table columns that contain cluster labels, and the column that names their candidate.
LABEL_COLUMNS = (
    *("cluster", "neighbor", "other", "higher_in", "side"),
    *("weakest_with", "merges_into", "confused_with"),
)
LABEL_COLUMNS_BY_CANDIDATE = {"candidate": LABEL_COLUMNS, "next_candidate": ("next_cluster",)}


def load(adata: AnnData, out: str = "biocv", *, axis: str | None = None) -> Result:
    """Load a stored result, for example to plot it or regenerate its report.

    Renamed clusters appear under their current labels. If observations were removed, added or
    reassigned after the analysis, the statistics are not recomputed, and `notes` reports this.

    Parameters
    ----------
    adata
        The AnnData that a `tl` function wrote to, in memory or read from a file.
    out
        The `out` argument of that call, or the key to which a later call moved the result.
    axis
        Which result to load if `out` was used on both axes; by default the more recent one.

    Returns
    -------
    Result
        The result of that call, such as a :class:`~biocv.tl.Validation`.
    """
    return load_stored_result(adata, find_stored_result(adata, out, axis))


def find_stored_result(adata: AnnData, out: str, axis: str | None) -> StoredResult:
    """Return the stored result with the key or prefix `out`, and raise if there is none."""
    stored = _list_checked_results(adata)
    on_axis = [stored_result for stored_result in stored if axis in (None, stored_result.axis)]
    matches = [stored_result for stored_result in on_axis if stored_result.key == out]
    matches += [stored_result for stored_result in on_axis if stored_result.out == out]
    if matches:
        return matches[0]
    record = adata.uns.get(out, {})
    if is_record(record) and record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"uns[{out!r}] has format version {record['format_version']}; "
            f"expected at most {FORMAT_VERSION}. Upgrade biocv."
        )
    raise MissingKeyError(
        f"uns has no biocv result {out!r}. Stored results: "
        f"{format_name_list(e.key for e in stored)}. `anndata.concat` preserves results only with "
        "uns_merge='first'."
    )


def load_validation(adata: AnnData, out: str, axis: str | None) -> Validation:
    """Load a result, and raise `InputError` unless it is a `Validation`."""
    result = load(adata, out, axis=axis)
    if not isinstance(result, Validation):
        raise InputError(f"uns[{out!r}] has type {type(result).__name__}; expected Validation.")
    return result


def load_validated_clusters(adata: AnnData, key: str) -> pd.DataFrame | None:
    """Return the clusters of `obs[key]` in its latest validation; None if it has none."""
    for stored_result in list_stored_results(adata):
        if stored_result.record["kind"] != "Validation" or stored_result.axis != "obs":
            continue
        for link in stored_result.links:
            if link.name == key and stored_result.infer_label_map(link) is not None:
                result: Any = load_stored_result(adata, stored_result)
                clusters = get_candidate_clusters(
                    result.clusters, result.best if link.role == "copy" else key
                )
                if len(clusters):
                    return clusters
    return None


def load_latest_result(adata: AnnData, table_names: tuple[str, ...]) -> Result:
    """Load the most recent result with any of `table_names`, preferring default `uns` keys."""
    matches = [
        stored_result
        for stored_result in _list_checked_results(adata)
        if any(
            name in stored_result.record or name in stored_result.record.get("annotation", {})
            for name in table_names
        )
    ]
    default_matches = [e for e in matches if e.key == e.out and e.out.startswith(DEFAULT_PREFIX)]
    if "lineage" in table_names:  # computed on load, so absent from the record
        matches += [
            stored_result
            for stored_result in list_stored_results(adata)
            if stored_result.record["kind"] == "Relabelling"
        ]
    return load_stored_result(adata, (default_matches or matches)[0]) if matches else load(adata)


def _list_checked_results(adata: AnnData) -> list[StoredResult]:
    resolve_axis(adata, "obs")
    return list_stored_results(adata)


def load_stored_result(adata: AnnData, stored_result: StoredResult) -> Result:
    """Deserialise `stored_result`, with the current column names and cluster labels."""
    result: Any = from_record(stored_result.record)
    if isinstance(result, Validation):
        result = apply_current_names(adata, stored_result, result)
    label_maps, cautions = _find_label_maps(stored_result)
    if label_maps:
        result = _rename_result_labels(result, label_maps, stored_result.out)
    result = rename_result_columns(result, stored_result.links)
    params = dict(result.params)
    if isinstance(result, Validation) and (column := _find_renamed_source(stored_result)):
        params["labels_column"] = column
    if mismatch_note := _describe_observation_mismatch(stored_result):
        params["describes"] = mismatch_note
        cautions.insert(0, mismatch_note)
    if cautions:
        params["cautions"] = [*params.get("cautions", []), *cautions]
    result = replace(result, params=params, notes=[*result.notes, *cautions])
    if hasattr(result, "lineage"):
        lineage = build_lineage_table(
            adata, stored_result.axis, [link.name for link in stored_result.links]
        )
        result = result if lineage is None else replace(result, lineage=lineage)
    return result


def _find_label_maps(stored_result: StoredResult) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Return the label map of each column, and cautions for columns edited beyond renaming."""
    label_maps, cautions = {}, []
    for index, link in enumerate(
        stored_result.links
    ):  # a copy follows its subject and overrides it
        label_map = stored_result.infer_label_map(link)
        if label_map:
            labels = as_string_categorical(stored_result.record["snapshot"][str(index)]).categories
            label_maps[link.subject] = _disambiguate_labels(labels, label_map)
        if label_map is None or len(set(label_map.values())) < len(label_map):
            cautions.append(
                f"{stored_result.axis}[{link.name!r}] was edited after this analysis, which "
                "describes its clusters as they were."
            )
    return label_maps, cautions


def _find_renamed_source(stored_result: StoredResult) -> str | None:
    """Return the recommended column if its clusters were renamed, but not those of its copy."""
    copy = next((link for link in stored_result.links if link.role == "copy"), None)
    if copy is None or (copy.name in stored_result.frame and stored_result.infer_label_map(copy)):
        return None
    sources = (link for link in stored_result.links if link.subject == copy.subject)
    return next((link.name for link in sources if stored_result.infer_label_map(link)), None)


def _describe_observation_mismatch(stored_result: StoredResult) -> str:
    """Describe how the analysed observations differ from the current ones, or return `""`."""
    used, snapshot_rows = (
        stored_result.record["snapshot"]["used"].to_numpy(),
        stored_result.snapshot_rows,
    )
    n_used, n_present = (
        int(used.sum()),
        len(np.unique(snapshot_rows[take_with_fill(used, snapshot_rows, False)])),
    )
    n_new = int((snapshot_rows < 0).sum()) if stored_result.record["call"] else 0
    if n_present == n_used and n_new == 0:
        return ""
    new_clause = f", beside {n_new:,} that were not" if n_new else ""
    return (
        f"This describes all {n_used:,} {AXIS_NOUNS[stored_result.axis]} that were analysed. "
        f"The AnnData now has {n_present:,} of them{new_clause}."
    )


def get_result_clustering_name(result: Result) -> str | None:
    """Return the name of the single clustering that `result` describes, or None."""
    return getattr(result, "best", None) or getattr(result, "key", None)


def rename_result_columns[R: Result](result: R, links: Sequence[ColumnLink]) -> R:
    """Return `result` with each column name replaced by its current name in `links`."""
    current_names = {link.subject: link.name for link in links if link.role in ("input", "column")}
    params = dict(result.params)
    for link in links:
        if link.role == "copy":
            params["out"] = link.name
    if all(subject == name for subject, name in current_names.items()):
        return replace(result, params=params)
    if refined := params.get("refined"):
        params["refined"] = refined | {"base": current_names.get(refined["base"], refined["base"])}
    changes: dict[str, Any] = {"params": params}
    for field in fields(result):
        value = getattr(result, field.name)
        if field.name in ("best", "key"):
            changes[field.name] = current_names.get(value, value)
        elif field.name == "runners_up":
            changes[field.name] = [current_names.get(name, name) for name in value]
        elif field.name == "table":
            changes[field.name] = value.rename(index=current_names)
        elif field.name == "annotation" and value is not None:
            changes[field.name] = rename_result_columns(value, links)
        elif isinstance(value, pd.DataFrame):
            renamed_columns = {
                candidate_column: _map_labels(value[candidate_column], current_names)
                for candidate_column in LABEL_COLUMNS_BY_CANDIDATE
                if candidate_column in value
            }
            changes[field.name] = value.assign(**renamed_columns)
    return replace(result, **changes)


def _rename_result_labels[R: Result](
    result: R, label_maps: Mapping[str, Mapping[str, str]], out: str
) -> R:
    """Return `result` with each column's clusters renamed by `label_maps`; `out` is its prefix."""
    population_map = label_maps.get(f"{out}_population", {})
    subject = get_result_clustering_name(result) or out
    subject_map = label_maps.get(subject, {})
    changes: dict[str, Any] = {}
    for field in fields(result):
        value = getattr(result, field.name)
        if field.name == "annotation" and value is not None:
            changes[field.name] = _rename_result_labels(value, label_maps, out)
        elif field.name in ("a", "b"):  # the sides of a boundary
            changes[field.name] = _rename_phrase_labels(value, subject_map)
        elif isinstance(value, pd.DataFrame):
            changes[field.name] = _rename_table_labels(value, label_maps, subject, population_map)
    if isinstance(result, Validation) and len(result.hierarchy):
        node_map = _build_node_map(result.hierarchy, subject_map, label_maps.get(f"{out}_fine", {}))
        hierarchy, objects = changes["hierarchy"], changes["objects"]
        links = {name: _map_labels(hierarchy[name], node_map) for name in ("parent", "sibling")}
        links["evidence"] = _rename_evidence(hierarchy["evidence"], node_map)
        changes["hierarchy"] = hierarchy.assign(**links).rename(index=node_map)
        changes["objects"] = objects.assign(fine=_map_labels(objects["fine"], node_map))
    return replace(result, **changes)


def _rename_evidence(evidence: pd.Series, label_map: Mapping[str, str]) -> pd.Series:
    """Rename the clusters that each sentence names, as in "a sum of cluster 1 and cluster 2"."""
    labels = "|".join(map(re.escape, sorted(label_map, key=len, reverse=True)))
    pattern = re.compile(rf"(?<=cluster )(?:{labels})(?=[ ,]|\.$)")
    return evidence.map(
        lambda text: pattern.sub(lambda match: label_map.get(match[0], match[0]), text),
        na_action="ignore",
    ).astype(evidence.dtype)


def _build_node_map(
    hierarchy: pd.DataFrame, cluster_map: Mapping[str, str], leaf_map: Mapping[str, str]
) -> dict[str, str]:
    """Map node ids to current labels. A leaf that is a renamed cluster takes the cluster's label.

    A cluster's label takes precedence: any other node with the same id is disambiguated.
    """
    renamed_clusters = {old: new for old, new in cluster_map.items() if old != new}
    label_map = {**leaf_map, **renamed_clusters}
    return _disambiguate_labels(hierarchy.index, label_map) | renamed_clusters


def _disambiguate_labels(labels: Sequence[str], label_map: Mapping[str, str]) -> dict[str, str]:
    """Disambiguate clusters that now have the same label, as in `T (0)` and `T (3)`."""
    current_labels = {label: label_map.get(label, label) for label in labels}
    label_counts = Counter(current_labels.values())
    return {
        old: f"{new} ({old})" if label_counts[new] > 1 else new
        for old, new in current_labels.items()
    }


def _rename_table_labels(
    table: pd.DataFrame,
    label_maps: Mapping[str, Mapping[str, str]],
    subject: str,
    population_map: Mapping[str, str],
) -> pd.DataFrame:
    table, subject_map = table.copy(), label_maps.get(subject, {})
    if "candidate" in table:
        for candidate_column, columns in LABEL_COLUMNS_BY_CANDIDATE.items():
            for column in table.columns.intersection(columns):
                for candidate, label_map in label_maps.items():
                    rows = table[candidate_column] == candidate
                    table.loc[rows, column] = _map_labels(table.loc[rows, column], label_map)
        for candidate, label_map in label_maps.items() if "evidence" in table else ():
            rows = table["candidate"] == candidate
            table.loc[rows, "evidence"] = _rename_evidence(table.loc[rows, "evidence"], label_map)
        if "population" in table:
            rows = table["candidate"] == subject
            table.loc[rows, "population"] = _map_labels(
                table.loc[rows, "population"], population_map
            )
        return table
    for column in table.columns.intersection(LABEL_COLUMNS):
        sides = {
            side: _rename_phrase_labels(side, subject_map)
            for side in map(str, table[column].dropna().unique())
        }
        table[column] = _map_labels(table[column], sides)
    if "population" in table:
        table["population"] = _map_labels(table["population"], population_map)
    if "detail" in table:  # of a flag, as in "lower sequencing depth than cluster 3 (AUC 0.07)"
        other_cluster_pattern = re.compile(r"(?<=than cluster ).*(?= \(AUC)")
        table["detail"] = [
            other_cluster_pattern.sub(lambda match: subject_map.get(match[0], match[0]), text)
            for text in table["detail"]
        ]
    if table.index.name == "statistic":  # a cut, as in "0, 1 against 2"
        return table.rename(index=lambda cut: _rename_phrase_labels(cut, subject_map))
    return table.rename(index=subject_map) if table.index.name == "cluster" else table


def _rename_phrase_labels(text: str, label_map: Mapping[str, str]) -> str:
    """Rename a single label, or each label in a phrase such as `0, 1 against 2`."""
    if text in label_map or not label_map:
        return label_map.get(text, text)
    # A label may contain a separator, so the longest labels are matched first.
    labels = "|".join(map(re.escape, sorted(label_map, key=len, reverse=True)))
    separator = r" \+ |, | against "
    pattern = rf"(^|{separator})({labels})(?={separator}|$)"
    return re.sub(pattern, lambda match: match[1] + label_map[match[2]], text)


def _map_labels(column: pd.Series, label_map: Mapping[str, str]) -> pd.Series:
    if column.dtype == "category":
        return column.cat.rename_categories(lambda label: label_map.get(str(label), str(label)))
    if column.isna().all():
        return column
    return column.map(lambda label: label_map.get(str(label), label), na_action="ignore")
