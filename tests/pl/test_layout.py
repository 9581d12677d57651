"""Every plot is legible in one panel of a 2 x 2 figure, as measured by the boxes of its text."""

import io
import pickle
from dataclasses import replace
from itertools import combinations, product
from types import SimpleNamespace
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.text import Text
from matplotlib.transforms import Bbox

import biocv as bcv
from biocv import classifiers, pl
from biocv.pl._text_fitting import sanitize_labels

FIGURE_SIZE = 7.2, 5.4
CELL_TYPES = [
    f"{lineage}-positive, alpha-beta {state} T cell{tissue}"
    for tissue, state, lineage in product(
        ["", " of the lung", " of the small intestine"],
        ["naive", "central memory", "effector memory", "regulatory", "cytotoxic"],
        ["CD4", "CD8"],
    )
]
VALIDATION_PLOTS = [
    *("annotate", "cluster_tree", "embedding", "enrichment", "hierarchy", "index_curves"),
    *("matching", "pc_plane", "permutation", "profiles", "silhouette", "stability", "transport"),
]
FIXED_SIZE_PLOTS = [  # their text does not depend on the number of clusters
    *("boundary", "compare_embeddings", "consensus_over_k", "diversity_curve", "feasible_region"),
    *("improvement_curve", "index_curves", "majority_curve", "pc_profiles", "permutation", "scree"),
]
# The first argument of each other plot, from the fixture `data`.
OTHER_PLOTS = {
    "boundary": lambda d: bcv.tl.boundary(d.adata, "type", *d.names[:2], out=None),
    "compare_embeddings": lambda d: bcv.tl.compare_embeddings(
        d.cells, list(d.cells.obsm), batch="batch", out=None
    ),
    "consensus_cdf": lambda d: dict.fromkeys(d.names, d.consensus),
    "consensus_heatmap": lambda d: d.consensus,
    "consensus_over_k": lambda d: d.subtypes,
    "crosscheck": lambda d: pd.DataFrame(
        {"difference": 1e-12, "tolerance": 1e-9, "agrees": np.resize([True, None], len(d.names))},
        d.names,
    ),
    "dendrogram_heatmap": lambda d: bcv.cluster.hierarchical(d.means),
    "diversity_curve": lambda d: classifiers.diversity_curve(3, at=[0, 0.5, 1]),
    "feasible_region": lambda d: classifiers.feasible_region([0.75] * 3),
    "improvement_curve": lambda d: classifiers.majority_curve(3, at=[0.6, 0.8]),
    "majority_curve": lambda d: classifiers.majority_curve(3, at=[0, 0.5, 1]),
    "pc_profiles": lambda d: d.adata,
    "robustness": lambda d: bcv.tl.robustness(d.cells, "type", n_seeds=1, n_jobs=1, out=None),
    "scree": lambda d: d.adata,
    "varying_k": lambda d: pd.DataFrame(
        {"setting": ["wide", "narrow", *["fixed"] * len(d.names)], "adjusted_rand": 0.8}
    ).assign(k=lambda table: table.index),
    "vote": lambda d: bcv.tl.vote(d.cells, ["type", "coarse"], truth="type", out=None),
}


@pytest.fixture(scope="module")
def subtypes():
    return bcv.tl.subtypes(bcv.datasets.spellman(), clinical="minutes", n_resamples=10)


