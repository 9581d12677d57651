"""Annotate clusters of cells by scoring gene sets against their marker genes, as on a dot plot.

A gene is a marker of a cluster if its mean expression there is at least halfway from the baseline
to its level in the highest clusters, and significantly above the baseline. The baseline is the
lower quartile of the clusters, in which near-identical clusters count once. In a one-versus-rest
test, a T-cell gene would be a marker of none of five T-cell clusters.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import (
    ExpressionMatrix,
    Grouping,
    InputError,
    format_name_list,
    require_unique_names,
    take_with_fill,
)
from biocv.metrics import enrichment
from biocv.reference._cluster_naming import add_term_genes, assign_names_by_markers
from biocv.reference._gene_names import match_names
from biocv.reference._options import PermutationTestOptions
from biocv.reference._profiles import GroupProfiles, sample_group_profiles
from biocv.reference._reference_data import MarkerSets, NamedClusterings
from biocv.reference._term_selection import (
    filter_terms_by_size,
    merge_duplicate_terms,
    take_reference_rows,
)
from biocv.reference._verdicts import format_naming_verdict
from biocv.results import Annotation

MIN_EFFECT_SIZE = 0.5  # standard deviations above the baseline
MAX_BASELINE_WEIGHT = 0.25  # clusters up to this weight are pooled for the test of a marker
# Two clusters are near-identical if no gene differs significantly by this many standard deviations.
MIN_TYPE_EFFECT_SIZE, MAX_COMPARED_GENES = 1, 1000
# A larger collection is treated as a database, in which some small set always matches by chance.
MAX_CURATED_SETS = 100
MIN_MARKERS = 2  # for a set to fit
MIN_SCORE_MARGIN = 0.1  # between two curated sets that fit; a smaller one is a tie
NEGATIVE_SUFFIX = "-"


def split_negative_markers(
    sets: Grouping, name_variants: Sequence[pd.Index], aliases: pd.DataFrame | None
) -> tuple[Grouping, sparse.csr_array]:
    """Return `sets` without members such as "CD8A-", and those as a matrix of genes x sets."""
    members = pd.Index(sets.objects).astype(str)
    is_negative = members.str.endswith(NEGATIVE_SUFFIX) & ~members.isin(name_variants[0])
    if not is_negative.any():
        return sets, sparse.csr_array((len(name_variants[0]), sets.n_groups))
    negative_names = members[is_negative].str.removesuffix(NEGATIVE_SUFFIX)
    gene_rows = _match_name_variants(name_variants, negative_names, sets.aliases, aliases)
    member_rows = take_with_fill(np.flatnonzero(is_negative), gene_rows, -1)
    notes = list(sets.notes)
    if len(missing := negative_names.delete(gene_rows[gene_rows >= 0])):
        notes.append(f"The data lacks the negative markers {format_name_list(missing)}.")
    positive_sets = replace(
        sets,
        values=sets.matrix[np.flatnonzero(~is_negative)],
        objects=members[~is_negative],
        notes=tuple(notes),
    )
    return positive_sets, sparse.csr_array(take_reference_rows(sets, member_rows).matrix)


def _match_name_variants(
    name_variants: Sequence[pd.Index],
    reference_names: pd.Index,
    reference_aliases: pd.DataFrame | None,
    aliases: pd.DataFrame | None,
) -> NDArray[np.intp]:
    matches = [
        match_names(names, reference_names, reference_aliases, aliases)[0]
        for names in name_variants
    ]
    return max(matches, key=lambda rows: np.count_nonzero(rows >= 0))


def match_genes(
    sets: Grouping,
    name_variants: Sequence[pd.Index],
    aliases: pd.DataFrame | None,
    cell_names: pd.Index,
) -> NDArray[np.intp]:
    """Return each gene's row in `sets` or -1, using the name variant with the most matches."""
    reference_names = require_unique_names(pd.Index(sets.objects))
    gene_rows = _match_name_variants(name_variants, reference_names, sets.aliases, aliases)
    if (gene_rows < 0).all():
        raise InputError(
            "No cells or genes in common with `reference`. It has "
            f"{format_name_list(reference_names)}; the data has the cells "
            f"{format_name_list(cell_names)} and the genes {format_name_list(name_variants[0])}. "
            "If the identifier types differ, pass aliases= or gene_symbols=."
        )
    return gene_rows


