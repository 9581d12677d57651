"""Subclustering of one cluster of cells."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from biocv.anndata_io import (
    Mask,
    SpaceOptions,
    Use,
    assign_obs_column,
    check_output_names,
    find_cluster_indices,
    iter_cell_hierarchies,
    list_stored_results,
    read_labels,
    resolve_axis,
    resolve_grading_settings,
    resolve_space_options,
    select_data,
    write_result,
)
from biocv.core import InputError, Seed, accept_whole_floats, check_count
from biocv.results import DataParams, Relabelling, Validation
from biocv.selection import (
    cache_resamples,
    find_subtree,
    list_subtree_cuts,
    merge_untrusted_parts,
    name_parts,
    split_cluster,
)
from biocv.tl._validate import validate


@accept_whole_floats
def subcluster(
    adata: AnnData,
    key: str,
    cluster: Hashable,
    *,
    out: str,
    n_clusters: int | None = None,
    use: Use = None,
    alpha: float | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Relabelling:
    """Split one cluster of cells into a new column, with labels such as `"3.0"` and `"3.1"`.

    If the cluster is a node of a hierarchy that :func:`validate` stored, that hierarchy is cut.
    Otherwise a hierarchy is grown below the cluster first. The parts are then graded as
    `validate(keys=out)` grades them, and an untrusted part is merged with its neighbour, so the
    cluster may remain unsplit. The other clusters keep their labels, and no existing column is
    changed. The other parameters are those of :func:`validate`. The covariates, and by default
    `alpha`, are those of the latest stored validation of `key`.

    Parameters
    ----------
    key
        Column of `obs` with the cluster labels.
    cluster
        Label of the cluster to split.
    out
        Name of the new column.
    n_clusters
        Number of trusted parts to cut the cluster into; untrusted ones are merged. By default, the
        first level of the hierarchy that has two trusted parts.
    use
        Embedding to cluster in; by default that in which `key` was clustered.

    Returns
    -------
    Relabelling
        The subcluster labels in `split`, and the `validation` that graded them. The labels are
        written to the column `out` of `obs`, and the result to `uns[out]`.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from anndata import AnnData
    >>> X = np.random.default_rng(0).normal(size=(150, 5)) + np.repeat([0, 6, 30], 50)[:, None]
    >>> adata = AnnData(X, pd.DataFrame({"type": ["T"] * 100 + ["B"] * 50}).rename(index=str))
    >>> subcluster(adata, "type", "T", out="fine")
    T is now T.0 and T.1.
    >>> adata.obs["fine"].cat.categories.tolist()
    ['B', 'T.0', 'T.1']
    """
    check_output_names(adata, out, resolve_axis(adata, "obs", [key]), [out], [key])
    codes, labels = read_labels(adata, "obs", key)
    cluster_index, *extra_indices = find_cluster_indices(labels, cluster, adata.obs[key])
    if extra_indices:
        raise InputError(
            f"`cluster` has {1 + len(extra_indices)} labels; expected one cluster. "
            "Combine them with `tl.merge` first."
        )
    if n_clusters is not None:
        check_count("n_clusters", n_clusters, 2)
    label, is_member = labels[cluster_index], codes == cluster_index
    space_options = resolve_space_options(adata, "obs", [key], SpaceOptions(use))
    _, covariates, alpha = resolve_grading_settings(adata, "obs", [key], alpha=alpha)

    def run_validation(data: AnnData, keys: str, mask: Mask = None, **options: Any) -> Validation:
        return validate(
            data,
            keys=keys,
            mask=mask,
            covariates=covariates,
            alpha=alpha,
            out=None,
            rng=rng,
            n_jobs=n_jobs,
            **vars(space_options),
            **options,
        )

    selected = select_data(adata, "obs", space_options, is_member)
    if stored := _find_stored_subtree(adata, is_member, selected.params, alpha):
        validation, leaves, subtree = stored
    else:
        validation = run_validation(adata, keys=key, mask=is_member)
        leaves = validation.objects["fine"].set_axis(selected.rows).reindex(range(adata.n_obs))
        subtree = validation.hierarchy

    def build_column(part_by_leaf: pd.Series) -> pd.Categorical:
        parts = pd.Categorical(leaves.map(part_by_leaf).astype(object), list(part_by_leaf.unique()))
        return split_cluster(codes, labels, cluster_index, parts, key)

    def grade_parts(part_by_leaf: pd.Series) -> Validation:
        graded = assign_obs_column(adata, out, build_column(part_by_leaf))
        for stored_result in list_stored_results(graded):  # one may describe an earlier `out`
            del graded.uns[stored_result.key]
        return run_validation(graded, keys=out, n_levels=0)

    column, names, notes = pd.Categorical.from_codes(codes, labels.tolist()), [label], []
    with cache_resamples():
        for cut in list_subtree_cuts(subtree, n_clusters):
            if trusted_split := _merge_until_trusted(subtree, cut, label, grade_parts):
                part_by_leaf, validation = trusted_split
                column, names = build_column(part_by_leaf), list(part_by_leaf.unique())
                if len(names) < cut.nunique():
                    notes.append(
                        f"The cut had {cut.nunique()} parts; those that are not trusted were "
                        "merged with a neighbour."
                    )
                break

    result = Relabelling(
        axis="obs", notes=notes, source=key, merged={}, split={label: names}, validation=validation
    )
    call = [key, label] if n_clusters is None else [key, label, int(n_clusters)]
    return write_result(adata, result, out, columns={out: column}, inputs=[key], call=call)


def _find_stored_subtree(
    adata: AnnData, is_member: NDArray[np.bool_], data_params: DataParams, alpha: float
) -> tuple[Validation, pd.Series, pd.DataFrame] | None:
    """Find a stored hierarchy of the same space and `alpha` that has `is_member` as a node.

    Returns its validation, the leaf of each cell, and the subtree of that node.
    """
    settings = data_params["use"], data_params["metric"], data_params["n_features"], alpha
    for stored in iter_cell_hierarchies(adata):
        params = stored.validation.params
        if (params["use"], params["metric"], params["n_features"], params["alpha"]) == settings:
            subtree = find_subtree(stored.validation.hierarchy, stored.leaves, is_member)
            if subtree is not None:
                return stored.validation, stored.leaves, subtree
    return None


def _merge_until_trusted(
    subtree: pd.DataFrame,
    part_by_leaf: pd.Series,
    label: str,
    grade_parts: Callable[[pd.Series], Validation],
) -> tuple[pd.Series, Validation] | None:
    """Alternate grading and merging until all parts are trusted. Return None if one is left.

    The nodes that `subtree` does not trust are merged first, which saves a round of grading.
    """
    nodes = subtree.loc[part_by_leaf.unique()]
    if nodes["trusted"].sum() > 1:
        part_by_leaf = merge_untrusted_parts(subtree, part_by_leaf, nodes.assign(weakest_with=None))
    while part_by_leaf.nunique() > 1:
        part_by_leaf = name_parts(subtree, part_by_leaf, label)
        validation = grade_parts(part_by_leaf)
        if validation.best_clusters.loc[part_by_leaf.unique(), "trusted"].all():
            return part_by_leaf, validation
        part_by_leaf = merge_untrusted_parts(subtree, part_by_leaf, validation.best_clusters)
    return None
