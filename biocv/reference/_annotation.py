"""Annotate each cluster from reference groups, and test the overall agreement."""

from dataclasses import replace

import numpy as np
import pandas as pd

from biocv.core import Grouping, is_noise_label, remap_codes
from biocv.metrics import (
    MAX_COST_MATRIX_SIZE,
    Mallows,
    Matching,
    enrichment,
    get_group_titles,
    matching_lower_bound,
)
from biocv.reference._alignment import align_with_reference
from biocv.reference._cluster_naming import (
    add_term_genes,
    assign_names_by_enrichment,
    assign_names_by_majority,
    compute_background_enrichment,
)
from biocv.reference._comparison import collect_notes, run_permutation_tests
from biocv.reference._label_transfer import annotate_by_atlas
from biocv.reference._marker_annotation import annotate_by_markers
from biocv.reference._options import PermutationTestOptions
from biocv.reference._reference_data import Atlas, MarkerSets, NamedClusterings, ReferenceGroups
from biocv.reference._verdicts import (
    format_cell_type_verdict,
    format_distance_verdict,
    format_overlap_verdict,
)
from biocv.results import Annotation, AnnotationParams

MIN_TERMS_FOR_OVERLAP_VERDICT = 100


def annotate_clusters(
    clustering: NamedClusterings,
    reference_data: ReferenceGroups | MarkerSets | Atlas,
    test_options: PermutationTestOptions,
) -> Annotation:
    """Annotate one clustering from its members' reference groups, its markers or an atlas."""
    if isinstance(reference_data, Atlas):
        result = annotate_by_atlas(clustering, reference_data, test_options.rng)
    elif isinstance(reference_data, MarkerSets):
        result = annotate_by_markers(clustering, reference_data, test_options)
    else:
        result = _annotate_by_members(clustering, reference_data, test_options)
    params: AnnotationParams = {
        "key": result.key,
        "noun": reference_data.noun,
        "reference": reference_data.name,
        "source": reference_data.groups.source,
        "n_permutations": test_options.n_permutations,
        "weights": test_options.weights if isinstance(test_options.weights, str) else "given",
        "unmatched": test_options.unmatched,
        "max_fdr": test_options.max_fdr,
        "unannotated": reference_data.options.unannotated,
        "enriched": reference_data.options.enriched,
        "merge": reference_data.options.merge,
        "rng": test_options.rng,
    }
    return replace(result, params={**params, **result.params})


def assign_cluster_names(clustering: Grouping, annotation: Annotation) -> pd.Categorical:
    """Return the annotated cluster name of each observation of a partition."""
    codes, names = pd.factorize(annotation.clusters["name"])
    return pd.Categorical.from_codes(remap_codes(clustering.codes, codes), names)


