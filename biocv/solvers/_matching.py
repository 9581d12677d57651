"""Bipartite matching: linear assignment, minimum-cost cover and sparse maximum-weight matching."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from biocv.core import InputError, check_limit
from biocv.solvers._network_flow import FLOW_SOLVERS, as_cost_matrix, choose_solver

MAX_MATCHING_ROWS = 200_000  # after reduction; the solver's time is quadratic in the row count
STALL_FRACTION = 0.999  # a reduction pass that retains a larger fraction of entries has stalled


@dataclass(frozen=True, eq=False)
class Assignment:
    """The minimum total cost, and the pairs `(rows[i], columns[i])` that attain it, by row."""

    value: float
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    solver: str


def assignment(cost: ArrayLike, *, solver: str = "auto") -> Assignment:
    """Solve the linear assignment problem: match the shorter side one-to-one at minimum cost.

    This is the flow network of Narasimhamurthy (2006), figure 5.3.

    Parameters
    ----------
    cost
        Rows x columns, of any shape and sign.
    solver
        `"pulp"`, `"networkx"`, `"scipy"` (or `"bulk"`), or `"auto"`: PuLP unless that is slow.

    Returns
    -------
    Assignment
        The minimum cost as `value`, and the matched `rows` and `columns`.

    Examples
    --------
    >>> best = assignment([[4, 1, 3], [2, 0, 5]])
    >>> best.value, best.columns.tolist(), best.solver
    (3.0, [1, 0], 'pulp')
    """
    matrix = as_cost_matrix(cost)
    solver = choose_solver(solver, "scipy", matrix.size)
    if solver == "scipy":
        from scipy.optimize import linear_sum_assignment

        rows, columns = linear_sum_assignment(matrix)
    else:
        is_tall = matrix.shape[0] > matrix.shape[1]
        n_short, n_long = sorted(matrix.shape)
        flow = FLOW_SOLVERS[solver](
            matrix.T if is_tall else matrix, np.ones(n_short), np.zeros(n_long), np.ones(n_long)
        )
        rows, columns = np.nonzero((flow.T if is_tall else flow) > 0.5)
    return Assignment(float(matrix[rows, columns].sum()), rows, columns, solver)


@dataclass(frozen=True, eq=False)
class Cover:
    """The minimum total cost, and the column assigned to each row."""

    value: float
    columns: NDArray[np.intp]
    solver: str


def cover(cost: ArrayLike, *, solver: str = "auto") -> Cover:
    """Assign one column to each row, using every column at least once, at minimum total cost.

    This is the flow network of Narasimhamurthy (2006), figure 5.5. `solver` is as in `assignment`.

    Returns
    -------
    Cover
        The minimum cost as `value`, and the column of each row in `columns`.

    Examples
    --------
    >>> best = cover([[0, 5], [0, 1], [0, 3]])
    >>> best.value, best.columns.tolist()
    (1.0, [0, 1, 0])
    """
    matrix = as_cost_matrix(cost)
    n_rows, n_columns = matrix.shape
    if n_columns > n_rows:
        raise InputError(
            f"`cost` has {n_rows} rows; expected at least {n_columns}, its number of columns."
        )
    solver = choose_solver(solver, "scipy", matrix.size)
    if solver == "scipy":
        # Match one row to each column by reduced cost; the other rows take their cheapest column.
        columns = matrix.argmin(axis=1)
        required_pairs = assignment(matrix - matrix.min(axis=1, keepdims=True), solver=solver)
        columns[required_pairs.rows] = required_pairs.columns
    else:
        columns = FLOW_SOLVERS[solver](
            matrix, np.ones(n_rows), np.ones(n_columns), np.full(n_columns, n_rows)
        ).argmax(axis=1)
    return Cover(float(matrix[np.arange(n_rows), columns].sum()), columns, solver)


def heaviest_matching(weights: sparse.coo_array) -> float:
    """Return the weight of a maximum-weight matching of the positive entries of `weights`.

    The matrix is sparse, as is the contingency table of two partitions with many clusters.

    Returns
    -------
    float
        The maximum sum of entries of which no two share a row or a column.

    Examples
    --------
    >>> heaviest_matching(sparse.coo_array([[3, 2], [2, 0]]))
    4.0
    """
    rows, columns, values = weights.row, weights.col, weights.data.astype(np.float64)
    total, n_stalled_passes = 0.0, 0
    while len(values) and n_stalled_passes < 2:
        # The only entry of a column is a guaranteed gain for its row, so it is subtracted from
        # the row's other entries. Passes alternate between rows and columns.
        is_singleton = np.bincount(columns)[columns] == 1
        gain = np.zeros(rows.max() + 1)
        np.maximum.at(gain, rows[is_singleton], values[is_singleton])
        total, values = total + float(gain.sum()), values - gain[rows]
        is_positive = values > 0
        n_stalled_passes = n_stalled_passes + 1 if is_positive.mean() > STALL_FRACTION else 0
        rows, columns, values = columns[is_positive], rows[is_positive], values[is_positive]
    return total + _solve_sparse_matching(rows, columns, values) if len(values) else total


def _solve_sparse_matching(rows: NDArray, columns: NDArray, values: NDArray) -> float:
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    rows, columns = (np.unique(side, return_inverse=True)[1] for side in (rows, columns))
    table = sparse.csr_array((values + 1, (rows, columns)))
    table = table.T if table.shape[0] > table.shape[1] else table
    check_limit("Clusters to match", table.shape[0], MAX_MATCHING_ROWS, "Use van_dongen.")
    # A dummy column per row lets it stay unmatched. 0 means no edge, so weights are offset by 1.
    padded = sparse.hstack([table, sparse.eye_array(table.shape[0])], format="csr")
    pairs = min_weight_full_bipartite_matching(padded, maximize=True)
    return float(padded[pairs].sum()) - table.shape[0]
