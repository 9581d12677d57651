"""Readers of results saved in R by `saveRDS` or `write.csv`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from biocv.core import (
    Grouping,
    InputError,
    MissingKeyError,
    check_count,
    format_name_list,
    require_unique_names,
)
from biocv.io._labels import read_labels
from biocv.io._r_results import convert_result
from biocv.io._r_serialization import parse_rds
from biocv.io._table import parse_table
from biocv.io._text import PathLike, get_suffix, read_text, wrap_read_errors

SILHOUETTE_COLUMNS = ["cluster", "neighbor", "sil_width"]


def read_rds(
    path: PathLike, *, column: str | None = None, n_clusters: int | None = None, soft: bool = False
) -> Grouping:
    r"""Read a clustering that was saved in R.

    The file may contain the result of `kmeans`, `pam`, `clara`, `fanny`, `hclust`, `agnes`, `diana`
    or `silhouette`, a factor or other vector, a data frame, a Seurat object or a
    SingleCellExperiment, or the list from ConsensusClusterPlus or WGCNA's `blockwiseModules`.
    Observations keep their names. If they are unnamed, or have R's default names 1 to n, they are
    aligned by position.

    R is not needed, and no code in the file is run.

    Parameters
    ----------
    path
        An .rds file, or a table from `write.csv`.
    column
        The label column of a table. By default the only column, or else `cluster`.
    n_clusters
        The number of clusters at which to cut a tree, or the k of ConsensusClusterPlus to read.
    soft
        Read fanny's soft memberships instead of its labels.

    Returns
    -------
    Grouping
        The clustering, which `tl.compare` and the functions of `metrics` accept directly.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "kmeans.csv"  # write.csv(fit$cluster, path)
    >>> _ = path.write_text('"","x"\n"CLN2",1\n"CLB2",2\n"CLN1",1\n')
    >>> sorted(read_rds(path).to_sets()["1"])
    ['CLN1', 'CLN2']
    """
    table = _read_r_result(Path(path), n_clusters, "memberships" if soft else "labels")
    if soft:
        grouping = Grouping.from_membership(table, groups=range(1, table.shape[1] + 1))
    else:
        grouping = Grouping.from_labels(_select_label_column(table, column, Path(path)))
    return replace(grouping, objects=None) if isinstance(table.index, pd.RangeIndex) else grouping


def read_r_table(path: PathLike) -> pd.DataFrame:
    """Read a data frame that was saved in R, such as Seurat's metadata, with all its columns.

    From an .rds file, factors keep their levels and order. From `write.csv`, values are strings.

    Returns
    -------
    DataFrame
        Indexed by R's row names, or by position if those are 1 to n.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "meta.rds"
    >>> import rdata
    >>> rdata.write_rds(path, pd.DataFrame({"type": pd.Categorical(["B", "T"])}))  # as saveRDS
    >>> read_r_table(path)["type"].tolist()
    ['B', 'T']
    """
    return _read_r_result(Path(path), None, "labels")


def read_r_silhouette(path: PathLike) -> pd.DataFrame:
    r"""Read a silhouette that was saved in R, alone or inside the result of `pam` or `fanny`.

    Pass the path or the result to `tl.crosscheck` as `saved` to compare it with biocv's.

    Returns
    -------
    DataFrame
        One row per observation, indexed by name or else by position: its `cluster`, the nearest
        other cluster as `neighbor`, and its silhouette `width`.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "silhouette.csv"
    >>> _ = path.write_text('"","cluster","neighbor","sil_width"\n"b",1,2,0.5\n"a",2,1,0\n')
    >>> read_r_silhouette(path)
       cluster  neighbor  width
    b        1         2    0.5
    a        2         1    0.0
    """
    path = Path(path)
    table = (
        _read_r_result(path, None, "widths")
        if get_suffix(path) == ".rds"
        else _read_silhouette_csv(path)
    )
    if not set(SILHOUETTE_COLUMNS) <= set(table.columns):
        raise InputError(
            f"{path.name} is not a silhouette: it has the columns "
            f"{format_name_list(table.columns)}; expected {format_name_list(SILHOUETTE_COLUMNS)}."
        )
    try:
        numbers = table[SILHOUETTE_COLUMNS].astype(object).astype(float)
        numbers = numbers.astype({"cluster": int, "neighbor": int})
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The silhouette columns of {path.name} must be numeric: {error}"
        ) from None
    return numbers.rename(columns={"sil_width": "width"})


def _read_r_result(path: Path, n_clusters: int | None, component: str) -> pd.DataFrame:
    if get_suffix(path) != ".rds":
        if n_clusters is not None or component == "memberships":
            raise InputError(f"`n_clusters` and `soft` require an .rds file; got {path.name}.")
        table = read_labels(path)
        return _set_row_names(table, table.index)
    if n_clusters is not None:
        check_count("n_clusters", n_clusters)
    value = parse_rds(path)
    with wrap_read_errors(path, f"an object of class {value.classes[0]}"):
        try:
            table, row_names = convert_result(value, n_clusters, component)
        except InputError as error:
            raise InputError(f"{path.name} cannot be used: {error}.") from None
    return _set_row_names(table, row_names)


def _read_silhouette_csv(path: Path) -> pd.DataFrame:
    """Read the columns as strings. Unlike a label table, a silhouette may lack row names."""
    table = parse_table(path, read_text(path)).parse_header(1, required=True)
    cells = table.to_frame().set_axis(table.columns, axis="columns")
    return _set_row_names(
        cells, None if table.columns[0] in SILHOUETTE_COLUMNS else cells.iloc[:, 0]
    )


def _set_row_names(
    table: pd.DataFrame, row_names: list[str] | pd.Index | pd.Series | None
) -> pd.DataFrame:
    """Index by `row_names`, or by position if they are a permutation of R's default 1 to n."""
    if row_names is not None:
        names = require_unique_names(pd.Index(list(row_names)))
        order = names.get_indexer(np.arange(1, len(names) + 1).astype(str))
        if (order < 0).any():
            return table.set_axis(names)
        table = table.iloc[order]
    return table.reset_index(drop=True)


def _select_label_column(table: pd.DataFrame, column: str | None, path: Path) -> pd.Series:
    default = table.columns[0] if table.shape[1] == 1 else "cluster"
    name = column or default
    if name not in table:
        raise MissingKeyError(
            f"{path.name} has no column {name!r}. Pass one of "
            f"{format_name_list(table.columns, 12)} as `column`."
        )
    if table[name].dtype.kind == "f":
        raise InputError(
            f"The column {name!r} of {path.name} has non-integer numbers; expected cluster labels."
        )
    return table[name]
