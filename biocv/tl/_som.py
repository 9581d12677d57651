"""Self-organising map of cells or genes."""

import numpy as np
from anndata import AnnData

from biocv import cluster
from biocv.anndata_io import (
    Mask,
    Metric,
    SpaceOptions,
    Use,
    check_output_names,
    resolve_axis,
    select_data,
    write_result,
)
from biocv.cluster import build_som_data_type_table, build_som_unit_table
from biocv.core import Seed, accept_whole_floats, as_categorical, as_seed, compact_codes
from biocv.results import SomResult


@accept_whole_floats
def som(
    adata: AnnData,
    *,
    axis: str = "obs",
    n_clusters: int | None = None,
    grid: tuple[int, int] | None = None,
    use: Use = None,
    metric: Metric = None,
    neighbors_key: str | None = None,
    mask: Mask = None,
    n_steps: int | None = None,
    learning_rate: tuple[float, float] = (0.5, 0.01),
    radius: tuple[float, float] | None = None,
    out: str | None = "biocv_som",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> SomResult:
    """Cluster cells or genes on a self-organising map, from one data type or several.

    The method is that of Narasimhamurthy (2006), section 5.4.1; see `cluster.som`.

    Parameters
    ----------
    adata
        Annotated data matrix.
    axis
        `"obs"` clusters cells, `"var"` genes.
    n_clusters
        Number of map units.
    grid
        Rows and columns of the map, as an alternative to `n_clusters`.
    n_steps
        Number of training steps, each on one observation.
    learning_rate, radius, rng, n_jobs
        As for `cluster.som`.
    use
        One matrix, a list of them, or `{matrix: weight}`. None, also in a list or dict, is the
        default space: the neighbour graph's for cells, and standardised profiles for genes.
    metric
        One distance, or one for each matrix.
    neighbors_key
        Key of the neighbour graph whose space is the default.
    mask
        Observations to cluster, as a boolean vector or the name of a boolean column.
    out
        Key in `uns` and prefix of the output columns. None stores nothing.

    Returns
    -------
    SomResult
        The table `units`, their `prototypes`, and the quantization and topographic errors. Each
        observation's unit is written to the categorical column `out` of `obs` or `var`, and the
        result to `uns[out]`.

    Examples
    --------
    >>> from anndata import AnnData
    >>> adata = AnnData(np.array([[1.0, 2, 9, 8], [2, 4, 5, 5], [3, 7, 1, 0]]))
    >>> adata.varm["motifs"] = np.array([[1, 0], [1, 0], [0, 1], [0, 1]])
    >>> use, metric = {None: 0.7, "motifs": 0.3}, ["euclidean", "jaccard"]
    >>> som(adata, axis="var", n_clusters=2, use=use, metric=metric).units["size"].tolist()
    [2, 2]
    """
    check_output_names(adata, out, resolve_axis(adata, axis), [f"{out}"])
    selected, seed = (
        select_data(adata, axis, SpaceOptions(use, metric, neighbors_key), mask),
        as_seed(rng),
    )

    fit = cluster.som(
        selected.space,
        n_clusters,
        grid=grid,
        n_steps=n_steps,
        learning_rate=learning_rate,
        radius=radius,
        rng=seed,
        n_jobs=n_jobs,
    )

    units, notes = build_som_unit_table(fit), list(selected.notes)
    if n_empty := np.count_nonzero(units["size"] == 0):
        notes.append(f"{n_empty} of the {len(units)} units are empty.")
    labels = np.full(len(getattr(adata, selected.axis)), -1, dtype=np.int32)
    labels[selected.rows] = fit.labels
    settings = {
        "learning_rate": list(learning_rate),
        "radius": list(fit.radius),
        "grid": list(fit.grid),
        "n_steps": fit.n_steps,
        "rng": seed,
    }
    result = SomResult(
        axis=selected.axis,
        params=selected.params | settings,
        notes=notes,
        labels=labels,
        units=units,
        prototypes=np.hstack(fit.prototypes),
        data_types=build_som_data_type_table(selected.space, selected.use),
        quantization_error=fit.quantization_error,
        topographic_error=fit.topographic_error,
    )
    column = as_categorical(*compact_codes(fit.labels))
    return write_result(adata, result, out, columns={f"{out}": column}, rows=selected.rows)
