"""The options of every comparison with a reference."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

import pandas as pd
from numpy.typing import ArrayLike

from biocv.core import Clustering, InputError, as_seed, check_choice
from biocv.metrics import GroupWeights

# A key of the AnnData, a file, or the grouping itself.
type ReferenceLike = str | os.PathLike[str] | Clustering
type Aliases = str | os.PathLike[str] | Mapping[str, str] | pd.Series | pd.DataFrame
type SizeLimit = int | Literal["auto"] | None
type StrataLike = str | Clustering | None
# The value of any field of `ReferenceOptions`.
type ReferenceOption = Aliases | ArrayLike | Collection[str] | float | None


@dataclass(frozen=True, kw_only=True)
class ReferenceOptions:
    """Which observations and terms are compared with a reference, and how labels are permuted.

    Give any of these as keyword arguments of :func:`~biocv.tl.compare`,
    :func:`~biocv.tl.compare_difference` and :func:`~biocv.tl.annotate`, or in the
    `reference_options` of :func:`~biocv.tl.validate`.

    Parameters
    ----------
    gene_symbols
        A column of the data that holds the names to match, instead of the index.
    aliases
        Other names of genes: a file such as SGD_features.tab, a table from `io.read_aliases`, or
        `{alias: gene}`. Names match in any letter case, by these and the reference's own aliases,
        where that is unambiguous.
    unannotated
        Whether to `"drop"` the observations that are not in the reference, or `"keep"` them in no
        term.
    min_shared
        The minimum number of matched observations. By default 5% of the smaller side, and at least
        10 or half of it.
    enriched
        Keep only the terms that are over-represented in the clustered genes with a p-value below
        this, against `background` or else the whole reference.
    background
        The genes against which enrichment is tested: `"genome"` for all genes of the reference,
        or gene names, such as those that were measured. Without it, `annotate` tests each cluster
        against the clustered genes. Only `annotate` takes it without `enriched`.
    min_size
        The minimum number of matched observations in a term. For overlapping sets of n genes
        `"auto"` is min(10, n / 20). It is no limit for labels, soft memberships, cells, with
        `enriched`, or if fewer than two terms would be left.
    max_size
        The maximum number of matched observations in a term; `"auto"` is max(500, n / 2) where
        `min_size` has its limit. In Python, None is no limit for either.
    merge
        Count terms with the same members once.
    strata
        Labels are permuted within strata. `"auto"` bins genes by their mean expression if the data
        has absolute expression levels (counts, not log ratios). Otherwise None, or a column or
        vector of labels, or of fractional numbers to bin.
    """

    gene_symbols: str | None = None
    aliases: Aliases | None = None
    unannotated: Literal["drop", "keep"] = "drop"
    min_shared: int | None = None
    enriched: float | None = None
    background: str | Collection[str] | None = None
    min_size: SizeLimit = "auto"
    max_size: SizeLimit = "auto"
    merge: bool = True
    strata: StrataLike = "auto"

    def __post_init__(self) -> None:
        check_choice("unannotated", self.unannotated, ("drop", "keep"))


@dataclass(frozen=True, kw_only=True)
class PermutationTestOptions:
    """Options of the permutation and enrichment tests. `tl.annotate` describes the fields."""

    max_fdr: float = 0.05
    n_permutations: int = 999
    weights: GroupWeights = "uniform"
    unmatched: str = "free"
    solver: str = "auto"
    rng: int = 0
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.max_fdr <= 1:
            raise InputError(f"max_fdr={self.max_fdr!r} must be above 0 and at most 1.")


def parse_reference_options(
    arguments: Mapping[str, Any], *, for_annotation: bool = False
) -> ReferenceOptions:
    """Build options from a tool's keyword arguments; reject a `background` that is unused."""
    options = ReferenceOptions(**arguments)
    if options.background is not None and options.enriched is None and not for_annotation:
        raise InputError(
            "`background` is used only to select enriched terms; also pass `enriched`, for "
            "example enriched=0.01."
        )
    return options


def split_reference_options(
    arguments: Mapping[str, Any],
) -> tuple[ReferenceOptions, PermutationTestOptions]:
    """Split the `reference_options` of `tl.validate` into reference and test options."""
    reference_fields = {field.name for field in fields(ReferenceOptions)}
    test_fields = {field.name for field in fields(PermutationTestOptions)}
    for name in arguments:
        check_choice("reference_options", name, sorted(reference_fields | test_fields))
    arguments = {**arguments, "rng": as_seed(arguments.get("rng", PermutationTestOptions.rng))}
    return (
        ReferenceOptions(
            **{name: arguments[name] for name in reference_fields.intersection(arguments)}
        ),
        PermutationTestOptions(
            **{name: arguments[name] for name in test_fields.intersection(arguments)}
        ),
    )
