"""Several measures of one pair of groupings, evaluated per permutation or resample."""

from collections.abc import Sequence

import numpy as np

from biocv.core import Grouping, InputError, check_choice
from biocv.metrics._contingency_table import (
    PARTITION_DISTANCES,
    PARTITION_MEASURES,
    ContingencyTable,
)
from biocv.metrics._flow_distances import (
    GroupWeights,
    compute_mallows_value,
    compute_matching_value,
    resolve_weights,
)
from biocv.metrics._group_overlaps import (
    MIN_SPARSE_GROUPS,
    FloatArray,
    GroupOverlaps,
    RowIndices,
    compute_overlap_table,
)
from biocv.metrics._overlapping_nmi import compute_overlapping_nmi
from biocv.metrics._pair_counting import (
    SetPairCounter,
    compute_homogeneity,
    compute_overlapping_omega,
    compute_partition_omega,
    count_pairs_from_table,
    estimate_omega_operations,
)

FLOW_MEASURES = ("mallows", "matching")
PAIR_MEASURES = ("omega", "bhi")
BEST_MATCH_AXES = {"recovery": 0, "relevance": 1}  # axis of the Jaccard table to maximise over
MEASURES = (
    *FLOW_MEASURES,
    *dict.fromkeys(["adjusted_rand", *PARTITION_MEASURES]),
    "omega",
    "overlapping_nmi",
    "bhi",
    *BEST_MATCH_AXES,
)
DISTANCE_MEASURES = (*FLOW_MEASURES, *PARTITION_DISTANCES)

# Maximum operations per evaluation for omega and BHI to be included by default.
MAX_DEFAULT_PAIR_OPERATIONS = 20_000_000
OPERATIONS_PER_ROW, OPERATIONS_PER_PRODUCT = 20, 3
SECONDS_PER_OPERATION, SECONDS_PER_CELL = 1e-9, 25e-9
SECONDS_PER_ARC = 1.5e-6  # of the flow networks between hundreds of groups


class AgreementScorer:
    """Evaluates `measures` of aligned groupings; by default all applicable, inexpensive ones."""

    def __init__(
        self,
        a: Grouping,
        b: Grouping,
        measures: str | Sequence[str] | None = None,
        *,
        weights: GroupWeights = "uniform",
        unmatched: str = "free",
    ) -> None:
        check_choice("unmatched", unmatched, ("free", "size"))
        self.a, self.b, self.unmatched = a, b, unmatched
        self.weights = resolve_weights(weights, a, b)
        self.are_partitions = a.kind == b.kind == "hard"
        self.sizes = a.sizes.astype(np.float64), b.sizes.astype(np.float64)
        self.pair_counter = SetPairCounter(b)
        applicable = [name for name in MEASURES if self._is_applicable(name)]
        is_slow = (
            measures is None and self._estimate_pair_operations() > MAX_DEFAULT_PAIR_OPERATIONS
        )
        self.skipped = [name for name in applicable if is_slow and name in PAIR_MEASURES]
        if measures is None:
            excluded = [*self.skipped, *(BEST_MATCH_AXES if self.are_partitions else ())]
            measures = [name for name in applicable if name not in excluded]
        self.measures = list(dict.fromkeys([measures] if isinstance(measures, str) else measures))
        if not self.measures:
            raise InputError(
                f"`measures` is empty; expected one or more of {', '.join(applicable)}."
            )
        for name in self.measures:
            check_choice("measures", name, MEASURES)
            if name not in applicable:
                raise InputError(
                    f"`measures` includes {name!r}, which is undefined for a {a.kind} clustering "
                    f"and a {b.kind} reference. Applicable measures: {', '.join(applicable)}."
                )
        self._needs_pair_counts = not self.are_partitions and any(
            name in PAIR_MEASURES for name in self.measures
        )

    def _is_applicable(self, name: str) -> bool:
        if name in PARTITION_MEASURES:
            return self.are_partitions
        if name in FLOW_MEASURES:
            return True
        if "soft" in (self.a.kind, self.b.kind):
            return False
        return name != "bhi" or self.a.kind == "hard"

    def _estimate_pair_operations(self) -> float:
        if self.are_partitions:
            return 0
        is_hard = self.a.kind == "hard"
        return (
            self.pair_counter.estimate_operations(self.a.sizes)
            if is_hard
            else estimate_omega_operations(self.a, self.b)
        )

    @property
    def estimated_seconds(self) -> float:
        """The approximate time of one evaluation in compiled code."""
        a, b = self.a, self.b
        n_products = a.matrix.nnz / a.n_objects * b.matrix.nnz
        pair_operations = self._estimate_pair_operations() if self._needs_pair_counts else 0
        operations = (
            OPERATIONS_PER_ROW * a.n_objects + OPERATIONS_PER_PRODUCT * n_products + pair_operations
        )
        n_cells = a.n_groups * b.n_groups
        is_large = min(a.n_groups, b.n_groups) >= MIN_SPARSE_GROUPS
        n_arcs = min(n_products, n_cells) if is_large else 0
        return (
            SECONDS_PER_OPERATION * operations
            + SECONDS_PER_CELL * n_cells
            + SECONDS_PER_ARC * n_arcs
        )

    def score_permutation(
        self, permutation: RowIndices, precomputed: dict[str, float] | None = None
    ) -> FloatArray:
        """Evaluate the measures with the rows of `a` reordered by `permutation`."""
        precomputed = (precomputed or {}) | (
            self._score_pair_measures(permutation) if self._needs_pair_counts else {}
        )
        table = compute_overlap_table(self.a, self.b, permutation, np.arange(len(permutation)))
        return self.score_overlaps(GroupOverlaps(table, *self.sizes, len(permutation)), precomputed)

    def _score_pair_measures(self, permutation: RowIndices) -> dict[str, float]:
        a = self.a
        if a.kind != "hard":
            return {"omega": compute_overlapping_omega(a, self.b, permutation)}
        within_counts = self.pair_counter.count_within_clusters(a.codes[permutation], a.n_groups)
        values = {"bhi": compute_homogeneity(within_counts)}
        if "omega" in self.measures:
            values["omega"] = compute_partition_omega(
                a.sizes, within_counts, self.pair_counter.total_counts
            )
        return values

    def score_overlaps(
        self, overlaps: GroupOverlaps, precomputed: dict[str, float] | None = None
    ) -> FloatArray:
        """Evaluate the measures from `overlaps`. Pair measures of sets must be `precomputed`."""
        values, table = dict(precomputed or {}), None
        for name in self.measures:
            if name in values:
                continue
            if name == "mallows":
                values[name] = compute_mallows_value(overlaps, self.weights)
            elif name == "matching":
                values[name] = compute_matching_value(overlaps, self.unmatched)
            elif name == "overlapping_nmi":
                values[name] = compute_overlapping_nmi(overlaps)
            elif name in BEST_MATCH_AXES:
                values[name] = overlaps.compute_mean_best_jaccard(BEST_MATCH_AXES[name])
            elif name == "bhi":
                values[name] = compute_homogeneity(count_pairs_from_table(overlaps.table))
            else:
                # For two partitions, omega equals the adjusted Rand index.
                table = table or ContingencyTable.from_dense(overlaps.table)
                measure = PARTITION_MEASURES["adjusted_rand" if name == "omega" else name]
                values[name] = measure(table)
        return np.array([values[name] for name in self.measures])
