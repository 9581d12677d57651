"""Consensus clustering: heat maps, the CDF, and ensembles with fixed or varying k."""

from collections.abc import Hashable, Mapping
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch, Rectangle

from biocv.core import InputError, format_name_list
from biocv.ensemble import ConsensusCdf
from biocv.pl._axes import (
    create_panels,
    estimate_row_spacing,
    get_font_size,
    is_compact,
    prepare_axes,
    set_column_ticks,
    set_row_ticks,
    set_title,
)
from biocv.pl._colors import LIGHT_GREY
from biocv.pl._layout import get_layout
from biocv.pl._legends import add_colorbar, add_legend, add_legend_right
from biocv.pl._results import ResultSource, add_footnote, get_cluster_colors, resolve_result
from biocv.pl._text_fitting import estimate_max_length, sanitize_labels
from biocv.results import ConsensusResult

MAX_TICKS = 22
BAR_HEIGHT = 0.07  # as a fraction of the heat map's height
CLINICAL_PALETTES = ("Set2", "Dark2", "Paired", "Set3", "Accent")
SETTING_COLORS = {"fixed": "tab:blue", "wide": "tab:red", "narrow": "tab:green"}  # as in the paper
MEASURE_TITLES = {
    "adjusted_rand": "Adjusted Rand index",
    "jaccard": "Jaccard index",
    "error_rate": "Error rate",
}


