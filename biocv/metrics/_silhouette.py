"""The silhouette (Rousseeuw 1987; thesis eq. 4.3), exact and without an n x n matrix."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import (
    Clustering,
    Clusterings,
    Codes,
    IndexValue,
    InputError,
    Labels,
    MatrixOrSpace,
    Seed,
    Space,
    check_count,
    compact_codes,
    compute_cluster_sizes,
    divide_or_nan,
    find_unique_partitions,
    get_value_per_cluster,
    remap_codes,
    take_with_fill,
)
from biocv.metrics._index_inputs import IndexInputs, is_scorable, prepare_index_inputs
from biocv.metrics._mean_distances import compute_mean_distances

MIN_EXPECTED_ROWS_PER_CLUSTER = 40  # a smaller cluster is sampled completely
Z_95 = 1.959964


@dataclass(frozen=True, eq=False)
class Silhouette:
    """The silhouette of one partition. An unlabelled observation has NaN, and the codes -1.

    Attributes
    ----------
    width
        (between - within) / max(between, within), from -1 to 1; higher is better.
    within, between
        The mean distance to the observation's own cluster, and to the nearest other one.
    cluster, neighbor
        Those two clusters, as indices into `groups`.
    groups
        The labels.
    """

    width: NDArray
    within: NDArray
    between: NDArray
    cluster: Codes
    neighbor: Codes
    groups: pd.Index

    @property
    def score(self) -> float:
        """The mean width of the labelled observations."""
        return float(self.width[self.cluster >= 0].mean())

    def to_frame(self) -> pd.DataFrame:
        """Return each observation's cluster, neighbour and width, as R's `silhouette` does.

        Returns
        -------
        pandas.DataFrame
            `cluster`, `neighbor` and `width`, in the order of the observations.
        """
        columns = {
            name: pd.Categorical.from_codes(getattr(self, name), self.groups)
            for name in ("cluster", "neighbor")
        }
        return pd.DataFrame(columns | {"width": self.width})

    def by_cluster(self, weights: NDArray | None = None) -> pd.DataFrame:
        """Return each cluster's size, mean width, negative fraction and modal neighbour.

        Returns
        -------
        pandas.DataFrame
            `size`, `silhouette`, `negative` and `neighbor`, indexed by cluster. `weights`, one for
            each observation, apply to all but the size.
        """
        k, is_valid = len(self.groups), ~np.isnan(self.width)
        row_codes, width = self.cluster[is_valid], self.width[is_valid]
        weights = np.ones(len(row_codes)) if weights is None else weights[is_valid]
        total_weight = np.bincount(row_codes, weights, k)
        neighbor_weights = sparse.csr_array(
            (weights, (row_codes, self.neighbor[is_valid])), shape=(k, k)
        )
        modal_neighbor = np.where(total_weight > 0, neighbor_weights.argmax(axis=1), -1)
        columns = {
            "size": np.bincount(self.cluster + 1, minlength=k + 1)[1:],
            "silhouette": divide_or_nan(np.bincount(row_codes, weights * width, k), total_weight),
            "negative": divide_or_nan(
                np.bincount(row_codes, weights * (width < 0), k), total_weight
            ),
            "neighbor": take_with_fill(self.groups.to_numpy(object), modal_neighbor, None),
        }
        return pd.DataFrame(columns, index=self.groups.rename("cluster"))

    def __repr__(self) -> str:
        return (
            f"Silhouette({self.score:.3f}, {len(self.width)} objects, {len(self.groups)} clusters)"
        )


def silhouette(
    X: MatrixOrSpace, labels: Clustering, *, metric: str = "euclidean", n_jobs: int | None = None
) -> Silhouette:
    """Compute each observation's silhouette width and neighbour cluster, as `cluster::silhouette`.

    A singleton cluster scores 0. An observation with a NaN label is excluded. NaN in `X` is a
    missing value, treated as by R's `dist`.

    Parameters
    ----------
    X
        Observations x features, dense or sparse; distances if `metric="precomputed"`; or the result
        of :func:`mixed`.
    labels
        One label per observation. A Series is aligned by name if `X` is a DataFrame.
    metric
        `"euclidean"`, `"sqeuclidean"`, `"manhattan"`, `"cosine"`, `"correlation"`, `"spearman"`,
        `"jaccard"` or `"precomputed"`.
    n_jobs
        The number of threads, which does not change the result.

    Returns
    -------
    Silhouette
        Each observation's `width` and `neighbor` cluster, and the mean `score`. `by_cluster()`
        aggregates them.

    Examples
    --------
    >>> result = silhouette([0, 1, 2, 10, 12, 30], list("aaabbc"))
    >>> result.to_frame().round(2).tail(3)
      cluster neighbor  width
    3       b        a   0.78
    4       b        a   0.82
    5       c        b   0.00
    """
    inputs = prepare_index_inputs(X, labels, metric)
    if inputs.is_multiple:
        raise InputError(
            f"`labels` has {len(inputs.codes)} columns, but `silhouette` takes one partition. "
            "Use `silhouette_samples` for several."
        )
    return _compute_checked_silhouettes(inputs, n_jobs)[0]


def silhouette_samples(
    X: MatrixOrSpace,
    labels: Clusterings,
    *,
    metric: str = "euclidean",
    within: Labels | None = None,
    n_jobs: int | None = None,
) -> NDArray:
    """Compute each observation's silhouette width, for one or several partitions.

    Partitions share the distance computation, so pass them together. A partition with fewer than 2
    clusters, or with only singletons, raises an error if passed alone and gives a column of NaN
    among several. `within` is a second labelling whose groups are scored separately, for example to
    score batches within cell types. The other parameters are those of :func:`silhouette`.

    Returns
    -------
    numpy.ndarray
        A width from -1 to 1 for each observation; higher is better. For several partitions,
        observations x partitions.

    Examples
    --------
    >>> silhouette_samples([0, 1, 2, 10, 12, 30], [1, 1, 1, 2, 2, 3]).round(3).tolist()
    [0.864, 0.9, 0.833, 0.778, 0.818, 0.0]
    """
    inputs = prepare_index_inputs(X, labels, metric)
    if within is None:
        results = _compute_checked_silhouettes(inputs, n_jobs)
    else:
        strata = inputs.encode_labels(within)
        results = [
            compute_stratified_silhouette(inputs.space, codes, groups, strata, n_jobs)
            for codes, groups in zip(inputs.codes, inputs.groups, strict=True)
        ]
    return (
        np.column_stack([result.width for result in results])
        if inputs.is_multiple
        else results[0].width
    )


def silhouette_score(
    X: MatrixOrSpace, labels: Clusterings, *, metric: str = "euclidean", n_jobs: int | None = None
) -> IndexValue:
    """Compute the mean silhouette width.

    Returns
    -------
    float or numpy.ndarray
        From -1 to 1; higher is better. For several partitions, an array with one value per
        partition.

    Examples
    --------
    >>> round(silhouette_score([0, 1, 2, 10, 12, 30], [1, 1, 1, 2, 2, 3]), 6)
    0.698822
    """
    inputs = prepare_index_inputs(X, labels, metric)
    return inputs.format_values(
        [result.score for result in _compute_checked_silhouettes(inputs, n_jobs)]
    )


def _compute_checked_silhouettes(inputs: IndexInputs, n_jobs: int | None) -> list[Silhouette]:
    inputs.require_clusters("The silhouette")
    return compute_silhouettes(inputs.space, inputs.codes, inputs.groups, n_jobs=n_jobs)


def compute_silhouettes(
    space: Space,
    partitions: Codes,
    groups: list[pd.Index],
    *,
    rows: NDArray[np.intp] | None = None,
    n_jobs: int | None = None,
) -> list[Silhouette]:
    """Score `rows` (ascending) against all observations, once per distinct partition."""
    distinct_indices, inverse = find_unique_partitions(partitions)
    scorable_indices = [j for j in distinct_indices if is_scorable(partitions[j])]
    mean_distances = (
        compute_mean_distances(space, partitions[scorable_indices], rows, n_jobs)
        if scorable_indices
        else []
    )
    computed = dict(zip(scorable_indices, mean_distances, strict=True))
    results = []
    for j, codes in enumerate(partitions):
        row_codes = codes if rows is None else codes[rows]
        distances = computed.get(distinct_indices[inverse[j]])  # equal up to relabelling
        if distances is None:
            results.append(_create_nan_silhouette(row_codes, groups[j]))
            continue
        within, between = (
            np.where(row_codes >= 0, np.maximum(mean, 0), np.nan)
            for mean in (distances.within, distances.between)
        )
        denominator = np.maximum(within, between)
        numerator = np.where(distances.sizes[distances.row_codes] > 1, between - within, 0)
        width = numerator / np.where(denominator == 0, 1, denominator)
        neighbor = np.where(
            row_codes >= 0,
            remap_codes(distances.neighbor, get_value_per_cluster(distances.codes, codes)),
            -1,
        )
        results.append(Silhouette(width, within, between, row_codes, neighbor, groups[j]))
    return results


def _create_nan_silhouette(codes: Codes, groups: pd.Index) -> Silhouette:
    width, within, between = np.full((3, len(codes)), np.nan)
    return Silhouette(width, within, between, codes, np.full_like(codes, -1), groups)


def compute_stratified_silhouette(
    space: Space, codes: Codes, groups: pd.Index, strata: Codes, n_jobs: int | None
) -> Silhouette:
    """Score each stratum separately; NaN for a stratum with fewer than two clusters."""
    result = _create_nan_silhouette(codes, groups)
    for stratum in range(strata.max() + 1):
        rows = np.flatnonzero((strata == stratum) & (codes >= 0))
        local_codes, present_codes = compact_codes(codes[rows])
        if is_scorable(local_codes):
            stratum_result = compute_silhouettes(
                space.take(rows), local_codes[None], [groups[present_codes]], n_jobs=n_jobs
            )[0]
            result.width[rows], result.neighbor[rows] = (
                stratum_result.width,
                present_codes[stratum_result.neighbor],
            )
            result.within[rows], result.between[rows] = (
                stratum_result.within,
                stratum_result.between,
            )
    return result


@dataclass(frozen=True, eq=False)
class RowSample:
    """A Poisson sample: independently drawn rows, with their inclusion probabilities."""

    rows: NDArray[np.intp]
    inclusion_probabilities: NDArray

    def estimate_mean(self, values: NDArray) -> tuple[float, float]:
        """Return the Hajek estimate of the mean and its 95% margin of error, skipping NaN."""
        is_valid = ~np.isnan(values)
        if not is_valid.any():
            return np.nan, np.nan
        values, weights = values[is_valid], 1 / self.inclusion_probabilities[is_valid]
        mean = np.average(values, weights=weights)
        variance = (weights * (weights - 1) * (values - mean) ** 2).sum()
        return float(mean), float(Z_95 * np.sqrt(variance) / weights.sum())


def draw_row_sample(partitions: Codes, size: int, rng: Seed) -> RowSample:
    """Draw about `size` rows, oversampling the small clusters of every partition."""
    n = partitions.shape[1]
    if size >= n:
        return RowSample(np.arange(n), np.ones(n))
    probabilities = np.full(n, size / n)
    for codes in partitions:
        np.maximum(
            probabilities,
            take_with_fill(MIN_EXPECTED_ROWS_PER_CLUSTER / compute_cluster_sizes(codes), codes, 0),
            out=probabilities,
        )
    rows = np.flatnonzero(np.random.default_rng(rng).random(n) < probabilities)
    return RowSample(rows, np.minimum(probabilities[rows], 1))


def silhouette_estimate(
    X: MatrixOrSpace,
    labels: Clusterings,
    *,
    n_samples: int = 10_000,
    metric: str = "euclidean",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Estimate the mean silhouette of each partition from one shared sample of rows.

    Unlike a silhouette computed within a subsample, it is unbiased and omits no rare cluster.
    `n_samples` is the approximate number of rows scored. The other parameters are those of
    :func:`silhouette_samples`.

    Returns
    -------
    pandas.DataFrame
        One row per partition: `silhouette`, its 95% confidence interval from `low` to `high`, and
        the number of rows scored, `n_samples`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 2))
    >>> silhouette_estimate(X, X[:, 0] > 0, n_samples=500).round(1).iloc[0, :3].tolist()
    [0.3, 0.3, 0.3]
    """
    check_count("n_samples", n_samples, 2)
    inputs = prepare_index_inputs(X, labels, metric)
    inputs.require_clusters("The silhouette")
    sample = draw_row_sample(inputs.codes, n_samples, rng)
    results = compute_silhouettes(
        inputs.space, inputs.codes, inputs.groups, rows=sample.rows, n_jobs=n_jobs
    )
    means, margins = np.array([sample.estimate_mean(result.width) for result in results]).T
    interval = {"low": means - margins, "high": means + margins}
    return pd.DataFrame({"silhouette": means, **interval, "n_samples": len(sample.rows)})
