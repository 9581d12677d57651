import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import biocv as bcv
from biocv.core import InputError
from biocv.pl import consensus_cdf, consensus_heatmap, varying_k


@pytest.fixture(scope="module")
def result():
    labels = np.repeat([0, 1, 2], [900, 600, 2])
    partitions = pd.DataFrame({"a": labels, "b": labels, "c": np.minimum(labels, 1)}).rename(
        index=str
    )
    return bcv.tl.consensus(AnnData(obs=partitions), ["a", "b", "c"])


def test_consensus_heatmap_shows_every_cluster(result):
    ax = consensus_heatmap(result)
    image = ax.images[0].get_array()
    assert [image[0, 1], image[0, -1], image[-2, -1]] == pytest.approx([1, 0, 1 / 3])
    assert len(ax.patches) == 3
    assert "of 1,502 cells" in ax.get_xlabel()


def test_consensus_cdf_draws_line_per_result(result):
    other = bcv.ensemble.consensus_cdf([[1, 1], [1, 2], [2, 2]])
    ax = consensus_cdf({"a": result, "b": other})
    assert [line.get_label() for line in ax.lines] == ["a: PAC 0.00", "b: PAC 0.67"]
    np.testing.assert_allclose(ax.lines[1].get_ydata(), [0, 1 / 3, 1, 1])


def test_varying_k_averages_repeats():
    settings = ["wide", "fixed", "fixed", "fixed", "narrow"]
    table = pd.DataFrame({"setting": settings, "k": [0, 4, 3, 3, 0], "jaccard": [7, 9, 2, 4, 8]})
    ax = varying_k(table, measure="jaccard")
    assert [bar.get_height() for bar in ax.patches] == [3, 9, 7, 8]
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["3", "4", "wide", "narrow"]
    with pytest.raises(InputError, match="adjusted_rand"):
        varying_k(table)
