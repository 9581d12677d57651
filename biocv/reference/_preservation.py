"""Preservation of gene modules in a second data set, with genes matched by name."""

import numpy as np
import pandas as pd

from biocv.coexpression import compute_module_preservation
from biocv.core import (
    Grouping,
    InputError,
    Space,
    check_count,
    compute_cluster_sizes,
    format_name_list,
    is_noise_label,
    require_unique_names,
)
from biocv.reference._gene_names import match_names
from biocv.significance import MIN_MODULE_CORRELATION

MIN_PRESERVATION_Z = 2


def evaluate_preserved_modules(
    source_space: Space,
    genes: pd.Index,
    modules: Grouping,
    other_space: Space,
    other_genes: pd.Index,
    *,
    n_permutations: int,
    alpha: float,
    seed: int,
) -> pd.DataFrame:
    """Return the table of `tl.preservation`."""
    check_count("n_permutations", n_permutations, 2)
    for space in (source_space, other_space):
        space.require_coordinates("tl.preservation")
    other_rows, _ = match_names(genes, require_unique_names(other_genes), None, None)
    shared_rows = np.flatnonzero(other_rows >= 0)
    if len(shared_rows) < 3:
        raise InputError(
            f"Too few genes in common: {len(shared_rows)}; expected at least 3. The modules have "
            f"{format_name_list(genes)}; `other` has {format_name_list(other_genes)}. Both must "
            "have samples in obs and genes in var."
        )
    codes, labels = modules.codes, modules.groups.astype(str)
    table = compute_module_preservation(
        source_space.take(shared_rows),
        other_space.take(other_rows[shared_rows]),
        codes[shared_rows],
        len(labels),
        n_permutations,
        seed,
    )
    table.insert(0, "size", compute_cluster_sizes(codes))
    is_noise = is_noise_label(labels)
    # Normalisation can correlate all genes, which shows in those that belong to no module.
    background = np.nanmax(table["correlation_other"].to_numpy()[is_noise], initial=0)
    table["preserved"] = (
        (table["fdr"] <= alpha)
        & (table["z"] >= MIN_PRESERVATION_Z)
        & (table["correlation_other"] >= background + MIN_MODULE_CORRELATION)
        & ~is_noise
    )
    table.attrs["notes"] = [f"{len(shared_rows):,} of {len(genes):,} genes are in the other data."]
    return table.set_axis(labels.rename("cluster"))
