"""The base classes of the results of `tl`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any

import pandas as pd

LIBRARIES = ("biocv", "anndata", "scanpy", "numpy", "scipy", "pandas", "numba", "pulp")


@cache
def _get_library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """Base of the results that `tl` stores and `tl.load` restores.

    A result with a table of `clusters` also gives it as `by_cluster()`: indexed by the label as
    a string, and first by `candidate` if the table has those.

    A subclass is listed in `RESULT_CLASSES`. Its fields may be strings, numbers, None, lists and
    dicts of those, arrays, other results, and DataFrames with fixed column names.

    Attributes
    ----------
    axis
        `"obs"` or `"var"`.
    params
        The resolved options, including the seed `rng`.
    versions
        The versions of the libraries that computed the result.
    notes
        Sentences on what was omitted, sampled or assumed. A tool that returns a DataFrame has
        them in its `attrs["notes"]`.
    """

    axis: str
    params: Mapping[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=lambda: dict(_get_library_versions()))
    notes: list[str] = field(default_factory=list)

    @property
    def noun(self) -> str:
        """The plural noun for the observations: cells, samples or genes."""
        return self.params.get("noun", "genes" if self.axis == "var" else "cells")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClusterResult(Result):
    """A result with a table of clusters."""

    clusters: pd.DataFrame

    def by_cluster(self) -> pd.DataFrame:
        """Index the clusters in the same way for every tool.

        Returns
        -------
        pandas.DataFrame
            `clusters`, indexed by the label as a string, and first by `candidate` if it has those.
        """
        table = self.clusters if "cluster" in self.clusters else self.clusters.reset_index()
        index = ["candidate", "cluster"] if "candidate" in table else ["cluster"]
        return table.astype(dict.fromkeys(index, str)).set_index(index)
