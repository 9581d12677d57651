"""Selection of the reference terms to compare with, independent of any clustering."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import Grouping, InputError, check_count
from biocv.reference._options import ReferenceOptions

DEFAULT_MIN_SIZE = 10
DEFAULT_MAX_SIZE = 500


def take_reference_rows(reference: Grouping, rows: NDArray[np.intp]) -> Grouping:
    """Take `rows` of `reference`, with all terms. Index -1 gives an observation in no term."""
    members = reference.matrix[rows].multiply((rows >= 0)[:, None])
    terms = Grouping.from_membership(members, groups=reference.groups)
    return replace(terms, titles=reference.titles)


def filter_terms_by_size(
    terms: Grouping, options: ReferenceOptions, *, use_default_limits: bool
) -> tuple[Grouping, dict[str, int | None]]:
    """Filter `terms` by size, and return the resolved `min_size` and `max_size`.

    `"auto"` means no limit, unless `use_default_limits` is True and the defaults retain at least
    two terms.
    """
    for option, value in (("min_size", options.min_size), ("max_size", options.max_size)):
        if value not in (None, "auto"):
            check_count(option, value, 0)
    min_size = None if options.min_size == "auto" else options.min_size
    max_size = None if options.max_size == "auto" else options.max_size
    if use_default_limits:
        n = terms.n_objects
        default_min = min(DEFAULT_MIN_SIZE, n // 20) if options.min_size == "auto" else min_size
        default_max = max(DEFAULT_MAX_SIZE, n // 2) if options.max_size == "auto" else max_size
        if _is_within_limits(terms.sizes, default_min, default_max).sum() >= 2:
            min_size, max_size = default_min, default_max
    keep = _is_within_limits(terms.sizes, min_size, max_size)
    if not keep.any():
        raise InputError(
            f"No term is within min_size={options.min_size!r} and "
            f"max_size={options.max_size!r}: among the matched observations, term sizes "
            f"range from {terms.sizes.min():g} to {terms.sizes.max():g}."
        )
    if not keep.all():
        terms = terms.take_groups(np.flatnonzero(keep))
    return terms, {"min_size": min_size, "max_size": max_size}


def _is_within_limits(
    sizes: NDArray, min_size: int | None, max_size: int | None
) -> NDArray[np.bool_]:
    return (sizes >= (min_size or 0)) & (sizes <= (np.inf if max_size is None else max_size))


def merge_duplicate_terms(
    terms: Grouping, reference: Grouping
) -> tuple[Grouping, dict[str, list[str]]]:
    """Merge identical terms into the most specific one, the smallest in the full `reference`."""
    if terms.kind == "hard":
        return terms, {}
    reference_sizes = pd.Series(reference.sizes, reference.groups)
    columns, duplicates = terms.matrix.tocsc(), defaultdict(list)
    for j in np.argsort(reference_sizes[terms.groups].to_numpy(), kind="stable").tolist():
        span = slice(columns.indptr[j], columns.indptr[j + 1])
        duplicates[columns.indices[span].tobytes(), columns.data[span].tobytes()].append(j)
    ids = [str(group) for group in terms.groups.tolist()]
    merged = {
        ids[kept]: [ids[j] for j in merged_indices]
        for kept, *merged_indices in duplicates.values()
        if merged_indices
    }
    keep = np.sort([indices[0] for indices in duplicates.values()])
    return terms.take_groups(keep) if merged else terms, merged
