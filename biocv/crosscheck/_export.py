"""Export a validation as an RDS file, with an R script that recomputes its indices."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv import metrics
from biocv.cluster import convert_space_to_r
from biocv.core import Partitions, Space, as_categorical, write_atomically
from biocv.crosscheck._comparison import get_relative_tolerance
from biocv.crosscheck._inputs import draw_subsample, get_max_r_sample_size
from biocv.crosscheck._quantities import MAX_SILHOUETTE_SIZE
from biocv.results import Validation
from r_bridge.references import INDICES

COORDINATE_INDICES = ["within_ss", "calinski_harabasz", "davies_bouldin"]


def export_validation(
    result: Validation,
    space: Space,
    candidates: Partitions,
    data_params: Mapping[str, object],
    directory: Path,
) -> Path:
    """Write the two files of `tl.export_r`, and return the path of the script."""
    x, distance = convert_space_to_r(space)
    labels = map(as_categorical, candidates.codes, candidates.groups, strict=True)
    metadata = {
        "axis": result.axis,
        **data_params,
        **result.versions,
        "notes": " ".join(result.notes),
    }
    indices = result.table.assign(recommended=result.table.index == result.best)
    best_index = candidates.names.get_loc(result.best)
    indices, subsample = _score_subsample(indices, space, candidates, best_index)
    content = {
        "labels": pd.DataFrame(
            dict(zip(candidates.names, labels, strict=True)), candidates.objects
        ),
        "indices": indices,
        "data": _to_data_frames(x, candidates.objects),
        "checks": _build_check_table(indices, space),
        "about": pd.DataFrame({"name": list(metadata), "value": list(map(str, metadata.values()))}),
    }
    script = Path(__file__).with_name("recompute.R").read_text(encoding="utf-8")
    script = script.replace("# <definitions>\n", INDICES).replace("`<distance>`", distance)
    output_directory = directory.resolve()
    with (
        write_atomically(output_directory / "validation.rds") as rds_path,
        write_atomically(output_directory / "recompute.R") as script_path,
    ):
        _write_rds(content | subsample, rds_path)
        script_path.write_text(script, encoding="utf-8")
    return directory / "recompute.R"


def _score_subsample(
    indices: pd.DataFrame, space: Space, candidates: Partitions, best_index: int
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Add the silhouette of a subsample if the full distance matrix is too large for R."""
    size = int(min(MAX_SILHOUETTE_SIZE, get_max_r_sample_size(space)))
    if len(space) <= size:
        return indices, {}
    rows = draw_subsample(candidates.codes[best_index], size, 0)
    sample, codes = space.take(rows), candidates.codes[:, rows].T
    # 1-based, because a matrix of zeros and ones would be interpreted as memberships.
    scores = metrics.silhouette_score(sample, np.where(codes >= 0, codes + 1, np.nan))
    tables = {
        "subsample": pd.DataFrame({"row": rows + 1}),
        "subsample_data": _to_data_frames(convert_space_to_r(sample)[0], None),
    }
    return indices.assign(silhouette_of_subsample=scores), tables


def _to_data_frames(x: NDArray | list, names: pd.Index | None) -> pd.DataFrame | list:
    if isinstance(x, list):
        return [_to_data_frames(part, names) for part in x]
    return pd.DataFrame(x, names, [f"V{j + 1}" for j in range(x.shape[1])])


def _build_check_table(indices: pd.DataFrame, space: Space) -> pd.DataFrame:
    """List each defined value that the script can recompute."""
    silhouette = "silhouette_of_subsample" if "silhouette_of_subsample" in indices else "silhouette"
    index_names = ["n_clusters", silhouette, *(COORDINATE_INDICES if space.has_coordinates else [])]
    table = indices.filter(index_names).astype(float).rename_axis("candidate").reset_index()
    checks = table.melt("candidate", var_name="index", value_name="biocv").dropna(ignore_index=True)
    magnitudes = checks["biocv"].abs().replace(np.inf, 1)
    return checks.assign(tolerance=get_relative_tolerance(space) * magnitudes.clip(lower=1))


def _write_rds(tables: dict[str, Any], path: Path) -> None:
    """Write data frames with rdata, whose converters mishandle missing labels and `str`."""
    import rdata  # imports xarray
    from rdata.conversion.to_r import build_r_object
    from rdata.parser import RObject, RObjectType

    def convert_column(column: pd.Series, converter: Any) -> RObject:
        if not isinstance(column.dtype, pd.CategoricalDtype):
            if column.dtype.kind not in "biuf":
                values = column.astype("str").to_numpy(object, na_value=None)
            elif column.dtype.kind == "f" or column.hasnans:
                values = column.to_numpy(float, na_value=np.nan)
            else:
                values = column.to_numpy(bool if column.dtype.kind == "b" else np.int32)
            return converter.convert_to_r_object(values)
        codes, levels = column.array.codes.astype(np.int32), column.array.categories
        attributes = {"levels": levels.astype(str).to_numpy(object), "class": "factor"}
        return build_r_object(
            RObjectType.INT,
            value=np.where(codes < 0, rdata.missing.R_INT_NA, codes + 1),
            is_object=True,
            attributes=converter.convert_to_r_attributes(attributes),
        )

    def convert_frame(frame: pd.DataFrame, converter: Any) -> RObject:
        row_names = frame.index.astype(str).to_numpy(object)
        if frame.index.equals(pd.RangeIndex(len(frame))):
            row_names = np.arange(1, len(frame) + 1, dtype=np.int32)
        names = frame.columns.astype(str).to_numpy(object)
        attributes = {"names": names, "class": "data.frame", "row.names": row_names}
        return build_r_object(
            RObjectType.VEC,
            value=[convert_column(column, converter) for _, column in frame.items()],
            is_object=True,
            attributes=converter.convert_to_r_attributes(attributes),
        )

    rdata.write_rds(path, tables, constructor_dict={pd.DataFrame: convert_frame})
