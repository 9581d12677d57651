"""Grow the tree below a cluster, with features and components recomputed in each branch.

A node is clustered by Leiden on its own neighbour graph. Neighbouring clusters are merged until
each differs reproducibly from its nearest neighbour, and the rest are joined into a binary tree.
Merging upwards matters: pruning from the root would lose everything below an arbitrary top split.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.cluster import LeidenNetwork, LeidenOptimizer, Observations
from biocv.core import (
    Codes,
    Space,
    build_neighbor_graph,
    compact_codes,
    compute_centroids,
    compute_squared_distances,
    find_leading_axes,
    limit_blas_threads,
    list_cluster_members,
    map_on_threads,
    sample_rows,
    spawn_seeds,
    subtract_group_means,
)
from biocv.hierarchy._tree import Node, link_nodes
from biocv.significance import (
    DISTINCT,
    GRADIENT,
    MIN_TESTABLE_SIZE,
    BoundaryTestData,
    ClusterSegments,
    MemberIndices,
    extract_columns,
    find_variable_features,
    grade_split,
)
from biocv.stability import MIN_STABLE_JACCARD, Resample, compute_union_recovery

MIN_SPLIT_SIZE = 16
MIN_GRADIENT_LEAF_SIZE = 8  # a smaller subcluster needs a density gap
LOCAL_SAMPLE_SIZE = 2000  # observations clustered in a node; the others join their neighbours
N_LOCAL_COMPONENTS, N_LOCAL_NEIGHBORS = 15, 15
RESOLUTIONS = (1.0, 2.0)  # the second is used if the first gives one cluster
N_LEIDEN_STARTS = 3
N_NODE_RESAMPLES, RESAMPLE_FRACTION = 5, 0.8
ASSIGNMENT_BLOCK_SIZE = 2048


@dataclass(frozen=True, eq=False)
class LocalEmbedding:
    """The components of one node, fitted to its `sample_size` first observations.

    Batch means are subtracted, so that no branch is split by batch.
    """

    test_data: BoundaryTestData
    rows: MemberIndices
    columns: NDArray[np.intp] | None
    batches: Codes
    means: NDArray
    axes: NDArray
    scores: NDArray

    @classmethod
    def from_rows(
        cls, test_data: BoundaryTestData, rows: MemberIndices, sample_size: int
    ) -> LocalEmbedding:
        """Fit to the variable features if they may be used, or else to the given embedding."""
        sample, columns = rows[:sample_size], None
        if test_data.features is not None and test_data.can_reembed:
            block = test_data.features.matrix.read_log_rows(sample)
            columns = find_variable_features(block)
        if columns is None or len(columns) == 0:
            columns, values = None, test_data.points.X[sample].astype(np.float32)
        else:
            values = extract_columns(block, columns)
        batches = np.zeros(len(rows), dtype=np.int32)
        if test_data.batches is not None and (pooled := test_data.get_batches(sample)) is not None:
            # A batch that the sample lacks is centred like the one with code 0.
            codes = np.zeros(test_data.batches.max() + 2, dtype=np.int32)
            codes[test_data.batches[sample]] = pooled
            batches = codes[test_data.batches[rows]]
        sample_batches = batches[: len(sample)]
        centred = subtract_group_means(values, sample_batches)
        first_rows = np.unique(sample_batches, return_index=True)[1]
        means = values[first_rows] - centred[first_rows]
        centred = _scale_rows(centred, columns is not None)
        axes = find_leading_axes(centred, min(N_LOCAL_COMPONENTS, len(sample) // 3))
        return cls(test_data, rows, columns, batches, means, axes, centred @ axes)

    def project_rows(self, indices: NDArray[np.intp]) -> NDArray:
        """Return the scores of `rows[indices]`."""
        rows, features = self.rows[indices], self.test_data.features
        if features is None or self.columns is None:
            values = self.test_data.points.X[rows].astype(np.float32)
        else:
            values = extract_columns(features.matrix.read_log_rows(rows), self.columns)
        values -= self.means[self.batches[indices]]
        return _scale_rows(values, self.columns is not None) @ self.axes

    def extend_labels(self, codes: Codes, pieces: Codes) -> Codes:
        """Label all `rows`, each outside the sample by the nearest centroid of `pieces`."""
        prototypes = compute_centroids(Space(self.scores, "euclidean"), pieces).astype(np.float32)
        prototype_codes = np.empty(len(prototypes), dtype=np.int32)
        prototype_codes[pieces] = codes
        extended = np.pad(codes, (0, len(self.rows) - len(codes)))
        remaining = len(codes) + np.argsort(self.rows[len(codes) :])  # in the order of the file
        for start in range(0, len(remaining), ASSIGNMENT_BLOCK_SIZE):
            indices = remaining[start : start + ASSIGNMENT_BLOCK_SIZE]
            distances = compute_squared_distances(self.project_rows(indices), prototypes)
            extended[indices] = prototype_codes[distances.argmin(axis=1)]
        return extended


def _scale_rows(centred: NDArray, to_unit_length: bool) -> NDArray:
    """Give rows of features unit length, so that noisy cells do not dominate the components."""
    if to_unit_length:
        centred /= np.maximum(np.sqrt(np.einsum("ij,ij->i", centred, centred)), 1e-12)[:, None]
    return centred


@dataclass(frozen=True, eq=False)
class TreeGrower:
    """Grows subtrees. Its seeds are fixed, so the tree depends only on the data and the clusters.

    `n_levels` is the number of rounds of clustering below a cluster.
    """

    observations: Observations
    test_data: BoundaryTestData
    n_levels: int = 2

    @property
    def can_grow(self) -> bool:
        """Whether there is a valid test of new splits. Gene modules are not subdivided."""
        return self.test_data.test not in ("samples", "none")

    def grow_trees(self, clusters: Sequence[Node], n_jobs: int | None) -> None:
        """Add the supported splits below each of `clusters`, in place."""
        if not self.can_grow:
            return
        nodes = list(clusters)
        with limit_blas_threads():
            for _ in range(self.n_levels):
                nodes.sort(key=lambda node: -len(node.rows))
                map_on_threads(self._split_node, nodes, n_jobs=n_jobs, progress_label="Hierarchy")
                nodes = [leaf for node in nodes if node.children for leaf in node.list_leaves()]

    def measure_local_recovery(
        self, cluster: MemberIndices, neighbor: MemberIndices, n_resamples: int
    ) -> NDArray:
        """Return the Jaccard index of `cluster` in each resample of it and its `neighbor`.

        A subcluster that only local components resolve is absent from the global resamples.
        """
        rows = self.test_data.points.merge_members([cluster, neighbor])
        embedding, graph = self._embed_rows(rows)
        codes = np.isin(rows[: len(embedding.scores)], cluster).astype(np.int32)
        resamples = _cluster_subsamples(LeidenNetwork.from_adjacency(graph), n_resamples)
        return compute_union_recovery(codes, np.array([[False, True]]), resamples)[:, 0]

    def _embed_rows(self, rows: MemberIndices) -> tuple[LocalEmbedding, sparse.csr_array]:
        observations = self.observations
        if observations.graph_only and observations.graph is not None:
            # The graph is the user's integration, as BBKNN's is, and cannot be rebuilt.
            graph = observations.graph[rows][:, rows]
            if graph.count_nonzero():
                return LocalEmbedding.from_rows(self.test_data, rows, len(rows)), graph
        embedding = LocalEmbedding.from_rows(self.test_data, rows, LOCAL_SAMPLE_SIZE)
        n_neighbors = min(N_LOCAL_NEIGHBORS, max(len(embedding.scores) // 5, 5))
        return embedding, build_neighbor_graph(Space(embedding.scores, "euclidean"), n_neighbors, 1)

    def _split_node(self, node: Node) -> None:
        if len(node.rows) < MIN_SPLIT_SIZE or not self.test_data.has_structure(node.rows):
            return
        embedding, graph = self._embed_rows(node.rows)
        sample, network = node.rows[: len(embedding.scores)], LeidenNetwork.from_adjacency(graph)
        optimizer = LeidenOptimizer(network, 0, n_starts=N_LEIDEN_STARTS)
        for resolution in RESOLUTIONS:
            if (pieces := optimizer.cluster_at_resolution(resolution)).any():
                break
        codes = self._merge_unsupported(sample, pieces, graph, embedding.scores)
        if not codes.any():
            return
        centroids = compute_centroids(Space(embedding.scores, "euclidean"), codes)
        extended = codes
        if len(sample) < len(node.rows):
            extended = embedding.extend_labels(codes, pieces)
        leaves = [
            Node(node.rows[indices]) for indices in list_cluster_members(extended, len(centroids))
        ]
        root = link_nodes(self.test_data.points, leaves, centroids)

        nodes = list(root.iter_nodes())
        unions = np.array(
            [[leaf in own for leaf in leaves] for own in map(Node.list_leaves, nodes)]
        )
        resamples = _cluster_subsamples(network, N_NODE_RESAMPLES)
        stabilities = pd.DataFrame(compute_union_recovery(codes, unions, resamples)).mean()
        for other, stability in zip(nodes, stabilities, strict=True):
            other.stability = stability
        for other in root.iter_nodes():
            if not any(child.stability >= MIN_STABLE_JACCARD for child in other.children):
                other.children = ()  # no resample cuts it in the same place
            self._grade_or_prune(other)
        node.children = root.children

    def _grade_or_prune(self, node: Node) -> None:
        """Grade the split of `node`, or remove it if the node has no structure as a whole."""
        if not node.children:
            return
        first, second = (child.rows for child in node.children)
        segments = ClusterSegments.from_clusters(self.test_data.points, [first, second])
        grade = GRADIENT  # the closest leaves of the two sides have passed the test
        if segments.compute_gap_p_value(0, 1, is_reproducible=True) <= self.test_data.alpha:
            grade = max(grade, grade_split(self.test_data, first, second, segments).grade)
        if grade < DISTINCT and not self.test_data.has_structure(node.rows):
            node.children = ()
        for child in node.children:
            child.grade = grade

    def _merge_unsupported(
        self, rows: MemberIndices, codes: Codes, graph: sparse.csr_array, scores: NDArray
    ) -> Codes:
        """Merge the best-connected neighbours that fail the test, until all pairs pass."""
        while codes.any():
            members = [
                rows[indices] for indices in list_cluster_members(codes, int(codes.max()) + 1)
            ]
            for a, b in _list_nearest_pairs(codes, graph, scores):
                if not self._is_supported(members[a], members[b]):
                    codes = compact_codes(np.where(codes == b, a, codes))[0]
                    break
            else:
                break
        return codes

    def _is_supported(self, first: MemberIndices, second: MemberIndices) -> bool:
        test_data = self.test_data
        if min(len(first), len(second)) < MIN_TESTABLE_SIZE or test_data.is_confounded(
            first, second
        ):
            return False
        if min(len(first), len(second)) < MIN_GRADIENT_LEAF_SIZE:
            return grade_split(test_data, first, second).grade == DISTINCT
        if test_data.test_difference(first, second).p <= test_data.alpha:
            return True
        return (
            test_data.is_gap_sufficient and grade_split(test_data, first, second).grade >= GRADIENT
        )


def _list_nearest_pairs(
    codes: Codes, graph: sparse.csr_array, scores: NDArray
) -> list[tuple[int, int]]:
    """Pair each cluster with its best-connected neighbour, and sort the pairs by that connection.

    Connection is edge weight over the product of the volumes. Centroid distance breaks ties.
    """
    indicators = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    weights = (indicators @ graph @ indicators.T).toarray()
    volumes = np.maximum(weights.sum(axis=1), 1e-12)
    centroids = compute_centroids(Space(scores, "euclidean"), codes)
    distances = compute_squared_distances(centroids, centroids)
    affinity = weights * volumes.sum() / np.outer(volumes, volumes)
    affinity -= 1e-9 * distances / (distances.max() or 1)
    np.fill_diagonal(affinity, -np.inf)
    pairs = {(min(a, b), max(a, b)) for a, b in enumerate(affinity.argmax(axis=1).tolist())}
    return sorted(pairs, key=lambda pair: (-affinity[pair], pair))


def _cluster_subsamples(network: LeidenNetwork, n_resamples: int) -> list[Resample]:
    n, resamples = len(network.node_indices), []
    for seed in spawn_seeds(0, n_resamples):
        rows = sample_rows(n, round(RESAMPLE_FRACTION * n), seed)
        optimizer = LeidenOptimizer(network.take(rows), seed, n_iterations=1, n_starts=1)
        resamples.append(Resample(rows, optimizer.cluster_at_resolution(RESOLUTIONS[-1])[None]))
    return resamples
