"""Scatter plots of an embedding or of two principal components (thesis Figure 4.6)."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

from biocv.anndata_io import find_pca, read_dense_rows
from biocv.core import InputError, check_choice, remap_codes, sample_with_cluster_minimum
from biocv.pl._axes import estimate_text_width, get_font_size, prepare_axes, set_title
from biocv.pl._colors import COLORBAR_EXTEND, GREY, LIGHT_GREY, SCORE_COLOR_SCALES, TEXT_COLOR
from biocv.pl._layout import get_layout
from biocv.pl._legends import add_colorbar, add_legend_right
from biocv.pl._results import (
    ResultSource,
    add_footnote,
    get_cluster_colors,
    get_clustering_key,
    get_group_noun,
    require_plot_data,
    resolve_result,
)
from biocv.pl._text_fitting import sanitize_label

MAX_POINTS, MIN_POINTS_PER_CLUSTER = 30_000, 100
MAX_LABELLED_CLUSTERS, MAX_LEGEND_ROWS = 100, 22
MAX_INLINE_LABEL_LENGTH = 4  # longer names go into a legend
SCORE_TITLES = {"stability": "Stability", "silhouette": "Silhouette width"}
MAX_TINY_EXTENT = 0.05  # as a fraction of the plot; a label would hide a smaller cluster
LABEL_BOX_STYLE = {
    "boxstyle": "round,pad=0.18",
    "facecolor": "white",
    "alpha": 0.85,
    "linewidth": 0,
}
LEADER_LINE_STYLE = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "shrinkA": 0, "shrinkB": 0}
# In typographic points: the offset of a label above a tiny cluster, the padding around a label,
# and the distance from its cluster above which it gets a leader line.
TINY_CLUSTER_OFFSET, LABEL_PADDING, MIN_LEADER_LENGTH = 11, 1.8, 12
# The candidate shifts of a label, in points, shortest first.
_SHIFT_GRID = np.mgrid[-120:121:3, -120:121:3].reshape(2, -1).T
LABEL_SHIFTS = _SHIFT_GRID[np.argsort(np.hypot(*_SHIFT_GRID.T), kind="stable")]


def embedding(
    data: ResultSource, color: str = "cluster", *, out: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the observations on the UMAP, t-SNE or principal components that `tl.validate` stored.

    `color` is `"cluster"`, `"stability"` or `"silhouette"`; the lowest scores are drawn on top.
    Above 30,000 observations, a subsample that keeps small clusters is drawn, and the title gives
    its size. `data` is the result, or an AnnData that stores it under `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The scatter plot. Short cluster labels are drawn on it, and long ones in a legend.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.validate(bcv.datasets.spellman(), axis="var", n_clusters=4, n_restarts=5)
    >>> embedding(result, "stability").get_xlabel()
    'PC 1'
    """
    check_choice("color", color, ("cluster", *SCORE_TITLES))
    result = resolve_result(data, out, "votes", "tl.validate")
    required_columns = ["x", "y", color] if color in SCORE_TITLES else ["x", "y"]
    points = result.objects.dropna(subset=required_columns)
    require_plot_data(len(points), f"The result has no per-observation values for color={color!r}.")
    ax = _draw_scatter(points, result, get_cluster_colors(data, result, result.best), color, ax)
    name = result.params["embedding"]
    ax.set(xlabel=f"{name} 1", ylabel=f"{name} 2", xticks=[], yticks=[])
    return add_footnote(ax, result)


