"""Select the recommended labels by a weighted consensus of the candidates.

Several granularities are valid at once: lineages, types and states. No test identifies the one that
the user needs, so the recommendation maximises the expected agreement. Each candidate, with its
unsupported boundaries removed, contributes one partition, whose weight increases with the
candidate's stability and silhouette. For cells and samples the recommended labels are refined from
the candidates, and need not equal any of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import (
    UNASSIGNED,
    Codes,
    compact_codes,
    compute_cluster_sizes,
    find_unique_partitions,
    relabel_by_size,
    remap_codes,
)
from biocv.diagnostics import merge_clusters_across_batches
from biocv.hierarchy import Node
from biocv.metrics import compute_ari_from_codes
from biocv.selection._evaluation import CandidateEvaluation
from biocv.significance import (
    MIN_CONCLUSIVE_SIZE,
    BoundaryGrades,
    BoundaryTestData,
    grade_boundaries,
    merge_inconclusive_clusters,
    merge_unsupported_clusters,
)

# A candidate's weight is exp(3 silhouette + 6 stability). Both coefficients were set on
# labelled data; docs/quality.md says which.
SILHOUETTE_WEIGHT, STABILITY_WEIGHT = 3, 6
N_CHOICE_BOOTSTRAPS, MIN_CHOICE_AGREEMENT = 200, 0.95
TIE_DECIMALS = 9  # scores equal to this many decimals differ only by rounding error

CONSENSUS_RULE = (
    "closest to what the stable, compact candidates agree on once their unsupported boundaries "
    "are removed"
)
WEIGHT_RULE = "the most stable and compact candidate"
MAX_RARE_FRACTION = 0.1  # of all observations, and of the cluster that contains the population

MIN_BATCH_FACTOR = 0.01  # preserves the order if every cluster is confounded with a batch
N_RUNNERS_UP = 2


def compute_candidate_weight(codes: Codes, silhouette: float, stability: float) -> float:
    """Return a candidate's weight in the consensus. A NaN `silhouette` or `stability` is 0."""
    sizes = compute_cluster_sizes(codes)
    if not 1 < len(sizes) < sizes.sum():
        return 0
    silhouette, stability = np.nan_to_num([silhouette, stability])
    log_weight = SILHOUETTE_WEIGHT * silhouette + STABILITY_WEIGHT * stability
    return float(np.exp(log_weight) * sizes.sum() / len(codes))


def compute_candidate_weights(evaluations: Sequence[CandidateEvaluation]) -> NDArray:
    """Return the unnormalised weight of each candidate."""
    return np.array(
        [
            compute_candidate_weight(
                evaluation.codes, evaluation.silhouette, evaluation.stability.score
            )
            for evaluation in evaluations
        ]
    )


@dataclass(frozen=True, eq=False)
class WeightedConsensus:
    """One partition per candidate, with its weight. The weights sum to 1, or are all 0."""

    partitions: Codes
    weights: NDArray

    @classmethod
    def from_weights(cls, partitions: Codes, weights: NDArray) -> WeightedConsensus:
        """Normalise `weights` to sum to 1."""
        return cls(partitions, weights / (weights.sum() or 1))

    @classmethod
    def from_evaluations(
        cls, evaluations: Sequence[CandidateEvaluation], partitions: Sequence[Codes]
    ) -> WeightedConsensus:
        """Weight each of `partitions` by the evaluation of its candidate."""
        weights = compute_candidate_weights(evaluations)
        # A single cluster only fails to reject, so it must not outweigh a supported boundary.
        if any(candidate.has_stable_structure for candidate in evaluations):
            weights[np.max(partitions, axis=1) < 1] = 0
        return cls.from_weights(np.array(partitions), weights)

    @classmethod
    def from_supported_partitions(
        cls, evaluations: Sequence[CandidateEvaluation]
    ) -> WeightedConsensus:
        """Weight each candidate's labels after its unsupported clusters are merged."""
        return cls.from_evaluations(
            evaluations,
            [merge_unsupported_clusters(other.codes, other.grades) for other in evaluations],
        )

    def compute_support(self, partitions: Codes) -> NDArray:
        """Return the weighted mean adjusted Rand index of each partition with `self.partitions`."""
        return self.compute_agreement(partitions) @ self.weights

    def compute_agreement(self, partitions: Codes) -> NDArray:
        """Return the adjusted Rand indices, as `partitions` x `self.partitions`."""
        unique_indices, inverse = find_unique_partitions(self.partitions)
        query_indices, query_inverse = find_unique_partitions(partitions)
        agreement = [
            [compute_ari_from_codes(codes, member) for member in self.partitions[unique_indices]]
            for codes in partitions[query_indices]
        ]
        return np.array(agreement)[np.ix_(query_inverse, inverse)]

    def rank_scores(self, scores: NDArray) -> NDArray[np.intp]:
        """Return the indices by descending score, with ties broken by weight and NaN last."""
        weights = np.pad(self.weights, (0, len(scores) - len(self.weights)))  # for refined labels
        return np.lexsort((-weights, -scores.round(TIE_DECIMALS)))


