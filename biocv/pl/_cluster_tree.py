"""The cluster tree: how clusters split from each candidate to the next finer one."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgba
from matplotlib.text import Annotation

from biocv.pl._axes import get_font_size, label_rows, prepare_axes
from biocv.pl._colors import (
    AMBER,
    COLORBAR_EXTEND,
    GREY,
    LIGHT_GREY,
    SCORE_COLOR_SCALES,
    TEXT_COLOR,
    compute_lightness,
)
from biocv.pl._layout import get_layout
from biocv.pl._legends import add_colorbar
from biocv.pl._results import (
    ResultSource,
    add_footnote,
    get_group_noun,
    require_plot_data,
    resolve_result,
)
from biocv.pl._text_fitting import MIN_LABEL_LENGTH, estimate_max_length, sanitize_label

MAX_LABELLED_NODES = 40  # a row with more clusters has no labels
MAX_INSIDE_LENGTH = 3  # characters; a longer label goes below its node
MIN_EDGE_FRACTION = 0.05  # of the child cluster; smaller edges are not drawn


def cluster_tree(data: ResultSource, *, out: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot a row of clusters per candidate, with edges for the observations that they share.

    Nodes are sized by their observations and coloured by stability, or by silhouette if there were
    no resamples. A cluster with several large incoming edges indicates over-clustering. The columns
    from `tl.merge` and `tl.subcluster` follow below the candidates, each under its source. `data`
    is a result of `tl.validate` or `tl.sweep`, or an AnnData that stores one under `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The tree, with the recommended row shaded.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.sweep(bcv.datasets.spellman(), axis="var", n_clusters=[3, 4], n_restarts=5)
    >>> [label.get_text() for label in cluster_tree(result).get_yticklabels()]
    ['kmeans_3 (3)', 'kmeans_4 (4)']
    """
    result = resolve_result(data, out, ("tree", "lineage"), "tl.validate, tl.sweep or tl.merge")
    nodes, edges = compute_tree_layout(result)
    levels = pd.Index(nodes["candidate"].unique())
    y, sizes = nodes["row"].to_numpy(), nodes["size"].to_numpy(dtype=float)
    level_sizes = np.bincount(y)
    width = np.clip(3 + 0.24 * level_sizes.max(), 6, 11)
    ax = prepare_axes(ax, width, min(1.2 + 0.36 * max(len(levels), 4), 24))

    points = nodes[["x", "row"]].to_numpy()
    links = LineCollection(
        list(np.stack([points[edges["parent"]], points[edges["child"]]], axis=1)),
        colors=[to_rgba(GREY, 0.12 + 0.5 * share) for share in edges["share"]],
        linewidths=(0.4 + 4 * np.sqrt(edges["count"].to_numpy() / sizes.max()))
        * get_layout(ax).font_scale ** 2,
        zorder=1,
    )
    ax.add_collection(links)
    _draw_nodes(ax, nodes)

    prefix = f"{result.params.get('out') or 'biocv'}_"
    names = [
        f"{name.removeprefix(prefix)} ({k})" for name, k in zip(levels, level_sizes, strict=True)
    ]
    label_rows(ax, names, "Candidate (k)", max_width=0.25)
    if (best := getattr(result, "best", None)) in levels:
        row = levels.get_loc(best)
        ax.axhspan(row - 0.45, row + 0.45, color=AMBER, alpha=0.15, linewidth=0, zorder=0)
        ax.get_yticklabels()[row].set_fontweight("bold")
    ax.set(
        xticks=[], xlim=(-0.53, 0.53), xlabel=f"{get_group_noun(result)}s, under their main parent"
    )
    ax.spines[:].set_visible(False)
    return add_footnote(ax, result)


def _draw_nodes(ax: Axes, nodes: pd.DataFrame) -> None:
    """Draw the nodes and their labels, which `_resize_nodes` fits to the Axes."""
    scales = (("recovery", "stability", "Stability"), ("silhouette", "silhouette", "Silhouette"))
    scatter = ax.scatter(
        nodes["x"],
        nodes["row"],
        color=LIGHT_GREY,
        edgecolors="white",
        linewidths=0.5,
    )
    face_colors = np.tile(to_rgba(LIGHT_GREY), (len(nodes), 1))
    for column, scale, title in scales:
        if column in nodes and nodes[column].notna().any():
            scatter.set(
                array=nodes[column].to_numpy(dtype=float), cmap=SCORE_COLOR_SCALES[scale]["cmap"]
            )
            scatter.set_clim(SCORE_COLOR_SCALES[scale]["vmin"], SCORE_COLOR_SCALES[scale]["vmax"])
            add_colorbar(ax, scatter, title, extend=COLORBAR_EXTEND[scale])
            face_colors = scatter.to_rgba(nodes[column].to_numpy(dtype=float))
            break
    is_inside = nodes["cluster"].str.len() <= MAX_INSIDE_LENGTH
    is_white = is_inside.to_numpy() & (compute_lightness(face_colors) < 0.55)
    texts = [
        ax.annotate(
            "",
            point,
            (0, 0),
            textcoords="offset points",
            size=get_font_size(ax, 6.5),
            color=color,
            ha="center",
            va="center_baseline",
            in_layout=False,
        )
        for point, color in zip(
            nodes[["x", "row"]].to_numpy(), np.where(is_white, "white", TEXT_COLOR), strict=True
        )
    ]
    get_layout(ax).optional_texts += texts
    get_layout(ax).resize_callbacks.append(partial(_resize_nodes, scatter, texts, nodes))


