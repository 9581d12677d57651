"""The cluster hierarchy as a dendrogram, with the grade and trust of each node."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from biocv.pl._axes import (
    MAX_LABELLED_ROWS,
    SMALL_FONT_SIZE,
    estimate_max_rows,
    estimate_row_spacing,
    estimate_text_width,
    get_font_size,
    is_compact,
    prepare_axes,
    set_row_ticks,
)
from biocv.pl._colors import AMBER, BLUE, GREY, RED, TEXT_COLOR
from biocv.pl._layout import get_layout
from biocv.pl._legends import add_legend_above
from biocv.pl._results import (
    ResultSource,
    add_footnote,
    get_cluster_colors,
    require_plot_data,
    resolve_result,
)
from biocv.pl._text_fitting import estimate_max_length, sanitize_labels
from biocv.results import Validation

GRADE_COLORS = {"distinct": BLUE, "gradient": AMBER, "unsupported": RED, "untested": GREY}
LEAF_HEIGHT_INCHES = 0.15
LABEL_FONT_SIZE = 7.5
MAX_LEAF_LABEL_LENGTH = 56
N_PLOTTED_MARKERS = 3
CUT_TICKS = (1, 2, 3, 5, 10, 20, 30, 50, 75, 100, 200, 500, 1000)


def hierarchy(data: ResultSource, *, out: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the cluster hierarchy, with a row per leaf.

    A vertical line at k crosses the k clusters of `tl.cut_tree(n_clusters=k)`. Three such cuts are
    drawn: the populations, the recommended clusters and the leaves. A branch has the colour of its
    grade, and is dashed if it is not trusted. A leaf is labelled with its size and its marker genes
    against its sibling. `data` is a result of `tl.validate`, or an AnnData that stores one under
    `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The dendrogram, with each recommended cluster shaded in its colour.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.validate(bcv.datasets.spellman(), axis="var", n_clusters=4, n_restarts=5)
    >>> len(hierarchy(result).get_yticklabels())
    4
    """
    result: Validation = resolve_result(data, out, "hierarchy", "tl.validate")
    require_plot_data(
        len(result.hierarchy),
        "`hierarchy` is empty: the result was stored by an earlier version, or has too many "
        "clusters. Run `tl.validate` again.",
    )
    nodes = _compute_layout(result.hierarchy)
    leaves = nodes[nodes["split_order"].isna()].sort_values("y")
    names = [_format_leaf_label(leaf) for _, leaf in leaves.iterrows()]
    ax = prepare_axes(
        ax,
        5.4 + 0.85 * estimate_text_width(names, MAX_LEAF_LABEL_LENGTH),
        1.6 + LEAF_HEIGHT_INCHES * np.clip(len(leaves), 10, MAX_LABELLED_ROWS),
    )
    ax.set_xscale("function", functions=(_compute_signed_root, lambda x: x * np.abs(x)))
    _draw_branches(ax, nodes)
    clusters = nodes.dropna(subset="cluster").drop_duplicates("cluster")
    n_clusters, colors = max(len(clusters), 1), get_cluster_colors(data, result, result.best)
    for node in clusters.itertuples():
        rows = node.first_row - 0.45, node.first_row + node.n_leaves - 0.55
        style = {"color": colors.get(node.cluster, GREY), "alpha": 0.16, "linewidth": 0}
        ax.fill_between([n_clusters, leaves["end"].max()], *rows, **style, zorder=0)
    n_populations = leaves["population"].nunique(dropna=False)  # unassigned ones count as one
    cut_lines = [
        ax.axvline(k, color=TEXT_COLOR, linewidth=0.9, linestyle=style, label=f"{name} ({k})")
        for name, k, style in [
            ("populations", n_populations, ":"),
            ("recommended", n_clusters, "-"),
            ("leaves", len(leaves), "-."),
        ]
    ]
    grade_lines = [
        Line2D([], [], color=color, label=grade)
        for grade, color in GRADE_COLORS.items()
        if (nodes["grade"].iloc[1:] == grade).any()
    ]
    untrusted_line = Line2D([], [], color=GREY, linestyle="--", label="not trusted")
    add_legend_above(
        ax,
        handles=[*grade_lines, untrusted_line, *cut_lines],
        handlelength=2,
        ncols=4,
        fontsize=get_font_size(ax, 7 if is_compact(ax) else SMALL_FONT_SIZE),
    )

    ticks = [k for k in CUT_TICKS if k == 1 or len(leaves) / 50 < k <= len(leaves)]
    ax.set_xticks(ticks, list(map(str, ticks)))
    ax.yaxis.tick_right()
    ax.tick_params(axis="y", length=0)
    y_label = _label_rows(ax, leaves, clusters)
    ax.set(
        xlim=(0.9, leaves["end"].max()),
        ylim=(len(leaves) - 0.4, -0.6),
        xlabel="Number of clusters in the cut",
        ylabel=f"{y_label} ({result.noun})",
    )
    ax.yaxis.set_label_position("right")
    ax.spines["left"].set_visible(False)
    return add_footnote(ax, result)


