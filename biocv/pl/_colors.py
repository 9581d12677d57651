"""Colours: scanpy's palettes for clusters, and a colour scale for each score."""

from collections.abc import Collection
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.typing import ColorType

from biocv.pl._scanpy_palettes import DEFAULT_20, DEFAULT_28, DEFAULT_102

TEXT_COLOR, GREY, LIGHT_GREY = "#22303c", "#66727e", "#dfe4e9"
BLUE, AMBER, RED = "#1f5fa8", "#d9822b", "#b2182b"
SCORE_COLORMAP = LinearSegmentedColormap.from_list(
    "score", [RED, "#e8743b", "#e9cf6b", "#6db3d1", BLUE]
).with_extremes(bad=LIGHT_GREY)
# The midpoint of the stability scale is the minimum Jaccard recovery of a stable cluster.
SCORE_COLOR_SCALES: dict[str, dict[str, Any]] = {
    "stability": {"cmap": SCORE_COLORMAP, "vmin": 0.5, "vmax": 1},
    "silhouette": {"cmap": SCORE_COLORMAP, "vmin": -0.5, "vmax": 0.5},
}

COLORBAR_EXTEND = {"stability": "min", "silhouette": "both"}  # the ends that values can exceed


def get_default_colors(labels: Collection[str]) -> dict[str, ColorType]:
    """Assign scanpy's default colours. Above 102 labels, where scanpy uses grey, they repeat."""
    palette = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [])
    for larger_palette in (DEFAULT_20, DEFAULT_28, DEFAULT_102):
        if len(palette) < len(labels):
            palette = larger_palette
    return dict(zip(labels, cycle(palette)))


def limit_lightness(colors: Collection[ColorType]) -> np.ndarray:
    """Darken the lightest colours, which would be invisible as lines on white."""
    rgb = to_rgba_array(list(colors))[:, :3]
    return rgb * 0.6 / np.maximum(compute_lightness(rgb), 0.6)[:, None]


def compute_lightness(colors: np.ndarray) -> np.ndarray:
    """Return the perceived lightness, from 0 to 1, of each row of RGB or RGBA values."""
    return colors[:, :3] @ [0.3, 0.6, 0.1]


def get_stored_colors(
    labels: Collection[str], data: object, axis: str, keys: Collection[str]
) -> dict[str, ColorType]:
    """Return the colours in `data.uns` of the first of `keys` that has any, else the defaults."""
    colors = get_default_colors(labels)
    annotations, uns = getattr(data, axis, {}), getattr(data, "uns", {})
    for key in keys:
        if key in annotations and annotations[key].dtype == "category" and f"{key}_colors" in uns:
            names = map(str, annotations[key].cat.categories)
            return colors | dict(zip(names, uns[f"{key}_colors"], strict=False))
    return colors
