"""Diversity of an ensemble (thesis section 3.3.1)."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from biocv.classifiers._count_distributions import compute_expectation
from biocv.classifiers._outcomes import OutcomeCounts, Outcomes, count_outcomes
from biocv.core import InputError, check_choice, encode_labels

# A linear measure is the mean of a function of m correct out of K with mean accuracy p (Table 3.3).
LINEAR_MEASURES: dict[str, Callable[[NDArray, int, float], NDArray]] = {
    "disagreement": lambda m, K, p: 2 * m * (K - m) / (K * (K - 1)),
    "double_fault": lambda m, K, p: (K - m) * (K - m - 1) / (K * (K - 1)),
    "cunningham_e": lambda m, K, p: np.minimum(m, K - m) / (K // 2),
    "hansen_theta": lambda m, K, p: (m / K - p) ** 2,
    "kohavi_wolpert": lambda m, K, p: m * (K - m) / K**2,
}
MEASURES = (
    "q_statistic",
    "correlation",
    *LINEAR_MEASURES,
    "coincident_failure",
    "distinct_failure",
)
TOO_FEW_CLASSIFIERS_REASON = "Diversity needs at least two classifiers."


def diversity(
    correct: Outcomes, *, predictions: ArrayLike | None = None, n_jobs: int | None = None
) -> pd.Series:
    """Measure how differently the classifiers of an ensemble fail.

    The measures are those of Narasimhamurthy (2006), Tables 3.2 and 3.3, and Partridge and
    Krzanowski's coincident and distinct failure diversities. A pairwise one is the mean over pairs.

    Parameters
    ----------
    correct
        Samples x classifiers, True where correct. Or a joint distribution: a `Joint`, or a vector
        of 2^K probabilities.
    predictions
        The predicted labels, in the shape of `correct`. Only `distinct_failure` uses them:
        without them all errors count as the same label, and it equals `coincident_failure`.
    n_jobs
        Threads for a large table.

    Returns
    -------
    pandas.Series
        `q_statistic`, `correlation`, `double_fault` and `hansen_theta`, which fall with diversity,
        and `disagreement`, `cunningham_e`, `kohavi_wolpert`, `coincident_failure` and
        `distinct_failure`, which rise. An undefined measure is NaN, and `.attrs["undefined"]` maps
        its name to the reason.

    Examples
    --------
    >>> measures = diversity([[1, 1, 1], [1, 1, 0], [1, 0, 1], [1, 0, 0]])
    >>> float(measures["cunningham_e"])
    0.75
    >>> measures.attrs["undefined"]["q_statistic"]
    'It is 0/0 for 2 of 3 pairs, because classifier 0 is always right.'
    """
    outcome_counts = count_outcomes(correct, n_jobs)
    if predictions is None:
        return compute_diversity_measures(outcome_counts)
    from biocv.classifiers._vote_kernels import count_matching_labels

    is_correct = np.asarray(correct, dtype=bool)
    if is_correct.ndim != 2 or np.shape(predictions) != is_correct.shape:
        raise InputError(
            f"`predictions` has shape {np.shape(predictions)} and `correct` has shape "
            f"{is_correct.shape}; expected the same shape, samples x classifiers."
        )
    codes, labels = encode_labels(pd.DataFrame(predictions).to_numpy().T.ravel())
    label_counts = count_matching_labels(codes.reshape(len(outcome_counts.names), -1), len(labels))
    return compute_diversity_measures(outcome_counts, label_counts[~is_correct.T])


def compute_diversity_measures(
    outcome_counts: OutcomeCounts, error_multiplicities: NDArray | None = None
) -> pd.Series:
    """Compute every measure from `outcome_counts`.

    `error_multiplicities` has, for each incorrect prediction, the number of classifiers that made
    it.
    """
    K = len(outcome_counts.names)
    if K < 2:
        values = dict.fromkeys(MEASURES, np.nan)
        reasons = dict.fromkeys(MEASURES, TOO_FEW_CLASSIFIERS_REASON)
    else:
        pairs, p = _compute_pairwise_measures(outcome_counts), outcome_counts.accuracies
        values = {name: pairs[name].mean() for name in ("q_statistic", "correlation")}
        reasons = {
            name: _format_undefined_reason(outcome_counts, pairs[name])
            for name in values
            if np.isnan(values[name])
        }
        values |= {
            name: compute_expectation(evaluate_linear_measure(name, p), outcome_counts.counts)
            for name in LINEAR_MEASURES
        }
        failures = outcome_counts.counts[::-1][
            1:
        ]  # the probability that 1..K classifiers are incorrect
        values["coincident_failure"] = _compute_failure_diversity(failures)
        if error_multiplicities is not None:
            failures = np.bincount(error_multiplicities, minlength=K + 1)[1:] / np.arange(1, K + 1)
        values["distinct_failure"] = _compute_failure_diversity(failures)
    result = pd.Series(values, name="diversity")
    result.attrs["undefined"] = reasons
    return result


def pairwise_diversity(correct: Outcomes, *, n_jobs: int | None = None) -> pd.DataFrame:
    """Compute the four measures of Narasimhamurthy (2006), Table 3.2, for each pair.

    `correct` and `n_jobs` are as for `diversity`.

    Returns
    -------
    pandas.DataFrame
        A row per pair of classifiers, `first` and `second`: `q_statistic`, `correlation`,
        `disagreement` and `double_fault`. A value of 0/0 is NaN.

    Examples
    --------
    >>> pairwise_diversity([[1, 1], [1, 0], [0, 0], [1, 1]]).round(2)
       first  second  q_statistic  correlation  disagreement  double_fault
    0      0       1          1.0         0.58          0.25          0.25
    """
    outcome_counts = count_outcomes(correct, n_jobs)
    a, b = np.triu_indices(len(outcome_counts.names), 1)
    return pd.DataFrame(
        {"first": outcome_counts.names[a], "second": outcome_counts.names[b]}
        | _compute_pairwise_measures(outcome_counts)
    )


def evaluate_linear_measure(measure: str, p: NDArray) -> NDArray:
    """Return one sample's value of the linear `measure` when 0..K classifiers are correct."""
    check_choice("measure", measure, LINEAR_MEASURES)
    if len(p) < 2:
        raise InputError(
            f"`accuracies` has length {len(p)}; diversity needs at least two classifiers."
        )
    return LINEAR_MEASURES[measure](np.arange(len(p) + 1), len(p), p.mean())


