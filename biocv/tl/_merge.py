"""Merging of named clusters, or of clusters with unsupported boundaries."""

from collections.abc import Hashable, Sequence

import numpy as np
from anndata import AnnData

from biocv.anndata_io import (
    check_output_names,
    find_cluster_indices,
    read_boundary_test_data,
    read_labels,
    resolve_axis,
    resolve_grading_settings,
    write_result,
)
from biocv.core import InputError
from biocv.results import Relabelling
from biocv.selection import merge_clusters
from biocv.significance import find_unsupported_pairs


def merge(
    adata: AnnData,
    key: str,
    groups: Sequence[Sequence[Hashable]] | None = None,
    *,
    out: str,
    axis: str | None = None,
    alpha: float | None = None,
) -> Relabelling:
    """Merge clusters into a new column, with labels such as `"1+8"`.

    The other clusters keep their labels, and no existing column is changed.

    Parameters
    ----------
    key
        Column of cluster labels.
    groups
        Labels to merge, as in `[["1", "8"], ["2", "5"]]`. By default, the clusters whose boundaries
        :func:`validate` grades as unsupported, with the space, `mask` and `covariates` of the
        latest stored validation of `key`.
    out
        Name of the new column.
    alpha
        Significance level of the tests; by default that of the stored validation, else 0.05.

    Returns
    -------
    Relabelling
        `merged` maps each new label to its original labels. The labels are written to the column
        `out` of `obs` or `var`, and the result to `uns[out]`.

    Examples
    --------
    >>> import biocv as bcv
    >>> bcv.tl.merge(bcv.datasets.spellman(), "phase", [["S", "S/G2"]], out="coarse")
    S and S/G2 are now S+S/G2.
    """
    axis = resolve_axis(adata, axis, [key])
    check_output_names(adata, out, axis, [out], [key])
    codes, labels = read_labels(adata, axis, key)
    if groups is None:
        mask, covariates, alpha = resolve_grading_settings(adata, axis, [key], alpha=alpha)
        selected, test_data = read_boundary_test_data(
            adata, axis, key, alpha, mask=mask, covariates=covariates
        )
        tested_codes, tested_labels = read_labels(adata, axis, key, selected.rows)
        pairs = find_unsupported_pairs(test_data, tested_codes, tested_labels)
        index_groups = labels.get_indexer(tested_labels)[pairs].tolist()
    elif any(isinstance(group, str) or not np.iterable(group) for group in groups):
        raise InputError('`groups` must be a list of lists of labels, as in [["1", "8"]].')
    else:
        source_column = getattr(adata, axis)[key]
        index_groups = [find_cluster_indices(labels, group, source_column) for group in groups]

    column, merged = merge_clusters(codes, labels, index_groups, key)

    params = {"alpha": alpha} if groups is None else {}
    result = Relabelling(axis=axis, params=params, source=key, merged=merged, split={})
    return write_result(adata, result, out, columns={out: column}, inputs=[key], call=[key, merged])
