"""Permutation test of the agreement between two groupings, optionally stratified."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import (
    Clustering,
    Grouping,
    Labels,
    Seed,
    align_observations,
    as_grouping,
    check_choice,
    check_count,
    check_limit,
    compile_kernel,
    find_row_indices,
    map_on_workers,
    spawn_seeds,
    take_with_fill,
)
from biocv.metrics._flow_distances import GroupWeights, Mallows, Matching, mallows, matching
from biocv.metrics._group_overlaps import (
    FloatArray,
    GroupOverlaps,
    RowIndices,
    align_groupings,
    compute_sample_overlaps,
)
from biocv.metrics._scorer import DISTANCE_MEASURES, SECONDS_PER_CELL, AgreementScorer

MAX_PERMUTATIONS = 1_000_000
MAX_ESTIMATED_SECONDS = 36_000  # compared with `AgreementScorer.estimated_seconds`
DRAWS_PER_BATCH = 25  # draws that share a seed, independent of the number of workers
INTERPRETER_SECONDS = 1e-4  # per evaluation, holding the GIL
TABLE_ROW_COST = 1000  # drawing a table row costs as much as permuting this many observations
TIE_TOLERANCE = 1e-11  # relative; smaller differences are rounding errors

DrawGenerator = Callable[..., Iterator[FloatArray]]


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """The result of `permutation_test`.

    Attributes
    ----------
    table
        One row per measure: `value`, the `expected` value and `sd` under the null hypothesis,
        `z` = (value - expected) / sd, and the one-sided `p_value`.
    null
        The null distribution, permutations x measures.
    skipped
        Applicable measures that are too slow at this input size to be computed by default.
    mallows, matching
        These distances with their plan and pairs, if they are among the measures.
    """

    table: pd.DataFrame
    null: pd.DataFrame = field(repr=False)
    skipped: list[str]
    mallows: Mallows | None = field(repr=False)
    matching: Matching | None = field(repr=False)


def permutation_test(
    a: Clustering,
    b: Clustering,
    *,
    measures: str | Sequence[str] | None = None,
    n_permutations: int = 999,
    strata: Labels | None = None,
    weights: GroupWeights = "uniform",
    unmatched: str = "free",
    solver: str = "auto",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> PermutationTest:
    """Test whether two groupings agree more than expected under random permutation.

    The rows of `a` are permuted, which preserves the group sizes and the overlaps within each
    grouping. The p-value is (1 + permutations that agree at least as well) / (1 + permutations).
    Agreement gives a negative z for a distance and a positive z for a similarity; z is 0 if no
    permutation changes the value.

    Parameters
    ----------
    a, b
        The clustering and the reference: hard, overlapping or soft.
    measures
        Among `"mallows"`, `"matching"`, the names in `agreement`, `"omega"`, `"overlapping_nmi"`,
        `"bhi"`, `"recovery"` and `"relevance"`. By default all applicable ones; the last two only
        if `a` or `b` is not a partition.
    n_permutations
        The number of permutations. With 0, only `value` is filled.
    strata
        A label per observation of `a`. Rows are permuted only within a stratum.
    weights, unmatched, solver
        As in `mallows` and `matching`. `solver` is `"auto"`, `"pulp"`, `"networkx"` or `"bulk"`;
        the permutations always use the bulk solvers.
    rng, n_jobs
        The seed, and the number of workers, which does not change the result. Under
        `joblib.parallel_config(backend="dask")` the permutations run on that cluster.

    Returns
    -------
    PermutationTest
        Its `table` has one row per measure, with the `value`, the `expected` value under the null
        hypothesis, `z` and the `p_value`.

    Examples
    --------
    >>> labels = [0] * 10 + [1] * 10
    >>> test = permutation_test(labels, labels, measures="mallows", n_permutations=99)
    >>> test.table.loc["mallows", ["value", "p_value"]].tolist()
    [0.0, 0.01]
    """
    check_count("n_permutations", n_permutations, 0)
    check_choice("solver", solver, ("auto", "pulp", "networkx", "bulk"))
    a, b, aligned_strata = align_with_strata(a, b, strata)
    scorer = AgreementScorer(a, b, measures, weights=weights, unmatched=unmatched)
    check_draw_count("n_permutations", n_permutations, scorer.estimated_seconds)
    selected_measures = scorer.measures
    mallows_result = (
        mallows(a, b, weights=weights, solver=solver) if "mallows" in selected_measures else None
    )
    matching_result = (
        matching(a, b, unmatched=unmatched, solver=solver)
        if "matching" in selected_measures
        else None
    )
    results = {"mallows": mallows_result, "matching": matching_result}
    precomputed = {name: result.distance for name, result in results.items() if result is not None}
    observed = scorer.score_permutation(np.arange(a.n_objects), precomputed)
    table_cost = TABLE_ROW_COST * len(aligned_strata.ends) * a.n_groups
    if scorer.are_partitions and table_cost < a.n_objects:
        stratum_rows = aligned_strata.split_rows()
        state = scorer, [compute_sample_overlaps(a, b, rows, rows) for rows in stratum_rows]
        seconds_per_draw = SECONDS_PER_CELL * a.n_groups * b.n_groups
        draws = draw_in_batches(
            _iter_random_table_scores, state, n_permutations, seconds_per_draw, rng, n_jobs
        )
    else:
        draws = draw_in_batches(
            _iter_permuted_scores,
            (scorer, aligned_strata),
            n_permutations,
            scorer.estimated_seconds,
            rng,
            n_jobs,
        )
    null = pd.DataFrame(draws.reshape(-1, len(observed)), columns=scorer.measures)
    return PermutationTest(
        _summarize_null_distribution(observed, null),
        null,
        scorer.skipped,
        mallows_result,
        matching_result,
    )


def check_draw_count(parameter_name: str, n_draws: int, seconds_per_draw: float) -> None:
    """Raise `LimitError` if `n_draws` or the estimated run time exceeds its limit."""
    check_limit(
        parameter_name, n_draws, MAX_PERMUTATIONS, "Use fewer; the z-score ranks small p-values."
    )
    check_limit(
        "Estimated run time in seconds",
        n_draws * seconds_per_draw,
        MAX_ESTIMATED_SECONDS,
        f"Reduce `{parameter_name}`, use fewer groups, or pass measures='mallows'.",
    )


def draw_in_batches(
    draw: DrawGenerator,
    state: tuple,
    n_draws: int,
    seconds_per_draw: float,
    rng: Seed,
    n_jobs: int | None,
) -> FloatArray:
    """Stack `n_draws` values of the generator `draw(*state, rng)`, in parallel batches."""
    sizes = [min(DRAWS_PER_BATCH, n_draws - start) for start in range(0, n_draws, DRAWS_PER_BATCH)]
    batches = map_on_workers(
        _draw_batch,
        (draw, state),
        list(zip(spawn_seeds(rng, len(sizes)), sizes, strict=True)),
        n_jobs=n_jobs,
        estimated_seconds=n_draws * (seconds_per_draw + INTERPRETER_SECONDS),
        releases_gil=seconds_per_draw > 2 * INTERPRETER_SECONDS,
        progress_label="Resampling",
    )
    return np.array([values for batch in batches for values in batch])


def _draw_batch(job: tuple[DrawGenerator, tuple], task: tuple[int, int]) -> list[FloatArray]:
    (draw, state), (seed, size) = job, task
    return list(islice(draw(*state, np.random.default_rng(seed)), size))


def _iter_permuted_scores(
    scorer: AgreementScorer, strata: Strata, rng: np.random.Generator
) -> Iterator[FloatArray]:
    while True:
        yield scorer.score_permutation(strata.draw_permutation(rng))


def _iter_random_table_scores(
    scorer: AgreementScorer, strata: list[GroupOverlaps], rng: np.random.Generator
) -> Iterator[FloatArray]:
    """Sample contingency tables from the permutation distribution, in time independent of n."""
    while True:
        table = np.zeros_like(strata[0].table)
        for stratum in strata:
            remaining = stratum.sizes_b.astype(np.int64)
            for row, size in zip(table, stratum.sizes_a, strict=True):
                drawn = rng.multivariate_hypergeometric(remaining, int(size))
                row += drawn
                remaining -= drawn
        sizes = table.sum(axis=1), table.sum(axis=0)
        yield scorer.score_overlaps(GroupOverlaps(table, *sizes, scorer.a.n_objects))


def _summarize_null_distribution(observed: FloatArray, null: pd.DataFrame) -> pd.DataFrame:
    expected, sd = null.mean(), null.std()
    tolerance = TIE_TOLERANCE * np.maximum(np.abs(observed), 1)
    improvement = (null - observed) * np.where(null.columns.isin(DISTANCE_MEASURES), -1, 1)
    n_extreme = (improvement >= -tolerance).sum()
    deviation, sd = observed - expected, sd.mask(sd <= tolerance, 0)
    return pd.DataFrame(
        {
            "value": observed,
            "expected": expected,
            "sd": sd,
            "z": (deviation / sd).mask(deviation.abs() <= tolerance, 0),
            "p_value": (1 + n_extreme) / (1 + len(null)) if len(null) else np.nan,
        }
    ).rename_axis("measure")


@dataclass(frozen=True, eq=False)
class Strata:
    """Row indices sorted by stratum, and the end offset of each stratum."""

    rows: RowIndices
    ends: RowIndices

    @classmethod
    def from_codes(cls, codes: NDArray[np.integer]) -> Strata:
        """Group the observations that have the same code."""
        rows = np.argsort(codes, kind="stable")
        return cls(rows, np.append(np.flatnonzero(np.diff(codes[rows])) + 1, len(rows)))

    def split_rows(self) -> list[RowIndices]:
        """Return the row indices of each stratum."""
        return np.split(self.rows, self.ends[:-1])

    def draw_permutation(self, rng: np.random.Generator) -> RowIndices:
        """Draw a permutation of the rows within each stratum."""
        return _shuffle_within_strata(self.rows, self.ends, rng.random(len(self.rows)))


@compile_kernel
def _shuffle_within_strata(rows: RowIndices, ends: RowIndices, uniform: FloatArray) -> RowIndices:
    """Apply Fisher-Yates to each stratum. numpy would need one call per stratum and draw."""
    order, start = np.arange(len(rows)), 0
    for end in ends:
        for position in range(start + 1, end):
            i, j = rows[position], rows[start + int(uniform[position] * (position - start + 1))]
            order[i], order[j] = order[j], order[i]
        start = end
    return order


def align_with_strata(
    a: Clustering, b: Clustering, strata: Labels | None
) -> tuple[Grouping, Grouping, Strata]:
    """Align `a`, `b` and `strata`. Observations with no stratum label form an extra stratum.

    Unnamed `strata` are matched to the rows of `a` by position.
    """
    a, b = as_grouping(a), as_grouping(b)
    aligned_a, aligned_b = align_groupings(a, b)
    if strata is None:
        return aligned_a, aligned_b, Strata.from_codes(np.zeros(aligned_a.n_objects, dtype=np.int8))
    labels = as_grouping(strata)
    codes = take_with_fill(labels.codes, find_row_indices(labels, a.objects, a.n_objects), -1)
    # Align the row indices of `a`, instead of its labels, to find the retained rows.
    row_indices = np.where(a.observed, np.arange(a.n_objects), -1).astype(np.int32)
    aligned_rows = align_observations(
        replace(a, values=row_indices, groups=pd.RangeIndex(a.n_objects)), b
    )[0]
    return aligned_a, aligned_b, Strata.from_codes(codes[aligned_rows.groups[aligned_rows.codes]])