def consensus_heatmap(
    result: ResultSource, *, out: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the co-association matrix, sorted by cluster and confidence (Monti et al. 2003).

    A stable cluster is a dark diagonal block with no off-diagonal signal. Grey marks pairs that
    never occur in the same partition. `result` is a result of `tl.consensus`, or an AnnData that
    stores one under `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The heat map of pairs of observations, with a frame around each cluster.

    Examples
    --------
    >>> from biocv import datasets, tl
    >>> ax = consensus_heatmap(tl.consensus(datasets.gaussian_8dik(3), clusterer="kmeans"))
    """
    consensus = resolve_result(result, out, "matrix", "tl.consensus")
    return add_footnote(_draw_consensus_matrix(consensus, prepare_axes(ax, 6, 5)), consensus)


def _draw_consensus_matrix(result: ConsensusResult, ax: Axes) -> Axes:
    colormap = colormaps["Blues"].with_extremes(bad="lightgrey")
    image = ax.imshow(result.matrix, cmap=colormap, vmin=0, vmax=1, interpolation="nearest")
    add_colorbar(ax, image, "Share of partitions that join the pair")
    labels = result.labels[result.matrix_rows]
    names = dict(zip(np.unique(labels[labels >= 0]), result.clusters.index, strict=True))
    starts = np.append(0, 1 + np.flatnonzero(np.diff(labels)))
    ticks: dict[float, str] = {}
    for start, size in zip(starts, np.diff(starts, append=len(labels)), strict=True):
        corner, center = (start - 0.5, start - 0.5), start + (size - 1) / 2
        ax.add_patch(Rectangle(corner, size, size, fill=False, color="darkorange", lw=0.8))
        if center - max(ticks, default=-np.inf) >= len(labels) / MAX_TICKS:
            ticks[center] = names.get(labels[start], "none")
    set_column_ticks(ax, ticks, ticks.values(), max_length=16)
    set_row_ticks(ax, ticks, ticks.values(), max_length=16)
    noun = "cells" if result.axis == "obs" else "genes"
    n_observations = len(result.labels)
    count_text = (
        f"{len(labels)} of {n_observations:,}" if len(labels) < n_observations else n_observations
    )
    ax.set(xlabel=f"Consensus cluster ({count_text} {noun})", ylabel="Consensus cluster")
    return ax


def consensus_cdf(
    results: ResultSource | ConsensusCdf | Mapping[Hashable, ConsensusResult | ConsensusCdf],
    *,
    out: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the consensus CDF, with the range that PAC counts shaded. A flat middle is stable.

    `results` is a result of `tl.consensus` or `ensemble.consensus_cdf`, an AnnData that stores
    one, or a dict of results to compare, such as one for each k.

    Returns
    -------
    matplotlib.axes.Axes
        The curves, with each PAC in the legend.

    Examples
    --------
    >>> from biocv import ensemble
    >>> ax = consensus_cdf({"two runs": ensemble.consensus_cdf([[1, 1], [1, 2], [2, 2]])})
    """
    results_by_name: Mapping[Any, Any]
    if isinstance(results, Mapping):
        results_by_name = results
    elif isinstance(results, ConsensusCdf):
        results_by_name = {None: results}
    else:
        results_by_name = {None: resolve_result(results, out, "cdf", "tl.consensus")}
    ax = prepare_axes(ax, 5.5, 3.6)
    colors = colormaps["viridis"](np.linspace(0.15, 0.9, len(results_by_name)))
    for (name, result), color in zip(results_by_name.items(), colors, strict=True):
        x, y = [0, *result.cdf["consensus"], 1], [0, *result.cdf["cdf"], 1]
        label = f"PAC {result.pac:.2f}" if name is None else f"{name}: PAC {result.pac:.2f}"
        ax.step(x, y, where="post", color=color, label=label)
    for bounds in {tuple(result.ambiguous) for result in results_by_name.values()}:
        ax.axvspan(*bounds, color="0.94", zorder=0)
    ax.set(xlabel="Co-association of a pair", ylabel="Share of pairs at or below", ylim=(0, 1.02))
    if len(results_by_name) > 2:
        add_legend_right(ax, *ax.get_legend_handles_labels(), max_width=0.4)
    else:
        add_legend(ax, loc="lower right")
    return ax


def consensus_over_k(data: ResultSource, *, out: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the consensus matrix at each k, below bars of the labels and clinical columns.

    Dark marks pairs of samples that always cluster together. Distinct blocks and a low PAC indicate
    a k on which the resamples agree. `data` is a result of `tl.subtypes`, or an AnnData that stores
    one under `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The first heat map. The others are in the same figure.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.subtypes(bcv.datasets.spellman(), clinical="minutes", n_resamples=20)
    >>> consensus_over_k(result).get_title("left")[:5]
    'k = 2'
    """
    result = resolve_result(data, out, "consensus", "tl.subtypes")
    consensus = result.consensus
    bar_colors, handles = _build_annotation_bars(data, result)
    n_panels = len(consensus.curve)
    n_columns = min(3, n_panels)
    figsize = 2.5 * n_columns + 2.6, (2.3 + 0.14 * len(bar_colors)) * ceil(n_panels / n_columns)
    panels = create_panels(ax, n_panels, [1] * n_columns, figsize)
    # Thin bars have no space for their names, so the legend gives their order.
    font_size = get_font_size(panels[0], 7)
    row_spacing = estimate_row_spacing(panels[0], ceil(n_panels / n_columns))
    has_names = row_spacing * BAR_HEIGHT / (1 + BAR_HEIGHT * len(bar_colors)) > 1.15 * font_size
    for panel_index, (panel, row) in enumerate(
        zip(panels, consensus.curve.itertuples(), strict=True)
    ):
        matrix, displayed_rows = consensus.matrices[panel_index], consensus.shown[panel_index]
        top = 1.02 + BAR_HEIGHT * len(bar_colors)
        image_style: dict[str, Any] = {"aspect": "auto", "interpolation": "none"}
        panel.imshow(matrix, "Blues", vmin=0, vmax=100, extent=(0, 1, 0, 1), **image_style)
        panel.imshow(
            np.array([bar[displayed_rows] for bar in bar_colors.values()]),
            extent=(0, 1, 1.02, top),
            **image_style,
        )
        names = (
            sanitize_labels(bar_colors, 16) if has_names and panel_index % n_columns == 0 else []
        )
        panel.set_yticks(top - BAR_HEIGHT * (np.arange(len(names)) + 0.5), names)
        panel.set(xticks=[], xlim=(0, 1), ylim=(0, top))
        panel.tick_params(length=0, labelsize=font_size)
        panel.spines[:].set_visible(False)
        set_title(panel, f"k = {row.n_clusters}, PAC {row.pac:.2f}", 8 if is_compact(panel) else 10)
    labels, title = (
        [handle.get_label() for handle in handles],
        None if has_names else "Bars, from the top",
    )
    add_legend_right(panels[0], handles, labels, title, max_width=0.32)
    return panels[0]


def _build_annotation_bars(
    data: ResultSource, result: Any
) -> tuple[dict[str, np.ndarray], list[Patch]]:
    """Return each annotation bar's colours per sample, and its legend handles."""
    colors, labels = get_cluster_colors(data, result, result.best), result.objects["cluster"]
    bars = {"Recommended": to_rgba_array([colors.get(str(label), LIGHT_GREY) for label in labels])}
    handles = [Patch(color=color, label=f"Cluster {name}") for name, color in colors.items()]
    for column_index, (name, rows) in enumerate(
        result.consensus.clinical.groupby("column", sort=False)
    ):
        bar = bars[str(name)] = to_rgba_array([LIGHT_GREY] * len(labels))
        if rows["value"].isna().all():
            low, high = rows["number"].min(), rows["number"].max()
            bar[rows["row"]] = colormaps["Greens"]((rows["number"] - low) / (high - low))
            value_colors = {
                f"{low:.3g}": colormaps["Greens"](0.0),
                f"{high:.3g}": colormaps["Greens"](1.0),
            }
        else:
            palette = colormaps[CLINICAL_PALETTES[column_index % len(CLINICAL_PALETTES)]]
            value_colors = {
                v: palette(j % palette.N) for j, v in enumerate(sorted(set(rows["value"])))
            }
            bar[rows["row"]] = [value_colors[value] for value in rows["value"]]
        handles += [
            Patch(color=shade, label=f"{name}: {value}") for value, shade in value_colors.items()
        ]
    return bars, handles


def varying_k(
    table: pd.DataFrame, *, measure: str = "adjusted_rand", ax: Axes | None = None
) -> Axes:
    """Plot the quality of ensembles with fixed and varying k (Aggarwal et al., figures 2 to 18).

    `table` has the columns `setting` (`"fixed"`, `"wide"` or `"narrow"`), `k` for the fixed rows,
    and the `measure`. Rows of one setting and k, such as repeats, are averaged.

    Returns
    -------
    matplotlib.axes.Axes
        The bars: one for each fixed k, and one for each range.

    Examples
    --------
    >>> scores = {"setting": ["fixed", "fixed", "wide"], "k": [3, 4, 0], "jaccard": [0.5, 0.9, 0.8]}
    >>> ax = varying_k(pd.DataFrame(scores), measure="jaccard")
    """
    if missing := [name for name in ("setting", "k", measure) if name not in table]:
        raise InputError(
            f"`table` lacks the columns {format_name_list(missing)}; it has "
            f"{format_name_list(table, 12)}."
        )
    if unknown := set(table["setting"]).difference(SETTING_COLORS):
        raise InputError(
            f"`table` has the settings {format_name_list(unknown)}; expected "
            f"{format_name_list(SETTING_COLORS)}."
        )
    ax = prepare_axes(ax, 6, 3.4)
    fixed = table[table["setting"] == "fixed"].groupby("k")[measure].mean()
    names = [f"{k:g}" for k in fixed.index]
    ax.bar(range(len(fixed)), fixed, color=SETTING_COLORS["fixed"])
    # Ticks are far enough apart for two digits, and the names of the ranges take two intervals.
    max_ticks = estimate_max_length(0.8 * get_layout(ax).width, get_font_size(ax)) // 4 - 4
    step = 1 + len(fixed) // max(max_ticks, 1)
    ticks = dict(list(enumerate(names))[::step])
    for setting in ("wide", "narrow"):
        if len(values := table.loc[table["setting"] == setting, measure]):
            position = max(len(fixed) - 1, *ticks, 0) + 2 * step
            ax.bar(position, values.mean(), color=SETTING_COLORS[setting])
            ax.axhline(values.mean(), color=SETTING_COLORS[setting], lw=0.8, ls="--")
            ticks[position] = setting
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.set(
        xlabel="k of the partitions: fixed, or its range",
        ylabel=MEASURE_TITLES.get(measure, measure),
    )
    return ax
