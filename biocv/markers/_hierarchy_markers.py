"""Differential expression between the sibling nodes of a cluster hierarchy.

Each leaf is sampled and read once. The moments of an inner node are pooled from its children, so
the cost is proportional to the number of leaves and does not grow with the depth of the tree.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import (
    ExpressionMatrix,
    encode_labels,
    list_cluster_members,
    sample_rows,
    select_evenly_spaced,
)

N_MARKERS_PER_NODE = 5
MIN_CELLS_PER_LEAF, MAX_CELLS_PER_LEAF = 25, 100
MAX_READ_VALUES = 8_000_000  # stored values over all leaves; reading them takes about 0.3 s
DETECTION_OFFSET = 0.05  # the weight of a gene that both nodes detect equally often


class GeneMoments(NamedTuple):
    """The size of a node, and each gene's mean, mean square and fraction of nonzeros in it."""

    size: int
    mean: NDArray
    mean_square: NDArray
    detection_rate: NDArray


def find_sibling_markers(
    expression: ExpressionMatrix | None,
    rows: NDArray[np.intp],
    hierarchy: pd.DataFrame,
    leaf_labels: pd.Series,
    seed: int,
) -> tuple[pd.Series, list[str]]:
    """Return each node's top genes against its sibling, joined by commas, and notes on sampling.

    A gene's score is its effect size, weighted by its difference in detection rate. That ranks a
    gene that is specific to the node above one that every cell expresses at a different level.
    `leaf_labels` has the leaf of each cell at `rows`. `hierarchy` lists parents before children.
    """
    markers = pd.Series(None, hierarchy.index, dtype="str")
    if expression is None or len(hierarchy) < 2:
        return markers, []
    codes, leaves = encode_labels(leaf_labels)
    members = dict(zip(leaves, list_cluster_members(codes, len(leaves)), strict=True))
    n_cells = _get_cells_per_leaf(expression, rows, len(leaves))
    children = hierarchy.groupby("parent").groups
    moments: dict[str, GeneMoments] = {}
    for node in hierarchy.index[::-1]:
        if node not in children:
            moments[node] = _estimate_moments(expression, rows[members[node]], n_cells, seed)
            continue
        first, second = (moments.pop(child) for child in children[node])
        effect_sizes = _compute_effect_sizes(first, second)
        detection_differences = first.detection_rate - second.detection_rate
        for child, sign in zip(children[node], (1, -1), strict=True):
            weights = np.maximum(sign * detection_differences, 0) + DETECTION_OFFSET
            scores = sign * effect_sizes * weights
            markers[child] = ", ".join(expression.genes[_select_top_genes(scores)]) or None
        moments[node] = _pool_moments(first, second)
    if max(map(len, members.values())) <= n_cells:
        return markers, []
    return markers, [
        f"The markers of the hierarchy are ranked on up to {n_cells} cells of each leaf, which "
        f"gives a difference to within about {(2 / n_cells) ** 0.5:.2f} standard deviations."
    ]


def _get_cells_per_leaf(expression: ExpressionMatrix, rows: NDArray[np.intp], n_leaves: int) -> int:
    """Return the sample size at which all leaves hold about `MAX_READ_VALUES` stored values."""
    pilot_sample = expression.read_rows(rows[select_evenly_spaced(len(rows), MIN_CELLS_PER_LEAF)])
    n_cells = MAX_READ_VALUES * pilot_sample.shape[0] // max(pilot_sample.size * n_leaves, 1)
    return int(np.clip(n_cells, MIN_CELLS_PER_LEAF, MAX_CELLS_PER_LEAF))


def _estimate_moments(
    expression: ExpressionMatrix, rows: NDArray[np.intp], n_cells: int, seed: int
) -> GeneMoments:
    X = expression.read_log_rows(rows[sample_rows(len(rows), n_cells, seed)])
    weights = np.full(X.shape[0], 1 / X.shape[0], dtype=np.float32)
    if isinstance(X, sparse.csr_array):
        squares, is_detected = (
            sparse.csr_array((values, X.indices, X.indptr), X.shape)
            for values in (X.data**2, (X.data != 0).astype(np.float32))
        )
    else:
        squares, is_detected = X**2, X != 0
    return GeneMoments(len(rows), weights @ X, weights @ squares, weights @ is_detected)


def _pool_moments(first: GeneMoments, second: GeneMoments) -> GeneMoments:
    size = first.size + second.size
    pairs = zip(first[1:], second[1:], strict=True)
    return GeneMoments(size, *((first.size * a + second.size * b) / size for a, b in pairs))


def _compute_effect_sizes(first: GeneMoments, second: GeneMoments) -> NDArray:
    """Return each gene's difference of means over its pooled standard deviation plus an offset.

    The offset, the median standard deviation, keeps nearly constant genes from ranking first, as in
    SAM (Tusher et al. 2001).
    """
    variance = sum(node.mean_square - node.mean**2 for node in (first, second)) / 2
    sd = np.sqrt(np.maximum(variance, 0))
    offset = np.median(sd[sd > 0]) if sd.any() else 1
    return (first.mean - second.mean) / (sd + offset)


def _select_top_genes(scores: NDArray) -> NDArray[np.intp]:
    """Return the indices of the `N_MARKERS_PER_NODE` highest positive `scores`, highest first."""
    top = np.argpartition(-scores, min(N_MARKERS_PER_NODE, len(scores) - 1))[:N_MARKERS_PER_NODE]
    top = top[np.lexsort((top, -scores[top]))]
    return top[scores[top] > 0]
