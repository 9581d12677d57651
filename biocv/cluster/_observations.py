"""The input of a clusterer: observations in a feature space, in a neighbour graph, or in both."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.cluster._leiden import LeidenNetwork
from biocv.core import InputError, Matrix, MatrixOrSpace, Space, as_space, build_neighbor_graph


@dataclass(frozen=True, eq=False)
class Observations:
    """A `Space` and, if one was given or needed, its neighbour graph.

    `graph_only` marks a graph that cannot be derived from `space`, such as BBKNN's. It is never
    rebuilt, and its clusterings are evaluated on the graph.
    """

    space: Space
    graph: sparse.csr_array | None = None
    n_neighbors: int = 15
    graph_only: bool = False
    leiden_network: LeidenNetwork | None = None

    def __len__(self) -> int:
        return len(self.space)

    def with_graph(self, n_jobs: int | None = None) -> Observations:
        """Return the observations with `graph` and `leiden_network`, building each if None."""
        if self.leiden_network is not None:
            return self
        graph = self.graph
        if graph is None:
            graph = build_neighbor_graph(self.space, self.n_neighbors, n_jobs)
        return replace(self, graph=graph, leiden_network=LeidenNetwork.from_adjacency(graph))

    def take(self, rows: NDArray[np.intp], *, keep_graph: bool) -> Observations:
        """Return the subset `rows`; with `keep_graph`, also its induced subgraph for Leiden."""
        network = self.leiden_network
        if not (keep_graph or self.graph_only):
            network = None
        elif network is None and self.graph is not None:
            network = LeidenNetwork.from_adjacency(self.graph)
        subnetwork = None if network is None else network.take(rows)
        return replace(self, space=self.space.take(rows), graph=None, leiden_network=subnetwork)

    def with_space(self, space: Space) -> Observations:
        """Return observations in `space` with the same `n_neighbors` and no graph."""
        return Observations(space, None, self.n_neighbors)


def as_observations(
    X: MatrixOrSpace, metric: str = "euclidean", graph: Matrix | None = None
) -> Observations:
    """Validate `X` and `graph`, which must describe the same observations."""
    if isinstance(X, Observations):
        return X
    space = as_space(X, metric)
    if graph is not None and np.shape(graph) != (len(space),) * 2:
        raise InputError(
            f"`graph` has shape {np.shape(graph)}; expected {(len(space),) * 2}, a row and a "
            "column for each row of `X`."
        )
    return Observations(space, None if graph is None else sparse.csr_array(graph))
