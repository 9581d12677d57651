"""The distances from a clustering to a reference, and their permutation test (thesis ch. 5)."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from biocv.core import check_choice, check_count
from biocv.metrics import catalogue
from biocv.pl._axes import (
    SMALL_FONT_SIZE,
    estimate_max_rows,
    estimate_row_spacing,
    estimate_rows_height,
    estimate_text_width,
    get_font_size,
    label_right_axis,
    label_rows,
    prepare_axes,
    set_row_ticks,
    set_title,
)
from biocv.pl._colors import AMBER, BLUE, LIGHT_GREY, SCORE_COLORMAP, TEXT_COLOR
from biocv.pl._legends import add_colorbar, add_legend_above
from biocv.pl._results import (
    ANNOTATION_TOOLS,
    ResultSource,
    add_footnote,
    get_cluster_colors,
    require_plot_data,
    resolve_result,
)
from biocv.results import format_permutation_test


def transport(
    data: ResultSource, *, n_terms: int = 30, out: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the Mallows transport plan: the weight that each cluster sends to each term.

    The colour is the agreement of the pair, its Jaccard index, so a blue line joins groups that
    nearly coincide, whatever their size. Flows between a cluster and a term that do not overlap are
    omitted. `data` is a result of `tl.annotate` or `tl.validate`, or an AnnData that stores one
    under `out`. If there are more than `n_terms` terms, or more than fit in `ax`, those with each
    cluster's largest weight and highest agreement are shown.

    Returns
    -------
    matplotlib.axes.Axes
        Clusters on the left and terms on the right, joined by lines.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.annotate(bcv.datasets.spellman(), "phase", "phase", n_permutations=19)
    >>> transport(result).get_ylabel()
    'Cluster'
    """
    check_count("n_terms", n_terms)
    result = resolve_result(data, out, "plan", ANNOTATION_TOOLS)
    colors = get_cluster_colors(data, result, result.key)
    plan = _select_overlapping_pairs(result.plan, result)
    require_plot_data(
        len(plan), "The transport plan has no flow between a cluster and a term that overlap."
    )
    if ax is not None:  # a term without a label would be useless
        n_terms = min(n_terms, int(0.9 * estimate_max_rows(prepare_axes(ax))))
    flows = _select_main_flows(plan, max(n_terms, plan["cluster"].nunique()))
    clusters, terms = _order_by_barycenter(flows)
    n_rows = max(len(clusters), len(terms))
    left_y, right_y = (
        (np.arange(len(side)) + 0.5) * n_rows / len(side) - 0.5 for side in (clusters, terms)
    )
    titles = flows.drop_duplicates("term").set_index("term")["title"][terms]
    ax = _prepare_two_sided_axes(ax, clusters, titles)

    marker_width = min(0.7 * estimate_row_spacing(ax, n_rows), 9)
    t = np.linspace(0, 1, 24)
    start_y = left_y[clusters.get_indexer(flows["cluster"]), None]
    end_y = right_y[terms.get_indexer(flows["term"]), None]
    y = start_y + (end_y - start_y) * t**2 * (3 - 2 * t)
    lines = LineCollection(
        list(np.dstack(np.broadcast_arrays(t, y))),
        array=flows["jaccard"],
        cmap=SCORE_COLORMAP,
        clim=(0, 1),
        linewidths=0.5 + 0.8 * marker_width * flows["mass"] / flows["mass"].max(),
        alpha=0.85,
    )
    ax.add_collection(lines)
    marker_style: dict[str, Any] = {
        "marker": "s",
        "s": marker_width**2,
        "linewidths": 0,
        "zorder": 3,
    }
    ax.scatter(np.zeros(len(left_y)), left_y, c=[colors[name] for name in clusters], **marker_style)
    ax.scatter(np.ones(len(right_y)), right_y, color=TEXT_COLOR, **marker_style)
    left_width, right_width = _divide_label_width(clusters, titles, 0.48)
    set_row_ticks(ax, left_y, clusters, max_width=left_width)
    n_all_terms = result.plan["term"].nunique()
    heading = f"Term ({len(terms)} of {n_all_terms:,})" if len(terms) < n_all_terms else "Term"
    label_right_axis(ax, right_y, titles, heading, max_width=right_width)
    ax.set(ylabel="Cluster", xticks=[], xlim=(-0.04, 1.04), ylim=(n_rows - 0.4, -0.6))
    ax.set_xlabel("Width: weight moved", size=get_font_size(ax))
    ax.spines[:].set_visible(False)
    add_colorbar(ax, lines, "Agreement (Jaccard index)")
    return add_footnote(ax, result)


def _select_overlapping_pairs(pairs: pd.DataFrame, result: Any) -> pd.DataFrame:
    """Keep the (cluster, term) pairs that have at least one observation in common.

    Each gets its `jaccard` index.
    """
    if pairs.empty:
        return pairs
    tests = result.enrichment
    union_sizes = tests["cluster_size"] + tests["term_size"] - tests["overlap"]
    return pairs.merge(tests[["cluster", "term"]].assign(jaccard=tests["overlap"] / union_sizes))


def _select_main_flows(plan: pd.DataFrame, n_terms: int) -> pd.DataFrame:
    """Select `n_terms` terms round-robin over the clusters, and keep the flows into them."""
    ranked = plan.round({"mass": 9}).sort_values(["mass", "jaccard"], ascending=False)
    ranks = ranked.groupby("cluster").cumcount().sort_values(kind="stable")
    selected_terms = ranked.loc[ranks.index, "term"].unique()[:n_terms]
    return plan[plan["term"].isin(selected_terms)]


