"""Leiden community detection at many resolutions, or with exactly k clusters.

Nearly all of a run's time is spent on the full graph, where every usual resolution merges the same
close neighbours. The graph is therefore coarsened once, at a resolution above those requested. Each
resolution is then optimised on the coarse graph, and improved by local moving on every finer level
down to single nodes.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.cluster import _leiden_kernels as kernels
from biocv.core import (
    Codes,
    InputError,
    Matrix,
    Seed,
    as_seed,
    check_count,
    check_limit,
    compact_codes,
    relabel_by_size,
)

SHUFFLE_BLOCK_SIZE = 4096  # nodes; a larger block causes CPU cache misses

SHARED_RESOLUTION = 8.0  # resolutions above half of this are optimised on the full graph
COARSENING_FACTOR = 25
MIN_COARSE_NODES = 1000  # a smaller graph is not coarsened
# Bisection for k clusters: the step limit, the initial estimate and the stopping criteria.
MAX_BISECTION_STEPS, CLUSTERS_PER_RESOLUTION = 16, 12
MIN_BRACKET_RATIO, MIN_RESOLUTION = 1.02, 1e-4
MAX_MERGES = 1000  # each takes time quadratic in the number of clusters
MIN_EDGE_WEIGHT = np.float32(1e-30)  # relative to the maximum; the kernels read 0 as no edge
# A pass can over-merge and never splits, so some starts use a higher resolution and then merge.
START_RESOLUTION_FACTORS = (1, 2, 1.4, 1, 0.7, 1.4, 2, 1)
MAX_STARTS = len(START_RESOLUTION_FACTORS)
MIN_STARTS, MAX_NODES_FOR_ALL_STARTS = 3, 12_000  # a larger graph's local optima differ less


@dataclass(frozen=True, eq=False)
class CsrGraph:
    """A symmetric CSR graph without self-loops. An aggregate node sums its members' degrees."""

    indptr: NDArray[np.uint64]
    indices: NDArray[np.uint32]
    weights: NDArray[np.float32]
    degrees: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.degrees)

    @property
    def matrix(self) -> sparse.csr_array:
        """The adjacency matrix."""
        return sparse.csr_array((self.weights, self.indices, self.indptr), (len(self), len(self)))

    @property
    def arrays(self) -> kernels.CsrArrays:
        """The graph as the kernels take it."""
        return self.indptr, self.indices, self.weights, self.degrees

    def aggregate_nodes(self, groups: Codes) -> CsrGraph:
        """Return the graph with one node for each group. Nodes in group -1 are dropped."""
        buffer = self.allocate_buffer(max(len(self), int(groups.max()) + 1))
        return buffer.truncate(kernels.aggregate_nodes(*self.arrays, groups, buffer.arrays))

    def allocate_buffer(self, n_nodes: int) -> CsrGraph:
        """Return a graph of `n_nodes` without edges, with the capacity for this graph's edges."""
        edges = np.empty_like(self.indices), np.empty_like(self.weights)
        return CsrGraph(np.zeros(n_nodes + 1, np.uint64), *edges, np.zeros(n_nodes))

    def truncate(self, n_nodes: int) -> CsrGraph:
        """Return a view of the first `n_nodes` nodes of a buffer."""
        edges = self.indices[: self.indptr[n_nodes]], self.weights[: self.indptr[n_nodes]]
        return CsrGraph(self.indptr[: n_nodes + 1], *edges, self.degrees[:n_nodes])

    def extract_subgraph(self, nodes: NDArray[np.integer]) -> CsrGraph:
        """Return the subgraph induced by `nodes`, in that order."""
        new_indices = np.full(len(self), -1, dtype=np.int32)
        new_indices[nodes] = np.arange(len(nodes))
        graph = self.aggregate_nodes(new_indices)
        connected = np.flatnonzero(np.diff(graph.indptr))
        degrees = np.zeros(len(nodes))
        degrees[connected] = np.add.reduceat(graph.weights, graph.indptr[connected].astype(np.intp))
        return replace(graph, degrees=degrees)

    def sample_node_order(self, rng: np.random.Generator) -> NDArray[np.uint32]:
        """Return a node order that is shuffled within blocks of `SHUFFLE_BLOCK_SIZE`."""
        order = np.arange(len(self), dtype=np.uint32)
        for start in range(0, len(self), SHUFFLE_BLOCK_SIZE):
            rng.shuffle(order[start : start + SHUFFLE_BLOCK_SIZE])
        return order

    def compute_quality(self, penalty: float) -> float:
        """Return the objective, up to a constant, with each node as its own community."""
        return -float(self.weights.sum(dtype=float) + penalty * (self.degrees**2).sum())

    def find_components(self, labels: Codes) -> tuple[Codes, NDArray[np.uint32]]:
        """Return each community's connected components, and the nodes in breadth-first order."""
        components = np.full(len(self), -1, dtype=np.int32)
        order = np.empty(len(self), dtype=np.uint32)
        kernels.label_components(
            self.indptr, self.indices, labels, np.bincount(labels), components, order
        )
        return components, order


