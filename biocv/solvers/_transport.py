"""The transportation problem."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from biocv.core import InputError, SolverError
from biocv.solvers._network_flow import (
    as_cost_matrix,
    choose_solver,
    solve_flow_with_networkx,
    solve_flow_with_pulp,
)

Floats = NDArray[np.float64]

MASS_SCALE = 2**50
MAX_SHORTEST_PATHS_SIDE = 300  # up to here, shortest paths are faster than POT's network simplex
POT_OPTIMAL = 1


@dataclass(frozen=True, eq=False)
class Transport:
    """The minimum total cost, and a rows x columns `plan` that attains it."""

    value: float
    plan: Floats
    solver: str


def transport(
    cost: ArrayLike, supply: ArrayLike, demand: ArrayLike, *, solver: str = "auto"
) -> Transport:
    """Minimise `(plan * cost).sum()` over plans >= 0 with the given row and column sums.

    This is the flow network of Narasimhamurthy (2006), figure 5.4.

    Parameters
    ----------
    cost
        Rows x columns.
    supply, demand
        The sums of the rows and of the columns. Both have the same total.
    solver
        `"pulp"`, `"networkx"`, `"pot"`, or `"paths"`: successive shortest paths, the fastest while
        one side is short. `"bulk"` is the faster of the last two, and `"auto"` is PuLP unless
        that is slow.

    Returns
    -------
    Transport
        The minimum cost as `value`, and a `plan` that attains it.

    Examples
    --------
    >>> transport([[0, 2], [1, 0]], [0.75, 0.25], [0.5, 0.5]).value
    0.5
    """
    matrix = as_cost_matrix(cost)
    row_sums, column_sums = np.asarray(supply, dtype=float), np.asarray(demand, dtype=float)
    total = row_sums.sum()
    if row_sums.shape + column_sums.shape != matrix.shape:
        raise InputError(
            f"`supply` and `demand` have shapes {row_sums.shape} and {column_sums.shape}; expected "
            f"one weight per row and per column of `cost`, which has shape {matrix.shape}."
        )
    if not (
        min(row_sums.min(), column_sums.min()) >= 0
        and abs(total - column_sums.sum()) < 1e-9 * total
    ):
        raise InputError(
            "`supply` and `demand` must be non-negative, with the same positive total."
        )
    row_sums, column_sums = row_sums / total, column_sums / column_sums.sum()
    bulk_solver = "paths" if min(matrix.shape) <= MAX_SHORTEST_PATHS_SIDE else "pot"
    solver = choose_solver(solver, bulk_solver, matrix.size, other_solvers=("paths", "pot"))
    plan = _SOLVERS[solver](matrix, row_sums, column_sums) * total
    return Transport(float(np.einsum("ij,ij", plan, matrix)), plan, solver)


def _round_to_integers(fractions: Floats, n_arcs: int) -> NDArray[np.int64]:
    """Scale `fractions` to integers whose sum is a multiple of `n_arcs`.

    The sum is then divisible by the row count and the column count, so equal fractions stay equal.
    """
    total = MASS_SCALE // n_arcs * n_arcs
    amounts = np.rint(fractions * total).astype(np.int64)
    amounts[amounts.argmax()] += total - amounts.sum()
    return amounts


def _solve_with_pulp(cost: Floats, supply: Floats, demand: Floats) -> Floats:
    unit = max(cost.shape)  # amounts near 1 keep the solver's absolute tolerance out of the result
    return solve_flow_with_pulp(cost, supply * unit, demand * unit, demand * unit) / unit


def _solve_with_networkx(cost: Floats, supply: Floats, demand: Floats) -> Floats:
    column_sums = _round_to_integers(demand, cost.size)
    return (
        solve_flow_with_networkx(
            cost, _round_to_integers(supply, cost.size), column_sums, column_sums
        )
        / column_sums.sum()
    )


def _solve_with_paths(cost: Floats, supply: Floats, demand: Floats) -> Floats:
    from biocv.solvers._shortest_paths import solve_by_shortest_paths

    if cost.shape[0] > cost.shape[1]:
        return _solve_with_paths(cost.T, demand, supply).T
    capacity = _round_to_integers(supply, cost.size)
    # Centring the rows preserves the optimal plans, and spreads the columns' cheapest rows.
    centred = np.subtract(cost.T, cost.mean(axis=1), order="C")
    return (
        solve_by_shortest_paths(centred, _round_to_integers(demand, cost.size), capacity).T
        / capacity.sum()
    )


def _solve_with_pot(cost: Floats, supply: Floats, demand: Floats) -> Floats:
    import ot

    # POT's artificial arcs assume that no cost is negative.
    plan, log = ot.emd(
        supply,
        demand,
        cost - cost.min(),
        numItermax=2**31 - 1,
        log=True,
        center_dual=False,
        check_marginals=False,
    )
    if log["result_code"] != POT_OPTIMAL:
        raise SolverError(f"POT found no optimum: {log['warning']}.")
    return plan


_SOLVERS = {
    "pulp": _solve_with_pulp,
    "networkx": _solve_with_networkx,
    "paths": _solve_with_paths,
    "pot": _solve_with_pot,
}


def solve_sparse_transport(
    gains: sparse.coo_array, supply: Floats, demand: Floats, column_costs: Floats
) -> float:
    """Return the minimum cost of shipping all `supply` to columns that take at most `demand`.

    A unit from row i to column j costs `column_costs[j] - gains[i, j]`. Only the positive gains are
    arcs, so the time depends on their number: any other unit passes through a hub.

    Returns
    -------
    float
        The minimum total cost.
    """
    import ot

    (n_rows, n_columns), total = gains.shape, supply.sum()
    rows, columns = np.arange(n_rows), np.arange(n_columns)
    hub_row, slack_row, hub_column = n_rows, n_rows + 1, n_columns
    arcs = [
        (gains.row, gains.col, column_costs[gains.col] - gains.data),
        (np.append(rows, hub_row), hub_column, 0),
        (hub_row, columns, column_costs),
        (slack_row, columns, 0),
    ]
    tails, heads, costs = np.hstack([np.broadcast_arrays(*arc) for arc in arcs])
    offset = 1 - costs.min()  # POT needs positive costs
    _, log = ot.emd(
        np.append(supply, [total, demand.sum() - total]),
        np.append(demand, total),
        sparse.coo_array((costs + offset, (tails.astype(int), heads.astype(int)))),
        numItermax=2**31 - 1,
        log=True,
        center_dual=False,
        check_marginals=False,
    )
    if log["result_code"] != POT_OPTIMAL:
        raise SolverError(f"POT found no optimum: {log['warning']}.")
    return float(log["cost"] - offset * (total + demand.sum()))
