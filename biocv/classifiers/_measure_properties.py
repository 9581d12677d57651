"""Test a diversity measure for the four properties of thesis section 3.2.2."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.classifiers._diversity import MEASURES, diversity
from biocv.core import InputError, Seed, check_choice, check_count, check_limit

MAX_CLASSIFIERS = 10
N_RANDOM_DISTRIBUTIONS = 40
N_RANDOM_PATTERNS = 6  # in addition to all correct and all incorrect

Measure = Callable[[NDArray], float]
# A description of the violation and the joint distribution that shows it, or None.
Counterexample = tuple[str, NDArray] | None


def check_properties(
    measure: str | Measure, *, n_classifiers: int = 3, rng: Seed = 0
) -> pd.DataFrame:
    """Search for counterexamples to the properties of Narasimhamurthy (2006), section 3.2.2.

    A counterexample disproves a property. Finding none is evidence for it, not proof.

    Parameters
    ----------
    measure
        A name from `diversity`, or a function of the 2^K joint probabilities, in the order of
        `Joint.from_vector`.
    n_classifiers
        The ensemble size K.
    rng
        The seed for the random test distributions.

    Returns
    -------
    pandas.DataFrame
        The columns `holds`, `evidence` and `counterexample` (a joint distribution), in these rows:

        finite
            Property 1: a finite value everywhere, also where most patterns never occur.
        bounded
            Property 2: it does not diverge as patterns become rare.
        linear
            Property 3, in the form that can be tested: for given accuracies it is linear in the
            joint probabilities, so that a linear program finds its range.
        symmetric
            Property 4: swapping correct and incorrect leaves it unchanged.

    Examples
    --------
    >>> check_properties("double_fault")["holds"].to_dict()
    {'finite': True, 'bounded': True, 'linear': True, 'symmetric': False}
    >>> odds_ratio = lambda x: x[0] * x[3] / (x[1] * x[2])
    >>> check_properties(odds_ratio, n_classifiers=2)["holds"].tolist()
    [False, False, False, True]
    """
    check_count("n_classifiers", n_classifiers, 2)
    check_limit("Classifiers", n_classifiers, MAX_CLASSIFIERS, "Lower `n_classifiers`.")
    evaluate_measure, generator = _wrap_measure(measure), np.random.default_rng(rng)
    interior = generator.dirichlet(np.ones(2**n_classifiers), N_RANDOM_DISTRIBUTIONS)
    boundary = _make_boundary_distributions(interior, generator)
    counterexamples = {
        "finite": _find_nonfinite_value(evaluate_measure, np.vstack([boundary, interior])),
        "bounded": _find_divergence(evaluate_measure, boundary),
        "linear": _find_nonlinearity(evaluate_measure, interior, generator),
        "symmetric": _find_asymmetry(evaluate_measure, np.vstack([boundary, interior])),
    }
    if not any(np.isfinite(evaluate_measure(x)) for x in interior):
        raise InputError(
            f"`measure` has no finite value on any of {len(interior)} random distributions."
        )
    rows = [
        (True, "No counterexample found.", None)
        if counterexample is None
        else (False, *counterexample)
        for counterexample in counterexamples.values()
    ]
    index = pd.Index(list(counterexamples), name="property")
    return pd.DataFrame(rows, index=index, columns=["holds", "evidence", "counterexample"])


def _wrap_measure(measure: str | Measure) -> Measure:
    """Return `measure` as a function that returns NaN wherever it is undefined."""
    if not callable(measure):
        check_choice("measure", measure, MEASURES)

    def evaluate_measure(x: NDArray) -> float:
        try:
            with np.errstate(all="ignore"):
                return float(measure(x.copy()) if callable(measure) else diversity(x)[measure])
        except ArithmeticError, ValueError:  # 1 / 0 and math.log(0) raise
            return np.nan

    return evaluate_measure


def _make_boundary_distributions(interior: NDArray, generator: np.random.Generator) -> NDArray:
    """Return distributions supported on one pattern, on two, and on all but one."""
    size = interior.shape[1]
    random_patterns = generator.permutation(np.arange(1, size - 1))[:N_RANDOM_PATTERNS]
    one_pattern = np.eye(size)[[0, *np.sort(random_patterns), size - 1]]
    two_patterns = [(a + b) / 2 for a, b in combinations(one_pattern, 2)]
    all_but_one = interior[: len(one_pattern)] * (1 - one_pattern)
    return np.vstack(
        [one_pattern, two_patterns, all_but_one / all_but_one.sum(axis=1, keepdims=True)]
    )


def _find_nonfinite_value(evaluate_measure: Measure, distributions: NDArray) -> Counterexample:
    return next(
        (
            (f"The value is {evaluate_measure(x)}.", x)
            for x in distributions
            if not np.isfinite(evaluate_measure(x))
        ),
        None,
    )


def _find_divergence(evaluate_measure: Measure, boundary: NDArray) -> Counterexample:
    """Approach the boundary: a bounded measure's increments shrink; even a logarithm's do not."""
    for x in boundary:
        path = [(1 - epsilon) * x + epsilon / len(x) for epsilon in (1e-6, 1e-9, 1e-12)]
        a, b, c = map(evaluate_measure, path)
        if np.isinf(c) or abs(c - b) > max(0.9 * abs(b - a), 1e-6 * max(abs(a), 1)):
            return f"It diverges towards the boundary: {a:.3g}, {b:.3g}, {c:.3g}.", path[-1]
    return None


def _find_nonlinearity(
    evaluate_measure: Measure, interior: NDArray, generator: np.random.Generator
) -> Counterexample:
    """Compare the value at the midpoint of a segment of fixed accuracies with its ends' mean."""
    size = interior.shape[1]
    margins = np.arange(size, 2 * size)[:, None] >> np.arange(size.bit_length()) & 1
    constraint_basis = np.linalg.qr(margins)[0]  # the accuracies, and in the top bit the total
    for x in interior:
        direction = generator.normal(size=size)
        direction -= constraint_basis @ (constraint_basis.T @ direction)
        # Each endpoint is 90% of the way to the boundary, so that slight curvature is detected.
        backward_step, forward_step = (0.9 / np.max(sign * direction / x) for sign in (1, -1))
        endpoint_mean = (
            evaluate_measure(x - backward_step * direction)
            + evaluate_measure(x + forward_step * direction)
        ) / 2
        midpoint = x + (forward_step - backward_step) / 2 * direction
        if _are_different(evaluate_measure(midpoint), endpoint_mean):
            return (
                f"It is {evaluate_measure(midpoint):.6g} midway between two whose mean is "
                f"{endpoint_mean:.6g}.",
                midpoint,
            )
    return None


def _find_asymmetry(evaluate_measure: Measure, distributions: NDArray) -> Counterexample:
    for x in distributions:
        value, swapped = evaluate_measure(x), evaluate_measure(x[::-1])
        if _are_different(value, swapped):
            return f"It is {value:.6g}, but {swapped:.6g} with right and wrong swapped.", x
    return None


def _are_different(a: float, b: float) -> bool:
    return not np.isclose(a, b, rtol=1e-9, atol=1e-12, equal_nan=True)
