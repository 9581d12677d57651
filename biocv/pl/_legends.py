"""Legends and colour bars that fit the panel of their plot."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from biocv.pl._axes import get_font_size
from biocv.pl._colors import GREY, TEXT_COLOR
from biocv.pl._layout import get_layout
from biocv.pl._text_fitting import (
    LINE_HEIGHT,
    MIN_FONT_SIZE,
    estimate_max_length,
    sanitize_labels,
)

MAX_LEGEND_WIDTH = 0.5  # of a legend on the right, as a fraction of the panel
ENTRY_HEIGHT, HANDLE_WIDTH = LINE_HEIGHT + 0.2, 1.9  # as multiples of the font size
MIN_ENTRY_LENGTH = 10  # characters; entries are omitted rather than truncated further


def add_legend(ax: Axes, *entries: Any, **options: Any) -> Legend:
    """Add a legend without a frame, by default inside `ax`."""
    size = options.setdefault("fontsize", get_font_size(ax))
    style = {"frameon": False, "handletextpad": 0.4, "title_fontsize": size, "labelspacing": 0.3}
    return ax.legend(*entries, **style | options)


def add_legend_above(ax: Axes, *entries: Any, ncols: int = 3, **options: Any) -> None:
    """Add the legend above `ax`, in as many of `ncols` columns as fit in the panel."""
    layout = get_layout(ax)
    style = {"loc": "lower left", "borderaxespad": 0, "columnspacing": 1.2, "handlelength": 1.2}
    for n_columns in range(ncols, 0, -1):
        legend = add_legend(ax, *entries, ncols=n_columns, bbox_to_anchor=(0, 1), **style | options)
        if legend.get_window_extent().width * 72 / ax.figure.dpi <= 0.95 * layout.width:
            break
    layout.legend_above = legend


def add_legend_right(
    ax: Axes,
    handles: Sequence[Artist],
    names: Sequence[object],
    title: str | None = None,
    max_width: float = MAX_LEGEND_WIDTH,
) -> None:
    """Add a legend right of the plot, in at most the fraction `max_width` of the panel.

    To fit, it reduces the font, adds columns, truncates `names`, and finally counts the rest.
    """
    layout = get_layout(ax)
    width = (0.7 if layout.owns_figure else max_width) * layout.width
    longest = min(max(len(str(name)) for name in names), 36)

    def compute_shape(size: float) -> tuple[int, int, int]:
        n_rows = max(int(0.92 * layout.height / (ENTRY_HEIGHT * size)) - 1 - bool(title), 2)
        n_columns = ceil(len(names) / n_rows)
        while True:
            length = estimate_max_length(width / n_columns - HANDLE_WIDTH * size, size)
            if n_columns == 1 or length >= min(longest, MIN_ENTRY_LENGTH):
                return n_rows, n_columns, min(length, longest)
            n_columns -= 1

    def score_size(size: float) -> tuple[int, int]:
        n_rows, n_columns, length = compute_shape(size)
        return min(n_rows * n_columns, len(names)), min(length, 26)

    size = max(np.linspace(get_font_size(ax), MIN_FONT_SIZE, 8), key=score_size)
    n_rows, n_columns, length = compute_shape(size)
    labels = sanitize_labels(names, length)
    if len(labels) > n_rows * n_columns:
        n_shown = n_rows * n_columns - 1
        handles = [*handles[:n_shown], Line2D([], [], linestyle="")]
        labels = [*labels[:n_shown], f"{len(labels) - n_shown} more"]
    layout.legend_right = add_legend(
        ax,
        handles,
        labels,
        title=title,
        fontsize=size,
        ncols=n_columns,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        borderaxespad=0,
        labelspacing=0.2,
        columnspacing=0.5,
        handlelength=1,
        markerscale=size / 8.5,
    )


def add_colorbar(ax: Axes, mappable: ScalarMappable, label: str, extend: str = "neither") -> None:
    """Add a narrow colour bar for `mappable` right of `ax`, the last Axes of its plot."""
    layout, size = get_layout(ax), get_font_size(ax)
    layout.colorbar = ax.inset_axes((1, 0, 0.05, 1))
    layout.colorbar.set_axes_locator(layout.locate_colorbar)
    colorbar = ax.figure.colorbar(mappable, cax=layout.colorbar, extend=extend)
    colorbar.set_label(label, size=size, color=TEXT_COLOR)
    colorbar.ax.tick_params(labelsize=size, length=2, pad=2, colors=GREY)
    colorbar.ax.locator_params(nbins=5)
    colorbar.ax.spines[:].set_visible(False)
