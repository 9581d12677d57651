"""A clustering against reference groups: overlaps and enrichment (thesis ch. 5)."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.text import Text

from biocv.core import check_count
from biocv.pl._axes import (
    AXES_HEIGHT,
    estimate_max_rows,
    estimate_row_spacing,
    estimate_rows_height,
    estimate_text_width,
    label_rows,
    prepare_axes,
    set_column_ticks,
    set_row_ticks,
)
from biocv.pl._colors import AMBER, GREY, LIGHT_GREY, TEXT_COLOR
from biocv.pl._layout import get_layout
from biocv.pl._legends import add_colorbar, add_legend_above
from biocv.pl._results import (
    ANNOTATION_TOOLS,
    ResultSource,
    add_footnote,
    require_plot_data,
    resolve_result,
)
from biocv.pl._text_fitting import LINE_HEIGHT, MIN_FONT_SIZE

MAX_ANNOTATED_CELLS = 400  # a larger heat map shows no counts
MAX_TITLE_LENGTH = 52  # characters
MAX_DOT_DIAMETER = 13  # points


def annotate(
    data: ResultSource, *, n_terms: int = 30, out: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the contingency table of clusters by cell types or terms, with its counts.

    The colour is the fraction of the cluster that is in the group. For clusters that are annotated
    by their markers, it is the fraction of the set's genes that are markers of the cluster. For an
    atlas, it is the correlation of the profiles. A frame marks each cluster's name. `data`
    is a result of `tl.annotate` or `tl.validate`, or an AnnData that stores one under `out`. At
    most `n_terms` terms are shown, each cluster's best first.

    Returns
    -------
    matplotlib.axes.Axes
        The heat map, with a row for each cluster and a column for each reference group.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.annotate(bcv.datasets.spellman(), "phase", "phase", n_permutations=19)
    >>> annotate(result).get_ylabel()
    'Cluster'
    """
    check_count("n_terms", n_terms)
    result = resolve_result(data, out, "enrichment", ANNOTATION_TOOLS)
    clusters = pd.Index(result.clusters["cluster"])
    tests, term_label, color_label = _build_heat_map_cells(result)
    require_plot_data(len(tests), "No cluster overlaps any group of the reference.")
    chosen = result.clusters if result.from_atlas else result.clusters.query("not mixed")
    is_chosen = tests["term"] == tests["cluster"].map(chosen.set_index("cluster")["term"])
    tests = tests.assign(row=clusters.get_indexer(tests["cluster"]), is_chosen=is_chosen)
    tests = tests.sort_values("is_chosen", ascending=False, kind="stable")
    ranked_tests = tests.iloc[np.argsort(tests.groupby("cluster").cumcount(), kind="stable")]
    tests = tests[tests["term"].isin(ranked_tests["term"].unique()[:n_terms])]
    peaks = tests.loc[tests.groupby("term")["weight"].idxmax()]
    peaks = peaks.sort_values(["row", "share"], ascending=[True, False])
    columns = pd.Index(peaks["term"]).get_indexer(tests["term"])
    shares = np.zeros((len(clusters), len(peaks)))
    shares[tests["row"], columns] = tests["share"]

    width = 2.2 + estimate_text_width(clusters) + 0.42 * max(len(peaks), 5)
    height = 0.9 + 0.7 * estimate_text_width(peaks["title"]) + 0.27 * np.clip(len(clusters), 6, 90)
    ax = prepare_axes(ax, width, height)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    texts, frame_width = [], min(2, 0.12 * estimate_row_spacing(ax, len(clusters)))
    for column, test in zip(columns, tests.itertuples(), strict=True):
        if shares.size <= MAX_ANNOTATED_CELLS:
            color = "white" if test.share > 0.55 else TEXT_COLOR
            texts.append(
                ax.text(column, test.row, test.text, ha="center", va="center", color=color)
            )
        if test.is_chosen:
            corner = column - 0.5, test.row - 0.5
            ax.add_patch(
                Rectangle(corner, 1, 1, fill=False, ec=AMBER, lw=frame_width, clip_on=False)
            )
    get_layout(ax).resize_callbacks.append(partial(_resize_cell_texts, texts, shares.shape))
    free_height = AXES_HEIGHT * (
        1 - len(clusters) / max(estimate_max_rows(ax), 1)
    )  # rows have priority
    max_height = float(np.clip(free_height + 0.06, 0.2, 0.3))
    set_column_ticks(ax, range(len(peaks)), peaks["title"], max_height=max_height)
    label_rows(ax, clusters, "Cluster", max_width=0.3)
    ax.set_xlabel(f"{term_label} (framed: the cluster's name)")
    ax.spines[:].set_visible(False)
    add_colorbar(ax, image, color_label)
    return add_footnote(ax, result)


def _resize_cell_texts(
    texts: list[Text], shape: tuple[int, int], width: float, height: float
) -> None:
    """Size `texts` for a heat map of `width` by `height` points, or hide all if they do not fit."""
    longest = max((len(text.get_text()) for text in texts), default=0)
    size = min(7, height / shape[0] / LINE_HEIGHT, width / shape[1] / (0.64 * longest + 0.2))
    for text in texts:
        text.set(fontsize=size, visible=size >= MIN_FONT_SIZE, in_layout=False)


