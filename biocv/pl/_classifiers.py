"""Votes, their accuracy bounds and diversity (thesis Figures 2.1-2.3, 3.1 and 3.2)."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from biocv.classifiers import Region
from biocv.pl._axes import (
    estimate_row_spacing,
    estimate_rows_height,
    estimate_text_width,
    label_rows,
    prepare_axes,
    set_title,
)
from biocv.pl._legends import add_legend, add_legend_above
from biocv.pl._results import ResultSource, add_footnote, resolve_result

MEASURE_TITLES = {
    "disagreement": "Disagreement",
    "double_fault": "Double fault",
    "cunningham_e": "Cunningham's E",
    "hansen_theta": "Hansen's theta",
    "kohavi_wolpert": "Kohavi-Wolpert variance",
}
VOTE_ACCURACY_LABEL = "Accuracy of the majority vote"
CLASSIFIER_ACCURACY_LABEL = "Accuracy of each classifier"


def majority_curve(curve: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the bounds of a vote against the classifiers' accuracy: thesis Figures 2.1 and 2.2.

    Returns
    -------
    matplotlib.axes.Axes
        The band between the bounds, with the curves of independent classifiers and of a single one.

    Examples
    --------
    >>> from biocv import classifiers
    >>> ax = majority_curve(classifiers.majority_curve(3, at=[0, 1 / 3, 2 / 3, 1]))
    """
    ax = _draw_bounds(curve, VOTE_ACCURACY_LABEL, ax)
    ax.plot([0, 1], [0, 1], ":", color="grey", label="One classifier")
    add_legend(ax, loc="upper left")
    return ax


