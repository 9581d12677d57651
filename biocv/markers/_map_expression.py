"""Quantised expression of the marker genes at the points of the report's map."""

from itertools import batched, zip_longest

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import Codes, ExpressionMatrix, sample_with_cluster_minimum, select_evenly_spaced

N_EXPRESSION_LEVELS = 8
MAX_POINTS, MIN_POINTS_PER_CLUSTER, N_PILOT_POINTS = 5000, 20, 25
MAX_READ_VALUES = 8_000_000  # stored values, of all genes
MAX_KEPT_VALUES = 1_500_000  # points x genes, of one byte each
UPPER_QUANTILE = 0.98  # of the values above the minimum; higher ones share the top level


def list_marker_genes(top_markers: pd.DataFrame | None, node_markers: pd.Series) -> list[str]:
    """List the markers of clusters and nodes: the best gene of each, then the second, and so on."""
    rankings = list(node_markers.dropna().map(lambda genes: genes.split(", ")))
    if top_markers is not None:
        rankings = [*top_markers.groupby("cluster", sort=False)["gene"].agg(list), *rankings]
    return list(dict.fromkeys(gene for rank in zip_longest(*rankings) for gene in rank if gene))


def quantise_map_expression(
    expression: ExpressionMatrix, rows: NDArray[np.intp], codes: Codes, genes: list[str], seed: int
) -> tuple[NDArray[np.intp], pd.DataFrame, NDArray[np.uint8]]:
    """Read as many of `genes` as `MAX_KEPT_VALUES` allows, in a sample of the cells at `rows`.

    Returns the sample as indices into `rows`; each `gene` with its `low` and `high` value; and
    genes x sample levels. Level 0 is `low`, and the others divide the range up to `high` equally.
    """
    pilot_sample = expression.read_rows(rows[select_evenly_spaced(len(rows), N_PILOT_POINTS)])
    n_points = MAX_READ_VALUES * pilot_sample.shape[0] // max(pilot_sample.size, 1)
    points = sample_with_cluster_minimum(
        codes, min(n_points, MAX_POINTS), MIN_POINTS_PER_CLUSTER, seed
    )
    columns = np.flatnonzero(expression.genes.isin(genes[: MAX_KEPT_VALUES // len(points)]))
    blocks = (
        expression.read_log_rows(np.array(block_rows))[:, columns]
        for block_rows in batched(rows[points], expression.rows_per_block, strict=False)
    )
    values = np.vstack([b.toarray() if isinstance(b, sparse.csr_array) else b for b in blocks]).T

    # Of several columns with one symbol, the most variable is taken to be the marker.
    order = np.argsort(-values.var(axis=1), kind="stable")
    order = np.sort(order[~expression.genes[columns[order]].duplicated()])
    values = values[order]
    low = values.min(axis=1, keepdims=True)
    n_skipped = ((1 - UPPER_QUANTILE) * (values > low).sum(axis=1, keepdims=True)).astype(int)
    high = np.take_along_axis(np.sort(values, axis=1), len(points) - 1 - n_skipped, axis=1)
    top_level = N_EXPRESSION_LEVELS - 1
    levels = np.ceil(top_level * (values - low) / np.where(high > low, high - low, 1))
    table = pd.DataFrame(
        {"gene": expression.genes[columns[order]], "low": low.ravel(), "high": high.ravel()}
    )
    return points, table, levels.clip(0, top_level).astype(np.uint8, order="C")
