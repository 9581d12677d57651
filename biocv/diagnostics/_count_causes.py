"""Find doublets, ambient RNA, low quality and splits by depth in the counts of a cluster."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import select_evenly_spaced
from biocv.diagnostics._diagnosis import Diagnosis, make_diagnosis
from biocv.diagnostics._mixture_fit import (
    MixtureFit,
    assign_source_pairs,
    compute_mixed_cell_fraction,
    fit_mixture,
)
from biocv.diagnostics._pooled_expression import LeafMask, PooledCounts
from biocv.metrics import compute_auc

type Sources = Mapping[str, LeafMask]  # by name, such as "cluster 3"

MIN_CELLS = 15  # with fewer, the absence of markers is no evidence
MAX_SCORED_CELLS = 200  # per cluster, for the likelihoods of single cells
MIN_DEPTH_AUC, MIN_DEPTH_RATIO = 0.9, 1.4

# Distances between profiles. Adjacent subtypes are about 0.01 apart, and lineages 0.1.
MAX_EQUAL_DISTANCE, MAX_SIMILAR_DISTANCE = 0.003, 0.02
MAX_MARKER_FRACTION = 0.01

# Two cells rarely yield twice the counts of one. The closer the mixture fits, relative to the
# nearest single cluster, the fewer cell equivalents are required: (minimum, distance ratio).
DOUBLET_CRITERIA = ((1.25, 0.1), (1.4, 0.35), (1.7, 0.5))
MAX_DOUBLET_CELL_EQUIVALENTS = 3.5
MIN_PAIRED_CELL_FRACTION = 0.3
MAX_DOUBLET_SOURCE_FRACTION = 0.92

MAX_DEBRIS_CELL_EQUIVALENTS = 0.5
MAX_DEBRIS_DATA_FRACTION = 1 / 3  # a larger shallow group is a split by depth
MAX_AMBIENT_SOURCE_FRACTION = 0.9


@dataclass(frozen=True, eq=False)
class CountComparison:
    """A cluster's counts, compared with those of the `sources`, which do not overlap it.

    The sources within `enclosing_cluster` are one type: a mixture of only those is no evidence of
    doublets or ambient RNA, because its cells vary in depth and along gradients.
    """

    pooled: PooledCounts
    node: LeafMask
    sources: Sources
    is_whole_cluster: bool = True
    enclosing_cluster: LeafMask | None = None

    @cached_property
    def fit(self) -> MixtureFit:
        """The cluster as a mixture of the sources."""
        (mean,), (variance,) = self.pooled.means.pool(self.node)
        return fit_mixture(mean, variance, *self.pooled.means.pool(*self.sources.values()))

    @property
    def has_markers(self) -> bool:
        """Whether the cluster has counts that no mixture of the sources explains."""
        return self.fit.marker_fraction > MAX_MARKER_FRACTION

    def diagnose(self) -> Diagnosis | None:
        """Return the technical cause that the counts show, if any."""
        if len(self._get_depths(self.node)) < MIN_CELLS or self.has_markers:
            return None
        return self._find_mixture() or self._find_depth_split() or self._find_shared_mixture()

    @cached_property
    def _cell_counts(self) -> sparse.csr_array:
        cells = np.flatnonzero(self.node[self.pooled.leaves])
        return self.pooled.counts[cells[select_evenly_spaced(len(cells), MAX_SCORED_CELLS)]]

    @cached_property
    def _is_enclosed(self) -> NDArray[np.bool_]:
        """Per source, whether it is a part of `enclosing_cluster`."""
        cluster = self.node if self.enclosing_cluster is None else self.enclosing_cluster
        return np.array([(cluster >= leaves).all() for leaves in self.sources.values()])

    def _get_name(self, source: int) -> str:
        return list(self.sources)[source]

    def _get_depths(self, leaves: LeafMask) -> NDArray:
        return self.pooled.depth[leaves[self.pooled.leaves]]

    def _find_mixture(self) -> Diagnosis | None:
        if self.fit.distance > MAX_SIMILAR_DISTANCE + 2 * self.fit.noise:
            return None
        return self._find_doublets() or self._find_debris()

    def _find_shared_mixture(self) -> Diagnosis | None:
        """Test without the nearest source, since two halves of an artefact explain each other."""
        fit, others = self.fit, dict(self.sources)
        nearest = others.pop(self._get_name(fit.nearest))
        if (
            not others
            or fit.nearest_distance > MAX_SIMILAR_DISTANCE
            or abs(np.log2(fit.depth_ratios[fit.nearest])) > 1
            or not self.is_whole_cluster  # its ancestors are tested without it
        ):
            return None
        comparison = CountComparison(self.pooled, self.node, others)
        found = comparison._find_mixture()
        if found is None or comparison.has_markers:
            return None
        shared = CountComparison(self.pooled, nearest, others)._find_mixture()
        return found if shared and shared.cause == found.cause else None

    def _find_doublets(self) -> Diagnosis | None:
        fit = self.fit
        is_sum = any(
            min_equivalents <= fit.cell_equivalents <= MAX_DOUBLET_CELL_EQUIVALENTS
            and fit.distance <= max_ratio * fit.nearest_distance + fit.noise
            for min_equivalents, max_ratio in DOUBLET_CRITERIA
        )
        is_mixed = fit.nearest_distance > 2 * fit.noise
        if not (is_sum and is_mixed) or fit.fractions.max() > MAX_DOUBLET_SOURCE_FRACTION:
            return None
        pairs = assign_source_pairs(self._cell_counts, fit)
        pair_counts = Counter(
            (a, b) for a, b in pairs.tolist() if a != b and not self._is_enclosed[[a, b]].all()
        )
        if pair_counts.total() < MIN_PAIRED_CELL_FRACTION * len(pairs):
            return None
        common_pairs = pair_counts.most_common(3)
        description = ", or of ".join(
            " and ".join(sorted(map(self._get_name, pair)))  # "the rest of" sorts last
            for pair, count in common_pairs
            if 2 * count >= common_pairs[0][1]
        )
        return make_diagnosis(
            "doublets",
            f"Its profile is a sum of {description}, with the counts of "
            f"{fit.cell_equivalents:.1f} cells and no markers of its own.",
        )

    def _find_debris(self) -> Diagnosis | None:
        fit, sizes = self.fit, self.pooled.means.sizes
        if fit.cell_equivalents > MAX_DEBRIS_CELL_EQUIVALENTS:
            return None
        names = [self._get_name(source) for source in fit.main_sources[:3]]
        depth = f"{fit.cell_equivalents:.0%} of the counts and no markers of its own"
        largest_fraction = max(fit.fractions.max(), fit.fractions[self._is_enclosed].sum())
        if largest_fraction <= MAX_AMBIENT_SOURCE_FRACTION:
            listed = f"{', '.join(names[:-1])} and {names[-1]}"
            if compute_mixed_cell_fraction(self._cell_counts, fit) > 0.5:
                return make_diagnosis("ambient", f"Each droplet mixes {listed}, with {depth}.")
            return make_diagnosis(
                "low quality", f"It holds cells like those of {listed}, with {depth}."
            )
        # The singlets of a type also have half the counts of its doublets.
        is_shallow = fit.cell_equivalents <= 1 / 3 or np.median(
            self._get_depths(self.node)
        ) <= MAX_DEBRIS_CELL_EQUIVALENTS * np.median(self.pooled.depth)
        if not is_shallow:
            return None
        is_minority = sizes[self.node].sum() <= MAX_DEBRIS_DATA_FRACTION * sizes.sum()
        cause = "low quality" if is_minority else "depth"
        return make_diagnosis(cause, f"It resembles {names[0]}, with {depth}.")

    def _find_depth_split(self) -> Diagnosis | None:
        fit, sizes = self.fit, self.pooled.means.sizes
        name, ratio = self._get_name(fit.nearest), fit.depth_ratios[fit.nearest]
        if (
            fit.nearest_distance > MAX_EQUAL_DISTANCE + 2 * fit.noise
            or max(ratio, 1 / ratio) < MIN_DEPTH_RATIO
            or sizes[self.node].sum() > 1.5 * sizes[self.sources[name]].sum()  # the type itself
        ):
            return None
        auc = compute_auc(self._get_depths(self.node), self._get_depths(self.sources[name]))
        if max(auc, 1 - auc) < MIN_DEPTH_AUC:
            return None
        return make_diagnosis(
            "depth",
            f"It has the profile of {name} at {ratio:.2g} times the depth "
            f"(AUC {max(auc, 1 - auc):.2f}).",
        )