def annotate_by_markers(
    clustering: NamedClusterings, reference_data: MarkerSets, test_options: PermutationTestOptions
) -> Annotation:
    """Name each cluster after the gene set that best matches its marker genes."""
    name, labels = clustering.get_partition("Marker annotation")
    sets = take_reference_rows(reference_data.groups, reference_data.gene_rows)
    missing = pd.Index(reference_data.groups.objects).delete(
        reference_data.gene_rows[reference_data.gene_rows >= 0]
    )
    is_database = sets.n_groups > MAX_CURATED_SETS
    notes = [*reference_data.groups.notes, *_format_missing_gene_notes(sets, missing, is_database)]
    genes = np.arange(sets.n_objects)
    if is_database:  # databases favour well-studied genes, so use annotated genes as background
        genes = np.flatnonzero(np.diff(sets.matrix.indptr))
    sets = sets.take(genes).take_groups(np.flatnonzero(sets.sizes))
    sets, limits = filter_terms_by_size(
        sets, reference_data.options, use_default_limits=is_database
    )
    merged: dict[str, list[str]] = {}
    if reference_data.options.merge and is_database:
        sets, merged = merge_duplicate_terms(sets, reference_data.groups)

    ids = labels.groups.astype(str)
    weights, sampling_notes = _compute_cluster_marker_weights(
        reference_data.expression, clustering.rows, labels, test_options.rng
    )
    columns = reference_data.groups.groups.get_indexer(sets.groups)
    tests = score_gene_sets(
        weights[:, genes],
        ids,
        sets,
        reference_data.expression.genes[genes],
        test_options.max_fdr,
        n_listed=(reference_data.groups.matrix > 0).sum(axis=0)[columns],
        n_negative=((weights > 0) @ reference_data.negative_markers[:, columns]).astype(int),
    )
    tests = tests.astype({"term": str})
    # The terms of a database are not mutually exclusive, so two of them do not tie.
    min_margin = -np.inf if is_database else MIN_SCORE_MARGIN
    clusters = _build_cluster_table(assign_names_by_markers(tests, min_margin), ids, labels.sizes)
    return Annotation(
        axis="obs",
        key=name,
        verdict=format_naming_verdict(clusters, "their markers", sets.n_groups, "gene set"),
        clusters=clusters.reset_index(names="cluster"),
        enrichment=tests,
        unmatched=pd.DataFrame({"name": missing.astype(str), "cause": "not among the genes"}),
        counts={
            "n_objects": int(labels.sizes.sum()),
            "n_matched": reference_data.groups.n_objects - len(missing),
            "n_terms": sets.n_groups,
        },
        merged=merged,
        notes=[*notes, *sampling_notes],
        params={
            "named_by": "markers",
            "min_size": limits["min_size"],
            "max_size": limits["max_size"],
        },
    )


def _compute_cluster_marker_weights(
    expression: ExpressionMatrix, rows: NDArray[np.intp], labels: Grouping, seed: int
) -> tuple[NDArray, list[str]]:
    if labels.n_groups < 2:
        zero_weights = np.zeros((labels.n_groups, len(expression.genes)))
        return zero_weights, ["A single cluster has no markers."]
    profiles, notes = sample_group_profiles(expression, rows, labels, seed)
    return compute_marker_weights(profiles), notes


def _build_cluster_table(names: pd.DataFrame, ids: pd.Index, sizes: NDArray) -> pd.DataFrame:
    counts = ["overlap", "n_present", "n_listed"]
    defaults = {"share": 0, "fdr": 1, "genes": ""} | dict.fromkeys(counts, 0)
    clusters = names.reindex(ids).fillna(defaults).assign(mixed=False)
    clusters["reason"] = clusters["reason"].where(ids.isin(names.index), "no markers in any set")
    clusters.insert(0, "size", sizes)
    clusters.insert(1, "n_compared", sizes)
    return clusters.astype(dict.fromkeys(counts, int))


def _format_missing_gene_notes(sets: Grouping, missing: pd.Index, is_database: bool) -> list[str]:
    notes = []
    if len(missing):
        notes.append(
            f"The data lacks {len(missing):,} of the sets' genes: {format_name_list(missing)}."
        )
    if not is_database and (sets.sizes == 0).any():
        notes.append(f"No gene of {format_name_list(sets.groups[sets.sizes == 0])} is in the data.")
    return notes


