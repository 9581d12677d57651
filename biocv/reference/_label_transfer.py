"""Name clusters of cells after the types of an atlas, or leave them unnamed."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import (
    InputError,
    format_name_list,
    is_noise_label,
    is_placeholder_label,
)
from biocv.reference._profiles import (
    MIN_CORRELATION,
    ProfileComparison,
    compare_profiles,
    sample_group_profiles,
)
from biocv.reference._reference_data import Atlas, NamedClusterings, SharedGenes
from biocv.reference._verdicts import format_naming_verdict
from biocv.results import Annotation

MIN_CELLS = 3  # of a cluster or type whose profile is compared
MIN_MARGIN = 0.01  # over the runner-up type; a smaller one is a tie
# Clusters that split one type correlate with it about equally. A cluster that is further than this
# below the type's best cluster is a related type that the atlas lacks.
MAX_CORRELATION_DEFICIT = 0.1


def annotate_by_atlas(clustering: NamedClusterings, atlas: Atlas, seed: int) -> Annotation:
    """Name each cluster after the type of `atlas` whose mean expression profile matches its own."""
    name, labels = clustering.get_partition("Annotation from an atlas")
    genes, ids = atlas.genes, labels.groups.astype(str)
    types = _select_atlas_types(atlas)
    is_compared = labels.sizes >= MIN_CELLS
    if not is_compared.any():
        raise InputError(f"{name!r} has no cluster of at least {MIN_CELLS} cells.")
    query, notes = sample_group_profiles(genes.expression, clustering.rows, labels, seed)
    reference, atlas_notes = sample_group_profiles(
        genes.other_expression, np.arange(atlas.groups.n_objects), atlas.groups, seed
    )
    comparison = compare_profiles(
        query.take_groups(is_compared).take_genes(genes.columns),
        reference.take_groups(types).take_genes(genes.other_columns),
    )
    type_names = atlas.groups.groups.astype(str)
    matches = _match_clusters(comparison.correlation, type_names[types])
    clusters = matches.set_axis(ids[is_compared]).reindex(ids)
    clusters.loc[~is_compared, "reason"] = "too few cells"
    clusters.insert(0, "size", labels.sizes)
    similarity = pd.MultiIndex.from_product(
        [ids[is_compared], type_names[types]], names=["cluster", "term"]
    ).to_frame(index=False)
    notes += [f"In the atlas: {note}" for note in atlas_notes]
    if len(excluded := type_names.delete(types)):
        notes.append(
            f"The atlas labels {format_name_list(excluded)} were left out: they are placeholders, "
            f"or have fewer than {MIN_CELLS} cells."
        )
    return Annotation(
        axis="obs",
        key=name,
        verdict=format_naming_verdict(clusters, "their expression", len(types), "atlas type"),
        clusters=clusters.reset_index(names="cluster"),
        similarity=similarity.assign(correlation=comparison.correlation.clip(-1, 1).ravel()),
        counts={
            "n_objects": int(labels.sizes.sum()),
            "n_matched": len(genes.columns),
            "n_terms": len(types),
        },
        notes=[format_shared_gene_note(genes, comparison), *notes],
        params={"named_by": "atlas"},
    )


def format_shared_gene_note(genes: SharedGenes, comparison: ProfileComparison) -> str:
    """Count the genes in common, and the markers among them that were compared."""
    return (
        f"{len(genes.columns):,} of {len(genes.expression.genes):,} genes are in the other data; "
        f"profiles were compared on {len(comparison.genes):,} markers."
    )


def _select_atlas_types(atlas: Atlas) -> NDArray[np.intp]:
    labels = atlas.groups
    is_class = ~is_placeholder_label(labels.groups) & ~is_noise_label(labels.groups)
    types = np.flatnonzero(is_class & (labels.sizes >= MIN_CELLS))
    if len(types) < 2:
        raise InputError(
            f"reference_key={atlas.name!r} has {len(types)} types of at least {MIN_CELLS} cells; "
            "expected at least 2."
        )
    return types


def _match_clusters(correlation: NDArray, type_names: pd.Index) -> pd.DataFrame:
    """Return each cluster's two best types, and its `name` or the `reason` that it has none."""
    best_types, second_types = np.argsort(-correlation, axis=1, kind="stable").T[:2]
    best = correlation.max(axis=1)
    margins = best - correlation[np.arange(len(best)), second_types]
    deficits = correlation.max(axis=0)[best_types] - best
    failures = {
        "weak evidence": best < MIN_CORRELATION,
        "another cluster fits better": deficits > MAX_CORRELATION_DEFICIT,
        "tie": margins < MIN_MARGIN,
    }
    reasons = pd.Series(np.select(list(failures.values()), list(failures), ""))
    candidates = pd.Series(type_names[best_types])
    names = candidates.where(reasons == "")
    return pd.DataFrame(
        {
            "name": names,
            "term": names,
            "candidate_name": candidates,
            "correlation": best.clip(-1, 1),
            "runner_up": type_names[second_types],
            "margin": margins,
            "reason": reasons.where(reasons != ""),
        }
    )