def _compute_signed_root(x: np.ndarray) -> np.ndarray:
    """Scale the axis so that neither the coarse nor the fine levels are crowded."""
    return np.sign(x) * np.sqrt(np.abs(x))


def _compute_layout(table: pd.DataFrame) -> pd.DataFrame:
    """Add each node's branch, from `start` to `end` at `y`, and the rows of its leaves.

    The split of rank r lies between the cuts with r and r + 1 clusters. The leaves of a node occupy
    `n_leaves` rows from `first_row`.
    """
    children = table.groupby("parent").groups
    n_leaves, first_row = dict.fromkeys(table.index, 1), {table.index[0]: 0}
    y: dict[str, float] = {}
    for node in table.index[::-1]:
        if node in children:
            n_leaves[node] = sum(n_leaves[child] for child in children[node])
    for node in table.index:
        if node in children:
            first, second = children[node]
            first_row |= {first: first_row[node], second: first_row[node] + n_leaves[first]}
    for node in table.index[::-1]:
        y[node] = np.mean([y[c] for c in children[node]]) if node in children else first_row[node]
    rank, total = table["split_order"].rank(method="first"), n_leaves[table.index[0]]
    end = (rank + 0.5).fillna(1.06 * total)
    return table.assign(
        n_leaves=pd.Series(n_leaves),
        first_row=pd.Series(first_row),
        y=pd.Series(y),
        parent_y=table["parent"].map(y).astype(float),
        start=table["parent"].map(end).astype(float).fillna(0.9),
        end=end,
    )


def _format_leaf_label(leaf: pd.Series, max_length: int = MAX_LEAF_LABEL_LENGTH) -> str:
    """Return the name and size of `leaf`, and as many marker genes as fit in `max_length`."""
    genes = leaf["markers"].split(", ")[:N_PLOTTED_MARKERS] if pd.notna(leaf["markers"]) else []
    name = f"{leaf.name} ({leaf['size']:,})"
    while genes and len(f"{name}  {', '.join(genes)}") > max_length:
        genes.pop()
    return f"{name}  {', '.join(genes)}".rstrip()


def _draw_branches(ax: Axes, nodes: pd.DataFrame) -> None:
    is_root, parent_y = nodes["parent"].isna(), nodes["parent_y"].fillna(nodes["y"])
    vertices = [nodes["start"], parent_y, nodes["start"], nodes["y"], nodes["end"], nodes["y"]]
    branches = LineCollection(
        list(np.transpose(vertices).reshape(-1, 3, 2)),
        colors=nodes["grade"].map(GRADE_COLORS).mask(is_root).fillna(GREY).tolist(),
        linestyles=["-" if is_solid else "--" for is_solid in nodes["trusted"] | is_root],
        linewidths=min(1.3, 0.25 * estimate_row_spacing(ax, nodes["n_leaves"].max())),
    )
    ax.add_collection(branches)


def _label_rows(ax: Axes, leaves: pd.DataFrame, clusters: pd.DataFrame) -> str:
    """Label the leaves, or the clusters if the leaves do not fit. Return the noun of the rows."""
    layout = get_layout(ax)
    if not layout.owns_figure and len(leaves) > estimate_max_rows(ax) and len(clusters):
        ordered = clusters.sort_values("first_row")
        names = [f"{node.cluster} ({node.size:,})" for node in ordered.itertuples()]
        centers = ordered["first_row"] + (ordered["n_leaves"] - 1) / 2
        set_row_ticks(ax, centers, names, full_size=LABEL_FONT_SIZE)
        return "Cluster"
    max_length = MAX_LEAF_LABEL_LENGTH
    if not layout.owns_figure:
        font_size = get_font_size(ax, LABEL_FONT_SIZE)
        max_length = min(max_length, estimate_max_length(0.42 * layout.width, font_size))
    names = [_format_leaf_label(leaf, max_length) for _, leaf in leaves.iterrows()]
    set_row_ticks(
        ax, leaves["y"], names, max_length=MAX_LEAF_LABEL_LENGTH, full_size=LABEL_FONT_SIZE
    )
    if not is_compact(ax):  # in a small panel these labels would cover the branches
        _label_branches(ax, leaves, clusters)
    return "Leaf"


def _label_branches(ax: Axes, leaves: pd.DataFrame, clusters: pd.DataFrame) -> None:
    """Label the branch of each recommended cluster, between the left edge and the cut."""
    n_clusters, x_max = len(clusters), leaves["end"].max()
    width = 0.5 * get_layout(ax).width * (np.sqrt(n_clusters) - 0.95) / (np.sqrt(x_max) - 0.95)
    max_length = min(estimate_max_length(width, 1.15 * LABEL_FONT_SIZE), 24)
    names = sanitize_labels(clusters["cluster"], max_length)
    get_layout(ax).optional_texts += [
        ax.annotate(
            name,
            (n_clusters, y),
            (-3, 0),
            textcoords="offset points",
            size=LABEL_FONT_SIZE,
            weight="bold",
            color=TEXT_COLOR,
            ha="right",
            va="center_baseline",
            bbox={"facecolor": "white", "linewidth": 0, "pad": 0.6},
        )
        for name, y in zip(names, clusters["y"], strict=True)
    ]
