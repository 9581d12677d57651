"""Create and style Axes, and label them to suit the size of their panel."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from biocv.core import InputError
from biocv.pl._colors import GREY, TEXT_COLOR
from biocv.pl._layout import PanelLayout, get_layout
from biocv.pl._text_fitting import (
    LINE_HEIGHT,
    MIN_FONT_SIZE,
    estimate_max_length,
    sanitize_labels,
)

SMALL_FONT_SIZE = 8.5  # points, for ticks and legends
ROW_HEIGHT_INCHES = 0.19
MAX_LABELLED_ROWS = 120  # with more rows, a plot stops growing and skips labels
MAX_HORIZONTAL_LENGTH = 3  # characters; longer column labels are rotated
MIN_PREFERRED_FONT_SIZE = 6  # points; a row label is truncated rather than set smaller
AXES_HEIGHT = 0.8  # the estimated fraction of a panel's height that its Axes takes

_is_detached = ContextVar("detached", default=False)


@contextmanager
def detach_from_pyplot() -> Iterator[None]:
    """Keep new figures out of pyplot, which would retain them."""
    token = _is_detached.set(True)
    try:
        yield
    finally:
        _is_detached.reset(token)


def prepare_axes(ax: Axes | None, width: float = 5.6, height: float = 3.6) -> Axes:
    """Style `ax`, or the Axes of a new figure of `width` by `height` inches."""
    return create_panels(ax, 1, [1], (width, height))[0]


def create_panels(
    ax: Axes | None, n_panels: int, width_ratios: Sequence[float], figsize: tuple[float, float]
) -> list[Axes]:
    """Divide the area of `ax`, or a new figure, into `n_panels` Axes. `ax` becomes the first.

    The grid has a column for each of `width_ratios`.
    """
    first = _create_figure(*figsize).add_subplot() if ax is None else ax
    subplot_spec: Any = first.get_subplotspec()
    if n_panels > 1 and subplot_spec is None:
        raise InputError(
            f"`ax` is not a subplot; this plot has {n_panels} panels, so "
            "create `ax` with plt.subplots."
        )
    panels = [first, *(first.figure.add_subplot(subplot_spec) for _ in range(1, n_panels))]
    layout = PanelLayout(panels, width_ratios, owns_figure=ax is None)
    return [_apply_style(panel, layout.font_scale) for panel in panels]


def get_font_size(ax: Axes, full_size: float = SMALL_FONT_SIZE) -> float:
    """Return `full_size` in points, reduced if `ax` is in a small panel."""
    return max(full_size * get_layout(ax).font_scale, MIN_FONT_SIZE)


def is_compact(ax: Axes) -> bool:
    """Return whether `ax` is in a panel that is too small for the full font size."""
    return get_layout(ax).font_scale < 1


def estimate_row_spacing(ax: Axes, n_rows: float) -> float:
    """Estimate the distance in points between `n_rows` rows in `ax`."""
    height = get_layout(ax).height
    return max(AXES_HEIGHT * height, height - 72) / max(n_rows, 1)


def estimate_max_rows(ax: Axes) -> int:
    """Estimate the number of rows that can be labelled in `ax`, at the minimum font size."""
    return int(estimate_row_spacing(ax, 1) / (LINE_HEIGHT * MIN_FONT_SIZE))


def estimate_rows_height(n_rows: float) -> float:
    """Estimate the height in inches of `n_rows` labelled rows, with an axis and a title."""
    return 1.3 + ROW_HEIGHT_INCHES * min(max(n_rows, 5), MAX_LABELLED_ROWS)


def estimate_text_width(names: Iterable[object], max_length: int = 36) -> float:
    """Estimate the width in inches of the longest of the tick labels `names`."""
    return 0.07 * min(max_length, max(len(str(name)) for name in names))


def label_rows(ax: Axes, names: Iterable[object], title: str, **options: Any) -> None:
    """Label the rows 0, 1, ... from top to bottom. `options` are those of `set_row_ticks`."""
    names = list(names)
    set_row_ticks(ax, range(len(names)), names, **options)
    ax.tick_params(axis="y", length=0)
    ax.set(ylabel=title, ylim=(len(names) - 0.4, -0.6))


def label_right_axis(
    ax: Axes, positions: Iterable[float], names: Iterable[object], title: str, **options: Any
) -> None:
    """Label rows on a secondary axis on the right. `options` are those of `set_row_ticks`."""
    right_axis = _apply_style(ax.secondary_yaxis("right"), get_layout(ax).font_scale)
    set_row_ticks(ax, positions, names, axis=right_axis.yaxis, **options)
    right_axis.set_ylabel(title)
    for labelled_axes in (ax, right_axis):
        labelled_axes.tick_params(axis="y", length=0)
        labelled_axes.spines[["left", "right"]].set_visible(False)


def set_row_ticks(
    ax: Axes,
    positions: Iterable[float],
    names: Iterable[object],
    *,
    axis: Axis | None = None,
    max_length: int = 36,
    max_width: float = 0.42,
    full_size: float = SMALL_FONT_SIZE,
) -> None:
    """Label rows with `names`, on `axis` or else the y axis of `ax`.

    A label has at most `max_length` characters. In a given Axes it also takes at most the fraction
    `max_width` of the panel, in up to three lines if the rows are far enough apart.
    """
    rows, layout, n_lines = list(positions), get_layout(ax), 1
    size = get_font_size(ax, full_size)
    if not layout.owns_figure and rows:
        names = list(names)
        distances = np.diff(np.sort(rows)).astype(float)
        spacing = estimate_row_spacing(ax, 1 + np.ptp(rows) / distances.min(initial=np.inf))
        size = float(np.clip(spacing / LINE_HEIGHT, MIN_FONT_SIZE, size))
        width = max_width * layout.width
        if estimate_max_length(width, size) < min(max(len(str(n)) for n in names), max_length):
            size = min(size, MIN_PREFERRED_FONT_SIZE)
            n_lines = int(np.clip(spacing / (1.3 * LINE_HEIGHT * size), 1, 3))
        max_length = min(max_length, estimate_max_length(width, size))
    labels = sanitize_labels(names, max_length, n_lines)
    _set_ticks(axis or ax.yaxis, rows, labels, size, MAX_LABELLED_ROWS)


def set_column_ticks(
    ax: Axes,
    positions: Iterable[float],
    names: Iterable[object],
    *,
    max_ticks: int = MAX_LABELLED_ROWS,
    max_length: int = 36,
    max_height: float = 0.3,
    full_size: float = SMALL_FONT_SIZE,
) -> None:
    """Label at most `max_ticks` columns with `names`, which are rotated unless they are short.

    In a given Axes, the labels take at most the fraction `max_height` of the panel.
    """
    names, layout, size = list(names), get_layout(ax), get_font_size(ax, full_size)
    style: dict[str, Any] = {}
    n_lines = 1
    if (longest := max(len(str(name)) for name in names)) > MAX_HORIZONTAL_LENGTH:
        style = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        if not layout.owns_figure:
            style, height = {"rotation": 90, "multialignment": "right"}, max_height * layout.height
            spacing = 0.4 * layout.width / len(names)
            n_lines = int(np.clip(spacing / (1.5 * LINE_HEIGHT * size), 1, 3))
            size = float(
                np.clip(
                    size * n_lines * estimate_max_length(height, size) / longest,
                    MIN_FONT_SIZE,
                    size,
                )
            )
            max_length = min(max_length, estimate_max_length(height, size))
    labels = sanitize_labels(names, max_length, n_lines)
    _set_ticks(ax.xaxis, list(positions), labels, size, max_ticks, **style)


def set_title(ax: Axes, text: str, full_size: float = 10, **style: Any) -> None:
    """Set a title, by default left-aligned."""
    style = {"loc": "left", "color": TEXT_COLOR, **style}
    pad = 6 * get_layout(ax).font_scale ** 2
    ax.set_title(text, fontsize=get_font_size(ax, full_size), y=1, pad=pad, **style)


def _set_ticks(
    axis: Axis, positions: list[float], labels: list[str], size: float, max_ticks: int, **style: Any
) -> None:
    step = max(1, ceil(len(labels) / max_ticks))
    axis.set_tick_params(labelsize=size)
    axis.set_ticks(positions[::step], labels[::step], **style)


def _create_figure(width: float, height: float) -> Figure:
    if _is_detached.get():
        return Figure(figsize=(width, height), layout="none")  # type: ignore[arg-type]
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="none")


def _apply_style(ax: Any, font_scale: float) -> Axes:
    ax.grid(False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set(color=GREY, linewidth=0.7)
    ax.tick_params(
        labelsize=SMALL_FONT_SIZE * font_scale,
        color=GREY,
        labelcolor=TEXT_COLOR,
        length=3 * font_scale,
        pad=3.5 * font_scale**2,
        width=0.7,
    )
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set(size=9.5 * font_scale, color=TEXT_COLOR)
        axis.get_offset_text().set_fontsize(SMALL_FONT_SIZE * font_scale)
        axis.labelpad = 4 * font_scale**2
    return ax