def _annotate_by_members(
    clustering: NamedClusterings,
    reference_data: ReferenceGroups,
    test_options: PermutationTestOptions,
) -> Annotation:
    (name,) = clustering.by_name
    aligned = align_with_reference(clustering, reference_data)
    compared, terms, metadata = aligned.clusterings[name], aligned.terms, aligned.metadata
    test = run_permutation_tests(aligned, test_options)[name]
    assert test.mallows is not None and test.matching is not None  # both are default measures

    if aligned.background is None:
        enriched = enrichment(compared, terms)
    else:
        enriched = compute_background_enrichment(compared, terms, aligned.background)
    if reference_data.is_gene_axis:  # unassigned genes are background, and no module
        noise_labels = compared.groups[is_noise_label(compared.groups)]
        enriched = enriched[~enriched["cluster"].isin(noise_labels)].reset_index(drop=True)
    if reference_data.symbols is not None:
        significant = enriched["fdr"] <= test_options.max_fdr
        enriched = add_term_genes(
            enriched, compared, terms, reference_data.symbols[aligned.rows], significant
        )
    enriched = _cast_ids_to_str(enriched)

    are_cell_types = not reference_data.is_gene_axis and "adjusted_rand" in test.table.index
    names = (
        assign_names_by_majority(enriched)
        if are_cell_types
        else assign_names_by_enrichment(enriched, test_options.max_fdr)
    )
    pairs = _build_pair_table(test.matching, terms)
    clusters = _build_cluster_table(clustering.by_name[name], compared, names, pairs)
    verdict = format_distance_verdict(
        name, test.table.loc["mallows"], len(test.null), metadata["strata"]
    )
    if "recovery" in test.table.index and terms.n_groups >= MIN_TERMS_FOR_OVERLAP_VERDICT:
        verdict = f"{verdict} {format_overlap_verdict(test.table)}"
    result = Annotation(
        axis="var" if reference_data.is_gene_axis else "obs",
        key=name,
        verdict=verdict,
        measures=test.table,
        null=test.null.melt(var_name="measure"),
        clusters=clusters,
        plan=_build_plan_table(test.mallows, terms),
        pairs=pairs,
        enrichment=enriched,
        unmatched=pd.DataFrame(list(metadata["unmatched"].items()), columns=["name", "cause"]),
        counts={key: value for key, value in metadata.items() if key.startswith("n_")},
        merged=metadata["merged"],
        lower_bound=_compute_lower_bound(compared, terms),
        notes=collect_notes(aligned, {name: test}),
        params={
            "named_by": "majority" if are_cell_types else "enrichment",
            "solver": test.mallows.solver,
            "strata": metadata["strata"],
            "min_size": metadata["min_size"],
            "max_size": metadata["max_size"],
        },
    )
    if are_cell_types:
        return replace(
            result,
            verdict=format_cell_type_verdict(result, reference_data.name, reference_data.noun),
        )
    return result


def _cast_ids_to_str(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype({"cluster": str, "term": str})


def _build_plan_table(distance: Mallows, terms: Grouping) -> pd.DataFrame:
    plan, mass = distance.plan, distance.plan.to_numpy()
    i, j = np.nonzero(mass > 1e-12)
    order = np.lexsort((-mass[i, j], i))
    i, j = i[order], j[order]
    table = pd.DataFrame({"cluster": plan.index[i], "term": plan.columns[j]})
    cost = distance.cost.to_numpy()[i, j]
    return _cast_ids_to_str(table).assign(
        title=get_group_titles(terms)[j], mass=mass[i, j], cost=cost
    )


def _build_pair_table(distance: Matching, terms: Grouping) -> pd.DataFrame:
    table = distance.pairs.rename(columns={"a": "cluster", "b": "term"})
    table.insert(2, "title", get_group_titles(terms)[terms.groups.get_indexer(table["term"])])
    return _cast_ids_to_str(table)


def _build_cluster_table(
    full_clustering: Grouping, compared: Grouping, names: pd.DataFrame, pairs: pd.DataFrame
) -> pd.DataFrame:
    ids = full_clustering.groups.astype(str)
    cluster_names = names.reindex(ids)
    matches = pairs[pairs["overlap"] > 0].set_index("cluster").reindex(ids)
    sizes = pd.Series(compared.sizes, compared.groups.astype(str))
    table = pd.DataFrame(
        {
            "size": full_clustering.sizes,
            "n_compared": sizes.reindex(ids, fill_value=0),
            "name": cluster_names["name"],
            "term": cluster_names["term"],
            "overlap": cluster_names["overlap"].fillna(0).astype(int),
            "share": cluster_names["share"],
            "mixed": cluster_names["mixed"].eq(True),
            "fdr": cluster_names["fdr"].fillna(1.0),
            "matched_term": matches["term"],
            "matched_title": matches["title"],
            "matched_overlap": matches["overlap"].fillna(0.0),
        },
        index=ids,
    )
    return table.reset_index(names="cluster")


def _compute_lower_bound(clusters: Grouping, terms: Grouping) -> float | None:
    """Return the matching lower bound, defined for a partition and as many overlapping sets."""
    kinds = clusters.kind, terms.kind
    is_applicable = kinds == ("hard", "overlapping") and clusters.n_groups == terms.n_groups
    if is_applicable and terms.n_objects * terms.n_groups <= MAX_COST_MATRIX_SIZE:
        return matching_lower_bound(terms, solver="bulk").distance
    return None