@pytest.fixture(scope="module")
def data(request, subtypes):
    """Well separated clusters with long names, as genes in `adata` and as `cells`."""
    n_clusters, layout = request.param
    rng, names = np.random.default_rng(0), CELL_TYPES[:n_clusters]
    codes = np.arange(300) % n_clusters
    means = pd.DataFrame(rng.normal(size=(n_clusters, 12)), names).add_prefix("heat shock, min ")
    X = 5 * means.to_numpy()[codes] + rng.normal(size=(300, 12))
    labels = pd.DataFrame({"type": np.take(names, codes), "coarse": np.take(names, codes // 2)})
    labels = labels.assign(batch=rng.choice(["a", "b"], 300)).astype("category").rename(index=str)
    cells = AnnData(X, labels, pd.DataFrame(index=means.columns))
    adata = cells.T.copy()
    cells.obsm = {"X_pca": X, "X_pca_harmony_by_donor_and_chemistry": X[:, 1:]}
    bcv.pp.pca(adata, axis="var")
    options = {"n_replicates": 2, "reference_options": {"n_permutations": 9}, "n_jobs": 1}
    result = bcv.tl.validate(
        adata, axis="var", keys=["type", "coarse"], reference="type", **options
    )
    consensus = bcv.tl.consensus(cells, ["type", "coarse"], out=None)
    return SimpleNamespace(
        names=names,
        layout=layout,
        means=means,
        adata=adata,
        cells=cells,
        result=result,
        consensus=consensus,
        subtypes=subtypes,
    )


def draw_texts(figure):
    """Draw `figure`, and return each text that was rendered, with its box."""
    boxes, draw = {}, Text.draw

    def record_text(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            boxes[text] = Text.get_window_extent(text, renderer)

    with patch.object(Text, "draw", record_text):
        figure.canvas.draw()
    return boxes


def find_text_faults(boxes, bounds):
    """List the texts that overlap another, extend beyond `bounds` or are under 5 points."""
    pairs = combinations(boxes, 2)
    return [
        *(("overlap", a, b) for a, b in pairs if boxes[a].padded(-0.1).overlaps(boxes[b])),
        *(
            ("outside", text)
            for text, box in boxes.items()
            if not (bounds.contains(*box.min) and bounds.contains(*box.max))
        ),
        *(("small", text) for text in boxes if text.get_fontsize() < 5),
    ]


def create_panel(layout):
    """Return the bottom left Axes of a 2 x 2 figure."""
    _, axes = plt.subplots(2, 2, figsize=FIGURE_SIZE, layout=layout)
    for ax in axes.flat[[0, 1, 3]]:
        ax.set(xticks=[], yticks=[])
    return axes[1, 0]


def get_panel_bounds(figure):
    """Return the box between the figure's bottom left corner and the neighbouring Axes."""
    return Bbox([[0, 0], [figure.axes[3].bbox.x0, figure.axes[0].bbox.y0]])


def test_truncated_labels_stay_distinct():
    labels = sanitize_labels(CELL_TYPES, 20)
    assert len(set(labels)) == len(CELL_TYPES) and max(map(len, labels)) <= 20
    assert [label[:3] for label in labels] == [name[:3] for name in CELL_TYPES]


def test_every_public_plot_is_covered():
    assert sorted([*VALIDATION_PLOTS, *OTHER_PLOTS]) == sorted(pl.__all__)


@pytest.mark.parametrize(
    ("data", "name"),
    [
        *(((3, "constrained"), name) for name in pl.__all__),
        *(((30, "none"), name) for name in pl.__all__ if name not in FIXED_SIZE_PLOTS),
    ],
    indirect=["data"],
    ids=str,
    scope="module",
)
def test_plot_is_legible_in_panel(name, data):
    arguments = [OTHER_PLOTS[name](data) if name in OTHER_PLOTS else data.result]
    if name == "dendrogram_heatmap":
        arguments.append(data.means)
    ax = create_panel(data.layout)
    getattr(pl, name)(*arguments, ax=ax)
    boxes = draw_texts(ax.figure)
    assert len(boxes) >= 4 and not find_text_faults(boxes, get_panel_bounds(ax.figure))
    assert min(ax.bbox.size) > 0.3 * ax.figure.dpi
    assert min(ax.figure.axes[1].bbox.size) > 1.8 * ax.figure.dpi


@pytest.mark.parametrize("data", [(20, None)], indirect=True, ids=["20"])
class TestTwentyClusters:
    @pytest.mark.parametrize("layout", ["tight", "constrained"])
    def test_long_labels_leave_space_for_neighbouring_plots(self, data, layout):
        figure, axes = plt.subplots(2, 2, figsize=FIGURE_SIZE, layout=layout)
        for plot, ax in zip((pl.stability, pl.matching, pl.embedding), axes.flat, strict=False):
            plot(data.result, ax=ax).set_title("A", loc="left")
        axes[1, 1].set(xlabel="Other x", ylabel="Other y", xticks=[0, 1], yticks=[0, 1])
        figure.suptitle("Figure 1")
        boxes = draw_texts(figure)
        assert not find_text_faults(boxes, figure.bbox)
        assert min(ax.bbox.width for ax in axes.flat) > 0.5 * figure.dpi
        labels = {label.get_text() for label in axes[0, 0].get_yticklabels() if label in boxes}
        assert len(labels) == 20

    def test_text_is_refitted_after_resizing_and_editing(self, data):
        ax = pl.stability(data.result)
        ax.figure.set_size_inches(4, 2)
        ax.set_title(title := "A long title that the user has added")
        draw_texts(ax.figure)
        assert len(ax.get_yticklabels()) < 20 and "\n" in ax.get_title()
        ax.figure.set_size_inches(7, 6)
        ax.set_xlabel("A label\nin two lines")
        assert not find_text_faults(draw_texts(ax.figure), ax.figure.bbox)
        assert len(ax.get_yticklabels()) == 20 and ax.get_title() == title

    def test_footnote_stays_in_panel(self, data):
        note = (
            "Describes all 300 genes as they were validated. The AnnData now has only 120 of them."
        )
        result = replace(data.result, params=data.result.params | {"describes": note})
        ax = create_panel("constrained")
        boxes = draw_texts(pl.index_curves(result, ax=ax).figure)
        assert any("all 300" in text.get_text() for text in boxes)
        assert not find_text_faults(boxes, get_panel_bounds(ax.figure))

    def test_manually_positioned_axes_keep_their_position(self, data):
        figure = plt.figure(figsize=FIGURE_SIZE)
        ax = figure.add_axes((0.4, 0.2, 0.5, 0.6))
        inset = ax.inset_axes((0.5, 0.5, 0.4, 0.4))
        pl.stability(data.result, ax=ax)
        pl.scree(data.adata, ax=inset)
        figure.canvas.draw()
        assert ax.get_position().bounds == pytest.approx((0.4, 0.2, 0.5, 0.6), abs=0.002)
        assert inset.get_position().bounds == pytest.approx((0.65, 0.5, 0.2, 0.24), abs=0.002)

    def test_twin_axes_follow_their_plot(self, data):
        ax = pl.stability(data.result, ax=create_panel("none"))
        twin = ax.twinx()
        ax.figure.canvas.draw()
        assert twin.bbox.bounds == pytest.approx(ax.bbox.bounds)

    def test_figure_can_be_pickled_and_saved_as_vector_graphics(self, data):
        figure = pickle.loads(pickle.dumps(pl.annotate(data.result).figure))
        figure.savefig(buffer := io.BytesIO(), format="svg", bbox_inches="tight")
        assert b"Share of cluster" in buffer.getvalue()