@dataclass(frozen=True, eq=False)
class CoarseningLevel:
    """A graph, and for each of its nodes the parent node in the next coarser graph."""

    graph: CsrGraph
    parents: Codes


def run_leiden_pass(
    graph: CsrGraph, labels: Codes, penalty: float, rng: np.random.Generator
) -> tuple[Codes, list[CoarseningLevel]]:
    """Move, refine and aggregate until no nodes merge. Return the labels and all levels."""
    levels, labels = [], labels.copy()
    while True:
        order = graph.sample_node_order(rng)
        parents, buffer = np.empty_like(labels), graph.allocate_buffer(len(graph))
        n_parents = kernels.run_level(*graph.arrays, penalty, labels, order, parents, buffer.arrays)
        levels.append(CoarseningLevel(graph, parents))
        if n_parents == len(graph):
            break
        graph, labels = buffer.truncate(n_parents), labels[:n_parents]
    for level in reversed(levels):
        labels = labels[level.parents]
    return labels, levels


class LeidenNetwork:
    """An undirected weighted graph, with its nodes reordered for memory locality."""

    def __init__(self, graph: CsrGraph, node_indices: NDArray[np.integer]) -> None:
        """Store `graph`, in which observation i is the node `node_indices[i]`."""
        self.graph, self.node_indices = graph, node_indices
        self.total_degree = float(graph.degrees.sum()) or 1.0

    @classmethod
    def from_adjacency(cls, adjacency: Matrix) -> LeidenNetwork:
        """Validate and convert `adjacency`, which may list an edge in one direction or in both."""
        matrix = sparse.csr_array(adjacency)
        n = matrix.shape[0]
        if matrix.shape != (n, n) or not (np.isfinite(matrix.data) & (matrix.data >= 0)).all():
            raise InputError(
                "`graph` must be a square matrix of finite, non-negative edge weights; its shape "
                f"is {matrix.shape}."
            )
        # Test for symmetry with a random vector, which avoids a transpose.
        probe = np.random.default_rng(0).random(n).astype(np.float32)
        if not (matrix.data.all() and np.allclose(matrix @ probe, probe @ matrix, 1e-5, 0)):
            matrix = matrix + matrix.T  # also removes explicit zeros
        weights = (matrix.data / (matrix.data.max(initial=0) or 1)).astype(np.float32)
        indptr, indices = matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32)
        graph = CsrGraph(indptr, indices, np.maximum(weights, MIN_EDGE_WEIGHT), np.zeros(n))
        order = graph.find_components(np.zeros(n, dtype=np.int32))[1]
        graph = graph.extract_subgraph(order)
        if len(graph.indices) == 0:
            raise InputError(f"The neighbour graph has no edges among its {n} observations.")
        return cls(graph, np.argsort(order))

    def take(self, rows: NDArray[np.integer]) -> LeidenNetwork:
        """Return the subgraph induced by the observations `rows`."""
        is_selected = np.zeros(len(self.node_indices), dtype=bool)
        is_selected[self.node_indices[rows]] = True
        return LeidenNetwork(
            self.graph.extract_subgraph(np.flatnonzero(is_selected)),
            is_selected.cumsum()[self.node_indices[rows]] - 1,
        )

    def aggregate_clusters(self, labels: Codes) -> CsrGraph:
        """Return the aggregate graph, with one node for each cluster of `labels`."""
        node_labels = np.empty_like(labels)
        node_labels[self.node_indices] = labels
        return self.graph.aggregate_nodes(node_labels)

    def compute_quality(self, labels: Codes, resolution: float) -> float:
        """Return the modularity objective of `labels`, up to a constant of the graph."""
        return self.aggregate_clusters(labels).compute_quality(resolution / self.total_degree)


