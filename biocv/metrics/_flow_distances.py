"""Network-flow distances between groupings: Mallows (thesis 5.1) and matching (thesis 5.3)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from biocv import solvers
from biocv.core import (
    Clustering,
    Grouping,
    InputError,
    as_grouping,
    check_choice,
    check_limit,
    format_name_list,
)
from biocv.metrics._group_overlaps import (
    FloatArray,
    GroupOverlaps,
    align_groupings,
    compute_overlaps,
)

type SideWeights = str | ArrayLike | Mapping[Any, float] | pd.Series
type GroupWeights = str | tuple[SideWeights, SideWeights]
type ResolvedWeights = tuple[str | FloatArray, str | FloatArray]
MAX_COST_MATRIX_SIZE = 200_000_000

MASS_UNITS = 2.0**50


@dataclass(frozen=True, eq=False)
class Mallows:
    """A Mallows distance with its optimal transport plan.

    Attributes
    ----------
    distance
        The minimum transport cost, in units of observations.
    per_object
        The distance divided by the number of observations, as in thesis 5.4.1.
    n_objects
        The number of observations present in both groupings.
    solver
        The name of the solver used.
    plan
        Groups of `a` x groups of `b`: the weight transported between them. It sums to 1, and is one
        of possibly several optimal plans.
    cost
        The L1 distance of each pair of groups.
    """

    distance: float
    per_object: float
    n_objects: int
    solver: str
    plan: pd.DataFrame = field(repr=False)
    cost: pd.DataFrame = field(repr=False)


def mallows(
    a: Clustering, b: Clustering, *, weights: GroupWeights = "uniform", solver: str = "auto"
) -> Mallows:
    """Return the Mallows distance, the optimal transport cost between the groups of `a` and `b`.

    Minimises sum(w[j, k] * C[j, k]) over w >= 0 with each side's weights as its row and column
    sums, where C is the L1 distance between membership columns (Narasimhamurthy 2006, eq. 5.1,
    after Zhou, Li and Zha 2005). The raw value mostly reflects group sizes: assess it with
    `permutation_test`.

    Parameters
    ----------
    a, b
        Hard, overlapping or soft groupings.
    weights
        `"uniform"`, `"size"`, or a pair with one entry for each side: one of those strings, a
        vector in the order of the groups, or a Series or dict by group. Each is scaled to sum to 1.
    solver
        As in `solvers.transport`. `"auto"` is PuLP unless that would take over about a second.

    Returns
    -------
    Mallows
        The `distance`, where lower is better, and the `plan`: the weight that each group of `a`
        sends to each of `b`.

    Examples
    --------
    >>> round(mallows(list("111222"), list("112233")).distance, 4)
    1.6667
    """
    a, b = align_groupings(a, b)
    overlaps = compute_overlaps(a, b)
    solution = solve_mallows_transport(overlaps, resolve_weights(weights, a, b), solver)
    plan, cost = (
        pd.DataFrame(x, a.groups, b.groups, copy=False) for x in (solution.plan, overlaps.cost)
    )
    return Mallows(
        solution.value, solution.value / overlaps.n, overlaps.n, solution.solver, plan, cost
    )


def solve_mallows_transport(
    overlaps: GroupOverlaps, weights: ResolvedWeights, solver: str
) -> solvers.Transport:
    """Solve eq. 5.1 for `weights` returned by `resolve_weights`."""
    supply, demand = (
        _normalize_weights(weights[0], overlaps.sizes_a),
        _normalize_weights(weights[1], overlaps.sizes_b),
    )
    return solvers.transport(overlaps.cost, supply, demand, solver=solver)


def compute_mallows_value(overlaps: GroupOverlaps, weights: ResolvedWeights) -> float:
    """Return the Mallows distance without its plan, by the fastest solver."""
    if not overlaps.is_large_and_sparse:
        return solve_mallows_transport(overlaps, weights, "bulk").value
    supply, demand = (
        # Multiples of a power of 2 add up exactly, so the problem stays feasible.
        np.diff(np.round(np.cumsum(_normalize_weights(*side)) * MASS_UNITS), prepend=0) / MASS_UNITS
        for side in zip(weights, (overlaps.sizes_a, overlaps.sizes_b), strict=True)
    )
    demand[demand.argmax()] += supply.sum() - demand.sum()
    gains = 2 * overlaps.sparse_table
    shipping_cost = solvers.solve_sparse_transport(gains, supply, demand, np.zeros(len(demand)))
    return max(0.0, float(supply @ overlaps.sizes_a + demand @ overlaps.sizes_b + shipping_cost))


def compute_matching_value(overlaps: GroupOverlaps, unmatched: str) -> float:
    """Return the matching distance without its pairs, by the fastest solver."""
    if not overlaps.is_large_and_sparse:
        return solve_matching(overlaps, unmatched, "bulk").value
    gains, short, long = 2 * overlaps.sparse_table, overlaps.sizes_a, overlaps.sizes_b
    if len(short) > len(long):
        gains, short, long = gains.T, long, short
    column_costs = long if unmatched == "free" else np.zeros(len(long))
    value = solvers.solve_sparse_transport(
        gains, np.ones(len(short)), np.ones(len(long)), column_costs
    )
    return max(0.0, float(value + short.sum() + long.sum() - column_costs.sum()))


def _normalize_weights(weights: str | FloatArray, sizes: FloatArray) -> FloatArray:
    if isinstance(weights, str):
        weights = sizes if weights == "size" and sizes.any() else np.ones(len(sizes))
    return weights / weights.sum()


def resolve_weights(weights: GroupWeights, a: Grouping, b: Grouping) -> ResolvedWeights:
    """Validate `weights`, and order explicit weights like the groups of `a` and `b`."""
    if isinstance(weights, str):
        weights = (weights, weights)
    if not isinstance(weights, tuple | list) or len(weights) != 2:
        raise InputError(
            "`weights` must be 'uniform', 'size', or a pair with one entry per grouping."
        )
    return _resolve_side_weights(weights[0], a.groups), _resolve_side_weights(weights[1], b.groups)


def _resolve_side_weights(weights: SideWeights, groups: pd.Index) -> str | FloatArray:
    if isinstance(weights, str):
        check_choice("weights", weights, ("uniform", "size"))
        return weights
    if isinstance(weights, Mapping | pd.Series):
        if missing := [group for group in groups if group not in weights]:
            raise InputError(f"`weights` has no entry for the groups {format_name_list(missing)}.")
        weights = [weights[group] for group in groups]
    values = np.asarray(weights, dtype=float)
    if values.shape != (len(groups),):
        raise InputError(
            f"`weights` has length {values.size}; expected {len(groups)}, the number of "
            "groups with shared observations. Pass a Series or dict to assign weights by "
            "group name."
        )
    if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
        raise InputError("`weights` must be finite, non-negative and not all zero.")
    return values


@dataclass(frozen=True, eq=False)
class Matching:
    """A matching distance with its matched pairs.

    Attributes
    ----------
    distance
        The minimum total cost: for sets, the number of memberships to flip.
    per_object
        The distance divided by the number of observations.
    n_objects
        The number of observations present in both groupings.
    solver
        The name of the solver used.
    pairs
        One row per matched pair: the groups `a` and `b`, their `cost` and their `overlap`.
    """

    distance: float
    per_object: float
    n_objects: int
    solver: str
    pairs: pd.DataFrame = field(repr=False)


def matching(
    a: Clustering, b: Clustering, *, unmatched: str = "free", solver: str = "auto"
) -> Matching:
    """Return the cost of the minimum-cost one-to-one matching of the groups of `a` and `b`.

    Each group of the grouping with fewer groups is matched to a distinct group of the other, at the
    L1 distance between their membership columns (Narasimhamurthy 2006, definition 5). With many
    small sets, the minimum-cost match of a cluster is a very small set even if they are disjoint,
    so check `pairs["overlap"]`.

    Parameters
    ----------
    a, b
        Hard, overlapping or soft groupings.
    unmatched
        The cost of an unmatched group: 0 if `"free"`, as in the thesis, or its `"size"`, as in
        clue's `"manhattan"`.
    solver
        As in `solvers.assignment`. `"auto"` is PuLP unless that would take over about a second.

    Returns
    -------
    Matching
        The `distance`, where lower is better, and the matched `pairs` of groups.

    Examples
    --------
    >>> matching(list("111222"), list("112233")).pairs
       a  b  cost  overlap
    0  1  1   1.0      2.0
    1  2  3   1.0      2.0
    >>> matching(list("111222"), list("112233"), unmatched="size").distance
    4.0
    """
    a, b = align_groupings(a, b)
    overlaps = compute_overlaps(a, b)
    solution = solve_matching(overlaps, unmatched, solver)
    pairs = pd.DataFrame(
        {
            "a": a.groups[solution.rows],
            "b": b.groups[solution.columns],
            "cost": overlaps.cost[solution.rows, solution.columns],
            "overlap": overlaps.table[solution.rows, solution.columns],
        }
    )
    return Matching(solution.value, solution.value / overlaps.n, overlaps.n, solution.solver, pairs)


def solve_matching(overlaps: GroupOverlaps, unmatched: str, solver: str) -> solvers.Assignment:
    """Solve the matching of definition 5."""
    check_choice("unmatched", unmatched, ("free", "size"))
    if unmatched == "free":
        return solvers.assignment(overlaps.cost, solver=solver)
    # Total cost = sum of all group sizes - 2 * sum of the overlaps of the matched pairs.
    solution = solvers.assignment(-2 * overlaps.table, solver=solver)
    return replace(
        solution,
        value=max(0.0, float(overlaps.sizes_a.sum() + overlaps.sizes_b.sum()) + solution.value),
    )


@dataclass(frozen=True, eq=False)
class LowerBound:
    """A lower bound on the matching distance, and a partition that attains it.

    Attributes
    ----------
    distance
        The minimum matching distance.
    n_clusters
        The number of sets in the reference. The bound holds for no other number of clusters.
    solver
        The name of the solver used.
    labels
        For each observation in the reference, the set that its cluster is matched with.
    """

    distance: float
    n_clusters: int
    solver: str
    labels: pd.Series = field(repr=False)


def matching_lower_bound(reference: Clustering, *, solver: str = "auto") -> LowerBound:
    """Return the minimum matching distance from `reference` to a partition with as many clusters.

    If sets overlap, every partition has a positive distance (thesis 5.3.3). Each observation is
    assigned to one cluster, at the Hamming distance between its row and that cluster's unit vector,
    and no cluster may be empty (Narasimhamurthy 2006, definition 6 and figure 5.5).

    Parameters
    ----------
    reference
        A hard or overlapping grouping with no more sets than observations.
    solver
        As in `solvers.assignment`.

    Returns
    -------
    LowerBound
        The minimum `distance`, and the `labels` of a partition that attains it.

    Examples
    --------
    >>> matching_lower_bound({"S": ["a", "b"], "M": ["b", "c"]}).distance
    1.0
    """
    sets = as_grouping(reference)
    if sets.kind == "soft":
        raise InputError("The lower bound requires memberships of 0 or 1, but `reference` is soft.")
    rows = np.flatnonzero(sets.observed)
    if not 0 < sets.n_groups <= len(rows):
        raise InputError(
            f"`reference` has {sets.n_groups} sets of {len(rows)} observations; the lower "
            "bound requires at least one set, and no more sets than observations."
        )
    check_limit(
        "Observations x sets",
        len(rows) * sets.n_groups,
        MAX_COST_MATRIX_SIZE,
        "Use a `reference` with fewer sets.",
    )
    members = sets.matrix[rows]
    cost = members.toarray()
    cost *= -2
    cost += members.sum(axis=1)[:, None] + 1
    solution = solvers.cover(cost, solver=solver)
    names = rows if sets.objects is None else sets.objects[rows]
    labels = pd.Series(pd.Categorical.from_codes(solution.columns, sets.groups), index=names)
    return LowerBound(solution.value, sets.n_groups, solution.solver, labels)