def _build_heat_map_cells(result: Any) -> tuple[pd.DataFrame, str, str]:
    """Return the cells of `annotate`, and the labels of its columns and its colour bar.

    A cell has its colour `share`, its `text`, and the `weight` that orders the columns.
    """
    if result.from_atlas:
        cells = result.similarity.sort_values("correlation", ascending=False, kind="stable")
        values = cells["correlation"]
        texts = values.map("{:.2f}".format).where(values > 0, "")
        cells = cells.assign(title=cells["term"], share=values, weight=values, text=texts)
        return cells, "Atlas type", "Correlation"
    cells = result.enrichment
    cells = cells.assign(weight=cells["overlap"], text=cells["overlap"].astype(str))
    if not result.through_markers:
        shares = cells["overlap"] / cells["cluster_size"]
        return cells.assign(share=shares), "Known group", "Share of cluster"
    n_genes = cells.get("n_listed", cells["term_size"])  # results before format 4 lack the first
    cells = cells.assign(
        share=cells["overlap"] / n_genes, text=cells["text"] + "/" + n_genes.astype(str)
    )
    return cells, "Gene set", "Genes that are markers"


def enrichment(
    data: ResultSource,
    *,
    n_terms: int = 2,
    n_clusters: int = 15,
    out: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each cluster's top terms as dots, sized by the overlap and coloured by the FDR.

    It shows `n_terms` non-redundant terms for each of the `n_clusters` most enriched clusters.
    `data` is a result of `tl.annotate` or `tl.validate`, or an AnnData that stores one under `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The dot plot, with a row for each term and a column for each cluster.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.annotate(bcv.datasets.spellman(), "phase", "phase", n_permutations=19)
    >>> len(enrichment(result).get_yticks())
    5
    """
    check_count("n_terms", n_terms)
    check_count("n_clusters", n_clusters)
    result = resolve_result(data, out, "enrichment", ANNOTATION_TOOLS)
    enriched_terms = result.terms
    require_plot_data(len(enriched_terms), "No term is enriched in any cluster.")
    strongest = (
        enriched_terms.groupby("cluster", sort=False)["log10_p"].min().nsmallest(n_clusters).index
    )
    clusters = pd.Index(enriched_terms["cluster"].unique()).intersection(strongest, sort=False)
    terms = (
        enriched_terms[enriched_terms["cluster"].isin(clusters)].groupby("cluster").head(n_terms)
    )
    terms = terms.drop_duplicates("term")
    dots = result.enrichment
    dots = dots[dots["cluster"].isin(clusters) & dots["term"].isin(terms["term"])]
    dots = dots[dots["fdr"] <= max(result.params["max_fdr"], terms["fdr"].max())]

    width = (
        2.2 + estimate_text_width(terms["title"], MAX_TITLE_LENGTH) + 0.3 * max(len(clusters), 5)
    )
    ax = prepare_axes(ax, width, estimate_rows_height(1.15 * len(terms)))
    max_overlap, layout = dots["overlap"].max(), get_layout(ax)
    spacing = min(estimate_row_spacing(ax, len(terms)), 0.35 * layout.width / len(clusters))
    max_area = (
        MAX_DOT_DIAMETER**2 if layout.owns_figure else np.clip(spacing, 4, MAX_DOT_DIAMETER) ** 2
    )
    scatter = ax.scatter(
        clusters.get_indexer(dots["cluster"]),
        pd.Index(terms["term"]).get_indexer(dots["term"]),
        s=max_area * _compute_dot_area(dots["overlap"].to_numpy() / max_overlap),
        c=-np.log10(dots["fdr"].clip(lower=1e-300)),
        cmap="viridis_r",
        linewidths=0,
        zorder=2,
    )
    set_row_ticks(ax, range(len(terms)), terms["title"], max_length=MAX_TITLE_LENGTH)
    set_column_ticks(ax, range(len(clusters)), clusters, max_length=20)
    ax.set(xlabel="Cluster", xlim=(-0.6, len(clusters) - 0.4), ylim=(len(terms) - 0.4, -0.6))
    ax.grid(color=LIGHT_GREY, linewidth=0.5)
    sizes = sorted({max(round(max_overlap * fraction), 1) for fraction in (0.1, 0.5, 1)})
    handles = [
        Line2D(
            [],
            [],
            ls="",
            marker="o",
            color=GREY,
            mew=0,
            ms=np.sqrt(max_area * _compute_dot_area(n / max_overlap)),
        )
        for n in sizes
    ]
    handles.insert(0, Line2D([], [], ls=""))
    add_legend_above(
        ax, handles, ["Members:", *map(str, sizes)], ncols=4, columnspacing=0.6, handlelength=1.8
    )
    add_colorbar(ax, scatter, "-log10 FDR")
    return add_footnote(ax, result)


def _compute_dot_area(fraction: np.ndarray) -> np.ndarray:
    """Return the relative area of the dot for an overlap that is `fraction` of the largest."""
    return 0.1 + 0.9 * fraction