def _order_by_barycenter(flows: pd.DataFrame) -> tuple[pd.Index, pd.Index]:
    """Sort the two sides alternately by weighted barycentre, so that few thick lines cross."""
    weights, sides = flows["mass"] ** 2, {"cluster": pd.Index(flows["cluster"].unique())}
    for side, other in [("term", "cluster"), ("cluster", "term")] * 3:
        weighted_positions = weights * sides[other].get_indexer(flows[other])
        barycenters = (
            weighted_positions.groupby(flows[side]).sum() / weights.groupby(flows[side]).sum()
        )
        sides[side] = barycenters.sort_values(kind="stable").index
    return sides["cluster"], sides["term"]


def matching(data: ResultSource, *, out: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot each cluster with its matched term: their overlap, and the cost of their difference.

    `data` is a result of `tl.annotate` or `tl.validate`, or an AnnData that stores one under `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The bars, one for each cluster, with its matched term on the right.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.annotate(bcv.datasets.spellman(), "phase", "phase", n_permutations=19)
    >>> matching(result).get_xlabel()
    'Genes'
    """
    result = resolve_result(data, out, "pairs", ANNOTATION_TOOLS)
    require_plot_data(
        len(result.pairs), "Clusters that are annotated by their markers have no matching."
    )
    pairs = (
        _select_overlapping_pairs(result.pairs, result)
        .set_index("cluster")
        .reindex(result.clusters["cluster"])
    )
    y = np.arange(len(pairs))
    titles = pairs["title"].astype(object).where(pairs["term"].notna(), "no partner")
    ax = _prepare_two_sided_axes(ax, pairs.index, titles)
    shared, cost = pairs["overlap"].fillna(0), pairs["cost"].fillna(0)
    ax.barh(y, shared, 0.66, color=BLUE, label="In both")
    ax.barh(y, cost, 0.66, shared, color=LIGHT_GREY, label="In only one: the cost")
    left_width, right_width = _divide_label_width(pairs.index, titles, 0.58)
    label_rows(ax, pairs.index, "Cluster", max_width=left_width)
    label_right_axis(ax, y, titles, "Matched term", max_width=right_width)
    ax.set_xlabel(result.noun.capitalize())
    ax.locator_params(axis="x", nbins=5)
    add_legend_above(ax)
    return add_footnote(ax, result)


def _divide_label_width(left_labels: pd.Index, right_labels: pd.Series, total: float) -> np.ndarray:
    """Divide the fraction `total` of a panel between two sides, by the lengths of their labels."""
    # The square root favours the shorter side, whose labels suffer more from truncation.
    widths = np.sqrt([estimate_text_width(labels) + 0.07 for labels in (left_labels, right_labels)])
    return total * widths / widths.sum()


def _prepare_two_sided_axes(
    ax: Axes | None, left_labels: pd.Index, right_labels: pd.Series
) -> Axes:
    n_rows = max(len(left_labels), len(right_labels))
    width = 4.4 + max(estimate_text_width(left_labels) + estimate_text_width(right_labels), 1.3)
    return prepare_axes(ax, width, 0.4 + estimate_rows_height(max(n_rows, min(2 * n_rows, 14))))


def permutation(
    data: ResultSource, measure: str = "mallows", *, out: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the observed value of a measure against its permutation null distribution.

    `measure` is a row of the result's `measures`. `data` is a result of `tl.annotate` or
    `tl.validate`, or an AnnData that stores one under `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The histogram of the null distribution, with a line at the observed value.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.annotate(bcv.datasets.spellman(), "phase", "phase", n_permutations=19)
    >>> permutation(result, "matching").get_xlabel()
    'Matching distance (lower is better)'
    """
    result = resolve_result(data, out, "measures", ANNOTATION_TOOLS)
    require_plot_data(
        len(result.measures),
        "Clusters that are annotated by their markers have no permutation test.",
    )
    check_choice("measure", measure, result.measures.index)
    null = result.null.loc[result.null["measure"] == measure, "value"].dropna().to_numpy(float)
    require_plot_data(
        len(null),
        f"The null distribution of {measure!r} is empty; check that `n_permutations` > 0.",
    )
    row, ax = result.measures.loc[measure], prepare_axes(ax, 5.2, 2.7)
    lower, upper = min(null.min(), row["value"]), max(null.max(), row["value"])
    margin = 0.05 * (upper - lower) if not np.isclose(lower, upper) else 0.5
    # Bins span the whole axis, or a narrow null distribution far from the value would be invisible.
    range_ratio = (upper - lower) / np.ptp(null) if np.ptp(null) > 0 else 1
    n_bins = int(np.clip(30 * range_ratio, 30, 150))
    counts, edges = np.histogram(null, n_bins, (lower - margin, upper + margin))
    ax.stairs(counts, edges, fill=True, color="#9aa7b3", label=f"{len(null):,} shuffles")
    ax.axvline(row["value"], color=AMBER, linewidth=2, label=f"Observed, {row['value']:,.4g}")
    title, better = catalogue().loc[measure, ["title", "better"]]
    ax.set(xlabel=f"{title} ({better} is better)", ylabel="Shuffles", xlim=edges[[0, -1]])
    ax.locator_params(axis="y", nbins=4, integer=True)
    set_title(ax, format_permutation_test(row["z"], row["p_value"]), SMALL_FONT_SIZE, loc="right")
    add_legend_above(ax)
    return add_footnote(ax, result)
