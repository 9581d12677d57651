"""Update a loaded validation to the current names of the samples and of covariate levels.

A name that was replaced, as by a pseudonym, must not reappear in a regenerated report.
"""

from collections import Counter

import numpy as np
import pandas as pd
from anndata import AnnData

from biocv.anndata_io._storage._records import hash_names
from biocv.anndata_io._storage._stored_results import StoredResult
from biocv.diagnostics import DESIGN_KINDS
from biocv.results import BARCODE_TAG_COLUMN, Validation, rename_levels, rename_observations


def apply_current_names(
    adata: AnnData, stored_result: StoredResult, result: Validation
) -> Validation:
    """Replace each stored name by its current one, or by a number if that cannot be determined."""
    if result.axis == "var":
        result = _rename_profile_samples(adata.obs_names, result)
    else:
        result = _rename_objects(stored_result, result)
    for column, levels in _list_stored_levels(result).items():
        level_map = _infer_level_map(stored_result, result, column, levels)
        if any(old != new for old, new in level_map.items()):
            result = rename_levels(result, column, level_map)
    return result


def _rename_objects(stored_result: StoredResult, result: Validation) -> Validation:
    current_names, rows = stored_result.frame.index, stored_result.snapshot_rows
    stored_hashes = stored_result.record["snapshot"]["hash"].to_numpy()
    if pd.Index(hash_names(current_names)).isin(stored_hashes).all():
        return result
    name_by_row = np.full(len(stored_hashes), None, dtype=object)
    name_by_row[rows[rows >= 0]] = current_names[rows >= 0]
    name_by_hash = dict(zip(stored_hashes.tolist(), name_by_row, strict=True))

    def find_names(names: pd.Index) -> list[str | None]:
        if names.equals(result.objects.index):  # by position, as stored names may be duplicates
            return name_by_row[stored_result.record["snapshot"]["used"].to_numpy()].tolist()
        return [name_by_hash.get(name_hash) for name_hash in hash_names(names).tolist()]

    return rename_observations(result, find_names)


def _rename_profile_samples(current_names: pd.Index, result: Validation) -> Validation:
    if (eigengenes := result.eigengenes) is None or current_names.isin(eigengenes.index).all():
        return result
    stored_names = eigengenes.index.astype(str)
    is_renaming = len(stored_names) == len(current_names) and not (
        current_names[current_names != stored_names].isin(stored_names).any()
    )
    name_map = dict(zip(stored_names if is_renaming else current_names, current_names, strict=True))
    return rename_observations(result, lambda names: [name_map.get(name) for name in names])


def _list_stored_levels(result: Validation) -> dict[str, list[str]]:
    """List the levels that `result` names, by design or clinical column."""
    composition = result.composition
    tables = [(composition[composition["kind"].isin([*DESIGN_KINDS, "clinical"])], "level")]
    if result.replication is not None and "main_level" in result.replication:
        tables.append((result.replication, "main_level"))
    if result.consensus is not None:
        tables.append((result.consensus.clinical, "value"))
    levels: dict[str, dict[str, None]] = {}
    for table, field in tables:
        for column, level in table[["column", field]].dropna().itertuples(index=False):
            levels.setdefault(column, {})[level] = None
    return {column: list(names) for column, names in levels.items()}


def _infer_level_map(
    stored_result: StoredResult, result: Validation, column: str, levels: list[str]
) -> dict[str, str]:
    """Map the stored `levels` of `column` to those that the same observations have now."""
    frame = stored_result.frame
    if column == BARCODE_TAG_COLUMN:  # the levels are parts of the names
        current_levels = {
            level
            for level in levels
            if frame.index.str.contains(level.strip("…"), regex=False).any()
        }
        level_map: dict[str, str] = {}
    elif column in frame:
        current_levels = set(map(str, frame[column].dropna().unique()))
        level_map = _match_plotted_levels(stored_result, result, column)
        if current_levels <= set(levels) and all(old == new for old, new in level_map.items()):
            return {}  # at most a subset
    else:
        current_levels, level_map = set(), {}
    level_map = {
        level: level_map.get(level, level if level in current_levels else f"#{n}")
        for n, level in enumerate(levels, 1)
    }
    counts = Counter(level_map.values())
    return {
        old: f"{new} (#{n})" if counts[new] > 1 else new
        for n, (old, new) in enumerate(level_map.items(), 1)
    }


def _match_plotted_levels(
    stored_result: StoredResult, result: Validation, column: str
) -> dict[str, str]:
    """Map each stored level whose plotted observations all have one current level to that level."""
    is_used, snapshot_rows = stored_result.record["snapshot"]["used"], stored_result.snapshot_rows
    stored_levels = result.map_groups.loc[result.map_groups["column"] == column, "level"]
    if stored_levels.empty:
        return {}
    plotted_rows = np.flatnonzero(is_used)[result.map_points["row"]]
    map_indices = pd.Index(plotted_rows).get_indexer(snapshot_rows)
    is_plotted = map_indices >= 0
    pairs = pd.DataFrame(
        {
            "old": stored_levels.to_numpy(object)[map_indices[is_plotted]],
            "new": stored_result.frame[column][is_plotted].to_numpy(object),
        }
    )
    pairs = pairs.dropna().map(str).drop_duplicates().drop_duplicates("old", keep=False)
    return dict(zip(pairs["old"], pairs["new"], strict=True))
