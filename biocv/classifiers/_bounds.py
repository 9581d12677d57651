"""Bounds on majority-vote accuracy and diversity, given the classifiers' accuracies.

See the thesis, chapter 2 and sections 3.2.3 and 3.3.2.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from biocv.classifiers._count_distributions import (
    Accuracies,
    as_accuracies,
    check_n_classifiers,
    compute_expectation,
    compute_independent_counts,
    compute_nested_counts,
    maximize_expectation,
)
from biocv.classifiers._diversity import LINEAR_MEASURES, evaluate_linear_measure
from biocv.classifiers._outcomes import Joint, Outcomes, construct_joint, count_outcomes
from biocv.core import check_choice, check_count

# Bounds closer than this differ only by rounding error.
BOUND_TOLERANCE = 1e-10

ALL_TIES_REASON = (
    "Half the classifiers are always right and half always wrong, so every vote is a tie."
)

DEFAULT_ACCURACY_GRID = np.arange(101) / 100


@dataclass(frozen=True, eq=False)
class Bounds:
    """The minimum and the maximum of a quantity, given the classifiers' accuracies.

    Attributes
    ----------
    lower, upper
        The bounds. Both are attained.
    independent
        The value for independent classifiers.
    accuracies
        The classifiers' accuracies.
    lower_counts, upper_counts
        The probability that 0..K classifiers are correct, at each bound.
    """

    lower: float
    upper: float
    independent: float
    accuracies: NDArray = field(repr=False)
    lower_counts: NDArray = field(repr=False)
    upper_counts: NDArray = field(repr=False)

    @classmethod
    def of(cls, p: NDArray, values: NDArray, among: NDArray | None = None) -> Self:
        """Bound the mean of `values[number correct]` over the outcomes in the mask `among`.

        Returns
        -------
        Bounds
            The bounds for classifiers with the accuracies `p`.
        """
        lower_counts = maximize_expectation(p, -values, among)
        upper_counts = maximize_expectation(p, values, among)
        lower, upper, independent = (
            compute_expectation(values, counts, among)
            for counts in (lower_counts, upper_counts, compute_independent_counts(p))
        )
        return cls(min(lower, upper), upper, independent, p, lower_counts, upper_counts)

    @cached_property
    def lower_joint(self) -> Joint:
        """A joint distribution that attains the lower bound."""
        return construct_joint(self.accuracies, self.lower_counts)

    @cached_property
    def upper_joint(self) -> Joint:
        """A joint distribution that attains the upper bound."""
        return construct_joint(self.accuracies, self.upper_counts)

    def position(self, value: float) -> float:
        """Rescale `value` so that `lower` is 0 and `upper` is 1; NaN if the bounds coincide.

        Returns
        -------
        float
            `(value - lower) / (upper - lower)`.
        """
        if not self.upper - self.lower > BOUND_TOLERANCE:
            return np.nan
        # Adding 0.0 turns -0.0 into 0.0.
        return round(float((value - self.lower) / (self.upper - self.lower)), 12) + 0.0


def diversity_bounds(accuracies: Accuracies, measure: str = "cunningham_e") -> Bounds:
    """Bound a linear diversity measure, given only the classifiers' accuracies.

    Solves the linear program of Narasimhamurthy (2006), eq. 3.1-3.4.

    Parameters
    ----------
    accuracies
        One per classifier, in [0, 1].
    measure
        `"cunningham_e"`, `"hansen_theta"`, `"kohavi_wolpert"`, `"disagreement"` or
        `"double_fault"`.

    Returns
    -------
    Bounds
        The `lower` and `upper` bound, and the value for `independent` classifiers.

    Examples
    --------
    >>> bounds = diversity_bounds([0.9, 0.9, 0.9], "cunningham_e")
    >>> round(bounds.lower, 9), round(bounds.independent, 9), round(bounds.upper, 9)
    (0.0, 0.27, 0.3)
    """
    p = as_accuracies(accuracies)
    return Bounds.of(p, evaluate_linear_measure(measure, p))


def relative_diversity(correct: Outcomes, *, n_jobs: int | None = None) -> pd.DataFrame:
    """Rescale each linear measure to the range that the ensemble's accuracies allow.

    Relative diversity is (value - lower) / (upper - lower), as in Narasimhamurthy (2006), section
    3.3.2. It keeps the measure's direction: for `hansen_theta` and `double_fault`, 0 is the most
    diverse.

    Parameters
    ----------
    correct, n_jobs
        As for `diversity`.

    Returns
    -------
    pandas.DataFrame
        A row per measure: `value`, `lower`, `upper`, `independent`, `relative`, and the `reason`
        where `relative` is NaN.

    Examples
    --------
    >>> table = relative_diversity([[1, 1, 1]] * 8 + [[0, 0, 1], [1, 1, 0]])
    >>> table.loc["cunningham_e", ["value", "upper", "relative"]].astype(float).round(2).tolist()
    [0.2, 0.3, 0.67]
    """
    outcome_counts, rows = count_outcomes(correct, n_jobs), {}
    for measure in LINEAR_MEASURES:
        bounds = diversity_bounds(outcome_counts.accuracies, measure)
        value = compute_expectation(
            evaluate_linear_measure(measure, outcome_counts.accuracies), outcome_counts.counts
        )
        relative = bounds.position(value)
        reason = "The accuracies allow only this value." if np.isnan(relative) else ""
        rows[measure] = (value, bounds.lower, bounds.upper, bounds.independent, relative, reason)
    columns = ["value", "lower", "upper", "independent", "relative", "reason"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("measure")


@dataclass(frozen=True, eq=False, repr=False)
class MajorityBounds(Bounds):
    """The `Bounds` of a majority vote's accuracy.

    Attributes
    ----------
    reason
        Why the bounds are NaN, or None if they are defined.
    """

    reason: str | None = None

    @property
    def improvement(self) -> float:
        """The fraction of the interval above the best classifier's accuracy (thesis section 2.3.2).

        This "probability of improvement" takes every accuracy between the bounds as equally
        likely, which is not the same as every joint distribution.
        """
        if self.reason:
            return np.nan
        max_accuracy = self.accuracies.max()
        position = self.position(max_accuracy)
        if np.isnan(position):
            return float(self.upper > max_accuracy + BOUND_TOLERANCE)
        return min(max(1 - position, 0.0), 1.0)

    def __repr__(self) -> str:
        if self.reason:
            return f"MajorityBounds(undefined: {self.reason})"
        fields = ("lower", "upper", "independent", "improvement")
        return (
            f"MajorityBounds({', '.join(f'{name}={getattr(self, name):.6g}' for name in fields)})"
        )


def majority_bounds(accuracies: Accuracies, *, ties: str = "random") -> MajorityBounds:
    """Bound the accuracy of a majority vote, whatever the dependence between the classifiers.

    Gives the exact optima of Narasimhamurthy (2006), eq. 2.1, 2.2 and 2.8, in all three cases,
    from a program with K variables instead of 2^K.

    Parameters
    ----------
    accuracies
        One per classifier, in [0, 1].
    ties
        `"random"` counts a tie as half correct. `"reject"` gives the accuracy among the samples
        that are not tied. An odd number of classifiers never ties.

    Returns
    -------
    MajorityBounds
        `.lower` and `.upper`, the distributions `.lower_joint` and `.upper_joint` that attain them,
        the accuracy of `.independent` classifiers and the probability of `.improvement`. If every
        vote must be a rejected tie, the numbers are NaN and `.reason` says so.

    Examples
    --------
    >>> majority_bounds([0.7, 0.7, 0.7])
    MajorityBounds(lower=0.55, upper=1, independent=0.784, improvement=0.666667)
    >>> majority_bounds([1, 0], ties="reject")
    MajorityBounds(undefined: Half the classifiers are always right and half always wrong, ...)
    """
    p = as_accuracies(accuracies)
    scores, is_accepted = get_vote_scores(len(p), ties)
    nested = compute_nested_counts(p)
    if not nested[is_accepted].any():
        return MajorityBounds(np.nan, np.nan, np.nan, p, nested, nested, ALL_TIES_REASON)
    return MajorityBounds.of(p, scores, is_accepted)


def independent_accuracy(accuracies: Accuracies, *, ties: str = "random") -> float:
    """Return the accuracy of a majority vote of independent classifiers (thesis section 2.3.1).

    The options are those of `majority_bounds`. It is NaN if every vote is a rejected tie.

    Returns
    -------
    float
        The probability that the vote is correct.

    Examples
    --------
    >>> round(independent_accuracy([0.7, 0.7, 0.7]), 9)
    0.784
    """
    return _compute_vote_accuracy(compute_independent_counts(as_accuracies(accuracies)), ties)


def majority_accuracy(correct: Outcomes, *, ties: str = "random") -> float:
    """Return the accuracy of the majority vote on binary outcomes (thesis eq. 2.8).

    `correct` is as for `diversity`. The result is NaN if every vote is a rejected tie.

    Returns
    -------
    float
        The fraction of the samples on which the vote is correct.

    Examples
    --------
    >>> majority_accuracy([[1, 1], [1, 0]]), majority_accuracy([[1, 1], [1, 0]], ties="reject")
    (0.75, 1.0)
    """
    return _compute_vote_accuracy(count_outcomes(correct).counts, ties)


def get_vote_scores(n_classifiers: int, ties: str) -> tuple[NDArray, NDArray[np.bool_]]:
    """Return the vote's score when 0..K classifiers are correct, and the non-rejected mask."""
    check_choice("ties", ties, ("random", "reject"))
    margin_sign = np.sign(2 * np.arange(n_classifiers + 1) - n_classifiers)
    return (margin_sign + 1) / 2, (margin_sign != 0) | (ties == "random")


