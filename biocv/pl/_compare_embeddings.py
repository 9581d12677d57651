"""Embeddings compared by batch mixing and structure preservation."""

import numpy as np
from matplotlib.axes import Axes

from biocv.pl._axes import estimate_text_width, get_font_size, prepare_axes
from biocv.pl._colors import GREY, LIGHT_GREY, get_default_colors
from biocv.pl._layout import get_layout
from biocv.pl._legends import add_legend_right
from biocv.pl._results import ResultSource, add_footnote, resolve_result


def compare_embeddings(
    data: ResultSource, *, out: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot each embedding's batch mixing against its structure preservation. Top right is best.

    Grey lines are contours of the score. `data` is a result of `tl.compare_embeddings`, or an
    AnnData that stores one under `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The scatter plot, with a star for the best embedding.

    Examples
    --------
    >>> import biocv as bcv
    >>> adata = bcv.datasets.spellman().T.copy()
    >>> adata.obsm["X_pca"] = adata.X
    >>> compare_embeddings(bcv.tl.compare_embeddings(adata, ["X_pca"], batch="phase")).get_ylabel()
    'Structure kept'
    """
    result = resolve_result(data, out, "embeddings", "tl.compare_embeddings")
    table, mixing = result.table, np.linspace(0, 1, 50)
    ax = prepare_axes(ax, 5.2 + estimate_text_width(table.index), 3.8)
    for score in (0.1, 0.3, 0.5, 0.7, 0.9):
        structure = np.sqrt(2 * score / (1 + mixing))
        ax.plot(
            mixing, np.where(structure <= 1, structure, np.nan), color=LIGHT_GREY, lw=1, zorder=0
        )
        ax.text(
            1.01, structure[-1], f"{score:g}", size=get_font_size(ax, 7), color=GREY, va="center"
        )
    colors, markers = get_default_colors(table.index), []
    for name, row in table.iterrows():
        marker, size = ("*", 15) if name == result.best else ("o", 7)
        size = round(size * get_layout(ax).font_scale)
        markers += ax.plot(row["mixing"], row["structure"], marker, ms=size, color=colors[name])
    names = [f"{name} ({score:.2f})" for name, score in table["score"].items()]
    add_legend_right(ax, markers, names, "Embedding (score)", max_width=0.42)
    ax.set(xlabel="Batch mixing", ylabel="Structure kept", xlim=(-0.04, 1.14), ylim=(-0.04, 1.06))
    return add_footnote(ax, result)
