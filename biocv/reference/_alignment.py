"""Align clusterings and a reference on the same observations, and record the exclusions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import (
    Codes,
    Grouping,
    InputError,
    find_row_indices,
    format_name_list,
    require_unique_names,
    take_with_fill,
)
from biocv.metrics import find_enriched_columns
from biocv.reference._gene_names import UNANNOTATED, match_names
from biocv.reference._options import ReferenceOptions
from biocv.reference._reference_data import NamedClusterings, ReferenceGroups
from biocv.reference._strata import resolve_strata
from biocv.reference._term_selection import (
    filter_terms_by_size,
    merge_duplicate_terms,
    take_reference_rows,
)

type RowIndices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class AlignedComparison:
    """Clusterings and selected terms, aligned by position on the same observations.

    Attributes
    ----------
    rows
        The indices of these observations in the data.
    background
        The terms of the other genes of a background, if there is one.
    metadata
        Counts of matched observations and selected terms as built-in types, and their `notes`.
    """

    clusterings: dict[str, Grouping]
    terms: Grouping
    strata: Codes | None
    rows: RowIndices
    background: Grouping | None
    metadata: dict[str, Any]


def align_with_reference(
    clusterings: NamedClusterings, reference_data: ReferenceGroups
) -> AlignedComparison:
    """Match the labelled observations to the reference, and select its terms."""
    observed = [clustering.observed for clustering in clusterings.by_name.values()]
    labelled = np.flatnonzero(np.any(observed, axis=0))
    if len(labelled) == 0:
        raise InputError(
            f"{next(iter(clusterings.by_name))!r} labels none of the {reference_data.noun}."
        )
    rows = clusterings.rows[labelled]
    reference_rows, causes = find_reference_rows(reference_data, rows)
    matched, unannotated = reference_rows >= 0, (reference_rows < 0) & (causes == UNANNOTATED)
    is_compared = matched | unannotated if reference_data.options.unannotated == "keep" else matched

    universe = _find_background_rows(reference_data)
    terms, metadata = _select_terms(reference_data, reference_rows[is_compared], universe)
    strata, strata_source = resolve_strata(reference_data.strata, rows[is_compared])
    unmatched_names = reference_data.observation_names[rows[~matched]].tolist()
    metadata |= {
        "n_objects": len(rows),
        "n_matched": int(matched.sum()),
        "n_unannotated": int(unannotated.sum()),
        "n_compared": int(is_compared.sum()),
        "n_unlabelled": clusterings.n_selected - len(rows),
        "unmatched": dict(zip(unmatched_names, causes[~matched], strict=True)),
        "strata": strata_source,
        "n_strata": 1 if strata is None else len(pd.unique(strata)),
    }
    background = None
    if universe is not None:
        background_memberships = reference_data.groups.matrix[
            np.setdiff1d(universe, reference_rows[is_compared])
        ]
        columns = reference_data.groups.groups.get_indexer(terms.groups)
        background = Grouping(background_memberships[:, columns], terms.groups)
        metadata["n_background"] = background.n_objects + metadata["n_compared"]
    metadata["notes"] = [
        *reference_data.groups.notes,
        *_format_alignment_notes(metadata, reference_data.noun, reference_data.options),
    ]
    compared = {
        name: full_clustering.take(labelled[is_compared])
        for name, full_clustering in clusterings.by_name.items()
    }
    return AlignedComparison(compared, terms, strata, rows[is_compared], background, metadata)


def check_reference_overlap(reference_data: ReferenceGroups, rows: RowIndices) -> None:
    """Raise `InputError` if no clustering of `rows` could be compared with the reference."""
    one_cluster = Grouping.from_labels(np.zeros(len(rows), dtype=int))
    align_with_reference(
        NamedClusterings({"": one_cluster}, rows, len(rows)), replace(reference_data, strata=[])
    )


def align_with_default_terms(
    clustering: NamedClusterings, reference_data: ReferenceGroups
) -> tuple[Grouping, Grouping]:
    """Align one clustering with the terms that `tl.compare` selects by default."""
    options = ReferenceOptions(min_shared=reference_data.options.min_shared)
    aligned = align_with_reference(clustering, replace(reference_data, options=options, strata=[]))
    (labels,) = aligned.clusterings.values()
    return labels, aligned.terms


def find_reference_rows(
    reference_data: ReferenceGroups, rows: RowIndices
) -> tuple[RowIndices, NDArray[np.object_]]:
    """Return the reference row of each of `rows` (-1 if unmatched), and the cause of each -1."""
    reference, names = reference_data.groups, reference_data.observation_names
    if reference.objects is None or isinstance(reference.objects, pd.RangeIndex):
        reference_rows = find_row_indices(reference, None, len(names))[rows]
        causes = np.full(len(rows), UNANNOTATED, dtype=object)
    else:
        reference_names = require_unique_names(reference.objects)
        reference_rows, causes = match_names(
            names[rows], reference_names, reference.aliases, reference_data.aliases
        )
    reference_rows = np.where(
        take_with_fill(reference.observed, reference_rows, False), reference_rows, -1
    )
    _check_min_shared(reference_data, names[rows], reference_rows >= 0, causes)
    return reference_rows, causes


def _check_min_shared(
    reference_data: ReferenceGroups,
    names: pd.Index,
    matched: NDArray[np.bool_],
    causes: NDArray[np.object_],
) -> None:
    reference = reference_data.groups
    if reference_data.options.min_shared is None:
        smaller_size = min(len(names), int(reference.observed.sum()))
        min_shared = max(2, min(10, smaller_size // 2), smaller_size // 20)
    else:
        min_shared = max(reference_data.options.min_shared, 1)
    if matched.sum() >= min_shared:
        return
    reference_names = (
        "no names" if reference.objects is None else format_name_list(reference.objects)
    )
    sentences = [
        f"{matched.sum() or 'No'} {reference_data.noun} in common with the reference, "
        f"and at least {min_shared} "
        f"are required (min_shared=). The data has {format_name_list(names[~matched])}; "
        f"the reference has {reference_names}."
    ]
    other_causes = pd.Series(causes[~matched & (causes != UNANNOTATED)]).value_counts()
    sentences += [f"{n} names: {cause}." for cause, n in other_causes.items()]
    sentences.append("If the identifier types differ, pass aliases= or gene_symbols=.")
    if not reference_data.is_gene_axis:
        sentences.append("To annotate clusters of cells with gene sets, use `tl.annotate`.")
    raise InputError(" ".join(sentences))


def _select_terms(
    reference_data: ReferenceGroups, reference_rows: RowIndices, universe: RowIndices | None
) -> tuple[Grouping, dict[str, Any]]:
    """Restrict the reference to `reference_rows`; filter and deduplicate its terms."""
    reference, options = reference_data.groups, reference_data.options
    if not reference.groups.is_unique:
        duplicates = format_name_list(reference.groups[reference.groups.duplicated()].unique())
        raise InputError(f"`reference` has duplicate term names: {duplicates}.")
    if (reference_rows >= 0).all():
        terms = replace(reference, objects=None).take(reference_rows)
    else:
        terms = take_reference_rows(reference, reference_rows)
    keep = terms.sizes > 0
    metadata: dict[str, Any] = {"n_terms_present": int(keep.sum())}
    if options.enriched is not None:
        columns = find_enriched_columns(
            reference, reference_rows[reference_rows >= 0], universe, options.enriched
        )
        keep &= terms.groups.isin(reference.groups[columns])
        metadata["n_terms_enriched"] = int(keep.sum())
    if not keep.any():
        raise InputError(
            f"No term of `reference` contains any of the matched {reference_data.noun}."
        )
    are_labels = "hard" in (terms.kind, reference.kind)
    if not keep.all():
        terms = terms.take_groups(np.flatnonzero(keep))
    are_gene_sets = reference_data.is_gene_axis and not are_labels and terms.kind == "overlapping"
    terms, limits = filter_terms_by_size(
        terms, options, use_default_limits=are_gene_sets and not options.enriched
    )
    metadata |= limits | {"n_terms_off_size": int(keep.sum()) - terms.n_groups}
    terms, merged = merge_duplicate_terms(terms, reference) if options.merge else (terms, {})
    metadata |= {"merged": merged, "n_merged": sum(map(len, merged.values()))}
    return terms, metadata | {"n_terms": terms.n_groups}


def _find_background_rows(reference_data: ReferenceGroups) -> RowIndices | None:
    reference, background = reference_data.groups, reference_data.options.background
    if background is None:
        return None
    if isinstance(background, str) and background == "genome":
        return np.flatnonzero(reference.observed)
    if isinstance(background, str) or reference.objects is None:
        raise InputError(
            "`background` must be 'genome' or a collection of gene names; gene names "
            "require a `reference` with named genes."
        )
    names = pd.Index(list(background)).unique()
    rows, _ = match_names(names, reference.objects, reference.aliases, reference_data.aliases)
    if (rows < 0).all():
        raise InputError(
            f"No name in common: `background` has {format_name_list(names)}; `reference` has "
            f"{format_name_list(reference.objects)}."
        )
    return rows[take_with_fill(reference.observed, rows, False)]


def _format_alignment_notes(
    metadata: dict[str, Any], noun: str, options: ReferenceOptions
) -> list[str]:
    notes = [
        f"{metadata['n_matched']:,} of {metadata['n_objects']:,} {noun} matched the reference."
    ]
    causes = pd.Series(metadata["unmatched"], dtype=object)
    for cause, names in causes.groupby(causes).groups.items():
        is_kept = cause == UNANNOTATED and options.unannotated == "keep"
        action = "kept, in no term" if is_kept else "left out"
        notes.append(f"{len(names):,} were {action} ({cause}): {format_name_list(names)}.")
    if metadata["n_unlabelled"]:
        notes.append(
            f"{metadata['n_unlabelled']:,} {noun} have no cluster label and were left out."
        )
    if options.enriched is not None:
        notes.append(
            f"{metadata['n_terms_enriched']:,} of {metadata['n_terms_present']:,} terms are "
            f"enriched in these {noun} at p < {options.enriched:g}, and only those were kept."
        )
    if metadata["n_terms_off_size"]:
        notes.append(
            f"{metadata['n_terms_off_size']:,} terms were left out for their size "
            f"(min_size={metadata['min_size']}, max_size={metadata['max_size']})."
        )
    if metadata["n_merged"]:
        notes.append(
            f"{metadata['n_merged']:,} terms were merged into others with the same members."
        )
    if metadata["strata"]:
        notes.append(
            f"Labels are shuffled within {metadata['n_strata']} strata of {metadata['strata']}."
        )
    if "n_background" in metadata:
        notes.append(f"The background of the enrichment has {metadata['n_background']:,} genes.")
    return notes
