"""A binary tree of sets of observations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from biocv.significance import DISTINCT, UNTESTED, MemberIndices, SampledPoints
from biocv.stability import MIN_STABLE_JACCARD

CENTROID_SAMPLE_SIZE = 2000
# A split is recommended if its sides are far apart, relative to the root mean square distance of
# all observations from their centre. The threshold has a margin over sqrt(n) for the error of a
# small side's centroid. It falls with the number of consensus clusters, because the more types a
# tissue has, the closer they lie. benchmarks/verdicts/real.py selects these three constants again
# with each study left out.
MIN_MAJOR_SPLIT_DISTANCE, CENTROID_ERROR_MARGIN = 0.6, 0.5
CLUSTER_COUNT_EXPONENT, TYPICAL_CLUSTER_COUNT = 0.3, 5
MIN_MAJOR_SPLIT_SIZE = 10  # of each side, which must also be distinct or stable


@dataclass(eq=False)
class Node:
    """A set of observations in sampling order, which its two `children`, if any, partition.

    `grade` is that of the boundary with its sibling, and `stability` its mean Jaccard index.
    """

    rows: MemberIndices
    children: tuple[Node, ...] = ()
    grade: int = UNTESTED
    stability: float = np.nan

    def iter_nodes(self, is_terminal: Callable[[Node], bool] | None = None) -> Iterator[Node]:
        """Yield this node and its descendants in preorder, except those below a terminal one."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            if is_terminal is None or not is_terminal(node):
                stack += reversed(node.children)

    def list_leaves(self) -> list[Node]:
        """List the leaves below this node, or the node itself."""
        return [node for node in self.iter_nodes() if not node.children]

    def compute_split_distance(self, points: SampledPoints) -> float:
        """Return the distance between the centroids of the two children."""
        first, second = (compute_centroid(points, child) for child in self.children)
        return float(np.linalg.norm(first - second))


def compute_centroid(points: SampledPoints, node: Node) -> NDArray:
    """Estimate the centroid of `node` from its first `CENTROID_SAMPLE_SIZE` observations."""
    return points.X[node.rows[:CENTROID_SAMPLE_SIZE]].mean(axis=0, dtype=float)


def link_nodes(
    points: SampledPoints, nodes: Sequence[Node], centroids: NDArray, tiers: Sequence[NDArray] = ()
) -> Node:
    """Join `nodes` into a binary tree, by average linkage of their `centroids`.

    Each of `tiers` is a grouping of the nodes, nested in the next, whose groups become subtrees.
    """
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import pdist

    if len(nodes) == 1:
        return nodes[0]
    distances = pdist(centroids)
    offset = 2 * distances.max() + 1
    for groups in tiers:
        distances += offset * (pdist(groups[:, None]) > 0)
    tree = list(nodes)
    for first, second in linkage(distances, "average")[:, :2].astype(int):
        children = sorted((tree[first], tree[second]), key=lambda node: -len(node.rows))
        tree.append(Node(points.merge_members([node.rows for node in children]), tuple(children)))
    return tree[-1]


def cut_at_major_splits(points: SampledPoints, roots: Sequence[Node]) -> list[list[Node]]:
    """Descend from each of `roots` through the splits that are large on the scale of the data."""
    sample = points.X[points.sampling_order[: 5 * CENTROID_SAMPLE_SIZE]]
    scale = np.sqrt(sample.var(axis=0, dtype=float).sum())
    scale /= (len(roots) / TYPICAL_CLUSTER_COUNT) ** CLUSTER_COUNT_EXPONENT

    def is_terminal(node: Node) -> bool:
        if not node.children:
            return True
        smaller_size = min(len(child.rows) for child in node.children)
        is_stable = all(child.stability >= MIN_STABLE_JACCARD for child in node.children)
        has_gap = node.children[0].grade == DISTINCT
        if smaller_size < MIN_MAJOR_SPLIT_SIZE or not (has_gap or is_stable):
            return True
        margin = CENTROID_ERROR_MARGIN / np.sqrt(smaller_size)
        return node.compute_split_distance(points) < (MIN_MAJOR_SPLIT_DISTANCE + margin) * scale

    return [list(filter(is_terminal, root.iter_nodes(is_terminal))) for root in roots]
