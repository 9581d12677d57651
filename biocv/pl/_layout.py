"""Keep a plot, with its labels, legend and colour bar, inside its own panel of a figure.

matplotlib's layout engines give all Axes of a row or column the same margins, so long labels on one
plot would collapse its neighbours, and without an engine they would cover them. `PanelLayout` is an
Axes locator: at draw time it shrinks the Axes until their decorations fit in the panel.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.gridspec import SubplotSpec
from matplotlib.layout_engine import PlaceHolderLayoutEngine
from matplotlib.legend import Legend
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox, ScaledTranslation

from biocv.pl._text_fitting import TextFitter

# Lengths are in points. Margins are in the order left, bottom, right, top, as are extents.
OUTWARD, OPPOSITE = np.array([-1, -1, 1, 1]), np.array([2, 3, 0, 1])
MAX_SHARED_MARGINS = np.array([42, 32, 6, 16])  # requested from a layout engine, to align Axes
PADDING, MIN_AXES_LENGTH = 3, 8
COLORBAR_THICKNESS, MAX_COLORBAR_LENGTH = 7, 180
MAX_ITERATIONS = 6
FULL_FONT_SIZE_PANEL = np.array([330, 216])  # width and height; a smaller panel has smaller fonts


class PanelLayout(Artist):
    """The layout of one plot: a grid of Axes that share the position of the first.

    Attributes
    ----------
    width, height
        The size of the panel in points, estimated when the plot is created.
    font_scale
        The factor for font sizes, below 1 in a small panel.
    legend_above, legend_right, footnote, colorbar
        Artists outside the grid, which the layout positions. The colour bar is on the last Axes.
    optional_texts
        Texts in the Axes, by priority. One that overlaps an earlier one is hidden.
    resize_callbacks
        Functions that take the width and the height of the first Axes in points.
    """

    def __init__(
        self, grid: Sequence[Axes], width_ratios: Sequence[float], *, owns_figure: bool
    ) -> None:
        super().__init__()
        self.grid, self.owns_figure = list(grid), owns_figure
        self._width_ratios = np.divide(width_ratios, sum(width_ratios))
        self._shape = ceil(len(grid) / len(width_ratios)), len(width_ratios)
        self.legend_above: Legend | None = None
        self.legend_right: Legend | None = None
        self.footnote: Annotation | None = None
        self.colorbar: Axes | None = None
        self.optional_texts: list[Text] = []
        self.resize_callbacks: list[Callable[[float, float], None]] = []
        self._fitter, self._is_fitting = TextFitter(), False
        self._fitted_state: object = None
        self._margins = np.zeros((*self._shape, 4))
        self._positions: list[Bbox] = []
        self._reserved, self._colorbar_offset = Bbox.null(), 0.0

        locator = grid[0].get_axes_locator()
        self._inset_locator: Any = (
            locator.layout._inset_locator if isinstance(locator, GridLocator) else locator
        )
        grid[0].add_artist(self)
        self.set_clip_on(False)
        for index, ax in enumerate(grid):
            ax.set_axes_locator(GridLocator(self, index))
        panel = self._find_free_extents(self._get_allotted_extents(None), None)
        self.width, self.height = panel[2:] - panel[:2]
        cell_size = np.array([self.width * self._width_ratios.max(), self.height / self._shape[0]])
        self.font_scale = 1.0
        if not owns_figure:  # constant over the usual panels, so that those of a figure match
            ratio = min(cell_size / FULL_FONT_SIZE_PANEL)
            self.font_scale = float(np.interp(ratio, [0.3, 0.6, 0.9, 1], [0.65, 0.82, 0.82, 1]))

    def get_window_extent(self, renderer: RendererBase | None = None) -> Bbox:
        """Return the area that a layout engine must reserve for the plot."""
        return self._reserved.transformed(self.grid[0].figure.transSubfigure)

    def locate_axes(self, index: int, renderer: RendererBase) -> Bbox:
        """Return the position of `grid[index]`, after a new fit if anything has changed."""
        if self not in self.grid[0].artists:  # the Axes was cleared
            return self._to_position(self._get_allotted_extents(renderer))
        if not self._is_fitting:
            self._is_fitting = True
            try:
                self._update_fit(renderer or self.grid[0].figure.canvas.get_renderer())  # type: ignore[attr-defined]
            finally:
                self._is_fitting = False
        if not self._positions:
            return self.grid[0].get_position(original=True)
        return self._positions[index]

    def locate_colorbar(self, colorbar: object, renderer: RendererBase) -> Bbox:
        """Return the position of the colour bar, right of the last Axes and its labels."""
        _, bottom, right, top = self._to_points(self.grid[-1].bbox)
        left, center = right + self._colorbar_offset + 2 * PADDING, (bottom + top) / 2
        half_length = min(0.8 * (top - bottom), MAX_COLORBAR_LENGTH) / 2
        right = left + COLORBAR_THICKNESS * self.font_scale
        return self._to_position([left, center - half_length, right, center + half_length])

    def _update_fit(self, renderer: RendererBase) -> None:
        first = self.grid[0]
        engine = first.get_figure(root=True).get_layout_engine()  # type: ignore[union-attr]
        has_engine = engine is not None and not isinstance(engine, PlaceHolderLayoutEngine)
        allotted = self._get_allotted_extents(renderer)
        # The maximum margins around `allotted`. An Axes that was positioned by hand is not moved.
        if not (first.get_subplotspec() and first.get_in_layout()):
            available = np.full(4, np.inf)
        elif has_engine:
            available = MAX_SHARED_MARGINS * self.font_scale
        else:
            free = self._find_free_extents(allotted, renderer)
            allotted = free if self.owns_figure else allotted
            available = (free - allotted) * OUTWARD
        geometry = type(renderer), first.figure.dpi, *np.round([*allotted, *available], 2)
        if (geometry, self._get_content_state()) != self._fitted_state:
            self._fit(allotted, available, not has_engine, renderer)
            self._fitted_state = geometry, self._get_content_state()

    def _get_content_state(self) -> list[object]:
        """Return the properties that a user may change between two draws."""
        return [
            (
                ax.viewLim.bounds,
                len(ax.get_children()),
                ax.get_legend(),
                [(text.get_text(), text.get_fontsize()) for text in _list_headings(ax)],
                [
                    (axis.get_major_formatter(), axis.get_major_locator(), axis.get_tick_params())
                    for axis in (ax.xaxis, ax.yaxis)
                ],
            )
            for ax in self.grid
        ]

    def _fit(
        self, allotted: np.ndarray, available: np.ndarray, may_shift: bool, renderer: RendererBase
    ) -> None:
        """Alternate between positioning the Axes and measuring their margins, until both agree."""
        first = self.grid[0]
        above, right = (
            legend if legend is first.get_legend() else None
            for legend in (self.legend_above, self.legend_right)
        )
        if self.footnote:
            self._fitter.wrap(self.footnote, self._to_pixels(allotted[2] - allotted[0]), renderer)
        above_size, right_size, footnote_size = (
            self._measure_size(artist, renderer) for artist in (above, right, self.footnote)
        )
        strips = np.array(
            [0, footnote_size[1], right_size[0] + PADDING * bool(right), above_size[1]]
        )
        for iteration in range(MAX_ITERATIONS):
            outer_margins = np.array(
                [
                    self._margins[:, 0, 0].max(),
                    self._margins[-1, :, 1].max(),
                    self._margins[:, -1, 2].max(),
                    self._margins[0, :, 3].max(),
                ]
            )
            needed = outer_margins + strips
            if may_shift:  # regain on one side what labels take from the Axes on the other
                needed += np.maximum(needed - available, 0)[OPPOSITE]
            panel = allotted + OUTWARD * np.minimum(needed, available)
            if np.isfinite(available).all():  # a wide legend needs more than the margins
                needed[[0, 2]] += max(above_size[0] - (panel[2] - panel[0]), 0)
                panel = allotted + OUTWARD * np.minimum(needed, available)
            content = panel - OUTWARD * strips
            margins = np.zeros_like(self._margins)
            for index, cell in enumerate(self._position_grid(content)):
                margins[divmod(index, self._shape[1])] = self._fit_cell(index, cell, renderer)
            if iteration >= 2:  # margins that only grow cannot oscillate
                margins = np.maximum(margins, self._margins)
            if np.allclose(margins, self._margins, atol=0.5):
                break
            self._margins = margins

        self._reserved = self._to_position(panel)
        to_axes = first.figure.dpi_scale_trans - first.transAxes
        if above:
            x = max(min(self._to_points(first.bbox)[0], panel[2] - above_size[0]), panel[0])
            y = content[3]
            if len(self.grid) == 1 and any(title.get_text() for title in _list_headings(first)[2:]):
                y = self._to_points(first.bbox)[3]  # swap the legend with the title
                _raise_titles(first, above_size[1])
            above.set_bbox_to_anchor(tuple(to_axes.transform(np.array([x, y]) / 72)))
        if right:
            anchor = np.array([content[2] + PADDING, (panel[1] + panel[3]) / 2])
            right.set_bbox_to_anchor(tuple(to_axes.transform(anchor / 72)))
        if self.footnote:
            anchor = np.array([(panel[0] + panel[2]) / 2, panel[1]])
            self.footnote.xy = self.footnote.xyann = tuple(to_axes.transform(anchor / 72))

    def _position_grid(self, content: np.ndarray) -> list[np.ndarray]:
        """Position the Axes in `content`. Return the extents of each, with its margins."""
        left, right = self._margins[..., [0, 2]].max(axis=0).T
        bottom, top = self._margins[::-1, :, [1, 3]].max(axis=1).T
        n_rows, n_columns = self._shape
        x = _divide_interval(content[[0, 2]], left, right, self._width_ratios)
        y = _divide_interval(content[[1, 3]], bottom, top, np.full(n_rows, 1 / n_rows))
        self._positions, cells = [], []
        for index, ax in enumerate(self.grid):
            row, column = n_rows - 1 - index // n_columns, index % n_columns
            extents = np.column_stack([x[column], y[row]]).ravel()
            self._positions.append(self._to_position(extents))
            ax.apply_aspect(self._positions[-1])
            cells.append(extents + OUTWARD * [left[column], bottom[row], right[column], top[row]])
        return cells

    def _fit_cell(self, index: int, cell: np.ndarray, renderer: RendererBase) -> np.ndarray:
        """Fit the text of `grid[index]` to `cell`, and return the margins that it needs."""
        ax = self.grid[index]
        extents = self._to_points(ax.bbox)
        if index == 0:
            for callback in self.resize_callbacks:
                callback(*(extents[2:] - extents[:2]))
            self._fitter.hide_overlapping(self.optional_texts, renderer)
        boxes = [ax.bbox]
        for twin in self._find_twins(ax):
            twin.set_axes_locator(ax.get_axes_locator())
            boxes += self._fit_decorations(twin, cell, renderer)
        for axes in (ax, *ax.child_axes):
            if axes is self.colorbar:
                self._colorbar_offset = self._to_points(Bbox.union(boxes))[2] - extents[2]
            boxes += self._fit_decorations(axes, cell, renderer)
        return (self._to_points(Bbox.union(boxes)) - extents) * OUTWARD

    def _fit_decorations(self, ax: Any, cell: np.ndarray, renderer: RendererBase) -> list[Bbox]:
        """Fit the ticks and headings of `ax`, and return the boxes of all its decorations."""
        if locator := ax.get_axes_locator():
            ax.apply_aspect(locator(ax, renderer))
        extents = self._to_points(ax.bbox)
        center = (extents[:2] + extents[2:]) / 2
        centered_lengths = 2 * np.minimum(center - cell[:2], cell[2:] - center)
        lengths = {"left": cell[2] - extents[0], "right": extents[2] - cell[0]}
        boxes = [ax.bbox]
        for axis, length in zip((ax.xaxis, ax.yaxis), centered_lengths, strict=True):
            self._fitter.fit_tick_labels(axis, renderer)
            self._fitter.wrap(axis.label, self._to_pixels(length), renderer)
            if ax.axison and (box := axis.get_tightbbox(renderer, for_layout_only=True)):
                boxes.append(box)
        text_boxes = [
            text.get_window_extent(renderer)
            for text in ax.texts
            if text.get_visible() and text.get_in_layout()
        ]
        _raise_titles(ax, self._to_points(Bbox.union([ax.bbox, *text_boxes]))[3] - extents[3])
        for title in _list_headings(ax)[2:]:
            length = lengths.get(title.get_horizontalalignment(), centered_lengths[0])
            self._fitter.wrap(title, self._to_pixels(length), renderer)
            if title.get_text():
                top = title.get_window_extent(renderer).y1
                boxes.append(Bbox([ax.bbox.min, [ax.bbox.x1, top]]))
        if (legend := ax.get_legend()) not in (None, self.legend_above, self.legend_right):
            boxes.append(legend.get_window_extent(renderer))
        return boxes + text_boxes

    def _find_twins(self, ax: Axes) -> list[Axes]:
        """Return the Axes that `twinx` or `twiny` has put on `ax`."""
        groups = ax.get_shared_x_axes(), ax.get_shared_y_axes()
        return [
            other
            for other in ax.figure.axes
            if other is not ax
            and any(group.joined(ax, other) for group in groups)
            and ax.get_subplotspec()
            and other.get_subplotspec() == ax.get_subplotspec()
        ]

    def _get_allotted_extents(self, renderer: RendererBase | None) -> np.ndarray:
        """Return the extents that the first Axes would have without this layout."""
        ax = self.grid[0]
        locator = self._inset_locator
        position = locator(ax, renderer) if locator else ax.get_position(original=True)
        return self._to_points(position.transformed(ax.figure.transSubfigure))

    def _find_free_extents(self, allotted: np.ndarray, renderer: RendererBase | None) -> np.ndarray:
        """Extend `allotted` to the figure's edges, or halfway to the next Axes.

        With a `renderer`, also exclude the figure's own texts and the labels of unrelated Axes.
        """
        figure = self.grid[0].figure
        free = self._to_points(figure.bbox) * OUTWARD
        for other in figure.axes:
            box = other.get_position(original=True).transformed(other.figure.transSubfigure)
            gaps = (self._to_points(box)[OPPOSITE] - allotted) * OUTWARD
            is_adjacent = (gaps > -0.01) & (np.sum(gaps > -0.01) == 1)
            if not (is_adjacent.any() and other.get_visible()):
                continue
            limits = allotted * OUTWARD + gaps / 2
            is_unrelated = not isinstance(other.get_axes_locator(), GridLocator)
            if renderer and is_unrelated and (labelled := other.get_tightbbox(renderer)):
                limits = np.minimum(limits, self._to_points(labelled)[OPPOSITE] * OUTWARD)
            free[is_adjacent] = np.minimum(free, limits)[is_adjacent]
        for artist in (*figure.texts, *figure.legends) if renderer else ():
            limits = self._to_points(artist.get_window_extent(renderer))[OPPOSITE] * OUTWARD
            is_outside = limits > allotted * OUTWARD
            free[is_outside] = np.minimum(free, limits)[is_outside]
        return (free - PADDING) * OUTWARD

    def _measure_size(self, artist: Artist | None, renderer: RendererBase) -> np.ndarray:
        if artist is None or not artist.get_visible():
            return np.zeros(2)
        extents = self._to_points(artist.get_window_extent(renderer))
        return extents[2:] - extents[:2] + 1

    def _to_points(self, box: Any) -> np.ndarray:
        return box.extents * 72 / self.grid[0].figure.dpi

    def _to_pixels(self, points: Any) -> Any:
        return points * self.grid[0].figure.dpi / 72

    def _to_position(self, extents: Any) -> Bbox:
        box = Bbox.from_extents(*self._to_pixels(np.asarray(extents)))
        return box.transformed(self.grid[0].figure.transSubfigure.inverted())


@dataclass(frozen=True)
class GridLocator:
    """The Axes locator of `layout.grid[index]`."""

    layout: PanelLayout
    index: int

    def __call__(self, ax: object, renderer: RendererBase) -> Bbox:
        return self.layout.locate_axes(self.index, renderer)

    def get_subplotspec(self) -> SubplotSpec | None:
        """Return the grid cell of the plot, without which `tight_layout` warns and ignores it."""
        return self.layout.grid[0].get_subplotspec()


def get_layout(ax: Axes) -> PanelLayout:
    """Return the layout of an Axes from `prepare_axes` or `create_panels`."""
    locator = ax.get_axes_locator()
    assert isinstance(locator, GridLocator)
    return locator.layout


def _list_headings(ax: Axes) -> list[Text]:
    """Return the two axis labels, then the three titles."""
    children = [child for child in ax.get_children() if type(child) is Text]
    return [ax.xaxis.label, ax.yaxis.label, *children[-3:]]


def _raise_titles(ax: Any, points: float) -> None:
    """Draw the titles of `ax` higher by `points`."""
    offset = ScaledTranslation(0, points / 72, ax.figure.dpi_scale_trans)
    for title in _list_headings(ax)[2:]:
        title.set_transform(ax.transAxes + ax.titleOffsetTrans + offset)


def _divide_interval(
    interval: np.ndarray, before: np.ndarray, after: np.ndarray, fractions: np.ndarray
) -> np.ndarray:
    """Return the start and end of each Axes in `interval`, given the margins around each."""
    spacings = before + np.append(0, after[:-1] + 2 * PADDING)
    total_length = interval[1] - interval[0] - spacings.sum() - after[-1]
    lengths = np.maximum(total_length * fractions, MIN_AXES_LENGTH)
    ends = interval[0] + np.cumsum(spacings + lengths)
    return np.column_stack([ends - lengths, ends])
