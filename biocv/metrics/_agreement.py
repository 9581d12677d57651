"""Agreement measures between two partitions (thesis 5.1).

Each function takes two label vectors, Series or other hard groupings. Named inputs are aligned by
name, observations labelled NaN are excluded, and identical partitions get the optimal value.
"""

from itertools import combinations

import numpy as np
import pandas as pd

from biocv.core import (
    Clustering,
    Clusterings,
    InputError,
    align_observations,
    as_partitions,
    check_choice,
    map_on_threads,
)
from biocv.metrics._contingency_table import (
    PARTITION_DISTANCES,
    PARTITION_MEASURES,
    ContingencyTable,
)

# Below this size, interpreter overhead dominates, and threads cannot parallelise it.
MIN_THREADED_OBSERVATIONS = 100_000


def _build_contingency_table(a: Clustering, b: Clustering) -> ContingencyTable:
    a, b = align_observations(a, b)
    return ContingencyTable.from_codes(a.codes, b.codes)


def rand_score(a: Clustering, b: Clustering) -> float:
    """Return the Rand index, the fraction of concordant pairs (Rand 1971).

    A pair is concordant if it is co-clustered in both partitions or in neither.

    Returns
    -------
    float
        From 0 to 1, for identical partitions.

    Examples
    --------
    >>> rand_score([1, 1, 2, 2], [1, 1, 1, 2])
    0.5
    """
    return _build_contingency_table(a, b).compute_rand()


def adjusted_rand_score(a: Clustering, b: Clustering) -> float:
    """Return the Rand index corrected for chance (Hubert and Arabie 1985).

    Pairs are counted in exact integers. Equals `mclust::adjustedRandIndex`.

    Returns
    -------
    float
        About 0 for independent groupings, and 1 for identical partitions.

    Examples
    --------
    >>> round(adjusted_rand_score(list("111222"), list("112233")), 4)
    0.2424
    """
    return _build_contingency_table(a, b).compute_adjusted_rand()


def jaccard_score(a: Clustering, b: Clustering) -> float:
    """Return the Jaccard index of the two partitions' sets of co-clustered pairs.

    Returns
    -------
    float
        From 0 to 1, for identical partitions.

    Examples
    --------
    >>> jaccard_score([1, 1, 2, 2], [1, 1, 1, 2])
    0.25
    """
    return _build_contingency_table(a, b).compute_jaccard()


def fowlkes_mallows_score(a: Clustering, b: Clustering) -> float:
    """Return the geometric mean of pair precision and recall (Fowlkes and Mallows 1983).

    Returns
    -------
    float
        From 0 to 1, for identical partitions.

    Examples
    --------
    >>> round(fowlkes_mallows_score([1, 1, 2, 2], [1, 1, 1, 2]), 4)
    0.4082
    """
    return _build_contingency_table(a, b).compute_fowlkes_mallows()


def normalized_mutual_info_score(
    a: Clustering, b: Clustering, *, average: str = "arithmetic"
) -> float:
    """Return the mutual information divided by an average of the two entropies.

    `average` is `"arithmetic"` as in scikit-learn, `"geometric"` as in clue, `"min"` or `"max"`.

    Returns
    -------
    float
        From 0 for independent partitions to 1 for identical ones.

    Examples
    --------
    >>> round(normalized_mutual_info_score(list("111222"), list("112233")), 4)
    0.5158
    """
    return _build_contingency_table(a, b).compute_nmi(average)


def adjusted_mutual_info_score(
    a: Clustering, b: Clustering, *, average: str = "arithmetic"
) -> float:
    """Return the NMI corrected for chance (Vinh, Epps and Bailey 2010).

    Returns
    -------
    float
        About 0 for independent groupings, and 1 for identical partitions.

    Examples
    --------
    >>> round(adjusted_mutual_info_score(list("111222"), list("112233")), 4)
    0.2988
    """
    return _build_contingency_table(a, b).compute_ami(average)


