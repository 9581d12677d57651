"""The three phases of the Leiden algorithm (Traag et al. 2019), on a symmetric CSR graph.

No library shares computation between resolutions, which saves minutes on an atlas. `penalty` is the
resolution divided by the total degree. The gain of moving a node into a community is the weight of
its edges into that community, minus penalty x node degree x community degree.

Most graphs are small, so one call does all the work of a level, without the GIL. Plain loops
replace numpy's functions, which take seconds to compile. The kernels that Python calls write to
their arguments: returning an array would turn a pending KeyboardInterrupt into a SystemError.
"""

import numpy as np
from numpy.typing import NDArray

from biocv.core import compile_kernel

type CsrArrays = tuple[NDArray, NDArray, NDArray, NDArray]  # indptr, indices, weights, degrees


@compile_kernel
def _compact_labels(labels: NDArray, compact_labels: NDArray) -> None:
    """Renumber `labels`, which are all below their count, consecutively and in the same order."""
    n = len(labels)
    ranks, n_used = np.zeros(n + 1, np.uint64), 0
    for label in labels:
        ranks[label] = 1
    for label in range(n):
        n_used += ranks[label] > 0
        ranks[label] = n_used
    for node in range(n):
        compact_labels[node] = ranks[labels[node]] - 1


@compile_kernel
def move_nodes(
    indptr: NDArray,
    indices: NDArray,
    weights: NDArray,
    degrees: NDArray,
    penalty: float,
    node_labels: NDArray,
    order: NDArray,
) -> None:
    """Local moving phase: move nodes to their best community until none gains, in place."""
    n = len(order)
    labels, queue, neighbors = np.empty(n, np.uint32), order.copy(), np.empty(n, np.uint32)
    community_degrees, link_weights, is_queued = np.zeros(n), np.zeros(n), np.empty(n, np.bool_)
    for index in range(n):
        labels[index], is_queued[index] = node_labels[index], True
        community_degrees[labels[index]] += degrees[index]
    head, queue_length, empty_community = 0, n, 0
    while queue_length:
        node = queue[head]
        head, queue_length = head + 1 if head + 1 < n else 0, queue_length - 1
        is_queued[node] = False
        current, n_neighbors, internal_weight = labels[node], 0, 0.0
        for edge in range(indptr[node], indptr[node + 1]):
            community = labels[indices[edge]]
            if community == current:
                internal_weight += weights[edge]
            else:
                neighbors[n_neighbors] = community
                n_neighbors += link_weights[community] == 0
                link_weights[community] += weights[edge]
        cost = penalty * degrees[node]
        # The tolerance prevents rounding error from moving a node back and forth indefinitely.
        best = current
        gain = (
            internal_weight
            - cost * (community_degrees[current] - degrees[node])
            + 1e-9 * degrees[node]
        )
        for index in range(n_neighbors):
            community = neighbors[index]
            if link_weights[community] - cost * community_degrees[community] > gain:
                best = community
                gain = link_weights[community] - cost * community_degrees[community]
            link_weights[community] = 0
        if gain < 0:  # an empty community is the best choice
            for _ in range(n):
                empty_community = empty_community + 1 if empty_community + 1 < n else 0
                if community_degrees[empty_community] < 1e-9 * degrees[node]:
                    best = empty_community
                    break
        if best == current:
            continue
        labels[node] = best
        community_degrees[current] -= degrees[node]
        community_degrees[best] += degrees[node]
        for edge in range(indptr[node], indptr[node + 1]):
            neighbor = indices[edge]
            if not is_queued[neighbor] and labels[neighbor] != best:
                tail = head + queue_length
                queue[tail if tail < n else tail - n] = neighbor
                is_queued[neighbor] = True
                queue_length += 1
    _compact_labels(labels, node_labels)


