"""Marker genes by the Wilcoxon rank-sum test: per cluster, per boundary and per split."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special

from biocv.core import (
    MAX_CLUSTERS,
    Codes,
    ExpressionMatrix,
    as_euclidean_space,
    check_limit,
    compute_cluster_sizes,
    compute_randomized_pca,
    encode_labels,
    format_name_list,
    list_cluster_members,
    regress_out_depth,
    sample_rows,
    select_evenly_spaced,
    show_progress,
)
from biocv.metrics import RankTest, adjust_benjamini_hochberg, compute_max_z_threshold

CELLS_PER_GROUP = 500
N_GENES_PER_SIDE = 5  # genes listed for each side of an untrusted split
MIN_MARKER_AUC = 0.75
MAX_COMPONENTS = 10

MAX_DESCRIBED_SPLITS = 12
N_TOP_GENES, N_MARKER_GENES = 10, 50
MAX_RANKED_VALUES = 40_000_000  # nonzero values, of 8 bytes each; ranking them takes about 1 s
MAX_TOP_GENE_CLUSTERS = 200  # the test stores several clusters x genes arrays
CELLS_PER_CLUSTER = 2000
MIN_CELLS_PER_CLUSTER = 25
N_PILOT_CELLS = 100
BOUNDARY_COLUMNS = {
    "gene": object,
    "higher_in": object,
    "auc": float,
    "p_value": float,
    "fdr": float,
}
SPLIT_COLUMNS = ["cluster", "other", "gene", "higher_in", "auc", "is_marker"]


def rank_cluster_genes(test: RankTest, sizes: NDArray, n_genes: int) -> pd.DataFrame:
    """Return each cluster's top `n_genes` up- and down-regulated genes against all other cells.

    `sizes` has the size of each cluster before subsampling, which is its weight among the others.
    """
    value_sums, positive_counts = sizes @ test.means, sizes @ test.positive_fractions
    tables = []
    for cluster, (auc, size) in enumerate(zip(test.auc, sizes, strict=True)):
        n_others, excess = sizes.sum() - size, np.round(auc - 0.5, 12)
        for direction, effects in {"up": excess, "down": -excess}.items():
            threshold = np.sort(effects)[-n_genes:][0]
            genes = np.flatnonzero(effects >= max(threshold, 1e-9))
            genes = genes[np.argsort(-effects[genes], kind="stable")[:n_genes]]
            means, fractions = test.means[cluster, genes], test.positive_fractions[cluster, genes]
            columns = {
                "cluster": cluster,
                "gene": genes,
                "direction": direction,
                "auc": auc[genes].clip(0, 1),
                "difference": means - (value_sums[genes] - size * means) / n_others,
                "share_in": fractions,
                "share_out": ((positive_counts[genes] - size * fractions) / n_others).clip(0, 1),
            }
            tables.append(pd.DataFrame(columns))
    table = pd.concat(tables, ignore_index=True)
    if test.has_negative_values:  # in scaled data, a positive value does not mean expressed
        table[["share_in", "share_out"]] = np.nan
    return table


def rank_split_genes(X: sparse.csr_array, in_second: NDArray[np.bool_]) -> pd.DataFrame:
    """Return the top genes on each `side` of a split, with `gene`, `auc` and `is_marker`.

    The split was computed from these genes, so p-values would be anti-conservative. A marker
    instead needs an AUC of at least `MIN_MARKER_AUC`, and a z-score above the maximum over all
    genes under the null hypothesis.
    """
    test, rows = RankTest.from_matrix(X, in_second.astype(np.int32)), []
    null_max_z = compute_max_z_threshold(X.shape[1])
    for side, (auc, z) in enumerate(zip(test.auc, test.z, strict=True)):
        for gene in np.argsort(-auc, kind="stable")[:N_GENES_PER_SIDE]:
            if z[gene] > 0:
                is_marker = auc[gene] >= MIN_MARKER_AUC and z[gene] >= null_max_z
                rows.append((side, gene, auc[gene], is_marker))
    return pd.DataFrame(rows, columns=["side", "gene", "auc", "is_marker"])


def run_held_out_gene_tests(
    X: sparse.csr_array, in_second: NDArray[np.bool_], log_depth: NDArray | None, seed: int
) -> pd.DataFrame:
    """Test each gene for differential expression across a split recomputed without that gene.

    Half of the genes recompute the split and the other half are tested; then the halves are
    swapped. A gene must also differ in the same direction across the original split `in_second`.
    The columns are `gene`, the `side` on which it is higher, the held-out `auc`, `p_value` and
    `fdr`. Rows are sorted by `p_value`.
    """
    rng = np.random.default_rng(seed)
    original_z = RankTest.from_matrix(X, in_second.astype(np.int32)).z[1]
    auc, z = np.full(X.shape[1], 0.5), np.zeros(X.shape[1])
    first, second = np.array_split(rng.permutation(np.flatnonzero(original_z)), 2)
    folds = [(first, second), (second, first)] if len(second) else []
    for train_genes, test_genes in folds:
        recomputed_split = _recompute_split(X[:, train_genes].toarray(), in_second, log_depth, rng)
        test = RankTest.from_matrix(X[:, test_genes], recomputed_split.astype(np.int32))
        auc[test_genes], z[test_genes] = test.auc[1], test.z[1]
    min_abs_z = np.where(z * original_z > 0, np.minimum(np.abs(z), np.abs(original_z)), 0)
    p = 2 * special.ndtr(-min_abs_z)
    columns = {"side": (z > 0).astype(int), "auc": np.maximum(auc, 1 - auc), "p_value": p}
    table = pd.DataFrame({"gene": np.arange(len(p)), **columns})
    table = table.sort_values(["p_value", "auc"], ascending=[True, False], ignore_index=True)
    return table.assign(fdr=adjust_benjamini_hochberg(table["p_value"].to_numpy(), len(p)))


def _recompute_split(
    X: NDArray, in_second: NDArray[np.bool_], log_depth: NDArray | None, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Recompute the split, with the same sizes, by regressing it on the signal components of `X`.

    Including the noise components would leak information about the held-out genes from the labels
    into the fit.
    """
    components = compute_randomized_pca(as_euclidean_space(X), MAX_COMPONENTS)
    noise_variance = compute_randomized_pca(as_euclidean_space(rng.permuted(X, axis=0)), 1).var()
    n_signal_components = max(np.count_nonzero(components.var(axis=0) > noise_variance), 1)
    scores = regress_out_depth(
        components[:, :n_signal_components].astype(float), log_depth, [len(X)]
    )
    scores -= scores.mean(axis=0)
    fitted = scores @ np.linalg.lstsq(scores, in_second - in_second.mean())[0]
    return np.argsort(np.argsort(fitted)) >= np.count_nonzero(~in_second)


