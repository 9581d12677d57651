"""Binary outcomes of an ensemble: joint distributions and their sufficient statistics."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from biocv.classifiers._count_distributions import check_n_classifiers
from biocv.core import InputError, check_limit, get_worker_count, map_on_threads

MAX_VECTOR_CLASSIFIERS = 24

BLOCK_SIZE = 4096  # samples in one product, whose counts float32 holds exactly
SECONDS_PER_ENTRY = 2e-9


@dataclass(frozen=True, eq=False, repr=False)
class Joint:
    """The correctness patterns that occur in an ensemble, with their probabilities.

    It is the vector x of Narasimhamurthy (2006, section 2.2.1) without its zeros.

    Attributes
    ----------
    patterns
        Patterns x classifiers; True is correct.
    probabilities
        One per pattern, summing to 1.

    Examples
    --------
    >>> joint = Joint.from_vector([0.1, 0.2, 0, 0.7])
    >>> joint
    Joint(3 patterns of 2 classifiers)
    >>> joint.accuracies.round(2).tolist()
    [0.9, 0.7]
    """

    patterns: NDArray[np.bool_]
    probabilities: NDArray

    def __post_init__(self) -> None:
        patterns, x = np.asarray(self.patterns), np.asarray(self.probabilities, dtype=float)
        if (
            patterns.ndim != 2
            or x.shape != patterns.shape[:1]
            or (patterns != (patterns == 1)).any()
        ):
            raise InputError(
                f"`patterns` has shape {patterns.shape} and `probabilities` has shape {x.shape}; "
                "expected patterns x classifiers of 0 or 1, and one probability per pattern."
            )
        if not ((x >= 0).all() and abs(x.sum() - 1) < 1e-6):
            raise InputError(
                f"`probabilities` must be non-negative and sum to 1; the sum is {x.sum():g}."
            )
        object.__setattr__(self, "patterns", patterns == 1)
        object.__setattr__(self, "probabilities", x)

    @classmethod
    def from_vector(cls, x: ArrayLike) -> Joint:
        """Convert 2^K probabilities. Bit r of an index is 1 if classifier r is correct.

        Returns
        -------
        Joint
            The patterns whose probability is not 0.
        """
        x = np.asarray(x, dtype=float)
        K = x.size.bit_length() - 1
        if K < 1 or x.shape != (2**K,):
            raise InputError(
                f"The joint distribution has shape {x.shape}; expected a vector of 2^K "
                "probabilities. "
                "For observed outcomes, pass samples x classifiers."
            )
        support = np.flatnonzero((x != 0) & ~((x < 0) & (x > -1e-9)))  # solvers return -1e-17 for 0
        return cls((support[:, None] >> np.arange(K)) & 1 == 1, x[support])

    def to_vector(self) -> NDArray:
        """Return all 2^K probabilities, in the order of `from_vector`.

        Returns
        -------
        numpy.ndarray
            The probabilities, with 0 for each pattern that never occurs.
        """
        K = self.patterns.shape[1]
        check_limit("Classifiers", K, MAX_VECTOR_CLASSIFIERS, "Use .patterns and .probabilities.")
        return np.bincount(self.patterns @ (1 << np.arange(K)), self.probabilities, 2**K)

    @property
    def accuracies(self) -> NDArray:
        """Each classifier's probability of being correct."""
        return self.probabilities @ self.patterns

    def __repr__(self) -> str:
        return f"Joint({len(self.patterns)} patterns of {self.patterns.shape[1]} classifiers)"


def construct_joint(p: NDArray, counts: NDArray) -> Joint:
    """Build a joint distribution with the accuracies `p` and the count distribution `counts`.

    As in Gale and Ryser's construction, each count is allocated to the classifiers with the highest
    remaining accuracy, which keeps the remainder feasible.
    """
    remaining, patterns, probabilities = p, [], []
    for m in np.flatnonzero(counts):
        allocated = _allocate_from_largest(remaining, counts[m], m * counts[m])
        remaining = remaining - allocated
        subsets, subset_probabilities = _enumerate_systematic_samples(allocated / counts[m])
        patterns.append(subsets)
        probabilities.append(subset_probabilities * counts[m])
    return Joint(np.vstack(patterns), np.concatenate(probabilities))


def _allocate_from_largest(values: NDArray, cap: float, total: float) -> NDArray:
    """Allocate `total` from the largest `values` by reverse water-filling, up to `cap` each."""
    descending = np.sort(values)[::-1]
    cumulative = np.append(0, np.cumsum(descending))

    def sum_excess(levels: NDArray) -> NDArray:
        n_above = np.searchsorted(-descending, -levels)
        return cumulative[n_above] - n_above * levels

    breakpoints = np.unique(np.append(descending, descending - cap))[::-1]
    allocated = np.maximum.accumulate(sum_excess(breakpoints) - sum_excess(breakpoints + cap))
    return np.clip(values - np.interp(total, allocated, breakpoints), 0, cap)