def compute_marker_weights(profiles: GroupProfiles) -> NDArray:
    """Return clusters x genes: a marker's mean scaled from baseline (0) to maximum (1), else 0."""
    means, variances, sizes = profiles.means, profiles.variances, profiles.sizes[:, None]
    z_threshold = np.sqrt(2 * np.log(means.size))
    distinct_means = means[_select_distinct_clusters(profiles, z_threshold)]
    difference = means - np.sort(distinct_means, axis=0)[(len(distinct_means) - 1) // 4]
    weights = difference / np.maximum(difference.max(axis=0), 1e-12)
    # A test against the one cluster at the baseline would have no power if that cluster is small.
    low_sizes = sizes * (weights <= MAX_BASELINE_WEIGHT)
    n_low = low_sizes.sum(axis=0)
    low_mean, low_variance = ((low_sizes * x).sum(axis=0) / n_low for x in (means, variances))
    pooled_sd = np.sqrt((variances + low_variance) / 2)
    standard_error = pooled_sd * np.sqrt(1 / sizes + 1 / n_low)
    # The maximum grows with the number of clusters, so the threshold uses the pooled high clusters.
    high_sizes = sizes * (weights >= 0.5)
    high_difference = (high_sizes * difference).sum(axis=0) / np.maximum(high_sizes.sum(axis=0), 1)
    is_marker = (
        (difference >= high_difference / 2)
        & (difference >= MIN_EFFECT_SIZE * pooled_sd)
        & (means - low_mean > z_threshold * standard_error)
    )
    return np.where(is_marker, weights, 0)


def _select_distinct_clusters(profiles: GroupProfiles, z_threshold: float) -> list[int]:
    """Return the largest of each group of near-identical clusters, or all if there is one group."""
    sizes = profiles.sizes
    genes = np.argsort(-np.ptp(profiles.means, axis=0), kind="stable")[:MAX_COMPARED_GENES]
    means, variances = profiles.means[:, genes], profiles.variances[:, genes]
    selected: list[int] = []
    for cluster in np.argsort(-sizes, kind="stable").tolist():
        pooled_sd = np.sqrt((variances[selected] + variances[cluster]) / 2)
        standard_errors = np.sqrt(1 / sizes[selected] + 1 / sizes[cluster])
        min_effects = np.maximum(z_threshold * standard_errors, MIN_TYPE_EFFECT_SIZE)[:, None]
        if (np.abs(means[selected] - means[cluster]) > min_effects * pooled_sd).any(axis=1).all():
            selected.append(cluster)
    return selected if len(selected) > 1 else list(range(len(sizes)))


def score_gene_sets(
    weights: NDArray,
    clusters: pd.Index,
    sets: Grouping,
    genes: pd.Index,
    max_fdr: float,
    *,
    n_listed: NDArray,
    n_negative: NDArray,
) -> pd.DataFrame:
    """Test each set for enrichment in each cluster's markers, and sort by descending `score`.

    Extends the table of `enrichment` with the overlapping `genes` and the flag `fits`: the set is
    enriched, or there are at most `MAX_CURATED_SETS` sets and half of its genes are markers. Of
    its `n_listed` genes, including those that the data lacks, `MIN_MARKERS` must be markers; if it
    lists no more, all that the data has. `n_negative` counts, for clusters x sets, the negative
    markers that are markers of the cluster; any of them excludes the set.
    """
    markers = Grouping.from_membership(sparse.csr_array(weights.T > 0), groups=clusters)
    table = enrichment(markers, sets)
    rows, columns = clusters.get_indexer(table["cluster"]), sets.groups.get_indexer(table["term"])
    members = (sets.matrix > 0).tocsc()
    centred = weights - weights.mean(axis=1, keepdims=True)
    scores = (centred @ members) / np.sqrt(np.maximum(members.sum(axis=0), 1))
    is_accepted = table["fdr"] <= max_fdr
    if sets.n_groups <= MAX_CURATED_SETS:
        is_accepted |= 2 * table["overlap"] >= table["term_size"]
    table = table.assign(n_listed=n_listed[columns], n_negative=n_negative[rows, columns])
    min_overlap = table["term_size"].where(table["n_listed"] <= MIN_MARKERS, MIN_MARKERS)
    is_accepted &= table["overlap"] >= min_overlap
    is_accepted &= table["n_negative"] == 0

    table = table.assign(score=scores[rows, columns], fits=is_accepted)
    table = table.iloc[np.lexsort((-table["score"], ~is_accepted, rows))].reset_index(drop=True)
    is_database = sets.n_groups > MAX_CURATED_SETS
    is_listed = table["fits"] | (not is_database)
    return add_term_genes(table, markers, sets, genes, is_listed, mark_redundant=is_database)
