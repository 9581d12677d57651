"""The colourings of the report's map: covariates, scores and marker genes."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from numpy.typing import ArrayLike

from biocv.core import is_noise_label
from biocv.markers import N_EXPRESSION_LEVELS
from biocv.pl import LIGHT_GREY, SCORE_COLOR_SCALES, get_default_colors
from biocv.results import Validation

SCORE_BIN_EDGES = {"stability": [0.5, 0.6, 0.75, 0.9], "silhouette": [-0.1, 0, 0.1, 0.25]}
LOWEST_EXPRESSION_COLOR = "#d3d9df"


def get_hex_colors(labels: pd.Index) -> list[str]:
    """Return the colour of each label, as in `pl`."""
    colors = get_default_colors(labels)
    hex_colors = {color: to_hex(color) for color in set(colors.values())}
    return [
        LIGHT_GREY if is_noise else hex_colors[colors[label]]
        for label, is_noise in zip(labels, is_noise_label(labels), strict=True)
    ]


def bin_scores(score: str, values: ArrayLike) -> list[int]:
    """Return the index of each value's bin in `SCORE_BIN_EDGES[score]`, or -1 if it is NaN."""
    values = np.asarray(values, dtype=float)
    return np.where(np.isnan(values), -1, np.digitize(values, SCORE_BIN_EDGES[score])).tolist()


def build_covariate_colorings(result: Validation) -> list[dict[str, Any]]:
    """Build a colouring for each batch, donor, condition and clinical column, and the reference."""
    colorings, composition = [], result.composition
    for (kind, column), rows in result.map_groups.groupby(["kind", "column"], sort=False):
        column_rows = composition[(composition["kind"] == kind) & (composition["column"] == column)]
        levels = pd.Index(column_rows["level"].unique())
        title = "Reference" if kind == "term" else kind.capitalize()
        if column.lower() != kind:
            title = f"{title}: {column}"
        codes = levels.get_indexer(rows["level"].astype(str).where(rows["level"].notna()))
        groups = _build_legend_entries(levels, get_hex_colors(levels))
        colorings.append({"title": title, "codes": codes.tolist(), "groups": groups})
    return colorings


def build_score_colorings(displayed_observations: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return each score's bins, and the bin of each point under the recommended labels or None."""
    colorings = {}
    for score, edges in SCORE_BIN_EDGES.items():
        labels = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
        labels = [f"under {edges[0]:g}", *labels, f"{edges[-1]:g} and over"]
        colors = map(to_hex, SCORE_COLOR_SCALES[score]["cmap"](np.linspace(0, 1, len(labels))))
        values = displayed_observations[score]
        colorings[score] = {
            "groups": _build_legend_entries(labels, list(colors)),
            "codes": bin_scores(score, values) if values.notna().any() else None,
        }
    return colorings


def build_gene_colorings(result: Validation) -> dict[str, Any] | None:
    """Return the marker genes with their ranges, and their levels packed two to a byte."""
    if result.map_genes is None or result.map_expression is None:
        return None
    levels = np.pad(result.map_expression, ((0, 0), (0, result.map_expression.shape[1] % 2)))
    colors = mpl.colormaps["YlOrRd"](np.linspace(0.25, 1, N_EXPRESSION_LEVELS - 1))
    return {
        "names": list(map(str, result.map_genes["gene"])),
        "ranges": result.map_genes[["low", "high"]].astype(float).round(4).to_numpy().tolist(),
        "points": np.flatnonzero(result.map_points["has_expression"]).tolist(),
        "levels": [
            b64encode(row.tobytes()).decode() for row in levels[:, ::2] << 4 | levels[:, 1::2]
        ],
        "colors": [LOWEST_EXPRESSION_COLOR, *map(to_hex, colors)],
    }


def _build_legend_entries(labels: Sequence[str], colors: list[str]) -> list[dict[str, str]]:
    return [{"label": label, "color": color} for label, color in zip(labels, colors, strict=True)]