def improvement_curve(curve: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the probability of improvement: thesis Figure 2.3. Calls on one Axes add lines.

    Returns
    -------
    matplotlib.axes.Axes
        The curve. Pass it as `ax` to add another.

    Examples
    --------
    >>> from biocv import classifiers
    >>> ax = improvement_curve(classifiers.majority_curve(3, at=[0.6, 0.7, 0.8]))
    """
    ax = prepare_axes(ax)
    # At an accuracy of 0 or 1 the interval is a point, and the curve would be discontinuous.
    interior = curve[curve["lower"] < curve["upper"]]
    ax.plot(interior["accuracy"], interior["improvement"], label=_format_ensemble_size(curve))
    ax.set(
        xlabel=CLASSIFIER_ACCURACY_LABEL,
        ylabel="Probability of improvement",
        xlim=(0, 1),
        ylim=(0, 1),
    )
    add_legend(ax)
    return ax


def diversity_curve(curve: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the bounds of a diversity measure against the classifiers' accuracy: thesis Figure 3.1.

    Returns
    -------
    matplotlib.axes.Axes
        The band between the bounds, with the curve of independent classifiers.

    Examples
    --------
    >>> from biocv import classifiers
    >>> ax = diversity_curve(classifiers.diversity_curve(3, at=[0, 1 / 3, 2 / 3, 1]))
    """
    ax = _draw_bounds(curve, MEASURE_TITLES[curve["measure"].iloc[0]], ax)
    add_legend_above(ax)
    return ax


def feasible_region(region: Region, *, swap_axes: bool = False, ax: Axes | None = None) -> Axes:
    """Plot the vote accuracies that are possible at each diversity: thesis Figure 3.2.

    `swap_axes` puts the vote's accuracy on the horizontal axis.

    Returns
    -------
    matplotlib.axes.Axes
        The feasible polygon, with a dot for independent classifiers.

    Examples
    --------
    >>> from biocv import classifiers
    >>> ax = feasible_region(classifiers.feasible_region([0.75] * 5))
    """
    vertices, independent = region.vertices.to_numpy(), np.array(region.independent)
    xlabel, ylabel = MEASURE_TITLES[region.measure], VOTE_ACCURACY_LABEL
    if swap_axes:
        vertices, independent = vertices[:, ::-1], independent[::-1]
        xlabel, ylabel = ylabel, xlabel
    ax = prepare_axes(ax)
    fill = to_rgba("C0", 0.2)
    ax.fill(*vertices.T, facecolor=fill, edgecolor="C0", linewidth=1.5, label="Possible")
    ax.plot(*independent, "o", color="C1", label="Independent")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    set_title(ax, f"{len(region.accuracies)} classifiers")
    add_legend(ax)
    return ax


def _draw_bounds(curve: pd.DataFrame, ylabel: str, ax: Axes | None) -> Axes:
    ax, accuracy = prepare_axes(ax), curve["accuracy"]
    ax.fill_between(accuracy, curve["lower"], curve["upper"], color="C0", alpha=0.2, linewidth=0)
    ax.plot(accuracy, curve["upper"], color="C0", label="Upper bound")
    ax.plot(accuracy, curve["lower"], "--", color="C0", label="Lower bound")
    ax.plot(accuracy, curve["independent"], color="C1", label="Independent")
    ax.set(xlabel=CLASSIFIER_ACCURACY_LABEL, ylabel=ylabel)
    set_title(ax, _format_ensemble_size(curve))
    return ax


def _format_ensemble_size(curve: pd.DataFrame) -> str:
    return f"{curve['n_classifiers'].iloc[0]} classifiers"


def vote(result: ResultSource, *, out: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot a result of `tl.vote`, or the one that an AnnData stores under `out`.

    With true labels, each cell type's row shows the annotators' accuracies, the bounds that they
    imply, and the accuracy of the vote. Otherwise, a bar shows the mean agreement on each label.

    Returns
    -------
    matplotlib.axes.Axes
        The plot, with a row for each cell type.

    Examples
    --------
    >>> from anndata import AnnData
    >>> from biocv import tl
    >>> adata = AnnData(obs=pd.DataFrame({"a": ["T", "B"], "b": ["T", "T"]}, index=["x", "y"]))
    >>> ax = vote(tl.vote(adata, ["a", "b"]))
    """
    vote_result = resolve_result(result, out, "annotators", "tl.vote")
    if vote_result.per_type is None:
        return add_footnote(_draw_agreement(vote_result.cells, ax), vote_result)
    return add_footnote(_draw_accuracies(vote_result, ax), vote_result)


def _draw_accuracies(result: Any, ax: Axes | None) -> Axes:
    scores = pd.concat([result.overall, result.per_type])
    ax, y = _prepare_row_axes(scores.index, scores["n"], "True type", ax), np.arange(len(scores))
    accuracies = np.append(result.annotators["accuracy"], result.accuracies["accuracy"])
    ax.barh(
        y, scores["upper"] - scores["lower"], 0.7, scores["lower"], color="0.85", label="Bounds"
    )
    size = min(6, 0.7 * estimate_row_spacing(ax, len(y)))
    ax.plot(
        accuracies, y.repeat(len(result.annotators)), "|", ms=size, color="0.3", label="Annotators"
    )
    ax.plot(
        scores["majority"], y, "o", ms=size, color="C0", label="Majority of right against wrong"
    )
    ax.plot(scores["accuracy"], y, "x", ms=size, color="C3", label="Voted label")
    min_accuracy = min(accuracies.min(), scores["lower"].min(), scores["accuracy"].min())
    ax.set(xlabel="Accuracy", xlim=(min_accuracy - 0.02, 1.02))
    add_legend_above(ax, ncols=2)
    return ax


def _draw_agreement(cells: pd.DataFrame, ax: Axes | None) -> Axes:
    labels = cells.groupby("label", observed=True, dropna=False)["agreement"].agg(["size", "mean"])
    ax = _prepare_row_axes(
        labels.index.astype(object).fillna("no label"), labels["size"], "Voted label", ax
    )
    ax.barh(np.arange(len(labels)), labels["mean"])
    ax.set(xlabel="Mean share of the votes for the leading label", xlim=(0, 1))
    return ax


def _prepare_row_axes(names: pd.Index, sizes: pd.Series, ylabel: str, ax: Axes | None) -> Axes:
    """Return Axes with one labelled row per cell type, from top to bottom."""
    tick_labels = [f"{name} ({size:,})" for name, size in zip(names, sizes, strict=True)]
    ax = prepare_axes(
        ax, 5 + estimate_text_width(tick_labels), 0.3 + estimate_rows_height(len(tick_labels))
    )
    label_rows(ax, tick_labels, ylabel)
    return ax