def find_cluster_markers(
    expression: ExpressionMatrix,
    rows: NDArray[np.intp],
    codes: Codes,
    labels: pd.Index,
    n_genes: int,
    seed: int,
) -> pd.DataFrame:
    """Return the table of `tl.markers` for a partition of the cells at `rows`."""
    blocks, sampled_codes, notes = sample_cluster_cells(expression, rows, codes, labels, seed)
    sizes = compute_cluster_sizes(codes)
    weights = sizes / np.maximum(compute_cluster_sizes(sampled_codes), 1)
    test = RankTest.from_blocks(blocks, sampled_codes, len(expression.genes), weights)
    table = rank_cluster_genes(test, sizes, n_genes)
    table = table.assign(cluster=labels[table["cluster"]], gene=expression.genes[table["gene"]])
    table.attrs["notes"] = notes
    return table


def find_recommended_markers(
    expression: ExpressionMatrix | None, rows: NDArray[np.intp], labels: pd.Series, seed: int
) -> tuple[pd.DataFrame | None, list[str]]:
    """Return the table of `tl.markers` for a validation, if it applies, and notes."""
    codes, clusters = encode_labels(labels)
    if expression is None or len(clusters) < 2:
        return None, []
    if len(clusters) > MAX_TOP_GENE_CLUSTERS:
        return None, [f"Past {MAX_TOP_GENE_CLUSTERS} clusters, only tl.markers lists marker genes."]
    table = find_cluster_markers(expression, rows, codes, clusters, N_MARKER_GENES, seed)
    return table, table.attrs.pop("notes")


def select_top_markers(table: pd.DataFrame | None) -> pd.DataFrame | None:
    """Return each cluster's first up-regulated genes in a table of `tl.markers`."""
    if table is None:
        return None
    upregulated = table[table["direction"] == "up"].drop(columns="direction")
    return upregulated.groupby("cluster").head(N_TOP_GENES).reset_index(drop=True)


