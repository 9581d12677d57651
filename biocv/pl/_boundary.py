"""Two clusters on their discriminant projection."""

import numpy as np
from matplotlib.axes import Axes

from biocv.pl._axes import prepare_axes, set_title
from biocv.pl._colors import AMBER, BLUE
from biocv.pl._legends import add_legend
from biocv.pl._results import ResultSource, add_footnote, resolve_result
from biocv.pl._text_fitting import sanitize_labels
from biocv.results import format_p_value


def boundary(data: ResultSource, *, out: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot two clusters on their discriminant projection, where a density gap shows as a dip.

    The projection is cross-fitted: each observation is projected on a direction that was fitted
    without it. `data` is a result of `tl.boundary`, or an AnnData that stores one under `out`.

    Returns
    -------
    matplotlib.axes.Axes
        The histogram, with the grade and its p-values as the title.

    Examples
    --------
    >>> import biocv as bcv
    >>> boundary(bcv.tl.boundary(bcv.datasets.spellman(), "phase", "G1", "S")).get_ylabel()
    'Genes'
    """
    result = resolve_result(data, out, "positions", "tl.boundary")
    ax, table = prepare_axes(ax, 5.6, 3.2), result.positions
    sides = [table.loc[table["side"] == name, "position"] for name in (result.a, result.b)]
    pooled_sd = np.sqrt(np.mean([np.var(side) for side in sides])) or 1
    sides = [(side - sides[0].mean()) / pooled_sd for side in sides]
    n_bins = int(np.clip(2 * np.sqrt(len(table)), 10, 50))
    ax.hist(sides, n_bins, stacked=True, color=[BLUE, AMBER], edgecolor="white", lw=0.3)
    add_legend(ax, ax.containers, sanitize_labels((result.a, result.b), 36), handlelength=1.2)
    ax.margins(y=0.3)
    ax.locator_params(axis="y", integer=True)
    sample_note = " (a sample)" if len(table) < sum(result.sizes) else ""
    ax.set_xlabel("Position between the clusters, in standard deviations")
    ax.set_ylabel(result.noun.capitalize() + sample_note)
    title = result.grade.capitalize()
    if result.grade != "untested":
        title += f": gap {format_p_value(result.p_gap)}"
        title += f", difference {format_p_value(result.p_difference)}"
    set_title(ax, title)
    return add_footnote(ax, result)
