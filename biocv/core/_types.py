"""Type aliases for the parameters and return values of the public functions."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

#: A numeric matrix, dense or sparse.
type Matrix = ArrayLike | pd.DataFrame | sparse.sparray | sparse.spmatrix
#: The names of observations or of groups.
type Names = Iterable[Hashable] | pd.Index

#: One label for each observation. The index of a Series names the observations.
type Labels = ArrayLike | Sequence[Hashable] | pd.Series | pd.Categorical
#: The members of each group, keyed by group name.
type Sets = Mapping[Any, Iterable[Hashable]]

#: One number of clusters, or several candidates.
type ClusterCounts = int | Iterable[int]
#: One resolution, or several candidates.
type Resolutions = float | Iterable[float]
#: Additional keyword arguments of a clusterer.
type ClustererOptions = Mapping[str, Any]

#: A float for one partition, and an array with an entry for each of several.
type IndexValue = float | NDArray[np.float64]


class Estimator(Protocol):
    """A clusterer in scikit-learn's style."""

    def fit_predict(self, X: Matrix) -> Labels:
        """Return a cluster label for each row of `X`."""


#: A method's name, an estimator, or a function `(X)` or `(X, value)` that returns labels.
type Clusterer = str | Estimator | Callable[..., Labels]
