"""The silhouette plot (Rousseeuw 1987; thesis Figures 4.8 to 4.11)."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from biocv.core import select_evenly_spaced
from biocv.pl._axes import (
    estimate_row_spacing,
    estimate_rows_height,
    estimate_text_width,
    get_font_size,
    label_right_axis,
    prepare_axes,
    set_row_ticks,
)
from biocv.pl._colors import GREY, TEXT_COLOR, limit_lightness
from biocv.pl._layout import get_layout
from biocv.pl._legends import add_legend_above
from biocv.pl._results import (
    ResultSource,
    add_footnote,
    get_cluster_colors,
    get_cluster_table,
    get_clustering_key,
    get_group_noun,
    require_plot_data,
    resolve_result,
)
from biocv.pl._text_fitting import LINE_HEIGHT

MAX_OUTLINE_STEPS = 300  # per cluster; more would not be visible
N_PROPORTIONAL_ROWS = 12  # rows of text that the clusters share in proportion to their sizes
CLUSTER_SPACING = 0.25  # between clusters, in rows of text


def silhouette(data: ResultSource, *, out: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the silhouette widths of each cluster, sorted, beside its size and mean width.

    Heights are proportional to sizes, with a minimum that fits the label. `data` is a
    result of `tl.validate` or `tl.silhouette`, or an AnnData that stores one under `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The plot, with a dashed line at the mean width.

    Examples
    --------
    >>> import biocv as bcv
    >>> silhouette(bcv.tl.silhouette(bcv.datasets.spellman(), "phase")).get_xlabel()
    'Silhouette width'
    """
    result = resolve_result(data, out, "objects", "tl.validate or tl.silhouette")
    key, scored = get_clustering_key(result), result.objects[["cluster", "silhouette"]].dropna()
    require_plot_data(
        len(scored), f"{key!r} has no silhouettes: it has one cluster, or was evaluated on a graph."
    )
    clusters, colors = get_cluster_table(result, key), get_cluster_colors(data, result, key)
    sizes = clusters["size"].to_numpy()
    heights = _compute_heights(sizes, N_PROPORTIONAL_ROWS)
    ax = prepare_axes(
        ax,
        5.2 + estimate_text_width(clusters.index),
        estimate_rows_height(np.sum(heights + CLUSTER_SPACING)),
    )
    # In a small panel, large clusters give up height so that the labels of small ones fit.
    max_rows = estimate_row_spacing(ax, 1) / (LINE_HEIGHT * get_font_size(ax, 7))
    for n_rows in range(N_PROPORTIONAL_ROWS, -1, -1):
        heights = _compute_heights(sizes, n_rows)
        if get_layout(ax).owns_figure or np.sum(heights + CLUSTER_SPACING) <= max_rows:
            break
    tops = np.cumsum(heights + CLUSTER_SPACING) - heights
    total_height = tops[-1] + heights[-1] + CLUSTER_SPACING

    outlines = {}
    for label, widths in scored.groupby("cluster", observed=True)["silhouette"]:
        row = clusters.index.get_loc(str(label))
        steps = np.sort(widths)[::-1][select_evenly_spaced(len(widths), MAX_OUTLINE_STEPS)]
        edges = tops[row] + np.linspace(0, heights[row], len(steps) + 1)
        outlines[str(label)] = np.column_stack([[0, *steps.repeat(2), 0], edges.repeat(2)])
    face_colors = [colors[label] for label in outlines]
    polygons = list(outlines.values())
    ax.add_collection(
        PolyCollection(
            polygons, facecolors=face_colors, edgecolors=limit_lightness(face_colors), lw=0.3
        )
    )

    mean = result.score if hasattr(result, "score") else result.table.loc[key, "silhouette"]
    sample_note = f", from a sample of {len(scored):,}" if len(scored) < sizes.sum() else ""
    ax.axvline(0, color=GREY, linewidth=0.7)
    ax.axvline(
        mean, color=TEXT_COLOR, linewidth=0.9, linestyle="--", label=f"Mean {mean:.3f}{sample_note}"
    )
    add_legend_above(ax, handlelength=2)
    centers = tops + heights / 2
    min_width, max_width = scored["silhouette"].agg(["min", "max"])
    set_row_ticks(ax, centers, clusters.index, max_width=0.36)
    ax.set(xlabel="Silhouette width", ylabel=get_group_noun(result), ylim=(total_height, 0))
    ax.set_xlim(min(min_width, 0) - 0.03, max(max_width, 0) + 0.03)
    summaries = [
        f"{n:,} | {width:.2f}" for n, width in zip(sizes, clusters["silhouette"], strict=True)
    ]
    label_right_axis(ax, centers, summaries, "Size | mean width")
    return add_footnote(ax, result)


def _compute_heights(sizes: np.ndarray, n_rows: int) -> np.ndarray:
    """Divide `n_rows` rows of text in proportion to `sizes`, with at least one row each."""
    return np.maximum(n_rows * sizes / sizes.sum(), 1 - CLUSTER_SPACING)
