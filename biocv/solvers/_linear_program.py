"""Linear programs, through PuLP and HiGHS."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from biocv.core import InputError, Matrix, SolverError, check_limit

MAX_VARIABLES = 2_000_000
FEASIBILITY_TOLERANCE = 1e-10  # the minimum in HiGHS; its default, 1e-7, perturbs the optimum
# HiGHS ignores smaller matrix coefficients, rejects larger ones, and reads larger bounds as none.
MIN_COEFFICIENT, MAX_COEFFICIENT, MAX_BOUND = 1e-9, 1e15, 1e20
MAX_UNSCALED_MAGNITUDE = 1e6


class InfeasibleError(SolverError):
    """The constraints have no feasible solution."""


@dataclass(frozen=True, eq=False)
class Optimum:
    """The optimal `value` of a linear program, and a solution `x` that attains it."""

    value: float
    x: NDArray[np.float64]


def linear_program(
    objective: ArrayLike,
    A: Matrix,
    row_lower: ArrayLike | None,
    row_upper: ArrayLike | None,
    *,
    lower: ArrayLike | None = 0,
    upper: ArrayLike | None = None,
    maximize: bool = False,
) -> Optimum:
    """Minimise `objective @ x` with `row_lower <= A @ x <= row_upper` and `lower <= x <= upper`.

    `A` is dense or sparse. A bound is a number or a vector; None or infinity is no bound.

    Returns
    -------
    Optimum
        The optimal `value`, and a solution `x` that attains it.

    Raises
    ------
    InfeasibleError
        If the constraints have no feasible solution.
    SolverError
        For any other non-optimal solver status.

    Examples
    --------
    >>> best = linear_program([1, 2], [[1, 1]], None, 3, upper=2, maximize=True)
    >>> best.value, best.x.tolist()
    (5.0, [1.0, 2.0])
    """
    import pulp

    costs = np.asarray(objective, dtype=float)
    matrix = sparse.csr_array(A if sparse.issparse(A) else np.atleast_2d(A), dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if costs.shape != matrix.shape[1:] or not costs.size:
        raise InputError(
            f"`objective` has shape {costs.shape}; expected a non-empty vector with one entry per "
            f"column of `A`, which has shape {matrix.shape}."
        )
    if not (np.isfinite(costs).all() and np.isfinite(matrix.data).all()):
        raise InputError("`objective` and `A` must be finite.")
    check_limit("Variables of a linear program", costs.size, MAX_VARIABLES, "Use fewer groups.")

    row_scales = _scale_rows(matrix)
    scaled_costs = costs / _round_to_power_of_two(np.abs(costs).max() or 1)

    problem = pulp.LpProblem("program", pulp.LpMaximize if maximize else pulp.LpMinimize)
    x = [
        problem.add_variable(f"x{j}", low, high)
        for j, (low, high) in enumerate(_list_bounds(lower, upper, np.ones(costs.size)))
    ]
    build_expression = pulp.LpAffineExpression.from_list
    problem.setObjective(build_expression(list(zip(x, scaled_costs.tolist(), strict=True))))
    terms = [(x[j], a) for j, a in zip(matrix.indices.tolist(), matrix.data.tolist(), strict=True)]
    for i, (low, high) in enumerate(_list_bounds(row_lower, row_upper, row_scales)):
        row = build_expression(terms[matrix.indptr[i] : matrix.indptr[i + 1]])
        if low is not None:
            problem.addConstraint(row == low if low == high else row >= low)
        if high is not None and low != high:
            problem.addConstraint(row <= high)
    statistics = problem.solve(
        pulp.HiGHS(
            msg=False,
            primal_feasibility_tolerance=FEASIBILITY_TOLERANCE,
            dual_feasibility_tolerance=FEASIBILITY_TOLERANCE,
        )
    )
    status = statistics.status
    if status != pulp.LpSolveStatus.Optimal:
        error_type = InfeasibleError if status == pulp.LpSolveStatus.Infeasible else SolverError
        raise error_type(f"HiGHS found no optimum; the solver status is {status.name.lower()}.")
    solution = np.array([variable.varValue for variable in x], dtype=float)
    return Optimum(float(costs @ solution), solution)


def _round_to_power_of_two(values: ArrayLike) -> NDArray[np.float64]:
    """Round to a scale by which division is exact."""
    return np.exp2(np.round(np.log2(values)))


def _scale_rows(matrix: sparse.csr_array) -> NDArray[np.float64]:
    """Divide each row of extreme magnitude by its geometric midpoint, and return the divisors."""
    scales, lengths = np.ones(matrix.shape[0]), np.diff(matrix.indptr)
    if matrix.nnz == 0:
        return scales
    magnitudes, starts = np.abs(matrix.data), matrix.indptr[:-1][lengths > 0]
    low, high = np.minimum.reduceat(magnitudes, starts), np.maximum.reduceat(magnitudes, starts)
    is_extreme = (low < 1 / MAX_UNSCALED_MAGNITUDE) | (high > MAX_UNSCALED_MAGNITUDE)
    divisors = np.where(is_extreme, _round_to_power_of_two(np.sqrt(low) * np.sqrt(high)), 1)
    is_invalid = (low / divisors <= MIN_COEFFICIENT) | (high / divisors >= MAX_COEFFICIENT)
    if is_invalid.any():
        raise InputError(
            f"A row of `A` has magnitudes from {low[is_invalid][0]:g} to {high[is_invalid][0]:g}, "
            "a wider range than HiGHS can represent. Rescale the variables."
        )
    scales[lengths > 0] = divisors
    matrix.data /= np.repeat(scales, lengths)
    return scales


def _list_bounds(
    lower: ArrayLike | None, upper: ArrayLike | None, scales: NDArray[np.float64]
) -> list[tuple[float | None, ...]]:
    size = len(scales)
    low = np.broadcast_to(np.asarray(-np.inf if lower is None else lower, dtype=float), size)
    high = np.broadcast_to(np.asarray(np.inf if upper is None else upper, dtype=float), size)
    if np.isnan(low).any() or np.isnan(high).any():
        raise InputError("A bound is NaN. Use None or infinity for no bound.")
    if ((low > high) | (low == np.inf) | (high == -np.inf)).any():
        raise InfeasibleError("A lower bound exceeds its upper bound.")
    low, high = low / scales, high / scales
    magnitudes = np.abs([low, high])
    if (magnitudes[np.isfinite(magnitudes)] >= MAX_BOUND).any():
        raise InputError(
            f"A finite bound is {MAX_BOUND:g} or more, relative to its coefficients, which HiGHS "
            "reads as no bound. Rescale the variables."
        )
    return [
        (None if minimum == -np.inf else minimum, None if maximum == np.inf else maximum)
        for minimum, maximum in zip(low.tolist(), high.tolist(), strict=True)
    ]
