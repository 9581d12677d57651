"""The typed `params` of a validation on arrays.

Every key is always present, so that code reads it by subscript and mypy checks its name.
"""

from typing import Any, Literal, TypedDict

from biocv.significance import TestName


class RefinementParams(TypedDict):
    """The `base` candidate of the refined labels, and the number of changes of each kind."""

    base: str
    merged: int
    twins: int
    rare: int
    split: int
    left_out: int


class AssessmentParams(TypedDict):
    """The resolved options of the tests and the resampling.

    `alpha` is None only in a result of format 1, which has no grades, and `test` only in results of
    formats 1 to 3. `refined` is None unless the refined labels are a candidate of their own.
    """

    alpha: float | None
    test: TestName | None
    lacks_samples: bool
    held_out: Literal["objects", "samples"]
    tests_modules: bool
    scheme: str
    n_replicates: int
    fraction: float
    noise: float
    rebuild_graph: bool
    refined: RefinementParams | None
    covariates: dict[str, str] | None
    rng: int


class RequestParams(TypedDict):
    """The names of the input partitions, and the settings of each clustering method."""

    keys: list[str]
    methods: list[dict[str, Any]]
