from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import r_bridge
from biocv.core import InputError
from biocv.metrics import mallows, matching, matching_lower_bound

KINDS = ["hard", "overlapping", "soft"]
A, B = list("111222"), list("112233")


def make_memberships(kind, k, seed, n=40):
    rng = np.random.default_rng(seed)
    if kind == "hard":
        return np.eye(k)[np.append(np.arange(k), rng.integers(k, size=n - k))]
    return rng.dirichlet(np.ones(k), n) if kind == "soft" else 1.0 * (rng.random((n, k)) < 0.4)


@pytest.mark.parametrize("solver", ["auto", "pulp", "networkx", "bulk"])
def test_mallows_and_matching_reproduce_r_values(solver):
    sets = {"x": [0, 1, 2, 3], "y": [2, 3, 4, 5], "z": [0]}
    for b in (B, sets):
        assert mallows(A, b, solver=solver).distance == pytest.approx(5 / 3)
        assert matching(A, b, solver=solver).distance == 2
    assert matching(A, B, unmatched="size", solver=solver).distance == 4


def test_mallows_and_matching_return_plan_pairs_and_solver():
    result = mallows(A, B)
    assert result.solver == matching(A, B).solver == "pulp"
    assert result.per_object == pytest.approx(5 / 18)
    assert result.plan.to_numpy() == pytest.approx(np.array([[2, 1, 0], [0, 1, 2]]) / 6)
    assert matching(A, B).pairs[["a", "b"]].to_numpy().tolist() == [["1", "1"], ["2", "3"]]


def test_matching_depends_on_duplicate_sets():
    labels, sets = list("1122333333"), {"a": range(4), "b": range(4, 10), "c": range(4, 9)}
    assert matching(labels, sets).distance == 9
    assert matching(labels, sets | {"again": range(4)}).distance == 4


@pytest.mark.parametrize(("first", "second"), list(product(KINDS, repeat=2)))
def test_mallows_and_matching_are_independent_of_solver(first, second):
    a, b = make_memberships(first, 4, 0), make_memberships(second, 7, 1)
    assert mallows(a, b).cost.to_numpy() == pytest.approx(cdist(a.T, b.T, "cityblock"))
    for weights in ("uniform", "size"):
        solvers = ("pulp", "networkx", "pot", "paths")
        assert np.ptp([mallows(a, b, weights=weights, solver=s).distance for s in solvers]) < 1e-9
    for rule in ("free", "size"):
        solvers = ("pulp", "networkx", "scipy")
        assert np.ptp([matching(a, b, unmatched=rule, solver=s).distance for s in solvers]) < 1e-9


@pytest.mark.needs_r
@pytest.mark.parametrize("kind", KINDS)
def test_mallows_and_matching_match_lpsolve_and_clue(kind):
    a, b = make_memberships("hard", 4, 2), make_memberships(kind, 6, 3)
    expected = r_bridge.run(
        """function(a, b) {
            cost <- as.matrix(dist(t(cbind(a, b)), "manhattan"))[1:4, 5:10]
            move <- function(x, y) lpSolve::lp.transport(
                cost, "min", rep("=", 4), x / sum(x), rep("=", 6), y / sum(y), integers = NULL
            )$objval
            c(move(rep(1, 4), rep(1, 6)), move(colSums(a), colSums(b)), move(1:4, 6:1),
              clue::cl_dissimilarity(
                  clue::as.cl_membership(a), clue::as.cl_membership(b), "manhattan")[1])
        }""",
        a,
        b,
    )
    explicit_weights = ([1, 2, 3, 4], {j: 6 - j for j in range(6)})
    actual = [
        mallows(a, b, weights=weights).distance for weights in ("uniform", "size", explicit_weights)
    ]
    assert [*actual, matching(a, b, unmatched="size").distance] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("distance", [mallows, matching])
@pytest.mark.parametrize("kind", KINDS)
def test_flow_distance_is_symmetric_and_invariant_to_order_and_format(distance, kind):
    a, b = make_memberships(kind, 3, 4), make_memberships("overlapping", 5, 5)
    value = distance(a, b).distance
    named = [pd.DataFrame(x).rename(str) for x in (a, b)]
    variants = [(b, a), (a[:, ::-1], sparse.csc_array(b)), (named[0], named[1][::-1])]
    assert [distance(*pair).distance for pair in variants] == pytest.approx([value] * 3)
    assert value > 0
    assert 0 <= distance(a, a).distance < 1e-12


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("equal", "not one of"),
        (([1, 1], [1, 1]), "`weights` has length 2; expected 3"),
        (([1, -1], "size"), "non-negative"),
        (({"1": 1}, "size"), "no entry for the groups '2'"),
        ([1, 1, 1], "a pair"),
    ],
)
def test_mallows_rejects_invalid_weights(weights, message):
    with pytest.raises(InputError, match=message):
        mallows(A, B, weights=weights)


@pytest.mark.parametrize("seed", range(6))
def test_lower_bound_equals_brute_force(seed):
    reference = make_memberships("overlapping", 3, seed, n=6)
    surjections = [labels for labels in product(range(3), repeat=6) if len(set(labels)) == 3]
    minimum = np.abs(np.eye(3)[np.array(surjections)] - reference).sum(axis=(1, 2)).min()
    for solver in ("pulp", "networkx", "scipy"):
        bound = matching_lower_bound(reference, solver=solver)
        assert bound.distance == minimum == matching(bound.labels, reference).distance
        assert bound.n_clusters == bound.labels.nunique() == 3


def test_lower_bound_rejects_invalid_references():
    with pytest.raises(InputError, match="soft"):
        matching_lower_bound(make_memberships("soft", 3, 0))
    with pytest.raises(InputError, match="3 sets of 2 observations"):
        matching_lower_bound(np.ones((2, 3)))
