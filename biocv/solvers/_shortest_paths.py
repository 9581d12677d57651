"""The transportation problem by successive shortest paths, for a matrix with one short side.

Columns are added one at a time, and their mass is routed to rows with residual capacity. The search
runs on the k rows alone: the arc from row i to row l transfers the column, among those currently
assigned to i, for which the transfer is cheapest. A search therefore takes k^2 steps for any number
of columns, whereas the network simplex traverses a tree over all of them.

For 50 clusters and 5,000 terms, a test with 999 permutations takes seconds, and minutes with POT.
"""

import numpy as np
from numpy.typing import NDArray

from biocv.core import compile_kernel

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


@compile_kernel
def solve_by_shortest_paths(cost: Floats, mass: Ints, capacity: Ints) -> Ints:
    """Return the optimal flow. `cost` and the flow are columns x rows; amounts are integers."""
    m, k = cost.shape
    capacity = capacity.copy()
    flow = np.zeros((m, k), dtype=np.int64)
    assigned, n_assigned = np.empty((k, m), dtype=np.int64), np.zeros(k, dtype=np.int64)
    arc_cost, arc_column = np.full((k, k), np.inf), np.full((k, k), -1)
    potential, distance = np.zeros(k), np.empty(k)
    previous, visited = np.empty(k, dtype=np.int64), np.empty(k, dtype=np.bool_)
    for j in range(m):
        remaining = mass[j]
        while remaining > 0:
            end_row = _find_augmenting_path(
                cost[j], arc_cost, potential, capacity, distance, previous, visited
            )
            amount, row = min(remaining, capacity[end_row]), end_row
            while previous[row] >= 0:
                amount = min(amount, flow[arc_column[previous[row], row], previous[row]])
                row = previous[row]
            remaining -= amount
            capacity[end_row] -= amount
            row = end_row
            while row >= 0:
                source_row = previous[row]
                column = arc_column[source_row, row] if source_row >= 0 else j
                if flow[column, row] == 0:
                    assigned[row, n_assigned[row]] = column
                    n_assigned[row] += 1
                    _add_column_arcs(cost[column], column, row, arc_cost[row], arc_column[row])
                flow[column, row] += amount
                if source_row >= 0:
                    flow[column, source_row] -= amount
                    if flow[column, source_row] == 0:
                        row_columns = assigned[source_row, : n_assigned[source_row]]
                        _remove_column_arcs(
                            cost,
                            column,
                            source_row,
                            row_columns,
                            arc_cost[source_row],
                            arc_column[source_row],
                        )
                        n_assigned[source_row] -= 1
                row = source_row
    return flow


@compile_kernel
def _find_augmenting_path(
    entry_cost: Floats,
    arc_cost: Floats,
    potential: Floats,
    capacity: Ints,
    distance: Floats,
    previous: Ints,
    visited: NDArray[np.bool_],
) -> int:
    """Return the nearest row with capacity (Dijkstra), and raise the visited rows' potentials."""
    k = len(entry_cost)
    for i in range(k):
        distance[i], previous[i], visited[i] = entry_cost[i] + potential[i], -1, False
    while True:
        row, min_distance = -1, np.inf
        for i in range(k):
            # Ties are common with integer costs; a row with residual capacity ends the search.
            if (
                distance[i] <= min_distance
                and not visited[i]
                and (distance[i] < min_distance or capacity[i] > capacity[row])
            ):
                row, min_distance = i, distance[i]
        if capacity[row] > 0:
            break
        visited[row] = True
        base = min_distance - potential[row]
        for i in range(k):
            new_distance = base + arc_cost[row, i] + potential[i]
            if new_distance < distance[i] and not visited[i]:
                distance[i], previous[i] = new_distance, row
    for i in range(k):
        if visited[i]:
            potential[i] += min_distance - distance[i]
    return row


@compile_kernel
def _add_column_arcs(
    costs: Floats, column: int, row: int, arc_cost: Floats, arc_column: Ints
) -> None:
    """Update the arcs out of `row` after `column` has been assigned to it."""
    for i in range(len(costs)):
        if costs[i] - costs[row] < arc_cost[i]:
            arc_cost[i], arc_column[i] = costs[i] - costs[row], column


@compile_kernel
def _remove_column_arcs(
    cost: Floats, column: int, row: int, row_columns: Ints, arc_cost: Floats, arc_column: Ints
) -> None:
    """Remove `column` from `row_columns`, and recompute the arcs that transferred it."""
    for index in range(len(row_columns)):
        if row_columns[index] == column:
            row_columns[index] = row_columns[-1]
            break
    for i in range(len(arc_cost)):
        if arc_column[i] == column:
            lower_bound, arc_cost[i], arc_column[i] = arc_cost[i], np.inf, -1
            for other in row_columns[:-1]:
                if cost[other, i] - cost[other, row] < arc_cost[i]:
                    arc_cost[i], arc_column[i] = cost[other, i] - cost[other, row], other
                    if arc_cost[i] == lower_bound:
                        break
