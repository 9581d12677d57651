"""Compare clusterings with a reference grouping (thesis ch. 5)."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from biocv.anndata_io import (
    Mask,
    as_key_list,
    infer_clustering_axis,
    read_clusterings,
    read_reference_groups,
)
from biocv.core import Seed, accept_whole_floats, as_seed
from biocv.metrics import GroupWeights
from biocv.reference import (
    PermutationTestOptions,
    ReferenceLike,
    ReferenceOption,
    StrataLike,
    compare_clusterings,
    parse_reference_options,
)


@accept_whole_floats
def compare(
    adata: AnnData,
    key: str | Sequence[str],
    reference: ReferenceLike,
    *,
    axis: str | None = None,
    n_permutations: int = 999,
    strata: StrataLike = "auto",
    measures: str | Sequence[str] | None = None,
    weights: GroupWeights = "uniform",
    unmatched: str = "free",
    solver: str = "auto",
    mask: Mask = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    **options: ReferenceOption,
) -> pd.DataFrame:
    """Measure the agreement of clusterings with a reference, with a permutation test.

    The Mallows and matching distances of Narasimhamurthy (2006, eq. 5.1 and definition 5), and
    every other applicable measure, are tested against label permutations that preserve the cluster
    sizes. A raw distance mostly reflects those sizes, so rank candidates by `z`. Nothing is written
    to `adata`.

    Parameters
    ----------
    adata
        Annotated data matrix.
    key
        Label column of `obs` or `var`, or membership matrix in `obsm` or `varm`; or several such
        keys.
    reference
        A key as for `key`, a file as a `Path`, a `Grouping`, `{term: genes}`, a Series or a
        DataFrame.
    axis
        `"obs"` or `"var"`; by default the axis that has `key`.
    n_permutations
        Number of permutations for the null distribution; 0 skips the test.
    measures
        Any measures of `metrics.permutation_test`; by default all that apply.
    weights
        Weight of each cluster and term in the Mallows distance: equal (`"uniform"`), or its
        `"size"`.
    unmatched
        Cost of an unmatched group in the matching distance: zero (`"free"`), or its `"size"`.
    solver
        As in `metrics.permutation_test`.
    mask
        Observations to use, as a boolean vector or the name of a boolean column.
    rng, n_jobs
        Random seed, and number of workers. The result does not depend on `n_jobs`.
    strata, **options
        `gene_symbols`, `aliases`, `unannotated`, `min_shared`, `enriched`, `background`,
        `min_size`, `max_size` and `merge`: see :class:`ReferenceOptions`.

    Returns
    -------
    pandas.DataFrame
        One row per measure, or per key and measure for a list of keys: `value`, the `expected`
        value and `sd` under the null hypothesis, `z` = (value - expected) / sd, and the one-sided
        `p_value`. For a distance, a negative z is better than chance. `attrs` has the counts
        (`n_matched`, `n_unannotated`, `n_terms`, `n_merged` and others), the `unmatched` names with
        their causes, the `merged` terms and `notes`.

    Examples
    --------
    >>> from anndata import AnnData
    >>> labels = {"cluster": list("111222"), "type": list("112233")}
    >>> adata = AnnData(obs=pd.DataFrame(labels, index=list("abcdef")))
    >>> compare(adata, "cluster", "type")["value"].head(2).round(3).to_dict()
    {'mallows': 1.667, 'matching': 2.0}
    """
    keys, reference_options = (
        as_key_list(key),
        parse_reference_options({**options, "strata": strata}),
    )
    axis = infer_clustering_axis(adata, axis, keys[0])
    clusterings = read_clusterings(adata, axis, keys, mask)
    reference_groups = read_reference_groups(adata, axis, reference, reference_options)
    test_options = PermutationTestOptions(
        n_permutations=n_permutations,
        weights=weights,
        unmatched=unmatched,
        solver=solver,
        rng=as_seed(rng),
        n_jobs=n_jobs,
    )
    table = compare_clusterings(clusterings, reference_groups, test_options, measures)
    return table.droplevel("key") if isinstance(key, str) else table
