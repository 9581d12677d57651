"""Indices across the candidates (thesis Figures 4.4, 4.5, 4.7 and 4.12)."""

import re
from collections.abc import Sequence
from itertools import cycle
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from biocv.core import check_choice
from biocv.metrics import catalogue
from biocv.pl._axes import SMALL_FONT_SIZE, create_panels, is_compact, set_column_ticks, set_title
from biocv.pl._colors import AMBER, BLUE, GREY, LIGHT_GREY, TEXT_COLOR
from biocv.pl._layout import get_layout
from biocv.pl._legends import add_legend, add_legend_above
from biocv.pl._results import (
    ResultSource,
    add_footnote,
    get_group_noun,
    require_plot_data,
    resolve_result,
)
from biocv.pl._text_fitting import sanitize_label

# In order of priority: the first six that a result has are drawn by default.
DEFAULT_INDICES = (
    *("score", "stability", "silhouette", "davies_bouldin", "hartigan_thesis", "gap"),
    *("modularity", "calinski_harabasz", "neighbor_purity"),
)
INTERPRETATION_HINTS = {
    "higher": "higher is better",
    "lower": "lower is better",
    "elbow": "look for the elbow",
    "rule": "look for the first plateau",
}
METHOD_COLORS = (BLUE, "#279e68", "#aa40fc", "#8c564b", "#17becf", "#e377c2", GREY)


