"""Average linkage of weighted items."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from biocv.core import Codes, compile_kernel, relabel_by_first_appearance


@dataclass(frozen=True)
class WeightedDendrogram:
    """Merges in ascending order of height. A pair holds the lowest item index of each cluster."""

    pairs: NDArray[np.int64]
    heights: NDArray

    def __len__(self) -> int:
        return len(self.pairs) + 1

    def cut(self, k: int) -> Codes:
        """Return each item's label in the partition into `k` clusters."""
        parent = np.arange(len(self))
        first, second = self.pairs[: max(len(self) - k, 0)].T
        parent[second] = first
        while not np.array_equal(parent, parent[parent]):
            parent = parent[parent]
        return relabel_by_first_appearance(parent)

    def count_clusters_at(self, height: float) -> int:
        """Return the number of clusters left after all merges below `height`."""
        return 1 + int(np.count_nonzero(self.heights >= height))

    def rank_by_lifetime(self) -> list[int]:
        """Return each k > 1 by descending lifetime, its range of heights (Fred and Jain 2005)."""
        lifetimes = np.diff(self.heights, prepend=0).round(12)
        ranked = np.argsort(-lifetimes, kind="stable")[: np.count_nonzero(lifetimes)]
        return (len(self) - ranked).tolist()

    def select_k_by_lifetime(self) -> int:
        """Return the k with the longest lifetime, or 1 if all items are identical."""
        return next(iter(self.rank_by_lifetime()), 1)


def compute_average_linkage(matches: NDArray, trials: NDArray) -> WeightedDendrogram:
    """Repeatedly merge the two clusters with the highest ratio of summed `matches` to `trials`.

    Both matrices are overwritten. A height is 1 minus that ratio, and 1 where `trials` is 0.
    """
    # scipy's `linkage` takes no weights; here each pair is weighted by its `trials`.
    pairs, heights = _run_nearest_neighbor_chain(matches, trials)
    order = np.argsort(heights, kind="stable")
    return WeightedDendrogram(pairs[order], heights[order])


@compile_kernel
def _run_nearest_neighbor_chain(matches: NDArray, trials: NDArray) -> tuple[NDArray, NDArray]:
    n = len(matches)
    pairs, heights = np.empty((n - 1, 2), dtype=np.int64), np.empty(n - 1)
    active, cluster_heights = np.arange(n), np.zeros(n)
    chain = [0]
    for step in range(n - 1):
        while True:
            a = chain[-1]
            # The previous chain element wins ties, so that the chain cannot cycle.
            b = chain[-2] if len(chain) > 1 else -1
            max_similarity = matches[a, b] / max(trials[a, b], 1) if b >= 0 else -1.0
            for c in active:
                similarity = matches[a, c] / max(trials[a, c], 1)
                if similarity > max_similarity and c != a:
                    b, max_similarity = int(c), similarity
            if len(chain) > 1 and b == chain[-2]:
                break
            chain.append(b)
        chain = chain[:-2] if len(chain) > 2 else [0]
        a, b = min(a, b), max(a, b)
        # Keep the heights monotonic despite rounding error.
        cluster_heights[a] = max(1 - max_similarity, cluster_heights[a], cluster_heights[b])
        pairs[step, 0], pairs[step, 1], heights[step] = a, b, cluster_heights[a]
        active = active[active != b]
        for c in active:
            matches[a, c] = matches[c, a] = matches[a, c] + matches[b, c]
            trials[a, c] = trials[c, a] = trials[a, c] + trials[b, c]
    return pairs, heights