@compile_kernel
def _refine_partition(
    indptr: NDArray,
    indices: NDArray,
    weights: NDArray,
    degrees: NDArray,
    penalty: float,
    labels: NDArray,
    order: NDArray,
    parents: NDArray,
) -> None:
    """Refinement phase: merge singletons into connected subcommunities within each community."""
    n = len(order)
    subcommunities, neighbors = np.empty(n, np.uint32), np.empty(n, np.uint32)
    community_degrees, link_weights, is_singleton = np.zeros(n), np.zeros(n), np.empty(n, np.bool_)
    for index in range(n):
        subcommunities[index], is_singleton[index] = index, True
        community_degrees[index] = degrees[index]
    for node in order:
        if not is_singleton[node]:
            continue
        n_neighbors = 0
        for edge in range(indptr[node], indptr[node + 1]):
            if labels[indices[edge]] == labels[node]:
                subcommunity = subcommunities[indices[edge]]
                neighbors[n_neighbors] = subcommunity
                n_neighbors += link_weights[subcommunity] == 0
                link_weights[subcommunity] += weights[edge]
        best, gain, cost = node, 0.0, penalty * degrees[node]
        for index in range(n_neighbors):
            subcommunity = neighbors[index]
            if link_weights[subcommunity] - cost * community_degrees[subcommunity] > gain:
                best = subcommunity
                gain = link_weights[subcommunity] - cost * community_degrees[subcommunity]
            link_weights[subcommunity] = 0
        if best != node:
            subcommunities[node] = best
            community_degrees[best] += degrees[node]
            is_singleton[best] = False
    _compact_labels(subcommunities, parents)


@compile_kernel
def aggregate_nodes(
    indptr: NDArray,
    indices: NDArray,
    weights: NDArray,
    degrees: NDArray,
    groups: NDArray,
    out: CsrArrays,
) -> int:
    """Aggregation phase: sum each group's edges and degrees into `out`, and count the groups.

    Group -1 is dropped. The `indptr` and `degrees` of `out` must be zeros.
    """
    n_groups = 0
    for group in groups:
        n_groups = max(n_groups, group + 1)
    new_indptr, new_indices, new_weights, new_degrees = out
    # Each group's members form a linked list in ascending order, which -1 terminates.
    first_members, next_members = np.empty(n_groups, np.int32), np.empty(len(groups), np.int32)
    edge_indices = np.empty(n_groups, np.int64)
    for group in range(n_groups):
        first_members[group] = edge_indices[group] = -1
    for node in range(len(groups) - 1, -1, -1):
        if groups[node] >= 0:
            next_members[node], first_members[groups[node]] = first_members[groups[node]], node
    n_edges = 0
    for group in range(n_groups):
        node, first_edge = first_members[group], n_edges
        while node >= 0:
            new_degrees[group] += degrees[node]
            for edge in range(indptr[node], indptr[node + 1]):
                neighbor_group = groups[indices[edge]]
                if neighbor_group == group or neighbor_group < 0:
                    continue
                if edge_indices[neighbor_group] < first_edge:
                    edge_indices[neighbor_group] = n_edges
                    new_indices[n_edges], new_weights[n_edges] = neighbor_group, 0
                    n_edges += 1
                new_weights[edge_indices[neighbor_group]] += weights[edge]
            node = next_members[node]
        new_indptr[group + 1] = n_edges
    return n_groups


@compile_kernel
def run_level(
    indptr: NDArray,
    indices: NDArray,
    weights: NDArray,
    degrees: NDArray,
    penalty: float,
    labels: NDArray,
    order: NDArray,
    parents: NDArray,
    out: CsrArrays,
) -> int:
    """Run the three phases, and return the number of parents.

    It writes each node's parent to `parents`, their graph to `out`, and their labels to `labels`.
    """
    node_labels = np.empty(len(order), np.int32)
    for node in range(len(order)):
        node_labels[node] = labels[node]
    move_nodes(indptr, indices, weights, degrees, penalty, node_labels, order)
    _refine_partition(indptr, indices, weights, degrees, penalty, node_labels, order, parents)
    for node in range(len(order)):
        labels[parents[node]] = node_labels[node]
    return aggregate_nodes(indptr, indices, weights, degrees, parents, out)


@compile_kernel
def label_components(
    indptr: NDArray,
    indices: NDArray,
    labels: NDArray,
    n_unvisited: NDArray,
    components: NDArray,
    queue: NDArray,
) -> None:
    """Label the connected components of each community in `components`, initially all -1.

    On return, `queue` holds the nodes in breadth-first order.
    """
    n_components, head, tail = 0, 0, 0
    for root in range(len(labels)):
        if components[root] >= 0:
            continue
        components[root], queue[tail], label = n_components, root, labels[root]
        tail += 1
        # Skip the remaining edges once every node of the community has been visited.
        n_unvisited[label] -= 1
        while head < tail and n_unvisited[label]:
            node, previous_tail = queue[head], tail
            head += 1
            for edge in range(indptr[node], indptr[node + 1]):
                neighbor = indices[edge]
                if components[neighbor] < 0 and labels[neighbor] == label:
                    components[neighbor], queue[tail] = n_components, neighbor
                    tail += 1
            n_unvisited[label] -= tail - previous_tail
        n_components, head = n_components + 1, tail
