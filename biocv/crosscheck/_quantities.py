"""The quantities that R can check, each as a biocv function and an R call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from biocv import ensemble, metrics
from biocv.core import IndexValue, Space, compute_condensed_distances
from biocv.crosscheck._comparison import QuantityKind
from biocv.crosscheck._inputs import GapCurves, GroupingPair, LabelledData, PartitionEnsemble
from r_bridge.references import RCall

# Maximum numbers of observations sent to R. Its distances take 4 n^2 bytes. cluster.stats takes
# over ten times that, and it, daisy and clusGap would each take as long as the silhouette.
MAX_SILHOUETTE_SIZE, MAX_DISTANCES_SIZE, MAX_MEMBERSHIPS_SIZE = 10_000, 1_000, 100_000
GAP_RULES = ("Tibs2001SEmax", "firstSEmax", "firstmax", "globalSEmax", "globalmax")

type BiocvFunction = Callable[[Any], ArrayLike]  # takes the `CheckInput` that it is listed for


@dataclass(frozen=True)
class Quantity:
    """A number or an array, as biocv and as R compute it.

    Attributes
    ----------
    biocv_function, r_call
        The two implementations.
    max_observations
        Above this size, both are evaluated on a subsample.
    kind
        Determines the tolerance of the comparison.
    """

    biocv_function: BiocvFunction
    r_call: RCall
    max_observations: float = np.inf
    kind: QuantityKind = "index"


def list_internal_quantities(space: Space) -> dict[str, Quantity]:
    """List the distances and internal indices that are defined in a space."""
    build_silhouette_call = partial(RCall, "cluster", "cluster::silhouette(labels, d)")
    quantities = {
        "silhouette": Quantity(
            lambda data: data.silhouette.score,
            build_silhouette_call("mean({}[, 'sil_width'])"),
            MAX_SILHOUETTE_SIZE,
        ),
        "silhouette_widths": Quantity(
            lambda data: data.silhouette.width,
            build_silhouette_call("{}[, 'sil_width']"),
            MAX_SILHOUETTE_SIZE,
        ),
        "silhouette_neighbors": Quantity(
            lambda data: data.silhouette.neighbor + 1,
            build_silhouette_call("settle_ties({}[, 'neighbor'], claimed, d, labels, tolerance)"),
            MAX_SILHOUETTE_SIZE,
            "choices",
        ),
        "dist": Quantity(_compute_distances, RCall("stats", "d"), MAX_DISTANCES_SIZE, "length"),
    }
    if space.metric in ("euclidean", "manhattan"):
        daisy = RCall("cluster", f"cluster::daisy(x, '{space.metric}')")
        quantities["daisy"] = Quantity(_compute_distances, daisy, MAX_DISTANCES_SIZE, "length")
    quantities["dunn"] = Quantity(
        _wrap_internal_index(metrics.dunn_score), _build_fpc_call("d", "dunn"), MAX_DISTANCES_SIZE
    )
    if space.has_coordinates:
        quantities |= _list_coordinate_quantities(space)
    return quantities


def _list_coordinate_quantities(space: Space) -> dict[str, Quantity]:
    distances = "d" if space.metric == "euclidean" else "stats::dist(x)"
    quantities = {
        "within_ss": Quantity(
            _wrap_internal_index(metrics.within_ss),
            _build_fpc_call(distances, "within.cluster.ss"),
            MAX_DISTANCES_SIZE,
            "length",
        ),
        "calinski_harabasz": Quantity(
            _wrap_internal_index(metrics.calinski_harabasz_score),
            _build_fpc_call(distances, "ch"),
            MAX_DISTANCES_SIZE,
        ),
        "davies_bouldin": Quantity(
            _wrap_internal_index(metrics.davies_bouldin_score),
            RCall("stats", "davies_bouldin(x, labels)"),
            MAX_SILHOUETTE_SIZE,
        ),
    }
    for name, power in ("log_w", 2), ("log_w_power_1", 1):
        if power == 2 or space.metric == "euclidean":  # clusGap supports no other distance
            call = (
                "cluster::clusGap(x, function(x, k) list(cluster = labels), K.max = 2, B = 1, "
                f"d.power = {power}, spaceH0 = 'original')"
            )
            r_call = RCall("cluster", call, "{}$Tab[2, 'logW']")
            quantities[name] = Quantity(
                _wrap_internal_index(metrics.log_dispersion, power=power),
                r_call,
                MAX_DISTANCES_SIZE,
            )
    return quantities


def list_optional_quantities() -> dict[str, Quantity]:
    """List the indices that are checked only on request, because Debian lacks their R package."""
    r_call = RCall("clValid", "clValid::connectivity(d, labels, neighbSize = 10)")
    return {
        "connectivity": Quantity(
            _wrap_internal_index(metrics.connectivity, n_neighbors=10), r_call, MAX_DISTANCES_SIZE
        )
    }


def list_gap_statistic_quantities() -> dict[str, Quantity]:
    """List the rules that select k from a gap statistic curve."""
    rules = ", ".join(map(repr, GAP_RULES))
    call = (
        f"sapply(gaps, function(g) sapply(c({rules}), cluster::maxSE, f = g[, 1], SE.f = g[, 2]))"
    )

    def apply_gap_rules(data: GapCurves) -> list[int]:
        return [
            metrics.gap_rule(*curve.T, rule=rule) for curve in data.curves for rule in GAP_RULES
        ]

    return {"gap_rules": Quantity(apply_gap_rules, RCall("cluster", call), kind="choices")}


def list_reference_quantities(pair: GroupingPair) -> dict[str, Quantity]:
    """List the agreement indices and distances that are defined for the kinds of `pair`."""
    arguments = "clue::as.cl_membership(a), clue::as.cl_membership(b)"
    transport = (
        "lpSolve::lp.transport(pairing_costs(a, b), 'min', rep('=', ncol(a)), {}, "
        "rep('=', ncol(b)), {}, integers = NULL)"
    )
    uniform = transport.format("rep(1 / ncol(a), ncol(a))", "rep(1 / ncol(b), ncol(b))")
    by_size = transport.format("colSums(a) / sum(a)", "colSums(b) / sum(b)")
    definitions: dict[str, tuple[BiocvFunction, RCall]] = {
        "mallows": (
            _wrap_grouping_distance(metrics.mallows),
            RCall("lpSolve", uniform, "{}$objval"),
        ),
        "mallows_by_size": (
            _wrap_grouping_distance(metrics.mallows, weights="size"),
            RCall("lpSolve", by_size, "{}$objval"),
        ),
        "matching": (
            _wrap_grouping_distance(metrics.matching),
            RCall("clue", f"clue::cl_dissimilarity({arguments}, 'GV1')", "{}^2"),
        ),
        "matching_charged": (
            _wrap_grouping_distance(metrics.matching, unmatched="size"),
            RCall("clue", f"clue::cl_dissimilarity({arguments}, 'manhattan')"),
        ),
    }
    if pair.reference.kind == "soft":
        # GV1 sums squares, which equal absolute values only for 0 and 1.
        lsap = "least_matching(pairing_costs(a, b))"
        definitions["matching"] = (_wrap_grouping_distance(metrics.matching), RCall("clue", lsap))
    if pair.are_partitions:
        definitions = _list_agreement_indices() | definitions
    return {
        name: Quantity(*definition, MAX_MEMBERSHIPS_SIZE)
        for name, definition in definitions.items()
    }


def _list_agreement_indices() -> dict[str, tuple[BiocvFunction, RCall]]:
    def build_clue_call(function: str, method: str, selector: str = "{}") -> RCall:
        pair = "clue::as.cl_partition(labels), clue::as.cl_partition(other)"
        return RCall("clue", f"clue::cl_{function}({pair}, '{method}')", selector)

    return {
        "rand": (_wrap_external_index(metrics.rand_score), build_clue_call("agreement", "Rand")),
        "adjusted_rand": (
            _wrap_external_index(metrics.adjusted_rand_score),
            build_clue_call("agreement", "cRand"),
        ),
        "jaccard": (
            _wrap_external_index(metrics.jaccard_score),
            build_clue_call("agreement", "Jaccard"),
        ),
        "fowlkes_mallows": (
            _wrap_external_index(metrics.fowlkes_mallows_score),
            build_clue_call("agreement", "FM"),
        ),
        "nmi_geometric": (
            _wrap_external_index(metrics.normalized_mutual_info_score, average="geometric"),
            build_clue_call("agreement", "NMI"),
        ),
        "variation_of_information": (
            _wrap_external_index(metrics.variation_of_information),
            build_clue_call("dissimilarity", "VI"),
        ),
        "error_rate": (
            _wrap_external_index(metrics.error_rate),
            build_clue_call("agreement", "diag", "1 - {}"),
        ),
    }


def list_consensus_quantities() -> dict[str, Quantity]:
    """List the consensus methods that R implements."""
    call = (
        "unless_tied(partitions, function(p) clue::cl_membership(clue::cl_consensus("
        "clue::cl_ensemble(list = lapply(p, clue::as.cl_partition)), 'DWH', "
        "control = list(order = seq_along(p)))))"
    )

    def compute_memberships(data: PartitionEnsemble) -> NDArray:
        partitions = np.column_stack([partition.codes for partition in data.partitions])
        columns = ensemble.consensus(partitions, method="dwh").memberships.T
        non_empty = columns[columns.any(axis=1)]
        return np.array(sorted(non_empty, key=lambda column: column.round(9).tolist()))

    return {"dwh": Quantity(compute_memberships, RCall("clue", call), MAX_SILHOUETTE_SIZE)}


def _build_fpc_call(distances: str, field: str) -> RCall:
    options = "silhouette = FALSE, sepindex = FALSE, wgap = FALSE"
    call = f"fpc::cluster.stats({distances}, labels, {options})"
    return RCall("fpc", call, f"{{}}${field}")


def _compute_distances(data: LabelledData) -> NDArray:
    return compute_condensed_distances(data.space, "Reduce `max_objects`.", None)


def _wrap_internal_index(index: Callable[..., IndexValue], **options: object) -> BiocvFunction:
    return lambda data: float(index(data.space, data.labels.codes, **options))


def _wrap_external_index(index: Callable[..., float], **options: object) -> BiocvFunction:
    return lambda pair: index(pair.labels, pair.reference, **options)


def _wrap_grouping_distance(
    solve: Callable[..., metrics.Mallows | metrics.Matching], **options: object
) -> BiocvFunction:
    return lambda pair: solve(pair.labels, pair.reference, **options).distance
