"""A dendrogram beside the heat map of its observations (thesis Figures 4.2 and 4.3)."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from biocv.cluster import Tree
from biocv.core import InputError, Matrix, select_evenly_spaced
from biocv.pl._axes import create_panels, set_column_ticks, set_row_ticks
from biocv.pl._colors import GREY, LIGHT_GREY, get_default_colors
from biocv.pl._legends import add_colorbar

MAX_ROWS, MAX_COLUMNS, MAX_LABELLED_LEAVES = 2000, 500, 40
MIXED_CLUSTER = -1  # a branch that spans several clusters; it indexes the last colour


def dendrogram_heatmap(
    tree: Tree,
    X: Matrix,
    *,
    n_clusters: int | None = None,
    label: str = "Value",
    ax: Axes | None = None,
) -> Axes:
    """Plot a tree of `cluster.hierarchical`, and the rows of `X` in the order of its leaves.

    Parameters
    ----------
    tree
        The dendrogram. It may come from other features than those drawn, such as two components.
    X
        A row per observation, drawn as given: an array, a sparse matrix, or a DataFrame, whose
        names are shown. Above 2,000 rows or 500 columns, an evenly spaced subset is drawn.
    n_clusters
        Colour the branches by the cut into this many clusters.
    label
        The label of the colour bar.
    ax
        Its area is split between the tree, which is drawn on it, and the heat map.

    Returns
    -------
    matplotlib.axes.Axes
        The panel of the tree. The heat map is beside it in the same figure.

    Examples
    --------
    >>> import biocv as bcv
    >>> genes = bcv.datasets.spellman().to_df().T
    >>> dendrogram_heatmap(bcv.cluster.hierarchical(genes), genes, n_clusters=4).get_xlabel()
    'Height (ward)'
    """
    from scipy import sparse
    from scipy.cluster.hierarchy import leaves_list

    order = leaves_list(tree.merges)
    table = X if isinstance(X, pd.DataFrame) else None
    values = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    if values.ndim != 2 or values.shape[0] != len(order):
        raise InputError(
            f"`X` has shape {values.shape}; expected a row for each of the "
            f"{len(order)} leaves of `tree`."
        )
    n_leaves, n_features = values.shape
    labels = None if n_clusters is None else tree.cut(n_clusters)
    rows, columns = (
        order[select_evenly_spaced(n_leaves, MAX_ROWS)],
        select_evenly_spaced(n_features, MAX_COLUMNS),
    )
    displayed = values[rows][:, columns]
    displayed = (displayed.toarray() if sparse.issparse(displayed) else displayed).astype(float)

    tree_ax, heatmap_ax = create_panels(ax, 2, [1, 2.4], (6.4, 6))
    _draw_branches(tree_ax, tree, order, labels)
    sample_note = f" ({len(rows):,} in the heat map)" if len(rows) < n_leaves else ""
    tree_ax.set_ylabel(f"{n_leaves:,} observations{sample_note}")
    finite = displayed[np.isfinite(displayed)]
    color_limit = np.quantile(np.abs(finite), 0.99) if finite.any() else 1
    is_signed = (finite < 0).any()
    image = heatmap_ax.imshow(
        displayed,
        cmap=colormaps["RdBu_r" if is_signed else "Reds"].with_extremes(bad=LIGHT_GREY),
        clim=(-color_limit if is_signed else 0, color_limit),
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, n_features - 0.5, n_leaves - 0.5, -0.5),
    )
    features = range(1, n_features + 1) if table is None else table.columns
    set_column_ticks(heatmap_ax, range(n_features), features, max_ticks=16)
    heatmap_ax.set(xlabel="Feature", yticks=[])
    if table is not None and n_leaves <= MAX_LABELLED_LEAVES:
        heatmap_ax.yaxis.tick_right()
        set_row_ticks(
            heatmap_ax, range(n_leaves), table.index[order], max_length=20, max_width=0.25
        )
    heatmap_ax.spines[:].set_visible(False)
    add_colorbar(heatmap_ax, image, label, extend="both" if is_signed else "max")
    return tree_ax


def _draw_branches(ax: Axes, tree: Tree, order: np.ndarray, labels: np.ndarray | None) -> None:
    """Draw the tree iteratively: scipy's `dendrogram` recurses, and fails on deep trees."""
    n_leaves, pairs = len(order), tree.merges[:, :2].astype(int)
    y, cluster = np.zeros(2 * n_leaves - 1), np.full(2 * n_leaves - 1, MIXED_CLUSTER)
    y[order] = np.arange(n_leaves)
    if labels is not None:
        cluster[:n_leaves] = labels
    for node, (a, b) in enumerate(pairs, n_leaves):
        y[node] = (y[a] + y[b]) / 2
        cluster[node] = cluster[a] if cluster[a] == cluster[b] else MIXED_CLUSTER
    x = np.append(np.zeros(n_leaves), tree.merges[:, 2])
    a, b = pairs.T
    corners = np.array([[x[a], y[a]], [x[n_leaves:], y[a]], [x[n_leaves:], y[b]], [x[b], y[b]]])
    palette = get_default_colors([str(code) for code in range(cluster.max() + 1)])
    colors = to_rgba_array([*palette.values(), GREY])[cluster[n_leaves:]]
    links = list(corners.transpose(2, 0, 1))
    ax.add_collection(
        LineCollection(links, colors=colors, linewidths=0.7, rasterized=n_leaves > MAX_ROWS)
    )
    ax.set(xlim=(1.03 * x.max() or 1, 0), ylim=(n_leaves - 0.5, -0.5), yticks=[])
    ax.set_xlabel(f"Height ({tree.linkage})")
    ax.locator_params(axis="x", nbins=3, prune="lower")
    ax.spines["left"].set_visible(False)
