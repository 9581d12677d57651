from functools import partial
from itertools import permutations, product

import numpy as np
import pulp
import pytest
from scipy import sparse
from scipy.optimize import linprog

from biocv import solvers
from biocv.core import InputError, LimitError, SolverError


@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("maximize", [False, True])
def test_linear_program_equals_scipy(matrix_type, maximize):
    rng = np.random.default_rng(0)
    A, c = rng.normal(size=(4, 12)), rng.normal(size=12)
    feasible_values = A @ rng.random(12)
    low, high = feasible_values - [0, 1, np.inf, 1], feasible_values + np.array([0, 1, 1, np.inf])
    result = solvers.linear_program(
        c, matrix_type(A), low, high, lower=-1, upper=2, maximize=maximize
    )
    sign, limits = -1 if maximize else 1, np.append(high, -low)
    finite = np.isfinite(limits)
    expected = linprog(sign * c, np.vstack([A, -A])[finite], limits[finite], bounds=(-1, 2))
    assert result.value == pytest.approx(sign * expected.fun)
    assert result.x == pytest.approx(expected.x)


def test_linear_program_accepts_zero_objective_and_unused_variables():
    result = solvers.linear_program([0, 0, 0], [[1, 0, 0], [0, 0, 0]], [2, 0], [2, 0], lower=1)
    assert result.value == 0
    assert result.x[0] == 2
    assert (result.x >= 1).all()


def test_linear_program_raises_if_infeasible_or_unbounded():
    with pytest.raises(solvers.InfeasibleError):
        solvers.linear_program([1, 1], [[1, 1]], 3, 3, upper=1)
    with pytest.raises(SolverError, match="unbounded") as exception_info:
        solvers.linear_program([1, 1], [[1, -1]], 0, 0, maximize=True)
    assert not isinstance(exception_info.value, solvers.InfeasibleError)


def test_linear_program_raises_at_iteration_limit(monkeypatch):
    limited_solver = partial(pulp.HiGHS, presolve="off", simplex_iteration_limit=1)
    monkeypatch.setattr(pulp, "HiGHS", limited_solver)
    A = np.random.default_rng(0).random((20, 30))
    with pytest.raises(SolverError, match="iterationlimit"):
        solvers.linear_program(np.ones(30), A, None, 1, maximize=True)


@pytest.mark.parametrize("solver", ["pulp", "networkx", "scipy"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (5, 3), (4, 4)])
def test_assignment_equals_brute_force(solver, shape):
    cost = np.random.default_rng(1).normal(size=shape)
    wide = cost if shape[0] <= shape[1] else cost.T
    candidates = permutations(range(max(shape)), min(shape))
    min_cost = min(wide[range(len(wide)), columns].sum() for columns in candidates)
    result = solvers.assignment(cost, solver=solver)
    assert result.value == pytest.approx(min_cost, abs=1e-12)
    assert len(set(result.rows)) == len(set(result.columns)) == min(shape)


@pytest.mark.parametrize("solver", ["pulp", "networkx", "scipy"])
def test_cover_equals_brute_force(solver):
    cost = np.random.default_rng(2).normal(size=(6, 3)) + np.array([0, 3, 5])
    candidates = (columns for columns in product(range(3), repeat=6) if len(set(columns)) == 3)
    min_cost = min(cost[range(6), columns].sum() for columns in candidates)
    assert solvers.cover(cost, solver=solver).value == pytest.approx(min_cost, abs=1e-12)


@pytest.mark.parametrize("solver", ["pulp", "networkx", "pot", "paths"])
def test_transport_of_integer_amounts_equals_assignment_of_repeated_rows(solver):
    cost = np.random.default_rng(3).normal(size=(3, 4))
    supply, demand = [3, 0, 4], [1, 2, 3, 1]
    copies = cost.repeat(supply, axis=0).repeat(demand, axis=1)
    result = solvers.transport(cost, supply, demand, solver=solver)
    assert result.value == pytest.approx(
        solvers.assignment(copies, solver="scipy").value, abs=1e-12
    )
    assert result.plan.sum(axis=1) == pytest.approx(supply)
    assert result.plan.sum(axis=0) == pytest.approx(demand)


def test_assignment_selects_solver_by_size_and_limits_explicit_solver():
    assert solvers.assignment(np.zeros((2, 2))).solver == "pulp"
    assert solvers.assignment(np.zeros((30, 1000))).solver == "scipy"
    with pytest.raises(LimitError, match="solver='scipy'"):
        solvers.assignment(np.zeros((1001, 1000)), solver="pulp")


def test_solvers_reject_invalid_input():
    with pytest.raises(InputError, match="finite"):
        solvers.assignment([[np.nan]])
    with pytest.raises(InputError, match="same positive total"):
        solvers.transport([[1.0]], [1], [2])
    with pytest.raises(InputError, match="not one of"):
        solvers.assignment([[1]], solver="cbc")


@pytest.mark.parametrize("seed", range(30))
def test_transport_by_shortest_paths_equals_pot_with_ties_and_zero_weights(seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 60, size=2)
    cost = rng.integers(-3, 4, size=(n, m)) if seed % 2 else rng.normal(size=(n, m)) * 100
    supply, demand = (rng.integers(0, 5, size=k) + np.eye(k)[0] for k in (n, m))
    problem = cost, supply / supply.sum(), demand / demand.sum()
    actual = solvers.transport(*problem, solver="paths")
    assert actual.value == pytest.approx(solvers.transport(*problem, solver="pot").value, abs=1e-10)
    assert actual.plan.min() >= 0
    assert actual.plan.sum(axis=1) == pytest.approx(problem[1])


@pytest.mark.parametrize("density", [0.01, 0.03, 0.2])
def test_heaviest_matching_equals_the_dense_assignment(density):
    rng = np.random.default_rng(4)
    weights = rng.integers(1, 5, size=(90, 70)) * (rng.random((90, 70)) < density)
    expected = -solvers.assignment(-weights, solver="scipy").value
    assert solvers.heaviest_matching(sparse.coo_array(weights)) == expected


@pytest.mark.parametrize("scale", [1e-30, 1e-10, 1e16, 1e30])
def test_linear_program_is_invariant_to_scale_of_rows_and_costs(scale):
    optimum = solvers.linear_program([2 * scale, scale], [[scale, 2 * scale]], 4 * scale, None)
    assert optimum.x.tolist() == pytest.approx([0, 2])


@pytest.mark.parametrize(("row", "upper"), [([1e-12, 1e12], 1), ([1, 1], 1e21)])
def test_linear_program_rejects_values_that_highs_would_ignore(row, upper):
    with pytest.raises(InputError, match="Rescale"):
        solvers.linear_program([1, 1], [row], None, upper, maximize=True)