def find_boundary_markers(
    expression: ExpressionMatrix | None,
    rows: NDArray[np.intp],
    members: tuple[NDArray[np.intp], NDArray[np.intp]],
    sides: list[str],
    log_depth: NDArray | None,
    alpha: float,
    seed: int,
) -> pd.DataFrame:
    """Return the genes that are differentially expressed in the held-out test at FDR `alpha`."""
    if expression is None:
        return pd.DataFrame(columns=list(BOUNDARY_COLUMNS)).astype(BOUNDARY_COLUMNS)
    first, second = (side[:CELLS_PER_GROUP] for side in members)
    cells = np.concatenate([first, second])
    in_second = np.arange(len(cells)) >= len(first)
    log_depth = None if log_depth is None else log_depth[cells]
    genes = run_held_out_gene_tests(expression.read_cells(rows[cells]), in_second, log_depth, seed)
    higher_in = np.array(sides, dtype=object)[genes["side"]]
    genes = genes.assign(gene=expression.genes[genes["gene"]], higher_in=higher_in)
    return genes.loc[genes["fdr"] <= alpha, list(BOUNDARY_COLUMNS)].astype(BOUNDARY_COLUMNS)


def find_split_markers(
    expression: ExpressionMatrix | None,
    rows: NDArray[np.intp],
    labels: pd.Series,
    clusters: pd.DataFrame,
) -> pd.DataFrame:
    """Return the top genes across the weakest boundary of each untrusted cluster of cells."""
    records = []
    if expression is not None:
        for pair in _find_untrusted_splits(clusters)[:MAX_DESCRIBED_SPLITS]:
            sides = [rows[(labels == cluster).to_numpy()] for cluster in pair]
            sides = [side[sample_rows(len(side), CELLS_PER_GROUP, 0)] for side in sides]
            in_second = np.repeat([False, True], [len(side) for side in sides])
            genes = rank_split_genes(expression.read_cells(np.concatenate(sides)), in_second)
            for side, gene, auc, is_marker in genes.itertuples(index=False):
                records.append((*pair, expression.genes[gene], pair[side], auc, is_marker))
    return pd.DataFrame(records, columns=SPLIT_COLUMNS).astype({"auc": float, "is_marker": bool})


def _find_untrusted_splits(clusters: pd.DataFrame) -> list[tuple[str, str]]:
    """Return each untrusted cluster's weakest pair once, in ascending order of recovery."""
    clusters = clusters.sort_values("recovery", kind="stable")
    untrusted = clusters.query("grade == 'unsupported' or (grade == 'gradient' and not trusted)")
    pairs = untrusted["weakest_with"].dropna().items()
    return list({frozenset(pair): pair for pair in pairs}.values())


def sample_cluster_cells(
    expression: ExpressionMatrix,
    rows: NDArray[np.intp],
    codes: Codes,
    labels: pd.Index,
    seed: int,
) -> tuple[Iterator[sparse.csr_array], Codes, list[str]]:
    """Sample each cluster of the cells at `rows`. Return blocks of cells, their codes and notes.

    A cluster gives `CELLS_PER_CLUSTER` cells, or fewer to stay within `MAX_RANKED_VALUES` in total.
    """
    check_limit(
        "Number of clusters for marker genes", len(labels), MAX_CLUSTERS, "Use coarser labels."
    )
    clusters = [rows[members] for members in list_cluster_members(codes, len(labels))]
    pilot_sample = expression.read_cells(rows[select_evenly_spaced(len(rows), N_PILOT_CELLS)])
    cell_budget = MAX_RANKED_VALUES * pilot_sample.shape[0] / max(pilot_sample.nnz, 1)
    limits = np.arange(MIN_CELLS_PER_CLUSTER, CELLS_PER_CLUSTER + 1, MIN_CELLS_PER_CLUSTER)
    sample_sizes = np.minimum.outer(limits, [len(cells) for cells in clusters]).sum(axis=1)
    max_cells = int(limits[sample_sizes <= cell_budget].max(initial=MIN_CELLS_PER_CLUSTER))
    sampled_rows = [cells[sample_rows(len(cells), max_cells, seed)] for cells in clusters]
    sampled_codes = np.repeat(np.arange(len(labels), dtype=np.int32), list(map(len, sampled_rows)))
    subsampled_labels = labels[[len(cells) > max_cells for cells in clusters]]
    notes = []
    if len(subsampled_labels):
        notes.append(
            f"Markers rest on {max_cells:,} cells of each larger cluster "
            f"({format_name_list(subsampled_labels)}), which gives an AUC or a share "
            f"to within about {max_cells**-0.5:.2f}."
        )
    all_rows = np.concatenate(sampled_rows)
    order = np.argsort(all_rows)  # a file is read in one pass
    row_blocks = np.array_split(all_rows[order], -(-len(order) // expression.rows_per_block))
    blocks = show_progress(map(expression.read_cells, row_blocks), len(row_blocks), "Marker genes")
    return iter(blocks), sampled_codes[order], notes
