"""Nearest-neighbour and graph indices: connectivity, neighbour purity and modularity.

Edge weights are summed in a numba kernel: numpy would copy the edges for each candidate, which
takes seconds on an atlas-scale graph.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import (
    Clusterings,
    Codes,
    IndexValue,
    InputError,
    Matrix,
    MatrixOrSpace,
    check_count,
    compile_kernel,
    divide_or_nan,
    find_nearest_neighbors,
)
from biocv.metrics._index_inputs import IndexInputs, prepare_index_inputs


def connectivity(
    X: MatrixOrSpace,
    labels: Clusterings,
    *,
    n_neighbors: int = 10,
    metric: str = "euclidean",
    n_jobs: int | None = None,
) -> IndexValue:
    """Sum 1/j over all observations whose j-th nearest neighbour is in another cluster.

    It is the index of Handl et al. (2005), and equals `clValid::connectivity`.

    Returns
    -------
    float or numpy.ndarray
        Non-negative; lower is better. For several partitions, an array with one value per
        partition.

    Examples
    --------
    >>> connectivity([0, 1, 2, 10, 12, 30], [1, 1, 1, 2, 2, 3], n_neighbors=2)
    2.5
    """
    check_count("n_neighbors", n_neighbors)
    inputs = prepare_index_inputs(X, labels, metric)
    neighbor_cache: dict[bytes, NDArray] = {}  # keyed by the labelled rows
    values = []
    for codes in inputs.codes:
        rows = np.flatnonzero(codes >= 0)
        key = rows.tobytes()
        if key not in neighbor_cache:
            neighbor_cache[key] = find_nearest_neighbors(
                inputs.space.take(rows), n_neighbors, n_jobs
            )[0]
        is_other_cluster = codes[rows][neighbor_cache[key]] != codes[rows, None]
        values.append(
            is_other_cluster.sum(axis=0) @ (1 / np.arange(1, is_other_cluster.shape[1] + 1))
        )
    return inputs.format_values(values)


def neighbor_purity(graph: Matrix, labels: Clusterings) -> NDArray:
    """Compute the fraction of each observation's edge weight that is within its cluster.

    `graph` is a weighted adjacency matrix, such as `adata.obsp["connectivities"]`. An observation
    with no label or no labelled neighbour gets NaN.

    Returns
    -------
    numpy.ndarray
        A fraction from 0 to 1 for each observation. For several partitions, observations x
        partitions.

    Examples
    --------
    >>> neighbor_purity([[0, 3, 1], [3, 0, 0], [1, 0, 0]], ["a", "a", "b"]).tolist()
    [0.75, 1.0, 0.0]
    """
    inputs = _prepare_graph_inputs(graph, labels)
    purities = [
        compute_neighbor_purity(*sum_edge_weights(inputs.space.X, codes)) for codes in inputs.codes
    ]
    return np.column_stack(purities) if inputs.is_multiple else purities[0]


def modularity(graph: Matrix, labels: Clusterings) -> IndexValue:
    """Compute the within-cluster fraction of edge weight minus its expectation (Newman 2006).

    Returns
    -------
    float or numpy.ndarray
        From -0.5 to 1; higher is better. For several partitions, an array with one value per
        partition.

    Examples
    --------
    >>> modularity(np.kron(np.eye(2), [[0, 1], [1, 0]]), [0, 0, 1, 1])
    0.5
    """
    inputs = _prepare_graph_inputs(graph, labels)
    return inputs.map_partitions(
        lambda codes: compute_modularity(codes, *sum_edge_weights(inputs.space.X, codes))
    )


def _prepare_graph_inputs(graph: Matrix, labels: Clusterings) -> IndexInputs:
    inputs = prepare_index_inputs(sparse.csr_array(graph), labels)
    matrix = inputs.space.X
    if matrix.shape[0] != matrix.shape[1] or not matrix.data.min(initial=0) >= 0:
        raise InputError(
            "`graph` must be a square matrix of non-negative edge weights; its shape is "
            f"{matrix.shape}."
        )
    return inputs


def sum_edge_weights(graph: sparse.csr_array, codes: Codes) -> tuple[NDArray, NDArray]:
    """Return each observation's edge weight to its own cluster, and to all clusters."""
    return _sum_csr_edge_weights(graph.indptr, graph.indices, graph.data, codes)


def compute_neighbor_purity(within_weight: NDArray, total_weight: NDArray) -> NDArray:
    """Compute the neighbour purity from the output of `sum_edge_weights`."""
    return divide_or_nan(within_weight, total_weight)


def compute_modularity(codes: Codes, within_weight: NDArray, total_weight: NDArray) -> float:
    """Compute the modularity from the output of `sum_edge_weights`."""
    graph_weight = total_weight.sum() or np.nan
    expected = ((np.bincount(codes + 1, total_weight) / graph_weight) ** 2).sum()
    return float(within_weight.sum() / graph_weight - expected)


@compile_kernel
def _sum_csr_edge_weights(
    indptr: NDArray, indices: NDArray, weights: NDArray, codes: Codes
) -> tuple[NDArray, NDArray]:
    within_weight, total_weight = np.zeros(len(codes)), np.zeros(len(codes))
    for i in range(len(codes)):
        if codes[i] < 0:
            continue
        for p in range(indptr[i], indptr[i + 1]):
            neighbor_code = codes[indices[p]]
            if neighbor_code >= 0 and indices[p] != i:
                total_weight[i] += weights[p]
                within_weight[i] += weights[p] if neighbor_code == codes[i] else 0.0
    return within_weight, total_weight