class LeidenOptimizer:
    """Leiden runs that share one seed and one coarsening.

    The labels at a resolution do not depend on the other runs.
    """

    def __init__(
        self, network: LeidenNetwork, seed: int, n_iterations: int = 2, n_starts: int = MAX_STARTS
    ) -> None:
        if n_iterations != -1:
            check_count("n_iterations", n_iterations)
        self.network, self.graph, self.total_degree = network, network.graph, network.total_degree
        self.seed, self.n_iterations = seed, n_iterations
        self.n_starts = min(
            n_starts, max(MAX_STARTS * MAX_NODES_FOR_ALL_STARTS // len(self.graph), MIN_STARTS)
        )
        self.levels, self.coarse_graph = self._coarsen_graph()

    def _coarsen_graph(self) -> tuple[list[CoarseningLevel], CsrGraph]:
        """Return the levels that all resolutions share, and the coarsest graph."""
        max_coarse_nodes = max(len(self.graph) / COARSENING_FACTOR, MIN_COARSE_NODES)
        if len(self.graph) <= max_coarse_nodes:
            return [], self.graph
        rng, penalty = np.random.default_rng(self.seed), SHARED_RESOLUTION / self.total_degree
        levels = run_leiden_pass(self.graph, _make_singletons(self.graph), penalty, rng)[1]
        n_shared = sum(len(level.graph) > max_coarse_nodes for level in levels[:-1])
        return levels[:n_shared], levels[n_shared].graph

    def cluster_at_resolution(self, resolution: float) -> Codes:
        """Return the labels that maximise modularity at `resolution`."""
        if not 0 <= resolution < np.inf:
            raise InputError(f"`resolution` is {resolution!r}; expected a finite number >= 0.")
        penalty = resolution / self.total_degree
        if resolution > SHARED_RESOLUTION / 2:
            labels = self._optimize_partition(self.graph, penalty)
        else:
            labels = self._optimize_partition(self.coarse_graph, penalty)
            for level in reversed(self.levels):
                node_order = np.arange(len(level.graph), dtype=np.uint32)
                labels = labels[level.parents]
                kernels.move_nodes(*level.graph.arrays, penalty, labels, node_order)
        return relabel_by_size(self.graph.find_components(labels)[0][self.network.node_indices])

    def _optimize_partition(self, graph: CsrGraph, penalty: float) -> Codes:
        """Iterate from the best of several starts; a single one often gives a poor optimum."""
        rng = np.random.default_rng(self.seed)
        starts = []
        n_starts = self.n_starts if graph is self.coarse_graph else 1
        for factor in START_RESOLUTION_FACTORS[:n_starts]:
            initial_labels = run_leiden_pass(graph, _make_singletons(graph), factor * penalty, rng)[
                0
            ]
            communities = graph.aggregate_nodes(initial_labels)
            merged_labels = run_leiden_pass(
                communities, _make_singletons(communities), penalty, rng
            )[0]
            starts.append(
                (
                    communities.aggregate_nodes(merged_labels).compute_quality(penalty),
                    merged_labels[initial_labels],
                )
            )
        labels = max(starts, key=lambda start: start[0])[1]
        max_passes = len(graph) if self.n_iterations == -1 else self.n_iterations
        for _ in range(max_passes):
            previous_labels, labels = labels, run_leiden_pass(graph, labels, penalty, rng)[0]
            if np.array_equal(previous_labels, labels):
                break
        return labels

    def find_k_clusters(self, k: int) -> Codes:
        """Bisect the resolution for `k` clusters; if none gives `k`, merge a finer partition."""
        check_count("n_clusters", k)
        n = len(self.graph)
        if k > n:
            raise InputError(
                f"`n_clusters` is {k}; expected at most {n}, the number of observations."
            )
        if k == 1:
            return np.zeros(n, dtype=np.int32)
        finer_labels = _make_singletons(self.graph)
        if k == n:
            return finer_labels
        low, high, resolution = 0.0, np.inf, k / CLUSTERS_PER_RESOLUTION
        for _ in range(MAX_BISECTION_STEPS):
            labels = self.cluster_at_resolution(resolution)
            n_clusters = labels.max() + 1
            if n_clusters == k:
                return labels
            if n_clusters > k:
                high, finer_labels = resolution, labels
            else:
                low = resolution
            if high < max(MIN_BRACKET_RATIO * low, MIN_RESOLUTION):
                break
            resolution = _bisect_resolution(low, high)
        return self._merge_clusters(finer_labels, k)

    def _merge_clusters(self, labels: Codes, k: int) -> Codes:
        """Greedily merge the pair of clusters with the highest modularity gain until `k` remain."""
        # scipy's `linkage` has no update rule for modularity gains, which add up when merged.
        graph = self.network.aggregate_clusters(labels)
        # An isolated observation gains 0 with any cluster, so no merge is better or worse.
        isolated = np.flatnonzero(graph.degrees == 0)
        n_excess = min(len(isolated), len(graph) - k + 1)
        if n_excess > 1:
            groups = _make_singletons(graph)
            groups[isolated[:n_excess]] = isolated[0]
            groups = compact_codes(groups)[0]
            graph, labels = graph.aggregate_nodes(groups), groups[labels]
        check_limit(
            "Disconnected clusters to merge for `n_clusters`",
            len(graph) - k,
            MAX_MERGES,
            "Pass a resolution, or build the graph with more neighbours.",
        )
        while len(graph) > k:
            expected = np.outer(graph.degrees, graph.degrees) / self.total_degree
            gain = graph.matrix.toarray() - expected
            np.fill_diagonal(gain, -np.inf)
            target, source = divmod(int(gain.argmax()), len(graph))
            groups = compact_codes(
                np.where(_make_singletons(graph) == source, target, _make_singletons(graph))
            )[0]
            graph, labels = graph.aggregate_nodes(groups), groups[labels]
        return relabel_by_size(labels)


def _bisect_resolution(low: float, high: float) -> float:
    """Return the geometric mean of the bounds, or extrapolate while one of them is open."""
    if high == np.inf:
        return low * 3
    return float(np.sqrt(low * high)) if low > 0 else high / 5


def _make_singletons(graph: CsrGraph) -> Codes:
    return np.arange(len(graph), dtype=np.int32)


def leiden(
    graph: Matrix,
    *,
    resolution: float | None = None,
    n_clusters: int | None = None,
    n_iterations: int = 2,
    rng: Seed = 0,
) -> Codes:
    """Detect communities by the Leiden algorithm (Traag et al. 2019), with scanpy's objective.

    Parameters
    ----------
    graph
        A weighted adjacency matrix, such as `adata.obsp["connectivities"]`.
    resolution, n_clusters
        Mutually exclusive: the resolution of modularity (default 1), or the exact number of
        clusters.
    n_iterations, rng
        The number of iterations (-1 to run until convergence), and the seed.

    Returns
    -------
    numpy.ndarray
        Each observation's cluster, numbered from 0 for the largest.

    Examples
    --------
    >>> leiden(np.kron(np.eye(2), np.ones((3, 3)))).tolist()
    [0, 0, 0, 1, 1, 1]
    """
    if resolution is not None and n_clusters is not None:
        raise InputError("Pass `resolution` or `n_clusters`, not both.")
    optimizer = LeidenOptimizer(LeidenNetwork.from_adjacency(graph), as_seed(rng), n_iterations)
    if n_clusters is not None:
        return optimizer.find_k_clusters(n_clusters)
    return optimizer.cluster_at_resolution(1.0 if resolution is None else resolution)
