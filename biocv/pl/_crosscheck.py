"""The differences between biocv's values and R's."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from biocv.pl._axes import (
    estimate_row_spacing,
    estimate_rows_height,
    get_font_size,
    label_rows,
    prepare_axes,
)
from biocv.pl._colors import BLUE, GREY, LIGHT_GREY, RED
from biocv.pl._layout import get_layout
from biocv.pl._legends import add_legend_above
from biocv.pl._results import ResultSource, resolve_result

MIN_LOG_RATIO, MAX_LOG_RATIO = -10, 3  # the range of log10(difference / tolerance)
EQUAL_POSITION = -12  # the x coordinate of a difference of 0


def crosscheck(
    data: ResultSource | pd.DataFrame, *, out: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot how far each of biocv's values is from R's, as a multiple of its tolerance.

    `data` is the table of `tl.crosscheck`, a result of `tl.validate` with `check_r=True`, or an
    AnnData that stores one under `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The plot, with a row for each quantity. A dot in the red zone disagrees with R.

    Examples
    --------
    >>> checked = {"difference": [1e-15], "tolerance": [1e-9], "agrees": [True]}
    >>> crosscheck(pd.DataFrame(checked, index=["silhouette"])).get_ylabel()
    'Quantity'
    """
    source_tools = "tl.crosscheck, or tl.validate with check_r=True"
    if isinstance(data, pd.DataFrame):
        table = data
    else:
        table = resolve_result(data, out, "crosscheck", source_tools).crosscheck
    agrees, y = table["agrees"].astype("boolean"), np.arange(len(table))
    is_agreeing, is_disagreeing = (
        mask.fillna(False).to_numpy(dtype=bool) for mask in (agrees, ~agrees)
    )
    ratio = (table["difference"] / table["tolerance"]).clip(
        10.0**MIN_LOG_RATIO, 10.0**MAX_LOG_RATIO
    )
    x = np.where(table["difference"] == 0, EQUAL_POSITION, np.log10(ratio).fillna(MAX_LOG_RATIO))

    ax = prepare_axes(ax, 5.8, estimate_rows_height(0.85 * len(table)))
    size = min(5, 0.8 * estimate_row_spacing(ax, len(table)))
    ax.hlines(y, EQUAL_POSITION, MAX_LOG_RATIO, color=LIGHT_GREY, linewidth=0.5, zorder=0)
    ax.axvspan(0, MAX_LOG_RATIO + 0.5, color=RED, alpha=0.07, linewidth=0)
    ax.plot(x[is_agreeing], y[is_agreeing], "o", ms=size, color=BLUE, label="Agrees")
    if is_disagreeing.any():
        ax.plot(
            x[is_disagreeing], y[is_disagreeing], "X", ms=1.6 * size, color=RED, label="Disagrees"
        )
    for row in y[~is_agreeing & ~is_disagreeing]:
        text = ax.text(
            EQUAL_POSITION,
            row,
            "not checked",
            size=get_font_size(ax, 7.5),
            color=GREY,
            va="center",
            style="italic",
        )
        get_layout(ax).optional_texts.append(text)
    label_rows(ax, table.index, "Quantity")
    ticks = {
        EQUAL_POSITION: "equal",
        -9: "10⁻⁹",
        -6: "10⁻⁶",
        -3: "10⁻³",
        0: "1",
        MAX_LOG_RATIO: "≥ 10³",
    }
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.set(xlabel="Difference from R / tolerance", xlim=(EQUAL_POSITION - 0.5, MAX_LOG_RATIO + 0.5))
    ax.spines["left"].set_visible(False)
    add_legend_above(ax)
    return ax