def _compute_vote_accuracy(counts: NDArray, ties: str) -> float:
    scores, is_accepted = get_vote_scores(len(counts) - 1, ties)
    return compute_expectation(scores, counts, is_accepted)


def majority_curve(
    n_classifiers: int, *, at: ArrayLike | None = None, ties: str = "random"
) -> pd.DataFrame:
    """Tabulate `majority_bounds` for equal accuracies: thesis Figures 2.1 to 2.3.

    `at` lists the accuracies; by default 0, 0.01, ... 1.

    Returns
    -------
    pandas.DataFrame
        A row per `accuracy`: `n_classifiers`, `lower`, `upper`, `independent` and `improvement`.

    Examples
    --------
    >>> majority_curve(3, at=[0.6]).round(3)
       accuracy  n_classifiers  lower  upper  independent  improvement
    0       0.6              3    0.4    0.9        0.648          0.6
    """
    return _tabulate_bounds(
        n_classifiers, at, lambda p: majority_bounds(p, ties=ties), "improvement"
    )


def diversity_curve(
    n_classifiers: int, measure: str = "cunningham_e", *, at: ArrayLike | None = None
) -> pd.DataFrame:
    """Tabulate `diversity_bounds` for equal accuracies: thesis Figure 3.1.

    `at` lists the accuracies; by default 0, 0.01, ... 1.

    Returns
    -------
    pandas.DataFrame
        A row per `accuracy`: `n_classifiers`, `lower`, `upper`, `independent` and `measure`.

    Examples
    --------
    >>> diversity_curve(3, at=[0.6]).round(3)
       accuracy  n_classifiers  lower  upper  independent       measure
    0       0.6              3    0.0    1.0         0.72  cunningham_e
    """
    return _tabulate_bounds(n_classifiers, at, lambda p: diversity_bounds(p, measure)).assign(
        measure=measure
    )


def make_equal_accuracies(n_classifiers: int, at: ArrayLike) -> list[NDArray]:
    """Return, for each accuracy in `at`, a vector that repeats it `n_classifiers` times."""
    check_count("n_classifiers", n_classifiers)
    check_n_classifiers(n_classifiers)
    return [np.full(n_classifiers, p) for p in as_accuracies(np.atleast_1d(at))]


def _tabulate_bounds(
    n_classifiers: int,
    at: ArrayLike | None,
    compute_bounds: Callable[[NDArray], Bounds],
    *extra_fields: str,
) -> pd.DataFrame:
    fields = ["lower", "upper", "independent", *extra_fields]
    ensembles = make_equal_accuracies(n_classifiers, DEFAULT_ACCURACY_GRID if at is None else at)
    rows = [
        (bounds.accuracies[0], n_classifiers, *(getattr(bounds, name) for name in fields))
        for bounds in map(compute_bounds, ensembles)
    ]
    return pd.DataFrame(rows, columns=["accuracy", "n_classifiers", *fields])