def _compute_pairwise_measures(outcome_counts: OutcomeCounts) -> dict[str, NDArray]:
    a, b = np.triu_indices(len(outcome_counts.names), 1)
    n11, n00 = outcome_counts.both_correct[a, b], outcome_counts.both_incorrect[a, b]
    n10, n01 = outcome_counts.only_first_correct[a, b], outcome_counts.only_first_correct[b, a]
    n, determinant = n11 + n10 + n01 + n00, n11 * n00 - n10 * n01
    with np.errstate(invalid="ignore"):
        return {
            "q_statistic": determinant / (n11 * n00 + n10 * n01),
            "correlation": determinant
            / np.sqrt((n11 + n10) * (n01 + n00) * (n11 + n01) * (n10 + n00)),
            "disagreement": (n10 + n01) / n,
            "double_fault": n00 / n,
        }


def _format_undefined_reason(outcome_counts: OutcomeCounts, per_pair: NDArray) -> str:
    """Explain a 0/0 in `per_pair`, which requires a classifier with a constant outcome."""
    constant_index = (
        outcome_counts.both_correct.diagonal() * outcome_counts.both_incorrect.diagonal()
    ).argmin()
    return (
        f"It is 0/0 for {np.isnan(per_pair).sum()} of {len(per_pair)} pairs, because classifier "
        f"{outcome_counts.names[constant_index]} is always "
        f"{'right' if outcome_counts.accuracies[constant_index] else 'wrong'}."
    )


def _compute_failure_diversity(failures: NDArray) -> float:
    """Average (K - n) / (K - 1) over failures shared by n = 1..K classifiers; 0 without any."""
    return (
        compute_expectation(np.linspace(1, 0, len(failures)), failures) if failures.any() else 0.0
    )
