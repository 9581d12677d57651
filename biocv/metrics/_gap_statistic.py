"""The clusterer-independent parts of the gap statistic: log W, and the rules that select k."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from biocv.core import (
    Clusterings,
    IndexValue,
    InputError,
    MatrixOrSpace,
    check_choice,
    compute_cluster_sizes,
)
from biocv.metrics._index_inputs import prepare_index_inputs
from biocv.metrics._separation_indices import compute_linkages
from biocv.metrics._sums_of_squares import within_ss

GAP_RULES = ("Tibs2001SEmax", "firstSEmax", "firstmax", "globalSEmax", "globalmax")


def log_dispersion(
    X: MatrixOrSpace, labels: Clusterings, *, power: int = 2, n_jobs: int | None = None
) -> IndexValue:
    """Compute log W as `cluster::clusGap(d.power=power)` does.

    W is the sum over clusters of the pairwise distances raised to `power`, each pair counted once,
    divided by twice the cluster size. With `power=2`, as in Tibshirani's definition, W is half the
    within-cluster sum of squares.

    Returns
    -------
    float or numpy.ndarray
        The natural logarithm of W. For several partitions, an array with one value per partition.

    Examples
    --------
    >>> round(float(np.exp(log_dispersion([0, 1, 2, 10, 12, 30], [1, 1, 1, 2, 2, 3]))), 9)
    2.0
    """
    check_choice("power", power, (1, 2))
    inputs = prepare_index_inputs(X, labels)
    if power == 2:
        W = np.atleast_1d(within_ss(inputs.space, labels, n_jobs=n_jobs)) / 2
    else:
        cluster_linkages = compute_linkages(inputs.space, inputs.codes, n_jobs)
        # A cluster has n (n - 1) / 2 pairs, and their sum is divided by 2 n.
        W = np.array(
            [
                linkage.average.diagonal() @ (compute_cluster_sizes(codes) - 1) / 4
                for codes, linkage in zip(inputs.codes, cluster_linkages, strict=True)
            ]
        )
    with np.errstate(divide="ignore"):
        return inputs.format_values(np.log(W))


def gap_rule(gaps: ArrayLike, errors: ArrayLike, *, rule: str = "Tibs2001SEmax") -> int:
    """Select a 1-based index on a gap statistic curve, as `cluster::maxSE` does.

    Parameters
    ----------
    gaps, errors
        The gap statistic and its standard error for k = 1, 2, ...
    rule
        `"Tibs2001SEmax"`: the first k with gap(k) >= gap(k + 1) - error(k + 1).
        `"firstmax"`, `"globalmax"`: the first local, or the global, maximum.
        `"firstSEmax"`, `"globalSEmax"`: the first k within one standard error of that maximum.

    Returns
    -------
    int
        The selected index, which is the number of clusters if the curve starts at k = 1.

    Examples
    --------
    >>> [gap_rule([.1, .5, .55, .62, .6, .9, .92], [.08] * 7, rule=rule) for rule in GAP_RULES]
    [2, 3, 4, 6, 7]
    """
    check_choice("rule", rule, GAP_RULES)
    gaps, errors = np.asarray(gaps, dtype=float), np.asarray(errors, dtype=float)
    if gaps.ndim != 1 or errors.shape not in (gaps.shape, ()) or not np.isfinite(gaps).any():
        raise InputError(
            f"`gaps` has shape {gaps.shape} and `errors` has shape {errors.shape}; expected "
            "one gap statistic and one standard error per k, and at least one finite value "
            "in `gaps`."
        )
    errors = np.broadcast_to(errors, gaps.shape)
    gaps = np.where(np.isfinite(gaps), gaps, -np.inf)
    if rule == "Tibs2001SEmax":
        return _find_first_true(gaps[:-1] >= gaps[1:] - errors[1:]) + 1
    peak_index = (
        int(gaps.argmax()) if rule.startswith("global") else _find_first_true(gaps[1:] <= gaps[:-1])
    )
    if rule.endswith("SEmax"):
        return _find_first_true(gaps >= gaps[peak_index] - errors[peak_index]) + 1
    return peak_index + 1


def _find_first_true(mask: NDArray[np.bool_]) -> int:
    """Return the index of the first True in `mask`, or `len(mask)` if there is none."""
    return int(mask.argmax()) if mask.any() else len(mask)