def is_choice_uncertain(evaluations: Sequence[CandidateEvaluation], *, by_weight: bool) -> bool:
    """Return whether the Monte Carlo error of the stabilities is enough to change the choice.

    The choice is repeated on bootstrap samples of the resamples. It is uncertain if the mean
    adjusted Rand index between those choices is below `MIN_CHOICE_AGREEMENT`.
    """
    consensus = WeightedConsensus.from_supported_partitions(evaluations)
    agreement = consensus.compute_agreement(consensus.partitions)
    scores = np.nan_to_num([candidate.stability.agreement for candidate in evaluations])
    n_resamples = scores.shape[1]
    draws = np.random.default_rng(0).integers(n_resamples, size=(N_CHOICE_BOOTSTRAPS, n_resamples))
    errors = scores[:, draws].mean(axis=2).T - scores.mean(axis=1)
    weights = consensus.weights * np.exp(STABILITY_WEIGHT * errors)
    choices = (weights if by_weight else weights @ agreement).argmax(axis=1)
    return bool(agreement[np.ix_(choices, choices)].mean() < MIN_CHOICE_AGREEMENT)


@dataclass(frozen=True, eq=False)
class RefinedLabels:
    """The recommended labels, the index of their `base` candidate, and the counts of `changes`."""

    codes: Codes
    grades: BoundaryGrades | None
    base: int
    consensus: WeightedConsensus
    changes: dict[str, int]
    rule: str = CONSENSUS_RULE
    scores: NDArray | None = None  # candidate scores that override the consensus
    subtrees: list[Node] | None = None  # of the clusters, if they have been grown
    consensus_codes: Codes | None = None  # the labels before the major splits, if there were any

    @property
    def has_noise(self) -> bool:
        """Whether the last cluster holds the unassigned observations."""
        return self.grades is not None and bool(self.grades.noise_mask.any())

    @property
    def groups(self) -> pd.Index:
        """The cluster labels."""
        numbers = pd.RangeIndex(self.codes.max() + 1)
        return pd.Index([*map(str, numbers[:-1]), UNASSIGNED]) if self.has_noise else numbers


def refine_labels(
    test_data: BoundaryTestData, evaluations: Sequence[CandidateEvaluation], batches: Codes | None
) -> RefinedLabels:
    """Refine every candidate, and select the result with the highest consensus support.

    Refinement merges unsupported clusters, merges matching clusters across `batches`, and separates
    rare populations.
    """
    merged_within_batches = [
        merge_unsupported_clusters(candidate.codes, candidate.grades) for candidate in evaluations
    ]
    merged_across_batches = merged_within_batches
    if batches is not None:
        merged_across_batches = [
            merge_clusters_across_batches(test_data.points.X, codes, batches)
            for codes in merged_within_batches
        ]
    rare_populations = _find_rare_populations(evaluations)
    consensus = WeightedConsensus.from_evaluations(
        evaluations,
        [_separate_rare_populations(codes, rare_populations) for codes in merged_across_batches],
    )
    # A partition that collapses to one cluster on retesting must not outweigh structure either.
    has_structure = any(candidate.has_stable_structure for candidate in evaluations)
    for base in consensus.rank_scores(consensus.compute_support(consensus.partitions)).tolist():
        codes, grades = _merge_until_supported(test_data, consensus.partitions[base])
        if codes.max() > 0 or not has_structure:
            break
    n_batch_merges = int(merged_within_batches[base].max() - merged_across_batches[base].max())
    n_rare = int(consensus.partitions[base].max() - merged_across_batches[base].max())
    n_merged = int(evaluations[base].codes.max() - n_batch_merges + n_rare - codes.max())
    changes = {"merged": n_merged, "twins": n_batch_merges, "rare": n_rare}
    return RefinedLabels(codes, grades, base, consensus, changes)


def _merge_until_supported(
    test_data: BoundaryTestData, codes: Codes
) -> tuple[Codes, BoundaryGrades | None]:
    """Alternate testing and merging until convergence, because a merge changes the tests."""
    rows = test_data.points.sampling_order
    while True:
        codes = relabel_by_size(codes)
        grades = grade_boundaries(test_data, codes)
        merged = merge_unsupported_clusters(codes, grades)
        if grades is not None and _can_refute_clusters(test_data):
            if grades.structure == "none" and not test_data.has_structure(rows):
                merged = np.minimum(codes, 0)  # including the clusters that are too small to test
            elif merged.max() == codes.max():
                merged = merge_inconclusive_clusters(codes, grades)
        if merged.max() == codes.max():
            return codes, grades
        codes = merged


def _can_refute_clusters(test_data: BoundaryTestData) -> bool:
    """Return whether there is a valid test, and enough observations for its failure to count."""
    n_observations = len(test_data.points.sampling_order)
    return test_data.test != "none" and n_observations >= 2 * MIN_CONCLUSIVE_SIZE