def _enumerate_systematic_samples(inclusion: NDArray) -> tuple[NDArray[np.bool_], NDArray]:
    """Return equal-sized subsets and their probabilities, given `inclusion` probabilities.

    This is Madow's systematic sampling: each offset u in [0, 1) selects the items whose intervals
    of the cumulative probabilities contain u, u + 1, and so on.
    """
    cumulative = np.append(0, np.cumsum(inclusion))
    offsets = np.unique(np.append(cumulative % 1, 1))
    widths = np.diff(offsets)
    is_nonempty = widths > 1e-11  # narrower intervals are rounding error
    midpoints = (offsets[:-1] + widths / 2)[is_nonempty]
    return np.diff(np.floor(cumulative - midpoints[:, None])) > 0, widths[is_nonempty] / widths[
        is_nonempty
    ].sum()


@dataclass(frozen=True)
class OutcomeCounts:
    """Sufficient statistics for accuracy and diversity: sample counts, or probabilities.

    Attributes
    ----------
    names
        The classifiers.
    both_correct, only_first_correct, both_incorrect
        N11, N10 and N00 of thesis Table 3.1 for every ordered pair.
    counts
        The probability that 0..K classifiers are correct.
    """

    names: pd.Index
    both_correct: NDArray
    only_first_correct: NDArray
    both_incorrect: NDArray
    counts: NDArray

    @property
    def accuracies(self) -> NDArray:
        """Each classifier's fraction of correct predictions."""
        correct = self.both_correct.diagonal()
        return correct / (correct + self.both_incorrect.diagonal())


#: Samples x classifiers of booleans, a `Joint`, or 2^K joint probabilities.
type Outcomes = ArrayLike | pd.DataFrame | Joint | OutcomeCounts


def count_outcomes(correct: Outcomes, n_jobs: int | None = None) -> OutcomeCounts:
    """Reduce `correct`, in any form of `Outcomes`, to its `OutcomeCounts`."""
    if isinstance(correct, OutcomeCounts):
        return correct
    if isinstance(correct, Joint):
        return _sum_joint_outcomes(correct)
    try:
        table = np.asarray(correct)
        table = table if table.dtype.kind in "biuf" else table.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`correct` must be samples x classifiers of booleans: {error}. "
            "For labels, pass predictions == truth[:, None], or use tl.vote."
        ) from None
    if table.ndim == 1 and table.size:
        return _sum_joint_outcomes(Joint.from_vector(table))
    check_n_classifiers(table.shape[-1] if table.ndim else 0)
    if table.ndim != 2 or len(table) == 0:
        raise InputError(f"`correct` has shape {table.shape}; expected samples x classifiers.")
    names = getattr(correct, "columns", pd.RangeIndex(table.shape[1]))
    return _count_sample_outcomes(_as_bool(table, names), names, n_jobs)


def _as_bool(table: NDArray, names: pd.Index) -> NDArray[np.bool_]:
    if table.dtype == bool:
        return table
    correct = table == 1
    is_invalid = correct != table
    if is_invalid.any():
        row, column = np.unravel_index(is_invalid.argmax(), is_invalid.shape)
        raise InputError(
            f"Entries of `correct` must be 1 or 0, but classifier {names[column]} has "
            f"{table[row, column]} in row {row}. For labels, which may be missing, use tl.vote."
        )
    return correct


def _count_sample_outcomes(
    correct: NDArray[np.bool_], names: pd.Index, n_jobs: int | None
) -> OutcomeCounts:
    n, K = correct.shape

    def count_blocks(starts: range) -> tuple[NDArray, NDArray]:
        both_correct, counts = np.zeros((K, K)), np.zeros(K + 1)
        for start in starts:
            block = correct[start : start + BLOCK_SIZE].astype(np.float32)
            both_correct += block.T @ block
            counts += np.bincount(block.sum(axis=1).astype(int), minlength=K + 1)
        return both_correct, counts

    n_tasks = 1 if n <= BLOCK_SIZE else get_worker_count(n_jobs)
    tasks = [range(task * BLOCK_SIZE, n, n_tasks * BLOCK_SIZE) for task in range(n_tasks)]
    parts = map_on_threads(
        count_blocks, tasks, n_jobs=n_jobs, estimated_seconds=correct.size * SECONDS_PER_ENTRY
    )
    both_correct, counts = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
    only_first = both_correct.diagonal()[:, None] - both_correct
    return OutcomeCounts(
        names, both_correct, only_first, n - both_correct - only_first - only_first.T, counts / n
    )


def _sum_joint_outcomes(joint: Joint) -> OutcomeCounts:
    """Sum each table cell directly: subtraction would give an impossible outcome 1e-17."""
    correct, x = joint.patterns, joint.probabilities
    K, incorrect = correct.shape[1], ~correct
    cells = (
        (a.T * x) @ b for a, b in ((correct, correct), (correct, incorrect), (incorrect, incorrect))
    )
    both_correct, only_first, both_incorrect = cells
    counts = np.bincount(correct.sum(axis=1), x, K + 1) / np.sum(x)
    return OutcomeCounts(pd.RangeIndex(K), both_correct, only_first, both_incorrect, counts)
