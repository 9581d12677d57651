"""The expression profile of each gene cluster, or of each unit of a map."""

from math import ceil
from os.path import commonprefix
from string import ascii_letters, digits
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from biocv.anndata_io import (
    SpaceOptions,
    read_gene_profiles,
    read_labels,
    resolve_axis,
    resolve_space_options,
    select_data,
)
from biocv.coexpression import describe_modules
from biocv.core import InputError
from biocv.pl._axes import (
    estimate_row_spacing,
    get_font_size,
    prepare_axes,
    set_column_ticks,
    set_row_ticks,
)
from biocv.pl._colors import BLUE, TEXT_COLOR, get_stored_colors, limit_lightness
from biocv.pl._layout import get_layout
from biocv.pl._results import (
    NoPlotDataError,
    ResultSource,
    add_footnote,
    get_cluster_colors,
    get_cluster_table,
    get_group_noun,
    resolve_result,
)
from biocv.pl._text_fitting import LINE_HEIGHT, MIN_FONT_SIZE, estimate_max_length, sanitize_labels

MAX_CLUSTERS = 42
MIN_NAME_LENGTH = 12  # characters; a title omits the size rather than truncate the name further
# Each cell of the grid is one unit wide and high; its curve fills this much of it.
CELL_WIDTH, MAX_CELL_HEIGHT = 0.88, 0.76