def variation_of_information(a: Clustering, b: Clustering) -> float:
    """Return H(a|b) + H(b|a) in nats (Meila 2007), which is a metric.

    Returns
    -------
    float
        0 for identical partitions, and at most log n.

    Examples
    --------
    >>> round(variation_of_information([1, 1, 2, 2], [1, 1, 1, 1]), 4)
    0.6931
    """
    return _build_contingency_table(a, b).compute_variation_of_information()


def van_dongen(a: Clustering, b: Clustering) -> float:
    """Return the split-join distance (van Dongen 2000) divided by 2n.

    Returns
    -------
    float
        0 for identical partitions, and always below 1.

    Examples
    --------
    >>> van_dongen(list("111222"), list("112233"))
    0.25
    """
    return _build_contingency_table(a, b).compute_van_dongen()


def error_rate(a: Clustering, b: Clustering) -> float:
    """Return the misclassification rate under the optimal one-to-one matching of clusters.

    Returns
    -------
    float
        0 for identical partitions, and always below 1.

    Examples
    --------
    >>> error_rate([1, 1, 2, 2], [2, 2, 2, 1])
    0.25
    """
    return _build_contingency_table(a, b).compute_error_rate()


def agreement(a: Clustering, b: Clustering) -> pd.Series:
    """Return every partition measure, from one contingency table.

    Higher is better, except for `variation_of_information`, `van_dongen` and `error_rate`.

    Returns
    -------
    pandas.Series
        `rand`, `adjusted_rand`, `jaccard`, `fowlkes_mallows`, `nmi`, `ami`,
        `variation_of_information`, `van_dongen` and `error_rate`.

    Examples
    --------
    >>> agreement([1, 1, 2, 2], [1, 1, 1, 2])[["rand", "jaccard", "error_rate"]].tolist()
    [0.5, 0.25, 0.25]
    """
    table = _build_contingency_table(a, b)
    return pd.Series({name: measure(table) for name, measure in PARTITION_MEASURES.items()})


def pairwise_agreement(
    partitions: Clusterings, *, measure: str = "adjusted_rand", n_jobs: int | None = None
) -> pd.DataFrame:
    """Return `measure` for all pairs of partitions, on the observations labelled in both.

    Parameters
    ----------
    partitions
        Observations x partitions labels, or a list or dict of Series.
    measure
        A name in the index of `agreement`.
    n_jobs
        The number of threads; by default all cores.

    Returns
    -------
    pandas.DataFrame
        Partitions x partitions, symmetric.

    Examples
    --------
    >>> pairwise_agreement({"x": [1, 1, 2, 2], "y": [1, 1, 1, 2]}, measure="rand")
         x    y
    x  1.0  0.5
    y  0.5  1.0
    """
    check_choice("measure", measure, PARTITION_MEASURES)
    encoded = as_partitions(partitions)

    def score_pair(pair: tuple[int, int]) -> float:
        i, j = pair
        table = ContingencyTable.from_codes(encoded.codes[i], encoded.codes[j])
        if table.n == 0:
            raise InputError(
                f"No observation is labelled in both {encoded.names[i]!r} and {encoded.names[j]!r} "
                "of `partitions`."
            )
        return PARTITION_MEASURES[measure](table)

    n_partitions, n = encoded.codes.shape
    pairs = list(combinations(range(n_partitions), 2))
    values = np.full((n_partitions, n_partitions), 0.0 if measure in PARTITION_DISTANCES else 1.0)
    rows, columns = np.triu_indices(n_partitions, 1)
    estimated_seconds = len(pairs) * (n - MIN_THREADED_OBSERVATIONS) * 1e-9
    values[rows, columns] = values[columns, rows] = map_on_threads(
        score_pair, pairs, n_jobs=n_jobs, estimated_seconds=estimated_seconds
    )
    return pd.DataFrame(values, index=encoded.names, columns=encoded.names)
