"""The minimum-cost flow network common to the three problems of thesis 5.3; solver selection."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from biocv.core import InputError, SolverError, check_choice, check_limit
from biocv.solvers._linear_program import linear_program

MAX_AUTO_PULP_ARCS = 20_000  # PuLP solves this many in about a second
MAX_ARCS = 1_000_000
# The network simplex is reliable on integers only. Python integers do not overflow.
COST_SCALE = 2**52


def as_cost_matrix(cost: ArrayLike) -> NDArray[np.float64]:
    """Convert `cost` to a non-empty, finite float64 matrix."""
    matrix = np.ascontiguousarray(cost, dtype=np.float64)
    if matrix.ndim != 2 or matrix.size == 0 or not np.isfinite(matrix).all():
        raise InputError(
            f"`cost` must be a non-empty matrix of finite numbers; its shape is {matrix.shape}."
        )
    return matrix


def choose_solver(
    solver: str, bulk_solver: str, n_arcs: int, other_solvers: tuple[str, ...] = ("scipy",)
) -> str:
    """Resolve `"bulk"` to `bulk_solver`, and `"auto"` to PuLP up to `MAX_AUTO_PULP_ARCS`."""
    check_choice("solver", solver, ("auto", "bulk", *FLOW_SOLVERS, *other_solvers))
    if solver in FLOW_SOLVERS:
        check_limit(f"Variables for {solver}", n_arcs, MAX_ARCS, f"Use solver={bulk_solver!r}.")
    if solver == "auto" and n_arcs <= MAX_AUTO_PULP_ARCS:
        return "pulp"
    return bulk_solver if solver in ("auto", "bulk") else solver


def solve_flow_with_pulp(
    cost: NDArray[np.float64], supply: NDArray, min_inflow: NDArray, max_inflow: NDArray
) -> NDArray[np.float64]:
    """Return the minimum-cost flow of the rows' `supply`, with bounds on each column's inflow."""
    n, m = cost.shape
    arcs = np.arange(n * m)
    endpoints = np.concatenate([arcs // m, n + arcs % m])
    incidence = sparse.csr_array((np.ones(2 * n * m), (endpoints, np.tile(arcs, 2))))
    scale = np.abs(cost).max() or 1  # the solver's tolerances are absolute
    optimum = linear_program(
        cost.ravel() / scale,
        incidence,
        np.append(supply, min_inflow),
        np.append(supply, max_inflow),
    )
    return optimum.x.reshape(n, m).clip(min=0)


def solve_flow_with_networkx(
    cost: NDArray[np.float64], supply: NDArray, min_inflow: NDArray, max_inflow: NDArray
) -> NDArray[np.float64]:
    """Solve the same problem for integer amounts, as source -> rows -> columns -> sink."""
    import networkx as nx

    n, m = cost.shape
    integer_costs = np.rint(cost / (np.abs(cost).max() or 1) * COST_SCALE).astype(np.int64).tolist()
    network = nx.DiGraph()
    network.add_node("source", demand=-int(supply.sum()))
    network.add_node("sink", demand=int(supply.sum() - min_inflow.sum()))
    for i in range(n):
        network.add_edge("source", i, capacity=int(supply[i]))
        network.add_weighted_edges_from((i, n + j, integer_costs[i][j]) for j in range(m))
    for j in range(m):
        # networkx has no lower bounds on arcs, so `min_inflow` becomes the node's demand.
        network.add_node(n + j, demand=int(min_inflow[j]))
        network.add_edge(n + j, "sink", capacity=int(max_inflow[j] - min_inflow[j]))
    try:
        _, flow = nx.network_simplex(network)
    except nx.NetworkXException as error:
        raise SolverError(f"networkx found no optimum: {error}.") from error
    return np.array([[flow[i][n + j] for j in range(m)] for i in range(n)], dtype=np.float64)


FLOW_SOLVERS = {"pulp": solve_flow_with_pulp, "networkx": solve_flow_with_networkx}
