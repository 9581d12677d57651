"""Bootstrap comparison of two clusterings' agreement with a reference."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from biocv.anndata_io import Mask, infer_clustering_axis, read_clusterings, read_reference_groups
from biocv.core import Seed, accept_whole_floats, as_seed
from biocv.metrics import FLOW_MEASURES, GroupWeights
from biocv.reference import (
    PermutationTestOptions,
    ReferenceLike,
    ReferenceOption,
    compare_clustering_pair,
    parse_reference_options,
)


@accept_whole_floats
def compare_difference(
    adata: AnnData,
    first: str,
    second: str,
    reference: ReferenceLike,
    *,
    axis: str | None = None,
    n_resamples: int = 999,
    confidence: float = 0.95,
    measures: str | Sequence[str] = FLOW_MEASURES,
    weights: GroupWeights = "uniform",
    unmatched: str = "free",
    mask: Mask = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    **options: ReferenceOption,
) -> pd.DataFrame:
    """Bootstrap the difference between two clusterings in their agreement with a reference.

    Raw distances depend on the number and sizes of clusters, so each is first adjusted for chance
    to (expected - value) / expected: 0 for a random clustering and 1 for perfect agreement. Both
    clusterings are then scored on the same resamples of the observations, drawn with replacement as
    in Narasimhamurthy (2006, 5.4.1), with the labels and the terms held fixed. The other parameters
    are those of `compare`. Nothing is written to `adata`.

    Parameters
    ----------
    first
        Key of the first clustering.
    second
        Key of the second clustering. Only observations labelled in both are compared.
    n_resamples
        Number of bootstrap resamples, and of permutations for the expected values.
    confidence
        Confidence level of the interval.
    measures
        Any measures of `compare` except `"omega"` and `"bhi"`. The first determines the verdict: by
        default Mallows, which weights every cluster and term.
    **options
        Any of :class:`ReferenceOptions`.

    Returns
    -------
    pandas.DataFrame
        One row per measure: the adjusted values `first` and `second`, their `difference`, its
        confidence interval from `low` to `high`, and the unadjusted `raw_first` and `raw_second`.
        For every measure, an interval above 0 favours the first clustering and one below 0 the
        second, as reported in the column `favours`. The overall result is `attrs["better"]`, a key
        or None, and `attrs["verdict"]` states it as a sentence. `attrs` also has the counts and
        `notes` of :func:`compare`.

    Examples
    --------
    >>> from anndata import AnnData
    >>> labels = {"type": [0] * 20 + [1] * 20, "good": [0] * 18 + [1] * 22, "poor": [0, 1] * 20}
    >>> adata = AnnData(obs=pd.DataFrame(labels).rename(index=str))
    >>> table = compare_difference(adata, "good", "poor", "type", n_resamples=99)
    >>> bool(table.loc["mallows", "low"] > 0)
    True
    """
    reference_options = parse_reference_options(options)
    axis = infer_clustering_axis(adata, axis, first)
    return compare_clustering_pair(
        read_clusterings(adata, axis, [first, second], mask),
        first,
        second,
        read_reference_groups(adata, axis, reference, reference_options),
        PermutationTestOptions(
            weights=weights, unmatched=unmatched, rng=as_seed(rng), n_jobs=n_jobs
        ),
        measures=measures,
        n_resamples=n_resamples,
        confidence=confidence,
    )
