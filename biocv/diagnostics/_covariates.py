"""Design and technical covariates, and flags for the clusters that are associated with them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from biocv.core import (
    Codes,
    InputError,
    check_choice,
    compute_contingency_table,
    encode_labels,
    get_strided_slice,
    remap_codes,
)
from biocv.metrics import compute_auc

# A true cluster replicates across these kinds, but need not replicate across conditions.
BATCH_KINDS = ("batch", "donor")
DESIGN_KINDS = (*BATCH_KINDS, "condition")
TECHNICAL_KINDS = ("depth", "mito", "doublet")
KINDS = (*DESIGN_KINDS, *TECHNICAL_KINDS, "phase")

MIN_FLAG_AUC = 0.9
# Minimum of (fraction in the cluster - overall fraction) / (1 - overall fraction) for one level.
MIN_EXCESS_FRACTION = 0.8
MIN_COMPARISON_SIZE, MAX_COMPARISON_SIZE = 10, 50_000  # observations
# Significance level of the binomial test, Bonferroni-adjusted for the number of levels.
CONFOUNDING_ALPHA = 0.01
FLAG_COLUMNS = ["cluster", "covariate", "column", "statistic", "detail"]
KIND_DESCRIPTIONS = {
    "depth": "sequencing depth",
    "mito": "mitochondrial fraction",
    "doublet": "doublet score",
    "phase": "cell-cycle score",
}
DOUBLET_CALLS = {"singlet": 0, "false": 0, "doublet": 1, "multiplet": 1, "true": 1}
CYCLING_PHASES = ("S", "G2", "M", "G2M", "G2/M")


@dataclass(frozen=True, eq=False)
class Covariate:
    """One covariate column. `kind` is one of `KINDS`."""

    kind: str
    name: str
    values: pd.Series

    @cached_property
    def encoded(self) -> tuple[Codes, pd.Index]:
        """The integer code of each observation, and the levels."""
        return encode_labels(self.values)

    @cached_property
    def float_values(self) -> NDArray:
        """The values as floats."""
        return self.values.to_numpy(float, na_value=np.nan)


def parse_covariates(
    values_by_kind: Mapping[str, Any] | None, n_observations: int
) -> list[Covariate]:
    """Convert a mapping from kind to vector or DataFrame into covariates, in `KINDS` order."""
    covariates = []
    for kind, values in (values_by_kind or {}).items():
        check_choice("covariates", kind, KINDS)
        if len(values) != n_observations:
            raise InputError(
                f"`covariates[{kind!r}]` has length {len(values)}; expected {n_observations}, "
                "the number of observations."
            )
        if not isinstance(values, pd.DataFrame):
            values = pd.DataFrame({getattr(values, "name", None) or kind: values})
        for name, column in values.items():
            if kind == "doublet":
                column = encode_doublet_calls(column)
            if kind in TECHNICAL_KINDS and column.dtype.kind not in "biuf":
                raise InputError(
                    f"The {kind} covariate {name!r} has dtype {column.dtype}; "
                    "expected a numeric dtype."
                )
            covariates.append(Covariate(kind, str(name), column))
    return sorted(covariates, key=lambda covariate: KINDS.index(covariate.kind))


def encode_doublet_calls(column: pd.Series) -> pd.Series:
    """Convert calls such as "singlet" and "doublet" to 0 and 1; return other columns unchanged.

    >>> encode_doublet_calls(pd.Series(["Singlet", "Doublet", None])).tolist()
    [0.0, 1.0, nan]
    """
    if column.dtype.kind in "biuf":
        return column
    calls = column.astype(str).str.lower().map(DOUBLET_CALLS).astype(float)
    return calls if calls.notna().any() else column


def get_depth_covariate(covariates: list[Covariate]) -> NDArray | None:
    """Return the sequencing depth, if it is among the covariates."""
    return next((column.float_values for column in covariates if column.kind == "depth"), None)


def get_batch_codes(covariates: list[Covariate]) -> Codes | None:
    """Return the codes of the first batch or donor column, if there is one."""
    return next((column.encoded[0] for column in get_batch_covariates(covariates)), None)


def get_batch_covariates(covariates: list[Covariate]) -> list[Covariate]:
    """Return the batch covariates, followed by the donor covariates."""
    return [column for column in covariates if column.kind in BATCH_KINDS]


class _Flag(NamedTuple):
    cluster: int
    statistic: float
    detail: str


def flag_clusters(
    covariates: Sequence[Covariate], codes: Codes, clusters: pd.DataFrame
) -> pd.DataFrame:
    """Return one row per flag. `clusters` has a row per code, with `grade` and `weakest_with`."""
    if clusters.empty:  # the partition has more than `MAX_CLUSTERS` clusters
        covariates = []
    rows = []
    for covariate in covariates:
        if covariate.kind in DESIGN_KINDS:
            flags = _flag_confounded_clusters(covariate.kind, *covariate.encoded, codes)
        elif covariate.values.dtype.kind in "biuf":
            flags = _flag_extreme_clusters(covariate, codes, clusters)
        else:
            flags = _flag_cell_cycle_clusters(*covariate.encoded, codes)
        for flag in flags:
            label = clusters["cluster"].iloc[flag.cluster]
            rows.append((label, covariate.kind, covariate.name, flag.statistic, flag.detail))
    return pd.DataFrame(rows, columns=FLAG_COLUMNS).astype({"statistic": float})


def _flag_confounded_clusters(
    kind: str, levels: Codes, names: pd.Index, codes: Codes
) -> list[_Flag]:
    table, flags = compute_contingency_table(codes, levels), []
    for cluster in np.flatnonzero(is_confounded(table)).tolist():
        level = table[cluster].argmax()
        fraction = table[cluster, level] / table[cluster].sum()
        overall_fraction = table[:, level].sum() / table.sum()
        detail = f"{fraction:.0%} from {kind} {names[level]}, against {overall_fraction:.0%} of all"
        flags.append(_Flag(cluster, fraction, detail))
    return flags


def is_confounded(table: NDArray) -> NDArray[np.bool_]:
    """Mark the rows of `table` (clusters x levels) significantly concentrated in one level."""
    if table.sum() == 0:
        return np.zeros(len(table), dtype=bool)
    sizes, max_counts = table.sum(axis=1), table.max(axis=1)
    overall_fraction = (table.sum(axis=0) / table.sum())[table.argmax(axis=1)]
    excess = max_counts / np.maximum(sizes, 1) - overall_fraction
    adjusted_p = table.shape[1] * special.bdtrc(max_counts - 1, sizes, overall_fraction)
    return (excess >= MIN_EXCESS_FRACTION * (1 - overall_fraction)) & (
        adjusted_p < CONFOUNDING_ALPHA
    )


def _flag_cell_cycle_clusters(phases: Codes, names: pd.Index, codes: Codes) -> list[_Flag]:
    """Flag clusters concentrated in one cell-cycle phase, or else in the cycling phases."""
    is_cycling = remap_codes(phases, names.astype(str).str.upper().isin(CYCLING_PHASES))
    cycling_flags = _flag_confounded_clusters(
        "phase", is_cycling, pd.Index(["G1", "S, G2 or M"]), codes
    )
    phase_flags = _flag_confounded_clusters("phase", phases, names, codes)
    by_cluster = {
        flag.cluster: flag for flag in [*cycling_flags, *phase_flags]
    }  # the later flag overwrites
    return list(by_cluster.values())


def _flag_extreme_clusters(
    covariate: Covariate, codes: Codes, clusters: pd.DataFrame
) -> list[_Flag]:
    """Flag clusters with an extreme AUC against the rest, or against a non-distinct neighbour."""
    rows = get_strided_slice(len(codes), MAX_COMPARISON_SIZE)
    values, codes, flags = covariate.float_values[rows], codes[rows], []
    adjacent_labels = clusters["weakest_with"].where(clusters["grade"] != "distinct")
    for cluster, neighbor in enumerate(pd.Index(clusters["cluster"]).get_indexer(adjacent_labels)):
        inside = codes == cluster
        comparison_masks = {"the rest": ~inside & (codes >= 0)}
        if neighbor >= 0:
            comparison_masks[f"cluster {clusters['cluster'].iloc[neighbor]}"] = codes == neighbor
        for name, outside in comparison_masks.items():
            if min(inside.sum(), outside.sum()) < MIN_COMPARISON_SIZE:
                continue
            auc_value = compute_auc(values[inside], values[outside])
            if auc_value >= MIN_FLAG_AUC or (
                covariate.kind == "depth" and auc_value <= 1 - MIN_FLAG_AUC
            ):
                direction = "higher" if auc_value > 0.5 else "lower"
                description = KIND_DESCRIPTIONS[covariate.kind]
                detail = f"{direction} {description} than {name} (AUC {auc_value:.2f})"
                flags.append(_Flag(cluster, auc_value, detail))
                break
    return flags
