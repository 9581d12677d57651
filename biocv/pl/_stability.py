"""The stability of each cluster in subsamples (Hennig 2007), and its robustness to settings."""

import numpy as np
from matplotlib.axes import Axes

from biocv.core import check_choice
from biocv.pl._axes import (
    SMALL_FONT_SIZE,
    estimate_row_spacing,
    estimate_rows_height,
    estimate_text_width,
    get_font_size,
    is_compact,
    label_right_axis,
    label_rows,
    prepare_axes,
)
from biocv.pl._colors import AMBER, BLUE, COLORBAR_EXTEND, GREY, RED, SCORE_COLOR_SCALES, TEXT_COLOR
from biocv.pl._layout import get_layout
from biocv.pl._legends import add_colorbar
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
from biocv.stability import MAX_DISSOLVED_JACCARD, MIN_STABLE_JACCARD

STABILITY_ZONES = (
    ("dissolved", 0, MAX_DISSOLVED_JACCARD, RED),
    ("doubtful", MAX_DISSOLVED_JACCARD, MIN_STABLE_JACCARD, AMBER),
    ("stable", MIN_STABLE_JACCARD, 1.02, BLUE),
)


def stability(
    data: ResultSource,
    candidate: str | None = None,
    *,
    out: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each cluster's stability: a small dot per subsample, and a large one for the mean.

    `data` is a result of `tl.validate` or `tl.stability`, or an AnnData that stores one under
    `out`. The `candidate` is by default the recommended one, or else the first.

    Returns
    -------
    matplotlib.axes.Axes
        The plot, with a row for each cluster over the zones dissolved, doubtful and stable.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.stability(bcv.datasets.spellman(), "phase", n_replicates=3)
    >>> len(stability(result).get_yticks())
    5
    """
    result = resolve_result(data, out, "recovery", "tl.validate or tl.stability")
    key = get_clustering_key(result) if candidate is None else candidate
    check_choice("candidate", key, result.table.index)
    runs = result.recovery[result.recovery["candidate"] == key].dropna(subset="jaccard")
    require_plot_data(len(runs), "Stability was not measured. Rerun with `n_replicates` > 0.")
    clusters, colors = get_cluster_table(result, key), get_cluster_colors(data, result, key)
    ax = prepare_axes(
        ax,
        5.2 + estimate_text_width(clusters.index),
        estimate_rows_height(max(len(clusters), min(14, 2 * len(clusters)))),
    )
    for name, start, stop, color in STABILITY_ZONES:
        ax.axvspan(start, stop, color=color, alpha=0.07, linewidth=0)
        _label_top(ax, name, (start + stop) / 2, color)
    rows = np.arange(len(clusters))
    ax.hlines(rows, 0, 1.02, color="white", linewidth=0.8)
    area = np.clip(0.8 * estimate_row_spacing(ax, len(rows)), 2.5, 7.2) ** 2
    jitter = 0.4 * (runs["replicate"] + 0.5) / (runs["replicate"].max() + 1) - 0.2
    y = clusters.index.get_indexer(runs["cluster"]) + jitter
    ax.plot(
        runs["jaccard"],
        y,
        "o",
        ms=0.36 * np.sqrt(area),
        mew=0,
        color=GREY,
        alpha=0.6,
        rasterized=len(y) > 999,
    )
    face_colors = [colors[label] for label in clusters.index]
    ax.scatter(
        clusters["recovery"],
        rows,
        area,
        face_colors,
        edgecolors=TEXT_COLOR,
        linewidths=0.6,
        zorder=3,
    )
    label_rows(ax, clusters.index, get_group_noun(result))
    ax.set(
        xlabel="Stability (Jaccard index)",
        xlim=(0, 1.02),
        xticks=[0, 0.25, MAX_DISSOLVED_JACCARD, MIN_STABLE_JACCARD, 1],
    )
    ax.spines["left"].set_visible(False)
    return add_footnote(ax, result)


def _label_top(ax: Axes, label: str, x: float, color: str) -> None:
    """Write `label` above `ax`, centred at `x`."""
    text = ax.annotate(
        label,
        (x, 1),
        (0, 3),
        xycoords=ax.get_xaxis_transform(),
        textcoords="offset points",
        ha="center",
        fontsize=get_font_size(ax, 7 if is_compact(ax) else SMALL_FONT_SIZE),
        color=color,
    )
    get_layout(ax).optional_texts.append(text)


def robustness(data: ResultSource, *, out: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot each cluster's Jaccard index in every run, by components, neighbours and seed.

    `data` is a result of `tl.robustness`, or an AnnData that stores one under `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The heat map, with a row for each cluster and a column for each run.

    Examples
    --------
    >>> import biocv as bcv
    >>> robustness(bcv.tl.robustness(bcv.datasets.spellman().T.copy(), "phase")).get_ylabel()
    'Cluster'
    """
    result = resolve_result(data, out, "grid", "tl.robustness")
    clusters, params = result.clusters, result.params
    recovery = result.grid["jaccard"].to_numpy().reshape(-1, len(clusters)).T
    n_seeds, n_graphs = params["n_seeds"], len(params["n_neighbors"])
    width = 3.2 + estimate_text_width(clusters.index) + np.clip(0.13 * recovery.shape[1], 2, 9)
    ax = prepare_axes(ax, width, 0.3 + estimate_rows_height(1.3 * len(clusters)))
    image = ax.imshow(
        recovery, aspect="auto", interpolation="none", **SCORE_COLOR_SCALES["stability"]
    )
    starts = np.arange(0, recovery.shape[1], n_seeds)
    is_first_of_n_pcs = starts % (n_seeds * n_graphs) == 0
    line_widths = np.where(is_first_of_n_pcs, 3, 0.8)
    ax.vlines(starts - 0.5, -0.5, len(clusters) - 0.5, "white", linewidths=line_widths)
    ax.hlines(np.arange(len(clusters)) + 0.5, -0.5, recovery.shape[1] - 0.5, "white", lw=0.8)
    ax.set_xticks(starts + (n_seeds - 1) / 2, params["n_neighbors"] * len(params["n_pcs"]))
    for start, n_pcs in zip(starts[::n_graphs], params["n_pcs"], strict=True):
        _label_top(
            ax,
            f"{n_pcs} PCs" if is_compact(ax) else f"{n_pcs} components",
            start + (n_seeds * n_graphs - 1) / 2,
            TEXT_COLOR,
        )
    label_rows(ax, clusters.index, "Cluster", max_width=0.26)
    recovered_fractions = [f"{share:.0%}" for share in clusters["share"]]
    label_right_axis(
        ax, range(len(clusters)), recovered_fractions, f"Runs with {MIN_STABLE_JACCARD} or more"
    )
    ax.set_xlabel("Neighbours, with a column for each seed")
    ax.spines[:].set_visible(False)
    add_colorbar(ax, image, "Jaccard index", extend=COLORBAR_EXTEND["stability"])
    return add_footnote(ax, result)