def _find_rare_populations(evaluations: Sequence[CandidateEvaluation]) -> list[NDArray[np.intp]]:
    """Return the rows of each small, stable population, from the highest-weighted candidate."""
    n = len(evaluations[0].codes)
    rare_populations, is_assigned = [], np.zeros(n, dtype=bool)
    for index in np.argsort(-compute_candidate_weights(evaluations), kind="stable").tolist():
        candidate = evaluations[index]
        if candidate.grades is None:
            continue
        populations = candidate.grades.populations
        is_small = np.bincount(populations, candidate.grades.sizes) < MAX_RARE_FRACTION * n
        is_stable = np.bincount(populations, candidate.is_unstable) == 0
        population_codes = remap_codes(candidate.codes, populations)
        for population in np.flatnonzero(is_small & is_stable):
            rows = np.flatnonzero(population_codes == population)
            is_new = is_assigned[rows].mean() < 0.5
            if is_new:
                rare_populations.append(rows[~is_assigned[rows]])
                is_assigned[rows] = True
    return rare_populations


def _separate_rare_populations(codes: Codes, populations: Sequence[NDArray[np.intp]]) -> Codes:
    """Assign a new label to each of `populations` that lies within a much larger cluster."""
    sizes, relabelled = compute_cluster_sizes(codes), codes.copy()
    for index, rows in enumerate(populations):
        overlaps = compute_cluster_sizes(codes[rows])
        if len(overlaps) and len(rows) < MAX_RARE_FRACTION * sizes[overlaps.argmax()]:
            relabelled[rows] = len(sizes) + index
    return compact_codes(relabelled)[0]


@dataclass(frozen=True, eq=False)
class Ranking:
    """Each candidate's `n_supported`, `support` and `score`, and their indices, best first."""

    table: pd.DataFrame
    order: NDArray[np.intp]

    @property
    def best(self) -> int:
        """Index of the recommended candidate."""
        return int(self.order[0])


def rank_candidates(
    names: pd.Index,
    evaluations: Sequence[CandidateEvaluation],
    refined: RefinedLabels | None,
    clusters: pd.DataFrame | None,
    *,
    by_weight: bool = False,
) -> Ranking:
    """Rank the candidates. Refined labels come first, regardless of their score.

    If `clusters` is given, clusters that are confounded with a batch lower their candidate's score.
    `by_weight` scores each candidate by its own weight, so that the best does not depend on the
    range of the sweep.
    """
    codes = np.array([candidate.codes for candidate in evaluations])
    supported = WeightedConsensus.from_supported_partitions(evaluations)
    consensus = supported if refined is None else refined.consensus
    n_clusters, n_labelled = codes.max(axis=1) + 1, (codes >= 0).sum(axis=1)
    is_eligible = n_clusters < n_labelled
    if refined is None:  # only refinement may recommend a single cluster
        is_eligible &= n_clusters > 1
    support = np.where(is_eligible, consensus.compute_support(codes), np.nan)
    score = support * n_labelled / codes.shape[1]
    if by_weight:
        score = np.where(is_eligible, consensus.weights, np.nan)
    if clusters is not None:
        score = apply_batch_penalty(score, names, clusters)
    if refined is not None and refined.scores is not None:
        # Refined labels, if they were added as a candidate, take the score of their base.
        score = np.full(len(evaluations), refined.scores[refined.base])
        score[: len(refined.scores)] = refined.scores
    order = consensus.rank_scores(score)
    if refined is not None:
        is_added = np.arange(len(evaluations)) >= len(consensus.partitions)
        is_refined = is_added if is_added.any() else match_partitions(codes, refined.codes)
        order = order[np.argsort(~is_refined[order], kind="stable")]
    n_supported = supported.partitions.max(axis=1).astype(int) + 1
    table = pd.DataFrame({"n_supported": n_supported, "support": support, "score": score}, names)
    return Ranking(table, order)


def match_partitions(partitions: Codes, codes: Codes) -> NDArray[np.bool_]:
    """Return a mask of the `partitions` that equal `codes` up to a permutation of the labels."""
    inverse = find_unique_partitions(np.vstack([codes, partitions]))[1]
    return inverse[1:] == inverse[0]


def apply_batch_penalty(score: NDArray, candidates: pd.Index, clusters: pd.DataFrame) -> NDArray:
    """Scale each score by the size-weighted batch coverage of its candidate's clusters.

    A cluster that is confounded with a batch has coverage 0.
    """
    if "confounded" not in clusters:
        return score
    batch_coverage = clusters["n_batches"] / clusters["n_batches"].max()
    batch_coverage = batch_coverage.mask(clusters["confounded"].eq(True), 0)
    grouped = clusters.assign(recurring=clusters["size"] * batch_coverage).groupby("candidate")
    fractions = (grouped["recurring"].sum() / grouped["size"].sum()).reindex(candidates).fillna(1)
    return score * np.maximum(fractions.to_numpy(float), MIN_BATCH_FACTOR)


def find_runners_up(table: pd.DataFrame, partitions: Codes, order: NDArray[np.intp]) -> list[str]:
    """Return the names of the next candidates in `order` that differ from all better ones."""
    distinct_indices = order[find_unique_partitions(partitions[order])[0]][1:]
    return list(table["score"].iloc[distinct_indices].dropna().index[:N_RUNNERS_UP])
