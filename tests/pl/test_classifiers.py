import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import biocv as bcv
from biocv import pl


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    plt.close(figure)


def get_line_data(ax):
    return {line.get_label(): np.ravel(line.get_xydata()).tolist() for line in ax.lines}


def test_majority_curve_draws_bounds(ax):
    assert pl.majority_curve(bcv.classifiers.majority_curve(3, at=[0.7]), ax=ax) is ax
    assert get_line_data(ax)["Lower bound"] == pytest.approx([0.7, 0.55])
    assert get_line_data(ax)["Upper bound"] == pytest.approx([0.7, 1])


def test_improvement_curve_omits_degenerate_accuracy(ax):
    pl.improvement_curve(bcv.classifiers.majority_curve(3, at=[0.7, 1]), ax=ax)
    assert get_line_data(ax)["3 classifiers"] == pytest.approx([0.7, 2 / 3])


def test_diversity_curve_draws_upper_bound(ax):
    pl.diversity_curve(bcv.classifiers.diversity_curve(3, at=[0.9]), ax=ax)
    assert get_line_data(ax)["Upper bound"] == pytest.approx([0.9, 0.3])
    assert ax.get_ylabel() == "Cunningham's E"


def test_feasible_region_swaps_axes(ax):
    pl.feasible_region(bcv.classifiers.feasible_region([0.9] * 3), swap_axes=True, ax=ax)
    assert get_line_data(ax)["Independent"] == pytest.approx([0.972, 0.27])
    assert ax.get_ylabel() == "Cunningham's E"


@pytest.mark.parametrize(
    ("truth", "rows"),
    [("truth", ["all (3)", "$^$ (2)", "T (1)"]), (None, ["$^$ (1)", "T (1)", "no label (1)"])],
)
def test_vote_keeps_labels_as_text(ax, truth, rows):
    labels = {"a": ["$^$", "$^$", "T"], "b": ["$^$", "T", "T"], "truth": ["$^$", "$^$", "T"]}
    adata = AnnData(obs=pd.DataFrame(labels, index=list("xyz")))
    pl.vote(bcv.tl.vote(adata, ["a", "b"], truth=truth), ax=ax)
    assert [tick.get_text().replace(r"\$", "$") for tick in ax.get_yticklabels()] == rows
    ax.figure.canvas.draw()  # as mathtext, "$^$" would raise
