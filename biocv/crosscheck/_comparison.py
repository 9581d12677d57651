"""Compare biocv's values with values computed or saved in R, one table row per quantity."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from biocv.core import Grouping, InputError, Space, compute_distance_tile, find_row_indices
from biocv.crosscheck._inputs import LabelledData

type ComparisonRow = dict[str, Any]
# An "index" is dimensionless, a "length" has the units of the data, and "choices" are categorical
# values, such as cluster codes, that must be equal.
type QuantityKind = Literal["index", "length", "choices"]

COLUMN_DTYPES = {
    "biocv": float,
    "r": float,
    "difference": float,
    "agrees": "boolean",
    "tolerance": float,
    "n_objects": "Int64",
    "call": object,
    "versions": object,
    "note": object,
}


def get_relative_tolerance(space: Space | None) -> float:
    """Return the relative tolerance for the floating-point precision of `space`."""
    if space is not None and space.weighted_spaces:
        return max(get_relative_tolerance(part) for part, _ in space.weighted_spaces)
    return 1e-5 if space is not None and space.X.dtype == np.float32 else 1e-9


def compare_values(
    biocv_values: ArrayLike, r_values: ArrayLike, kind: QuantityKind, relative_tolerance: float
) -> ComparisonRow:
    """Compare two scalars, or two arrays at the entry with the largest absolute difference."""
    biocv_values, r_values = np.ravel(biocv_values).astype(float), np.ravel(r_values).astype(float)
    if len(biocv_values) != len(r_values):
        return {
            "agrees": False,
            "note": f"biocv has {len(biocv_values)} values and R {len(r_values)}.",
        }
    is_equal = (biocv_values == r_values) | (np.isnan(biocv_values) & np.isnan(r_values))
    differences = np.abs(
        np.subtract(biocv_values, r_values, out=np.zeros(len(biocv_values)), where=~is_equal)
    )
    worst_index = np.argmax(differences)  # a NaN on one side only counts as the largest
    row = {"biocv": biocv_values[worst_index], "r": r_values[worst_index], "note": ""}
    if kind == "choices":
        row |= {"difference": (~is_equal).sum(), "tolerance": 0}
        row["note"] = f"The difference counts how many of {len(biocv_values):,} choices differ."
    else:
        scale = np.abs(r_values[np.isfinite(r_values)]).max(initial=0 if kind == "length" else 1)
        row |= {"difference": differences[worst_index], "tolerance": relative_tolerance * scale}
        if len(biocv_values) > 1:
            row["note"] = f"The worst of {len(biocv_values):,} values is shown."
    return row | {"agrees": bool(row["difference"] <= row["tolerance"])}


def build_unchecked_row(biocv_values: ArrayLike, reason: str) -> ComparisonRow:
    """Return a row in which `agrees` is missing and `note` gives `reason`."""
    value = np.ravel(biocv_values)[0] if np.size(biocv_values) == 1 else np.nan
    return {"biocv": value, "note": f"Not checked: {reason}."}


def build_comparison_table(rows: dict[str, ComparisonRow]) -> pd.DataFrame:
    """Return `rows` as a DataFrame with the columns of `COLUMN_DTYPES`."""
    index = pd.Index(list(rows), name="quantity")
    return pd.DataFrame(list(rows.values()), index, list(COLUMN_DTYPES)).astype(COLUMN_DTYPES)


def compare_saved_silhouette(data: LabelledData, saved: pd.DataFrame) -> dict[str, ComparisonRow]:
    """Compare clusters, widths and neighbours with a silhouette saved in R, on shared rows."""
    saved_rows = find_row_indices(
        Grouping.from_labels(saved["cluster"]), data.labels.objects, len(data.space)
    )
    data, r_silhouette = (
        data.take(np.flatnonzero(saved_rows >= 0)),
        saved.iloc[saved_rows[saved_rows >= 0]],
    )
    codes, biocv_silhouette, relative_tolerance = (
        data.labels.codes,
        data.silhouette,
        get_relative_tolerance(data.space),
    )

    # R's cluster numbers are arbitrary, so they are matched to biocv's codes by maximum overlap.
    overlap = pd.crosstab(r_silhouette["cluster"].to_numpy(), codes)
    r_clusters, biocv_clusters = linear_sum_assignment(overlap, maximize=True)
    r_to_biocv = pd.Series(biocv_clusters, overlap.index[r_clusters])
    clusters = r_to_biocv.reindex(r_silhouette["cluster"], fill_value=-1).to_numpy()
    neighbors = r_to_biocv.reindex(r_silhouette["neighbor"], fill_value=-1).to_numpy(copy=True)
    for i in np.flatnonzero((neighbors != biocv_silhouette.neighbor) & (neighbors != codes)):
        members = np.flatnonzero(codes == neighbors[i])
        max_tied_distance = biocv_silhouette.between[i] * (1 + relative_tolerance)
        if (
            len(members)
            and compute_distance_tile(data.space, np.array([i]), members).mean()
            <= max_tied_distance
        ):
            neighbors[i] = biocv_silhouette.neighbor[i]  # a tie: either cluster is correct
    rows = {
        "saved_clusters": compare_values(codes + 1, clusters + 1, "choices", relative_tolerance),
        "saved_widths": compare_values(
            biocv_silhouette.width, r_silhouette["width"], "index", relative_tolerance
        ),
        "saved_neighbors": compare_values(
            biocv_silhouette.neighbor + 1, neighbors + 1, "choices", relative_tolerance
        ),
    }
    n_unmatched = len(saved) - len(r_silhouette)
    for row in rows.values():
        row |= {
            "n_objects": len(r_silhouette),
            "call": "cluster::silhouette, as saved",
            "versions": "",
        }
        if n_unmatched:
            row["note"] += f" R also scored {n_unmatched:,} observations that are not here."
    return rows


def assign_silhouette_names(
    saved: pd.DataFrame, scored_names: pd.Index, all_names: pd.Index
) -> pd.DataFrame:
    """Validate a saved silhouette, and assign observation names if it has none.

    An unnamed table gets `scored_names` or `all_names`, whichever has its length.
    """
    if not {"cluster", "neighbor", "width"} <= set(saved.columns):
        raise InputError(
            "`saved` must be a file path, or the table that io.read_r_silhouette returns."
        )
    if not isinstance(saved.index, pd.RangeIndex):
        return saved
    for names in scored_names, all_names:
        if len(names) == len(saved):
            return saved.set_axis(names)
    raise InputError(
        f"`saved` has {len(saved)} unnamed rows; expected {len(scored_names)}, the number of "
        "scored observations. In R, set its rownames before saving it."
    )
