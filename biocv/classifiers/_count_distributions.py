"""Distributions of M, the number of classifiers that are correct, and optima over them.

The thesis optimises over 2^K joint probabilities. An objective that depends only on M needs K
variables: a distribution of M fits the accuracies exactly when, for each t, the t largest of them
sum to at most E[min(M, t)], with equality at t = K.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from biocv import solvers
from biocv.core import InputError, check_limit

MAX_CLASSIFIERS = 5_000
# The mass of rejected ties can exceed that of all other outcomes by more than HiGHS accepts. No
# slack can consume this much of it, so the coefficients are clipped at this value.
MAX_COEFFICIENT = 1e6

#: One accuracy for each classifier, in order or by name.
type Accuracies = ArrayLike | pd.Series | Mapping[Any, float]


def as_accuracies(accuracies: Accuracies) -> NDArray:
    """Validate `accuracies`, a sequence, a Series or a dict, and return them as an array."""
    accuracies = pd.Series(accuracies) if isinstance(accuracies, Mapping) else accuracies
    try:
        p = np.array(accuracies, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"`accuracies` must be numbers in [0, 1]: {error}.") from None
    if p.ndim != 1:
        raise InputError(f"`accuracies` has shape {p.shape}; expected one accuracy per classifier.")
    check_n_classifiers(len(p))
    invalid_indices = np.flatnonzero(~((p >= 0) & (p <= 1)))
    if len(invalid_indices):
        name = (
            accuracies.index[invalid_indices[0]]
            if isinstance(accuracies, pd.Series)
            else invalid_indices[0]
        )
        value = "NaN" if np.isnan(p[invalid_indices[0]]) else p[invalid_indices[0]]
        raise InputError(
            f"The accuracy of classifier {name} is {value}; expected a value in [0, 1]."
        )
    return p


def check_n_classifiers(n_classifiers: int) -> None:
    """Raise an error if `n_classifiers` is 0 or above `MAX_CLASSIFIERS`."""
    if n_classifiers == 0:
        raise InputError("The ensemble is empty; expected at least one classifier.")
    check_limit(
        "Classifiers",
        n_classifiers,
        MAX_CLASSIFIERS,
        "Use a sample of them, and check that a table has one column per classifier.",
    )


def compute_independent_counts(p: NDArray) -> NDArray:
    """Return P(M = 0..K) for independent classifiers: the Poisson binomial distribution."""
    counts = np.ones(1)
    for accuracy in p:
        counts = np.convolve(counts, (1 - accuracy, accuracy))
    return counts


def compute_nested_counts(p: NDArray) -> NDArray:
    """Return P(M = 0..K) when a classifier is correct only where every better one is."""
    return np.diff(np.sort(p), prepend=0, append=1)[::-1]


def compute_expectation(values: NDArray, counts: NDArray, among: NDArray | None = None) -> float:
    """Return the mean of `values[M]`, conditional on the mask `among`; NaN if that has mass 0."""
    mass = counts if among is None else counts * among
    return float(values @ mass / mass.sum()) if mass.sum() > 0 else np.nan


def maximize_expectation(p: NDArray, values: NDArray, among: NDArray | None = None) -> NDArray:
    """Return the distribution of M, consistent with `p`, that maximises `compute_expectation`.

    The variables are the slacks of the constraints t = 1..K-1. Nested classifiers leave none, and
    a unit of slack at t moves a unit of mass to M = t from each neighbour. So P(M) is a sparse
    linear map of the slacks, and only has to stay non-negative. One more variable scales the nested
    distribution: it is the Charnes-Cooper substitution, which makes a ratio linear.
    """
    K = len(p)
    among = np.ones(K + 1) if among is None else among.astype(float)
    nested = compute_nested_counts(p)
    scaled = nested / (among @ nested)
    t = np.arange(1, K)
    rows = np.concatenate([np.arange(K + 1), t - 1, t, t + 1])
    columns = np.concatenate([np.zeros(K + 1, dtype=int), t, t, t])
    entries = np.concatenate([scaled.clip(max=MAX_COEFFICIENT), np.repeat([-1, 2, -1], K - 1)])
    slack_to_counts = sparse.csr_array((entries, (rows, columns)), shape=(K + 1, K))
    x = solvers.linear_program(
        (values * among) @ slack_to_counts,
        sparse.vstack([slack_to_counts, sparse.csr_array([among @ slack_to_counts])]),
        np.append(np.zeros(K + 1), 1),
        np.append(np.full(K + 1, np.inf), 1),
        maximize=True,
    ).x
    counts = slack_to_counts @ x + x[0] * (scaled - MAX_COEFFICIENT).clip(min=0)
    counts[counts < 1e-12] = 0  # the solver's rounding error
    return counts / counts.sum()
