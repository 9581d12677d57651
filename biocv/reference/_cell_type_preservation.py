"""Preservation of cell types in a second, unlabelled data set."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.cluster import kmeans
from biocv.core import (
    Codes,
    ExpressionMatrix,
    Grouping,
    InputError,
    as_euclidean_space,
    compute_randomized_pca,
    divide_or_nan,
    is_noise_label,
    is_placeholder_label,
    sample_rows,
)
from biocv.reference._label_transfer import MIN_CELLS, format_shared_gene_note
from biocv.reference._profiles import (
    MIN_CORRELATION,
    GroupProfiles,
    compare_profiles,
    regularize_sds,
    sample_group_profiles,
    select_marker_genes,
)
from biocv.reference._reference_data import SharedGenes

MAX_SAMPLED_CELLS = 20_000
MAX_COMPONENTS = 20
# The other data set is over-clustered, so that a rare type has a group of its own.
MIN_GROUPS, GROUPS_PER_TYPE, MIN_MEAN_GROUP_SIZE = 30, 3, 15
MIN_GROUP_SIZE = 5
MIN_PRESERVATION_MARGIN = 0.1


def evaluate_preserved_cell_types(
    genes: SharedGenes, rows: NDArray[np.intp], types: Grouping, seed: int
) -> pd.DataFrame:
    """Return the table of `tl.preservation` for the `types` of the cells at `rows`."""
    ids = types.groups.astype(str).rename("cluster")
    is_compared = (types.sizes >= MIN_CELLS) & ~is_noise_label(ids) & ~is_placeholder_label(ids)
    if is_compared.sum() < 2:
        raise InputError(
            f"`key` has {is_compared.sum()} types of at least {MIN_CELLS} cells; expected at "
            "least 2, because a type is recognised by its differences from the others."
        )
    n_other = len(genes.other_expression)
    if n_other < 2 * MIN_GROUP_SIZE:
        raise InputError(f"`other` has {n_other} cells; expected at least {2 * MIN_GROUP_SIZE}.")
    profiles, notes = sample_group_profiles(genes.expression, rows, types, seed)
    profiles = profiles.take_groups(is_compared).take_genes(genes.columns)

    cells = genes.other_expression.take(sample_rows(n_other, MAX_SAMPLED_CELLS, seed))
    marker_columns = genes.other_columns[select_marker_genes(profiles)]
    codes = _overcluster_cells(cells, marker_columns, len(profiles.sizes), seed)
    blocks = map(cells.read_cells, cells.iter_row_indices())
    groups = GroupProfiles.from_blocks(blocks, codes, int(codes.max()) + 1)
    groups = groups.take_groups(groups.sizes >= MIN_GROUP_SIZE).take_genes(genes.other_columns)
    comparison = compare_profiles(profiles, groups)

    table = _match_groups(comparison.correlation, groups.sizes / len(cells), ids[is_compared])
    table = table.reindex(ids)
    table.insert(0, "size", types.sizes)
    table["preserved"] = table["preserved"].eq(True)
    if len(cells) < n_other:
        notes.append(
            f"{len(cells):,} of the {n_other:,} other cells were sampled, so a type below about "
            f"{MIN_MEAN_GROUP_SIZE / len(cells):.2%} of them can be missed."
        )
    table.attrs["notes"] = [format_shared_gene_note(genes, comparison), *notes]
    return table


def _overcluster_cells(
    cells: ExpressionMatrix, columns: NDArray[np.intp], n_types: int, seed: int
) -> Codes:
    """Cluster `cells` by spherical k-means on the principal components of the genes `columns`."""
    blocks = [cells.read_cells(rows)[:, columns] for rows in cells.iter_row_indices()]
    X = sparse.vstack(blocks).toarray()
    X /= regularize_sds(X.std(axis=0))
    n_components = min(max(MAX_COMPONENTS, n_types), *X.shape)
    scores = compute_randomized_pca(as_euclidean_space(X), n_components)
    directions = np.nan_to_num(divide_or_nan(scores, np.linalg.norm(scores, axis=1, keepdims=True)))
    n_groups = min(max(MIN_GROUPS, GROUPS_PER_TYPE * n_types), len(X) // MIN_MEAN_GROUP_SIZE)
    return kmeans(directions, max(n_groups, 2), n_restarts=3, rng=seed).labels


def _match_groups(correlation: NDArray, group_shares: NDArray, ids: pd.Index) -> pd.DataFrame:
    """Assign groups (columns) to the types (rows) that they match clearly better than any other."""
    types = np.arange(len(ids))
    best_types, second_types = np.argsort(-correlation, axis=0, kind="stable")[:2]
    rivals = np.where(types[:, None] == best_types, second_types, best_types)
    margins = correlation - np.take_along_axis(correlation, rivals, axis=0)
    is_assigned = (correlation >= MIN_CORRELATION) & (margins > 0)
    is_match = is_assigned & (margins >= MIN_PRESERVATION_MARGIN)
    is_preserved = is_match.any(axis=1)
    best_groups = np.where(is_preserved[:, None] & ~is_match, -np.inf, correlation).argmax(axis=1)
    return pd.DataFrame(
        {
            "share_other": is_assigned @ group_shares,
            "correlation": correlation[types, best_groups].clip(-1, 1),
            "runner_up": ids[rivals[types, best_groups]],
            "margin": margins[types, best_groups],
            "preserved": is_preserved,
        },
        index=ids,
    )
