"""The typed `params` of the results.

Code reads them by subscript, so that mypy checks each key. Migrations fill in those that older
files lack.
"""

from typing import Any, Literal, NotRequired, TypedDict

from biocv.core import Seed
from biocv.selection import AssessmentParams, RequestParams
from biocv.significance import TestName


class DataParams(TypedDict):
    """The matrix, metric and observations that a tool analysed."""

    use: str
    metric: str
    n_features: int
    standardised: bool
    n_objects: int
    noun: str


class GraphParams(TypedDict):
    """The source of the neighbour graph, and whether no embedding represents it."""

    graph: Literal["none", "scanpy", "biocv"]
    graph_only: bool
    n_neighbors: int


class SweepInputParams(DataParams, RequestParams):
    """The input of a sweep. `selection` has the arguments that selected the space."""

    selection: dict[str, Any]
    masked: bool
    preprocessing: list[str]
    out: str | None


class SweepParams(SweepInputParams, GraphParams):
    """The resolved options of a sweep."""

    rng: int


class ProvenanceParams(TypedDict):
    """The title, the scanpy steps and the name of the 2-D embedding, for the report.

    `obs_noun` is the declared noun for `obs`, on either axis, or else "cells".
    `requested_covariates` is the `covariates` argument, which follow-up calls inherit. Results of
    formats 1 to 3 have neither.
    """

    title: str
    scanpy_steps: list[str]
    embedding: str
    obs_noun: NotRequired[str]
    requested_covariates: NotRequired[dict[str, list[str]] | None]


class ValidationParams(SweepParams, AssessmentParams, ProvenanceParams):
    """The resolved options of a validation.

    `spaces` maps each key to its space, if they differ. `cautions` has warnings about the data,
    `stored` the keys that were renamed on writing, and `describes` any mismatch between the
    analysed observations and those of the AnnData on loading.
    """

    spaces: dict[str, str]
    cautions: list[str]
    stored: list[str]
    describes: str
    labels_column: NotRequired[str]  # set on loading, if only that column has the current labels
    map: NotRequired[str]  # only if migrated from format 1 or 2: the embedding of `map_points`


class BoundaryParams(DataParams):
    """The options of `tl.boundary`. `too_few` is the noun of whatever limits the test."""

    alpha: float
    test: TestName | None
    too_few: str
    rng: int


class RobustnessParams(DataParams):
    """The grid of settings of `tl.robustness`."""

    n_pcs: list[int]
    n_neighbors: list[int]
    n_seeds: int
    rng: int


class AnnotationParams(TypedDict, total=False):
    """The options of a comparison with a reference. A marker set has no `solver` or `strata`."""

    named_by: Literal["majority", "enrichment", "markers", "atlas"]
    key: str
    noun: str
    reference: str | None
    source: str
    n_permutations: int
    weights: str
    unmatched: str
    max_fdr: float
    unannotated: str
    enriched: float | None
    merge: bool
    solver: str
    strata: str | None
    min_size: int | None
    max_size: int | None
    rng: Seed
