"""R's clusterers, from the packages stats and cluster."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import r_bridge
from biocv.core import (
    Codes,
    InputError,
    MatrixOrSpace,
    Seed,
    Space,
    as_seed,
    as_space,
    check_choice,
    check_count,
    check_limit,
    format_name_list,
)
from r_bridge.references import DISTANCES, INDICES

MAX_VALUES = 200_000_000  # R needs the data dense and in float64: 1.6 GB


@dataclass(frozen=True)
class _RFunction:
    """An R clustering function. `input_name` is `"x"` for the data or `"d"` for the distances."""

    function: str
    input_name: str
    max_observations: float
    options: tuple[str, ...]
    is_hierarchical: bool = False


# Distances take 4 n^2 bytes, and R copies them. agnes and diana also take n^3 steps.
R_METHODS = {
    "r_kmeans": _RFunction("stats::kmeans", "x", np.inf, ("n_restarts", "iter_max", "algorithm")),
    "r_hclust": _RFunction("stats::hclust", "d", 20_000, ("linkage",), is_hierarchical=True),
    "r_pam": _RFunction("cluster::pam", "d", 10_000, ("variant", "n_restarts")),
    "r_clara": _RFunction("cluster::clara", "x", np.inf, ("samples", "sampsize")),
    "r_agnes": _RFunction("cluster::agnes", "d", 5_000, ("linkage",), is_hierarchical=True),
    "r_diana": _RFunction("cluster::diana", "d", 5_000, (), is_hierarchical=True),
    "r_fanny": _RFunction("cluster::fanny", "d", 5_000, ("memb_exp", "maxit", "tol")),
}
R_ARGUMENT_NAMES = {"n_restarts": "nstart", "linkage": "method"}
DEFAULT_R_ARGUMENTS: dict[str, dict[str, Any]] = {
    "r_kmeans": {"nstart": 25, "iter.max": 100},
    "r_hclust": {"method": "average"},
    "r_clara": {"samples": 50, "pamLike": True, "rngR": True, "correct.d": True},
}

R_SOURCE_TEMPLATE = """
function(x, ks, seed, options) {{
  delayedAssign("d", {distance})
  fit <- function(...) do.call({method.function}, c(list(quote({method.input_name}), ...), options))
  if ("{method.input_name}" == "d" && anyNA(d)) return(NULL)
  delayedAssign("tree", stats::as.hclust(fit()))
  lapply(ks, function(k) {{
    messages <- character()
    set.seed(seed)
    result <- withCallingHandlers({cut}, warning = function(w) {{
      messages <<- union(messages, conditionMessage(w))
      invokeRestart("muffleWarning")
    }})
    labels <- if (is.null(result[["clustering"]])) result[["cluster"]] else result[["clustering"]]
    list(labels = labels, memberships = result[["membership"]], warnings = messages)
  }})
}}
"""


@dataclass(frozen=True, eq=False)
class RClustering:
    """One clustering by R.

    Attributes
    ----------
    labels
        R's cluster numbers, minus 1.
    memberships
        Observations x clusters from fanny, whose `labels` are each row's argmax; otherwise None.
    notes
        R's warnings, such as that fanny did not converge.
    """

    labels: Codes
    memberships: NDArray | None = None
    notes: tuple[str, ...] = ()


def cluster_in_r(
    X: MatrixOrSpace, method: str, ks: Iterable[int], *, rng: Seed = 0, **options: Any
) -> list[RClustering]:
    """Cluster in R for each number of clusters, in one call that computes the distances once.

    Parameters
    ----------
    X
        Observations x features, or a `Space`, whose metric and missing values are honoured.
    method
        `"r_kmeans"`, `"r_hclust"`, `"r_pam"`, `"r_clara"`, `"r_agnes"`, `"r_diana"` or `"r_fanny"`
        (Kaufman and Rousseeuw 1990 for the last five).
    ks
        The numbers of clusters.
    rng
        The seed, given to `set.seed` before each k.
    **options
        `n_restarts` (kmeans, pam), `linkage` (hclust, agnes), and R's `iter_max`, `algorithm`
        (kmeans), `variant` (pam), `samples`, `sampsize` (clara), and `memb_exp`, `maxit`, `tol`
        (fanny).

    Examples
    --------
    >>> cluster_in_r([0, 1, 2, 10, 12, 30], "r_pam", [3])[0].labels.tolist()  # needs R
    [0, 0, 0, 1, 1, 2]
    """
    check_choice("method", method, R_METHODS)
    space, spec, ks = as_space(X), R_METHODS[method], list(ks)
    validate_r_input(space, method, ks)
    x, distance = convert_space_to_r(space)
    if options.get("linkage") in ("centroid", "median"):  # these need squared distances
        distance = f"({distance})^2"
    fit_expression = "list(cluster = stats::cutree(tree, k))" if spec.is_hierarchical else "fit(k)"
    source = INDICES + R_SOURCE_TEMPLATE.format(method=spec, distance=distance, cut=fit_expression)
    seed, arguments = as_seed(rng) % 2**31, _translate_options(space, method, options)
    fits = r_bridge.run(source, x, ks, seed, arguments)
    if fits is None:
        raise InputError(
            f"Missing values (NaN) leave the {space.metric} distance undefined for some pairs of "
            "observations. Impute them with pp.impute, or drop those observations with "
            "pp.filter_complete."
        )
    return [
        RClustering(
            (fit["labels"] - 1).astype(np.int32),
            fit["memberships"],
            tuple(f"{spec.function} with k={k}: {text}" for text in fit["warnings"]),
        )
        for k, fit in zip(ks, fits, strict=True)
    ]


def convert_space_to_r(space: Space, x: str = "x") -> tuple[Any, str]:
    """Return the data of `space` for R, and the R expression that computes its distances.

    The data is a matrix, or a list of matrices for mixed data types. `x` is its variable name in R.
    """
    if not space.weighted_spaces:
        size = len(space) * space.n_features
        check_limit("Values sent to R", size, MAX_VALUES, "Use fewer features, such as X_pca.")
        return space.get_dense_rows(slice(None)), DISTANCES[space.metric].format(x=x)
    parts = [
        convert_space_to_r(part, f"{x}[[{i}]]")
        for i, (part, _) in enumerate(space.weighted_spaces, 1)
    ]
    terms = [f"{w!r} * ({d})" for (_, w), (_, d) in zip(space.weighted_spaces, parts, strict=True)]
    return [values for values, _ in parts], " + ".join(terms)


def validate_r_input(space: Space, method: str, ks: list[int]) -> None:
    """Raise an error if `method` does not support `space` or a number of clusters in `ks`."""
    alternative = "Use r_clara or r_kmeans, or select fewer observations with `mask`."
    check_limit(
        f"Observations for {method}", len(space), R_METHODS[method].max_observations, alternative
    )
    max_clusters = len(space) if R_METHODS[method].is_hierarchical else len(space) - 1
    if method == "r_fanny":
        max_clusters = len(space) // 2 - 1
    for k in ks:
        check_count("n_clusters", k)
        if k > max_clusters:
            raise InputError(
                f"`n_clusters` is {k}; expected at most {max_clusters} for {method} on "
                f"{len(space)} observations."
            )
    if method == "r_kmeans":
        space.require_coordinates(method)
    if method == "r_clara" and space.metric not in ("euclidean", "manhattan"):
        raise InputError(
            f"`metric` is {space.metric!r}; r_clara supports only 'euclidean' and 'manhattan'. "
            "r_pam takes any metric."
        )


def _translate_options(space: Space, method: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` under R's argument names, merged over `DEFAULT_R_ARGUMENTS`."""
    arguments = {name: value for name, value in options.items() if value is not None}
    supported = R_METHODS[method].options
    if unsupported := set(arguments) - set(supported):
        raise InputError(
            f"{method} has no option {format_name_list(sorted(unsupported))}. Supported options: "
            f"{format_name_list(supported)}."
        )
    if method == "r_hclust" and arguments.get("linkage") == "ward":
        arguments["linkage"] = "ward.D2"  # the criterion that agnes and scipy call "ward"
    if method == "r_clara":
        arguments["metric"] = space.metric
    translated = {
        R_ARGUMENT_NAMES.get(name, name.replace("_", ".")): v for name, v in arguments.items()
    }
    return DEFAULT_R_ARGUMENTS.get(method, {}) | translated
