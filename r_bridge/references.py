"""The R calls that serve as reference implementations, as text that is displayed and evaluated.

They refer to these variables:

=============  ==================================================================
`x`            observations x features, a list of such matrices, or a distance matrix
`d`            the distances between the observations
`labels`       1-based cluster numbers; `other` is a second partition
`a`, `b`       the membership matrices of the clustering and of its reference
`partitions`   a list of partitions
`gaps`         a list of matrices with the columns gap statistic and standard error
`claimed`      biocv's neighbour clusters; `tolerance` is relative, for ties
=============  ==================================================================
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from r_bridge._session import run

INDICES = Path(__file__).with_name("indices.R").read_text(encoding="utf-8")
HELPER_DEFINITIONS = Path(__file__).with_name("references.R").read_text(encoding="utf-8")

_CORRELATION = "stats::as.dist(1 - stats::cor(t({{x}}), use = 'pairwise', method = '{}'))"
DISTANCES = {
    "euclidean": "stats::dist({x})",
    "sqeuclidean": "stats::dist({x})^2",
    "manhattan": "stats::dist({x}, 'manhattan')",
    "jaccard": "stats::dist({x}, 'binary')",
    "cosine": "cosine_dist({x})",
    "correlation": _CORRELATION.format("pearson"),
    "spearman": _CORRELATION.format("spearman"),
    "precomputed": "stats::as.dist({x})",
}

EVALUATE_SOURCE = """
function(variables, distance, calls, selectors, packages) {
  inputs <- list2env(variables)
  # An expensive call that several quantities share is evaluated lazily, and only once.
  cache <- new.env()
  for (call in unique(calls)) do.call(delayedAssign, list(call, str2lang(call), inputs, cache))
  do.call(delayedAssign, list("d", str2lang(distance), inputs, inputs))
  set.seed(1)
  unname(Map(function(call, selector, package) {
    if (!requireNamespace(package, quietly = TRUE)) return(list(value = NULL))
    versions <- paste0("R ", getRversion(), ", ", package, " ", getNamespaceVersion(package))
    start_time <- Sys.time()
    compute_value <- function() eval(str2lang(selector), list(. = cache[[call]]), inputs)
    result <- tryCatch(
      list(value = as.double(suppressWarnings(compute_value()))),
      error = function(e) list(error = conditionMessage(e))
    )
    c(result, versions = versions, seconds = as.double(Sys.time() - start_time, units = "secs"))
  }, calls, selectors, packages))
}
"""


@dataclass(frozen=True)
class RCall:
    """An R call, and a `selector` that extracts a quantity; `{}` stands for the call's result."""

    package: str
    call: str
    selector: str = "{}"

    def __str__(self) -> str:
        return self.selector.format(self.call)


@dataclass(frozen=True)
class RResult:
    """The value of an `RCall` in column-major order, or the error that prevented it."""

    value: Any
    error_message: str
    versions: str
    seconds: float


def evaluate_calls(
    r_calls: Sequence[RCall],
    variables: Mapping[str, Any],
    *,
    distance: str = "NULL",
    timeout: float | None = None,
) -> list[RResult]:
    """Evaluate `r_calls` on the same `variables`. `distance` is the R expression for `d`."""
    calls, selectors = (
        [r_call.call for r_call in r_calls],
        [r_call.selector.format(".") for r_call in r_calls],
    )
    packages = [r_call.package for r_call in r_calls]
    source = INDICES + HELPER_DEFINITIONS + EVALUATE_SOURCE
    replies = run(source, variables, distance, calls, selectors, packages, timeout=timeout)
    return [_parse_reply(reply, package) for reply, package in zip(replies, packages, strict=True)]


def _parse_reply(reply: dict[str, Any], package: str) -> RResult:
    if "versions" not in reply:
        return RResult(None, f"R's package {package} is not installed", "", 0.0)
    error_message = reply["error"][0] if "error" in reply else ""
    return RResult(reply.get("value"), error_message, reply["versions"][0], reply["seconds"].item())