def index_curves(
    data: ResultSource,
    indices: str | Sequence[str] | None = None,
    *,
    legend: bool = True,
    out: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a panel per index across the candidates of `tl.validate`, `sweep` or `stability`.

    A band is the mean and one standard deviation over restarts or resamples, the standard error of
    the gap statistic, or the 95% interval of a sampled silhouette. A ring marks the recommended
    candidate, and a diamond the candidate that the index alone selects.

    Parameters
    ----------
    data, out
        A result, or an AnnData and the `out` under which it stores one.
    indices
        Columns of the result's table; by default up to six standard ones.
    legend
        Whether to draw a legend in the first panel.
    ax
        Its area is split among the panels. It becomes the first, which is returned.

    Returns
    -------
    matplotlib.axes.Axes
        The first panel. The others are in the same figure.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.sweep(bcv.datasets.spellman(), axis="var", n_clusters=[3, 4], n_restarts=5)
    >>> index_curves(result, "silhouette").get_ylabel()
    'Silhouette'
    """
    result = resolve_result(data, out, "table", "tl.validate, tl.sweep or tl.stability")
    names = [indices] if isinstance(indices, str) else list(indices or get_default_indices(result))
    require_plot_data(
        names, "No index is defined for these candidates: see the table's reason column."
    )
    for name in names:
        check_choice("indices", name, _list_defined_indices(result.table))
    n_columns = 2 if len(names) == 4 else min(3, len(names))
    figsize = 3.7 * n_columns, 2.75 * ceil(len(names) / n_columns)
    panels = create_panels(ax, len(names), [1] * n_columns, figsize)
    for panel, name in zip(panels, names, strict=True):
        _draw_index_curve(panel, result, name, with_legend=legend and panel is panels[0])
    if is_compact(panels[0]):  # only the last panel of a column labels the candidates
        for panel in panels[:-n_columns]:
            panel.xaxis.label.set_visible(False)
            panel.tick_params(labelbottom=False)
    return add_footnote(panels[0], result)


def get_default_indices(result: Any) -> list[str]:
    """List the indices drawn by default: those that over half of the clusterings have."""
    table = result.table[result.table["n_clusters"] > 1]
    return [name for name in DEFAULT_INDICES if name in table and table[name].notna().mean() > 0.5][
        :6
    ]


def _list_defined_indices(table: pd.DataFrame) -> list[str]:
    return list(table.select_dtypes("number").dropna(axis=1, how="all"))


def _draw_index_curve(ax: Axes, result: Any, index: str, with_legend: bool) -> None:
    table, index_catalogue = result.table, catalogue()
    methods = table.get("method", pd.Series("given", table.index))
    x = _setup_candidate_axis(ax, result, methods)
    y = table[index].replace([np.inf, -np.inf], np.nan)
    low, high = _get_error_band(table, index)
    lines, scale = {}, get_layout(ax).font_scale
    ax.update_datalim([(x.min(), 0), (x.max(), 0)], updatey=False)
    for (method, positions), color in zip(x.groupby(methods, sort=False), cycle(METHOD_COLORS)):
        candidates = positions.sort_values(kind="stable").index
        is_curve = method != "given" and len(candidates) > 1
        if is_curve:
            ax.fill_between(
                x[candidates],
                low[candidates],
                high[candidates],
                color=color,
                alpha=0.16,
                linewidth=0,
            )
        else:
            ax.vlines(
                x[candidates],
                low[candidates],
                high[candidates],
                color=color,
                alpha=0.3,
                linewidth=4,
            )
        style = "o-" if is_curve else "s"
        lines[sanitize_label(method, 20)] = ax.plot(
            x[candidates], y[candidates], style, color=color, ms=3.5 * scale, lw=1.3 * scale
        )[0]
    entries = (lines if len(lines) > 1 else {}) | _mark_choices(ax, result, index, x, y)
    if entries and with_legend:
        if is_compact(ax):
            add_legend_above(ax, list(entries.values()), list(entries), ncols=4)
        else:
            add_legend(ax, list(entries.values()), list(entries))
    title = index_catalogue["title"].get(index, index.replace("_", " ").capitalize())
    hint = INTERPRETATION_HINTS.get(
        "higher" if index == "score" else index_catalogue["better"].get(index)
    )
    ax.set_ylabel(title)
    if hint:
        set_title(ax, hint, SMALL_FONT_SIZE, color=GREY)
    ax.locator_params(axis="y", nbins=5)
    ax.margins(y=0.1)
    ax.grid(axis="y", color=LIGHT_GREY, linewidth=0.5)
    ax.set_axisbelow(True)


def _setup_candidate_axis(ax: Axes, result: Any, methods: pd.Series) -> pd.Series:
    """Return x positions: by name for given labels, else by resolution if possible, else by k."""
    table, count_label = result.table, f"Number of {get_group_noun(result).lower()}s"
    if (methods == "given").all():
        names = sorted(table.index, key=_make_natural_sort_key)
        x = pd.Series(range(1, len(names) + 1), names)[table.index]
        set_column_ticks(ax, x[names], names, max_ticks=16, max_length=18)
        ax.set(xlabel="Candidate", xlim=(0.5, len(x) + 0.5))
    elif "resolution" in table and (table["resolution"].notna() | (methods == "refined")).all():
        x = table["resolution"].rank(method="first")
        ticked_rows = table.loc[x.dropna().sort_values().index[:: ceil(len(x) / 8)]]
        ticks = [f"{row.resolution:.3g}\n({row.n_clusters})" for row in ticked_rows.itertuples()]
        if x.isna().any():  # the refined candidate takes the position of its base candidate
            x = x.fillna(x[result.params["refined"]["base"]])
        ax.set_xticks(x[ticked_rows.index], ticks)
        ax.set_xlabel(f"Resolution ({'k' if is_compact(ax) else count_label.lower()})")
    else:
        x = table["n_clusters"]
        ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1, steps=[1, 2, 5]))
        ax.set_xlabel(count_label)
    return x.astype(float)


def _make_natural_sort_key(name: str) -> list[tuple[str, float]]:
    """Return a key that sorts leiden_0.02, leiden_0.1, leiden_2 and leiden_10 in that order."""
    tokens = re.findall(r"(\D*)(\d+(?:\.\d+)?)?", name)
    return [(text, float(number or 0)) for text, number in tokens]


def _get_error_band(table: pd.DataFrame, index: str) -> tuple[pd.Series, pd.Series]:
    if f"{index}_low" in table:
        return table[f"{index}_low"], table[f"{index}_high"]
    center = table.get(f"{index}_mean", table[index])
    half_width = table.get(f"{index}_sd", table.get(f"{index}_se", np.nan))
    return center - half_width, center + half_width


def _mark_choices(ax: Axes, result: Any, index: str, x: pd.Series, y: pd.Series) -> dict[str, Any]:
    if not hasattr(result, "best"):
        return {}
    ax.axvline(x[result.best], color=AMBER, linewidth=0.8, linestyle=":", zorder=1)
    scale = get_layout(ax).font_scale
    ring = ax.plot(
        x[result.best], y[result.best], "o", ms=11 * scale, mfc="none", mec=AMBER, mew=1.6 * scale
    )
    choice = result.votes.set_index("index")["candidate"].get(index.removesuffix("_thesis"))
    diamond = ax.plot(
        x.get(choice, np.nan), y.get(choice, np.nan), "D", ms=5 * scale, color=TEXT_COLOR
    )
    return {"Recommended": ring[0], "An index's choice": diamond[0]}
