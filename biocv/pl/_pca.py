"""The explained variance and the loadings of principal components (thesis Figure 4.1)."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from biocv.core import check_choice, check_count
from biocv.pl._axes import prepare_axes, set_column_ticks
from biocv.pl._colors import AMBER, BLUE, LIGHT_GREY
from biocv.pl._legends import add_legend_above
from biocv.pl._results import require_plot_data

PCA_UNS_KEYS = {"var": "gene_pca", "obs": "pca"}


def scree(
    adata: AnnData, n_comps: int = 30, *, axis: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the explained variance of each component, and its cumulative sum: thesis Figure 4.1a, b.

    It shows the result of `pp.pca` or `scanpy.pp.pca`. `axis=None` takes the PCA of the genes if
    there is one, else that of the cells.

    Returns
    -------
    matplotlib.axes.Axes
        A bar for each component, and the line of their cumulative sum.

    Examples
    --------
    >>> import biocv as bcv
    >>> len(scree(bcv.pp.pca(bcv.datasets.spellman(), 5, axis="var", copy=True)).patches)
    5
    """
    check_count("n_comps", n_comps)
    if axis is None:
        axis = "var" if PCA_UNS_KEYS["var"] in adata.uns else "obs"
    percent = 100 * np.asarray(_get_stored_pca(adata, axis)["variance_ratio"][:n_comps])
    ax, x = prepare_axes(ax, 5, 3.3), np.arange(1, len(percent) + 1)
    ax.bar(x, percent, color=BLUE, label="Each component")
    ax.plot(x, percent.cumsum(), "o-", color=AMBER, ms=3.5, linewidth=1.3, label="Cumulative")
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    ax.set(xlabel="Principal component", ylabel="Variance explained (%)", xlim=(0.3, len(x) + 0.7))
    ax.grid(axis="y", color=LIGHT_GREY, linewidth=0.5)
    ax.set_axisbelow(True)
    add_legend_above(ax)
    return ax


def pc_profiles(adata: AnnData, n_comps: int = 3, *, ax: Axes | None = None) -> Axes:
    """Plot the loadings of the genes' first components across the samples: thesis Figure 4.1c.

    Returns
    -------
    matplotlib.axes.Axes
        A line for each component, with its explained variance in the legend.

    Examples
    --------
    >>> import biocv as bcv
    >>> ax = pc_profiles(bcv.pp.pca(bcv.datasets.spellman(), axis="var", copy=True))
    >>> ax.get_legend().get_texts()[0].get_text()
    'PC 1 (37%)'
    """
    check_count("n_comps", n_comps)
    pca = _get_stored_pca(adata, "var")
    ax = prepare_axes(ax, 5.4, 3.5)
    ax.axhline(0, color=LIGHT_GREY, linewidth=0.8)
    style = "o-" if adata.n_obs <= 40 else "-"
    for i, loadings in enumerate(pca["loadings"].T[:n_comps]):
        label = f"PC {i + 1} ({pca['variance_ratio'][i]:.0%})"
        ax.plot(loadings, style, ms=3.5, linewidth=1.4, label=label)
    set_column_ticks(ax, range(adata.n_obs), adata.obs_names, max_ticks=18, max_length=20)
    ax.set(xlabel="Sample", ylabel="Loading")
    add_legend_above(ax)
    return ax


def _get_stored_pca(adata: AnnData, axis: str) -> dict[str, np.ndarray]:
    check_choice("axis", axis, PCA_UNS_KEYS)
    pca = getattr(adata, "uns", {}).get(PCA_UNS_KEYS[axis], {})
    require_plot_data(
        "variance_ratio" in pca, f"`adata` has no PCA. Run pp.pca(adata, axis={axis!r})."
    )
    return pca
