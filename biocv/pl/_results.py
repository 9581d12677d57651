"""Look up a plot's data in a result, or in the AnnData that stores one."""

from dataclasses import replace
from typing import Any

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from biocv.anndata_io import get_result_clustering_name, load, load_latest_result
from biocv.core import InputError
from biocv.pl._axes import get_font_size
from biocv.pl._colors import GREY, get_stored_colors
from biocv.pl._layout import get_layout
from biocv.results import Result, is_segmentation

type ResultSource = Result | AnnData

ANNOTATION_TOOLS = "tl.annotate, or tl.validate with a reference"


class NoPlotDataError(InputError):
    """The result lacks the data for this plot. The report omits such a figure."""


def resolve_result(
    data: ResultSource, out: str | None, field: str | tuple[str, ...], source_tools: str
) -> Any:
    """Return the result that has `field`: `data`, a result stored in it, or its annotation.

    `source_tools` names the tools that produce such a result, for the error message.
    """
    fields = (field,) if isinstance(field, str) else field
    result: Any = data
    if hasattr(result, "uns"):
        result = load_latest_result(result, fields) if out is None else load(result, out)
    if isinstance(result, Result) and _has_any_field(result, fields):
        return result
    if _has_any_field(getattr(result, "annotation", None), fields):
        shared_params = {name: result.params.get(name) for name in ("out", "describes")}
        return replace(result.annotation, params=result.annotation.params | shared_params)
    raise NoPlotDataError(
        f"The {type(result).__name__} has no `{fields[0]}`; expected a result of {source_tools}, "
        "or an AnnData and the `out` of that call."
    )


def _has_any_field(result: object, fields: tuple[str, ...]) -> bool:
    return any(getattr(result, field, None) is not None for field in fields)


def add_footnote(ax: Axes, result: Result) -> Axes:
    """State below `ax` which observations it shows, if those of the AnnData have changed."""
    if description := result.params.get("describes"):
        footnote = ax.annotate(
            description.replace(". ", ".\n"),
            (0.5, 0),
            xycoords="axes fraction",
            ha="center",
            va="bottom",
            size=get_font_size(ax, 7),
            color=GREY,
            in_layout=False,
        )
        get_layout(ax).footnote = footnote
    return ax


def require_plot_data(condition: object, message: str) -> None:
    """Raise `NoPlotDataError` with `message` unless `condition` is true."""
    if not condition:
        raise NoPlotDataError(message)


def get_clustering_key(result: Any) -> str:
    """Return the key of the clustering that `result` describes."""
    return get_result_clustering_name(result) or result.table.index[0]


def get_group_noun(result: Any) -> str:
    """Return "Segment" if the data has no cluster structure, else "Cluster"."""
    return "Segment" if hasattr(result, "structure") and is_segmentation(result) else "Cluster"


def get_cluster_table(result: Any, key: str) -> pd.DataFrame:
    """Return the clusters of the clustering `key`, indexed by label, in category order."""
    rows = result.clusters
    rows = rows[rows["candidate"] == key] if "candidate" in rows else rows
    require_plot_data(
        len(rows), f"{key!r} has too many clusters, so the result does not list them."
    )
    return rows.set_index(rows["cluster"].astype(str))


def get_cluster_colors(data: ResultSource, result: Any, key: str) -> dict[str, Any]:
    """Return the colours of the column `key`, or of its copy that `validate` wrote to `out`."""
    keys = [key]
    if key == get_clustering_key(result) and result.params.get("out"):
        keys = [result.params["out"], key]
    return get_stored_colors(get_cluster_table(result, key).index, data, result.axis, keys)
