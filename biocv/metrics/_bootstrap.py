"""Bootstrap confidence interval of the difference in agreement with a reference."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from biocv.core import InputError, Seed, check_count, spawn_seeds
from biocv.metrics._group_overlaps import FloatArray, RowIndices, compute_sample_overlaps
from biocv.metrics._permutation_test import Strata, check_draw_count, draw_in_batches
from biocv.metrics._scorer import DISTANCE_MEASURES, PAIR_MEASURES, AgreementScorer

PERMUTATIONS_PER_RESAMPLE = 4


def bootstrap_difference(
    scorers: Sequence[AgreementScorer],
    strata: Strata,
    *,
    n_resamples: int,
    confidence: float,
    rng: Seed,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Bootstrap the difference between the chance-adjusted measures of two clusterings.

    Duplicated observations inflate the maximum overlaps of any clustering, so each resample is
    adjusted by separate permutations, which are applied to the original observations before
    resampling.
    """
    measures = pd.Index(scorers[0].measures, name="measure")
    if measures.isin(PAIR_MEASURES).any():
        raise InputError(
            "`measures` must not include 'omega' or 'bhi': they count pairs, which the "
            "duplicated observations of a bootstrap resample bias."
        )
    if not 0 < confidence < 1:
        raise InputError(f"confidence={confidence!r} must be between 0 and 1, exclusive.")
    check_count("n_resamples", n_resamples, 2)
    seconds_per_evaluation = sum(scorer.estimated_seconds for scorer in scorers)
    seconds_per_resample = (1 + PERMUTATIONS_PER_RESAMPLE) * seconds_per_evaluation
    check_draw_count("n_resamples", n_resamples, seconds_per_resample)
    optimum, seeds = np.where(measures.isin(DISTANCE_MEASURES), 0, 1), spawn_seeds(rng, 2)

    all_rows = np.arange(scorers[0].a.n_objects)
    values = _score_sample(scorers, all_rows, all_rows)
    state = scorers, strata
    expected = draw_in_batches(
        _iter_permutation_scores, state, n_resamples, seconds_per_evaluation, seeds[0], n_jobs
    ).mean(axis=0)
    first, second = _adjust_for_chance(values, expected, optimum)

    draws = draw_in_batches(
        _iter_bootstrap_scores, state, n_resamples, seconds_per_resample, seeds[1], n_jobs
    )
    adjusted = _adjust_for_chance(draws[:, 0], draws[:, 1], optimum)
    differences = adjusted[:, 0] - adjusted[:, 1]
    # Recentre on the point estimate: resampling noise biases the bootstrap mean towards 0.
    differences += first - second - differences.mean(axis=0)
    quantiles = (1 - confidence) / 2, (1 + confidence) / 2
    low, high = np.quantile(differences, quantiles, axis=0, method="weibull")  # ranks p (B + 1)
    return pd.DataFrame(
        {
            "first": first,
            "second": second,
            "difference": first - second,
            "low": low,
            "high": high,
            "raw_first": values[0],
            "raw_second": values[1],
        },
        index=measures,
    )


def _adjust_for_chance(value: FloatArray, expected: FloatArray, optimum: FloatArray) -> FloatArray:
    """Rescale `expected` to 0 and `optimum` to 1; return 0 where the two are equal."""
    denominator = optimum - expected
    return np.divide(
        value - expected,
        denominator,
        out=np.zeros_like(denominator),
        where=np.abs(denominator) > 1e-12,
    )


def _score_sample(
    scorers: Sequence[AgreementScorer], rows_a: RowIndices, rows_b: RowIndices
) -> FloatArray:
    return np.array(
        [
            scorer.score_overlaps(compute_sample_overlaps(scorer.a, scorer.b, rows_a, rows_b))
            for scorer in scorers
        ]
    )


def _iter_permutation_scores(
    scorers: Sequence[AgreementScorer], strata: Strata, rng: np.random.Generator
) -> Iterator[FloatArray]:
    n = scorers[0].a.n_objects
    while True:
        yield _score_sample(scorers, strata.draw_permutation(rng), np.arange(n))


def _iter_bootstrap_scores(
    scorers: Sequence[AgreementScorer], strata: Strata, rng: np.random.Generator
) -> Iterator[FloatArray]:
    n = scorers[0].a.n_objects
    while True:
        rows = np.sort(rng.integers(n, size=n))
        permutations = (strata.draw_permutation(rng) for _ in range(PERMUTATIONS_PER_RESAMPLE))
        expected = np.mean(
            [_score_sample(scorers, order[rows], rows) for order in permutations], axis=0
        )
        yield np.array([_score_sample(scorers, rows, rows), expected])