def pc_plane(
    data: ResultSource,
    *,
    min_silhouette: float | None = None,
    components: tuple[int, int] = (1, 2),
    out: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the clusters in the plane of two principal components: thesis Figure 4.6.

    Parameters
    ----------
    data, out
        An AnnData with `X_pca` that stores a result of `tl.validate` or `tl.silhouette` under
        `out`. A validation whose embedding is the PCA needs neither `X_pca` nor the AnnData.
    min_silhouette
        Omit the observations with a lower silhouette width. 0 omits those that are
        closer to another cluster than to their own.
    components
        The two components, numbered from 1.

    Returns
    -------
    matplotlib.axes.Axes
        The scatter plot, with both axes on one scale.

    Examples
    --------
    >>> import biocv as bcv
    >>> adata = bcv.datasets.spellman()
    >>> bcv.pp.pca(adata, axis="var")
    >>> _ = bcv.tl.silhouette(adata, "phase")
    >>> pc_plane(adata, min_silhouette=0).get_xlabel()
    'PC 1'
    """
    result = resolve_result(data, out, "objects", "tl.validate or tl.silhouette")
    points = _get_pca_coordinates(data, result, components).dropna(subset=["x", "y"])
    if min_silhouette is not None:
        points = points[points["silhouette"] >= min_silhouette]
        require_plot_data(len(points), f"No observation reaches min_silhouette={min_silhouette}.")
    ax = _draw_scatter(
        points, result, get_cluster_colors(data, result, get_clustering_key(result)), "cluster", ax
    )
    if min_silhouette is not None:
        count_text = ax.get_title("left") or f"{len(points):,} {result.noun}"
        set_title(ax, f"{count_text}, with silhouette ≥ {min_silhouette:g}")
    ax.set(xlabel=f"PC {components[0]}", ylabel=f"PC {components[1]}")
    ax.set_aspect("equal", adjustable="datalim")
    return add_footnote(ax, result)


def _get_pca_coordinates(
    data: ResultSource, result: Any, components: tuple[int, int]
) -> pd.DataFrame:
    use = find_pca(data, result.axis) if isinstance(data, AnnData) else None
    if use is None or not isinstance(data, AnnData):
        require_plot_data(
            result.params.get("embedding") == "PC" and tuple(components) == (1, 2),
            f"`data` has no X_pca. Run pp.pca(adata, axis={result.axis!r}).",
        )
        return result.objects
    names, observations = getattr(data, result.axis).index, result.objects
    scores = read_dense_rows(data, result.axis, use, np.arange(len(names)))
    if len(components) != 2 or not set(components) <= set(range(1, scores.shape[1] + 1)):
        raise InputError(f"`components` is {components!r}; expected two of 1 to {scores.shape[1]}.")
    coordinates = pd.DataFrame(scores[:, np.subtract(components, 1)], names, ["x", "y"])
    is_renamed = len(names) == len(observations) and not names.isin(observations.index).any()
    if not (is_renamed or names.equals(observations.index)):
        require_plot_data(
            names.is_unique,
            f"{result.axis}_names has duplicates; call {result.axis}_names_make_unique().",
        )
        coordinates = coordinates.reindex(observations.index)
    return observations.assign(x=coordinates["x"].to_numpy(), y=coordinates["y"].to_numpy())


def _draw_scatter(
    points: pd.DataFrame, result: Any, colors: dict[str, Any], color: str, ax: Axes | None
) -> Axes:
    labels = pd.Index(list(colors))
    codes, unique_labels = pd.factorize(points["cluster"])
    codes = remap_codes(codes, labels.get_indexer(unique_labels.astype(str)))
    rows = _subsample_rows(codes)
    points, codes = points.iloc[rows], codes[rows]

    show_labels = len(labels) <= MAX_LABELLED_CLUSTERS
    has_short_labels = max(map(len, labels)) <= MAX_INLINE_LABEL_LENGTH
    has_legend = color == "cluster" and show_labels and not has_short_labels
    legend_columns = ceil(len(labels) / MAX_LEGEND_ROWS) if has_legend else 0
    legend_width = (
        0.6 if color in SCORE_TITLES else (0.4 + estimate_text_width(labels)) * legend_columns
    )
    ax = prepare_axes(ax, 4.8 + legend_width, 4.2)

    style: dict[str, Any] = {"linewidths": 0, "rasterized": len(points) > 500}
    style["s"] = np.clip(12_000 / len(points), 1.2, 28) * get_layout(ax).font_scale ** 4
    if color in SCORE_TITLES:
        ordered = points.sort_values(color, ascending=False, kind="stable")
        scatter = ax.scatter(
            ordered["x"], ordered["y"], c=ordered[color], **style, **SCORE_COLOR_SCALES[color]
        )
        add_colorbar(ax, scatter, SCORE_TITLES[color], extend=COLORBAR_EXTEND[color])
    else:
        face_colors = to_rgba_array([*colors.values(), LIGHT_GREY])  # the last is for the code -1
        ax.scatter(points["x"], points["y"], c=face_colors[codes], **style)
    if show_labels and has_short_labels:
        labelled = codes >= 0
        _annotate_clusters(ax, points.loc[labelled, ["x", "y"]], labels[codes[labelled]])
    if has_legend:
        handles = [Line2D([], [], marker="o", linestyle="", color=c) for c in colors.values()]
        add_legend_right(ax, handles, list(colors), get_group_noun(result))
    if len(points) < len(result.objects):
        set_title(ax, f"{len(points):,} of {len(result.objects):,} {result.noun}")
    return ax


def _subsample_rows(codes: np.ndarray) -> np.ndarray:
    """Subsample the rows, in random order so that no cluster covers another."""
    rng = np.random.default_rng(0)
    return rng.permutation(
        sample_with_cluster_minimum(codes, MAX_POINTS, MIN_POINTS_PER_CLUSTER, rng)
    )


def _annotate_clusters(ax: Axes, points: pd.DataFrame, labels: pd.Index) -> None:
    """Label each cluster at its median, or at the nearest position without overlap."""
    clusters = points.groupby(labels.to_numpy())
    medians = clusters.median()
    extents = clusters.quantile(0.9) - clusters.quantile(0.1)
    is_tiny = (extents <= MAX_TINY_EXTENT * (points.max() - points.min())).all(axis="columns")
    annotations = []
    for label in clusters.size().sort_values(ascending=False, kind="stable").index:
        annotation = ax.annotate(
            sanitize_label(label),
            tuple(medians.loc[label]),
            (0, TINY_CLUSTER_OFFSET if is_tiny[label] else 0),
            textcoords="offset points",
            size=get_font_size(ax, 9 if len(medians) <= 25 else 6.5),
            fontweight="bold",
            color=TEXT_COLOR,
            ha="center",
            va="center",
            bbox=LABEL_BOX_STYLE,
            arrowprops=LEADER_LINE_STYLE,
        )
        annotation.set_in_layout(False)
        annotations.append(annotation)
    ax.add_artist(_LabelRepeller(ax, annotations))


class _LabelRepeller(Artist):
    """Shifts labels apart at draw time, when the size of the Axes is known.

    Greedily, each label takes the nearest position that is unoccupied and inside the Axes. A label
    without one is hidden.
    """

    def __init__(self, ax: Axes, annotations: list[Annotation]) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._ax, self._annotations = ax, annotations
        self._initial_offsets = np.array([annotation.xyann for annotation in annotations])

    def draw(self, renderer: RendererBase) -> None:
        pixels_per_point = self._ax.figure.dpi / 72
        occupied: list[Bbox] = []
        for annotation, initial_offset in zip(
            self._annotations, self._initial_offsets, strict=True
        ):
            annotation.xyann = tuple(initial_offset)
            annotation.set_visible(True)
            annotation.update_positions(renderer)
            box = Text.get_window_extent(annotation, renderer).padded(
                LABEL_PADDING * pixels_per_point
            )
            index = _find_free_shift(box, LABEL_SHIFTS * pixels_per_point, occupied, self._ax.bbox)
            if index is None:
                annotation.set_visible(False)
                continue
            shift = LABEL_SHIFTS[index]
            annotation.xyann = tuple(initial_offset + shift)
            assert annotation.arrow_patch is not None
            annotation.arrow_patch.set_visible(np.hypot(*annotation.xyann) > MIN_LEADER_LENGTH)
            occupied.append(box.translated(*(shift * pixels_per_point)))


def _find_free_shift(
    box: Bbox, shifts: np.ndarray, occupied: list[Bbox], bounds: Bbox
) -> int | None:
    """Return the index of the first shift that keeps `box` in `bounds` without overlap, if any."""
    (left, bottom), (right, top) = (box.min + shifts).T, (box.max + shifts).T
    is_free = (
        (left >= bounds.x0) & (right <= bounds.x1) & (bottom >= bounds.y0) & (top <= bounds.y1)
    )
    for other in occupied:
        is_free &= (right < other.x0) | (left > other.x1) | (top < other.y0) | (bottom > other.y1)
    return int(is_free.argmax()) if is_free.any() else None