def _resize_nodes(
    scatter: PathCollection,
    texts: list[Annotation],
    nodes: pd.DataFrame,
    width: float,
    height: float,
) -> None:
    """Size the nodes for an Axes of `width` by `height` points, and show the labels that fit."""
    rows, sizes = nodes["row"].to_numpy(), nodes["size"].to_numpy(dtype=float)
    row_sizes, font_size = np.bincount(rows), float(texts[0].get_fontsize())
    spacings = 0.94 * width / np.sqrt(row_sizes * row_sizes.max())[rows]
    row_spacing = height / len(row_sizes)
    diameters = min(22, 0.85 * row_spacing) * (0.5 + 0.5 * np.sqrt(sizes / sizes.max()))
    diameters = np.minimum(diameters, np.maximum(0.95 * spacings, 2))
    scatter.set_sizes(diameters**2)
    for text, label, spacing, diameter, row_size in zip(
        texts, nodes["cluster"], spacings, diameters, row_sizes[rows], strict=True
    ):
        max_length = estimate_max_length(0.9 * spacing, font_size)
        if len(label) <= MAX_INSIDE_LENGTH:
            has_space = len(label) <= estimate_max_length(diameter, font_size)
        else:
            has_space = max_length >= min(len(label), MIN_LABEL_LENGTH)
            text.xyann = 0, -diameter / 2 - 3.5
        is_shown = has_space and row_size <= MAX_LABELLED_NODES
        text.set_text(sanitize_label(label, max_length) if is_shown else "")


def compute_tree_layout(result: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Lay out a row of clusters per candidate, with edges between those that overlap.

    Returns
    -------
    nodes
        `candidate`, `cluster`, `size`, any scores, the `row`, and `x` from -0.5 to 0.5.
    edges
        The indices in `nodes` of the `parent` and the `child`, the `count` of observations that
        they share, and that count's `share` of the child.
    """
    flows, nodes = _build_tree_graph(result)
    parent = nodes.index.get_indexer(pd.MultiIndex.from_frame(flows[["candidate", "cluster"]]))
    child = nodes.index.get_indexer(
        pd.MultiIndex.from_frame(flows[["next_candidate", "next_cluster"]])
    )
    counts = flows["count"].to_numpy(dtype=float)
    rows = pd.factorize(nodes["candidate"])[0]
    shares = counts / nodes["size"].to_numpy(dtype=float)[child]
    edges = pd.DataFrame({"parent": parent, "child": child, "count": counts, "share": shares})
    return nodes.assign(row=rows, x=_compute_node_x(rows, parent, child, counts)), edges[
        shares >= MIN_EDGE_FRACTION
    ]


def _build_tree_graph(result: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the edges, and the nodes in row order with any scores that `result` has."""
    edge_tables = [getattr(result, name, None) for name in ("tree", "lineage")]
    edge_tables = [table for table in edge_tables if table is not None and len(table)]
    require_plot_data(edge_tables, "A cluster tree needs at least two candidates.")
    edge_columns = ["candidate", "cluster", "next_candidate", "next_cluster"]
    edges = pd.concat(edge_tables, ignore_index=True).drop_duplicates(edge_columns)
    endpoints = np.reshape(edges[edge_columns].to_numpy(dtype=object), (-1, 2))
    flows = pd.DataFrame(endpoints, columns=edge_columns[:2]).assign(
        size=edges["count"].to_numpy().repeat(2),
        step=edges.groupby(["candidate", "next_candidate"]).ngroup().to_numpy().repeat(2),
    )
    sizes = flows.groupby([*edge_columns[:2], "step"], sort=False)["size"].sum()
    nodes = sizes.groupby(edge_columns[:2], sort=False).max().reset_index()
    if (scored := getattr(result, "clusters", None)) is not None:
        best = scored[scored["candidate"] == getattr(result, "best", None)]
        scored = pd.concat([scored, best.assign(candidate=result.params["out"])], ignore_index=True)
        scored = scored.drop(columns="size").drop_duplicates(edge_columns[:2])
        nodes = nodes.merge(scored.reset_index(names="table_index"), how="left")
        nodes = nodes.iloc[np.lexsort((nodes["table_index"], pd.factorize(nodes["candidate"])[0]))]
    return edges, nodes.set_index(edge_columns[:2], drop=False)


def _compute_node_x(
    level: np.ndarray, parent: np.ndarray, child: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Order each row by main parent, then by barycentre, so that few edges cross."""
    x, max_row_size = np.zeros(len(level)), np.bincount(level).max()
    main_parent = np.zeros(len(level), dtype=int)
    ascending = np.argsort(counts, kind="stable")
    main_parent[child[ascending]] = parent[ascending]
    inflow = np.bincount(child, counts, len(x)).clip(min=1)
    for row in range(level.max() + 1):
        members = np.flatnonzero(level == row)
        barycenters = np.bincount(child, counts * x[parent], len(x)) / inflow
        order, k = np.lexsort((barycenters[members], x[main_parent[members]])), len(members)
        x[members[order]] = (np.arange(k) - (k - 1) / 2) / np.sqrt(k * max_row_size)
    return x