def profiles(
    data: ResultSource, key: str | None = None, *, out: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot each gene cluster's mean standardised profile, with one standard deviation either side.

    `data` is a result of `tl.validate` on genes, or an AnnData that stores one under `out`. Given a
    result of `tl.som`, it draws the prototypes on the map's grid, data types side by side.

    `key` is a column of `var` to draw in place of the recommended clusters, such as another
    candidate or your own modules. It needs no result, but `data` must be the AnnData.

    Returns
    -------
    matplotlib.axes.Axes
        One Axes with the small multiples of all clusters.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.validate(bcv.datasets.spellman(), axis="var", n_clusters=4, n_restarts=5)
    >>> len(profiles(result).texts)
    4
    >>> len(profiles(bcv.datasets.spellman(), key="phase").texts)
    5
    """
    if key is not None and isinstance(data, AnnData):
        table, sizes = _compute_profiles(data, key)
        colors = get_stored_colors(sizes.index, data, "var", [key])
        return _draw_cluster_profiles(table, sizes, colors, "Cluster", ax)
    source_tools = "tl.som, or tl.validate on genes in up to 2,000 samples"
    result = resolve_result(data, out, ("profiles", "prototypes"), source_tools)
    if key not in (None, getattr(result, "best", None), result.params.get("out")):
        raise InputError(
            f"`key` is {key!r}, but the result has only the profiles of its own clusters. "
            "Pass the AnnData as `data`."
        )
    if hasattr(result, "prototypes"):
        units, means = result.units, result.prototypes
        cells = units[["column", "row", "size"]].assign(name=units.index, noun="", color=BLUE)
        ax = _draw_small_multiples(
            cells, means, np.zeros_like(means), np.arange(1, means.shape[1] + 1), ax
        )
        ax.set(xlabel="Feature", ylabel="Prototype")
        return add_footnote(ax, result)
    sizes = get_cluster_table(result, result.best)["size"]
    colors = get_cluster_colors(data, result, result.best)
    ax = _draw_cluster_profiles(result.profiles, sizes, colors, get_group_noun(result), ax)
    return add_footnote(ax, result)


def _compute_profiles(adata: AnnData, key: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the `profiles` table that `tl.validate` would store for `var[key]`, and the sizes."""
    resolve_axis(adata, "var", [key])
    selected = select_data(adata, "var", resolve_space_options(adata, "var", [key], SpaceOptions()))
    codes, names = read_labels(adata, "var", key, selected.rows)
    labels = pd.Series(pd.Categorical.from_codes(codes, names)).cat.remove_unused_categories()
    modules = describe_modules(
        read_gene_profiles(adata, selected), labels, adata.var_names[selected.rows], adata.obs_names
    )
    if modules is None or modules.profiles is None:
        raise NoPlotDataError(
            f"{key!r} has no profiles; expected genes that are clustered by their expression in up "
            "to 2,000 samples, without missing values."
        )
    return modules.profiles, labels.value_counts(sort=False)


def _draw_cluster_profiles(
    table: pd.DataFrame, sizes: pd.Series, colors: dict[str, Any], noun: str, ax: Axes | None
) -> Axes:
    n_all_clusters, clusters = len(sizes), sizes.head(MAX_CLUSTERS).to_frame("size")
    k = len(clusters)
    n_columns = k if k <= 5 else max(4, round(np.sqrt(k)))
    if ax is not None and k > 3:  # a given Axes is seldom wide enough for a single row
        n_columns = ceil(np.sqrt(k))
    rows, columns = np.divmod(np.arange(k), n_columns)
    cells = clusters[["size"]].assign(
        column=columns,
        row=rows,
        name=clusters.index,
        noun=noun,
        color=[colors[name] for name in clusters.index],
    )
    means, deviations = (
        table[name].to_numpy().reshape(n_all_clusters, -1)[:k] for name in ("mean", "sd")
    )
    ax = _draw_small_multiples(
        cells, means, deviations, _strip_common_affixes(table["feature"][: means.shape[1]]), ax
    )
    truncation_note = (
        f", for the first {k} of {n_all_clusters} clusters" if k < n_all_clusters else ""
    )
    ax.set(xlabel=f"Sample{truncation_note}", ylabel="Standardised expression")
    return ax


def _format_titles(cells: pd.DataFrame, max_length: int, max_lines: int) -> list[str]:
    """Format each cell's name, and within `max_length` also its size and a short name's noun."""
    names, sizes = list(map(str, cells["name"])), [f" ({size:,})" for size in cells["size"]]
    longest, name_length = max(map(len, names)), max_length - max(map(len, sizes))
    if name_length < min(longest, MIN_NAME_LENGTH):
        return sanitize_labels(names, max_length, max_lines)
    if longest <= 3 and (noun := cells["noun"].iloc[0]) and len(noun) + longest < name_length:
        names = [f"{noun} {name}" for name in names]
    return [
        n + size
        for n, size in zip(sanitize_labels(names, name_length, max_lines), sizes, strict=True)
    ]


def _strip_common_affixes(features: pd.Series) -> np.ndarray:
    """Strip the common prefix and suffix of long names, which truncation would make identical."""
    names = [str(name) for name in features]
    if max(map(len, names)) > 14 and len(set(names)) > 1:
        prefix = commonprefix(names).rstrip(ascii_letters + digits)  # noqa: RUF071  (not paths)
        suffix = commonprefix([name[::-1] for name in names]).rstrip(ascii_letters + digits)  # noqa: RUF071
        names = [name[len(prefix) : len(name) - len(suffix)] or name for name in names]
    return np.array(names, dtype=object)


def _draw_small_multiples(
    cells: pd.DataFrame,
    means: np.ndarray,
    deviations: np.ndarray,
    features: np.ndarray,
    ax: Axes | None,
) -> Axes:
    """Draw small multiples within one Axes: an Axes for each would take seconds."""
    n_columns, n_rows = cells["column"].max() + 1, cells["row"].max() + 1
    cell_inches = np.clip(9 / n_columns, 1.3, 2.2)
    ax = prepare_axes(ax, 0.8 + cell_inches * n_columns, 1 + 0.8 * cell_inches * n_rows)
    # In points: the distances between cells, which must leave space for each cell's title.
    x_spacing, y_spacing = (get_layout(ax).width - 42) / n_columns, estimate_row_spacing(ax, n_rows)
    font_size = float(np.clip(min(x_spacing / 12, y_spacing / 5), MIN_FONT_SIZE, get_font_size(ax)))
    max_lines = 2 if y_spacing > 9 * font_size else 1
    titles = _format_titles(cells, estimate_max_length(0.92 * x_spacing, font_size), max_lines)
    title_height = font_size * (1.7 + LINE_HEIGHT * any("\n" in title for title in titles))
    cell_height = float(np.clip(1 - title_height / y_spacing, 0.4, MAX_CELL_HEIGHT))
    low, high = np.nanmin(means - deviations), np.nanmax(means + deviations)
    margin = 0.05 * (high - low)
    low, high = min(low, 0) - margin, max(high, 0) + margin
    if high == 0:  # flat profiles still need a range
        high = 1

    def compute_y(values: Any, rows: Any) -> np.ndarray:
        return cell_height * (values - low) / (high - low) - np.asarray(rows)[:, None]

    x_offsets = np.linspace(0, CELL_WIDTH, len(features))
    x, rows = cells["column"].to_numpy()[:, None] + x_offsets, cells["row"]
    frame = np.array([[0, 0], [CELL_WIDTH, 0], [CELL_WIDTH, cell_height], [0, cell_height]])
    corners = np.column_stack([cells["column"], -rows])
    ax.add_collection(PolyCollection(corners[:, None] + frame, facecolors="#f3f5f7", linewidths=0))
    ax.hlines(compute_y(0, rows)[:, 0], x[:, 0], x[:, 0] + CELL_WIDTH, color="white", linewidth=1.2)
    edges = np.hstack(
        [compute_y(means + deviations, rows), compute_y(means - deviations, rows)[:, ::-1]]
    )
    bands, colors = np.dstack([np.hstack([x, x[:, ::-1]]), edges]), list(cells["color"])
    ax.add_collection(
        PolyCollection(list(bands), facecolors=colors, alpha=0.22, linewidths=0, zorder=2)
    )
    curves = list(np.dstack([x, compute_y(means, rows)]))
    ax.add_collection(
        LineCollection(curves, colors=limit_lightness(colors), linewidths=min(1.5, x_spacing / 60))
    )
    get_layout(ax).optional_texts += [
        ax.text(left, bottom + cell_height + 0.04, title, size=font_size, color=TEXT_COLOR)
        for (left, bottom), title in zip(corners, titles, strict=True)
    ]

    tick_slice = slice(None, None, ceil(len(features) / max(int(x_spacing / 28), 1)))
    tick_positions = (np.arange(n_columns)[:, None] + x_offsets[tick_slice]).ravel()
    set_column_ticks(
        ax, tick_positions, np.tile(features[tick_slice], n_columns), max_length=14, full_size=7
    )
    tick_level = float(f"{0.6 * max(-low, high):.1g}")
    levels = np.array([level for level in (-tick_level, 0, tick_level) if low <= level <= high])
    if cell_height * y_spacing * tick_level / (high - low) < LINE_HEIGHT * MIN_FONT_SIZE:
        levels = levels[[0, -1]] if cell_height * y_spacing > 20 else levels[-1:]
    names = [f"{level:g}".replace("-", "\N{MINUS SIGN}") for level in levels] * n_rows
    set_row_ticks(ax, compute_y(levels, range(n_rows)).ravel(), names, full_size=7)
    ax.set(xlim=(-0.02, n_columns - 1 + CELL_WIDTH + 0.02), ylim=(0.98 - n_rows, 0.95))
    ax.spines[:].set_visible(False)
    return ax
