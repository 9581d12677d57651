"""Voting among several annotations of the same cells."""

from collections.abc import Sequence

from anndata import AnnData

from biocv.anndata_io import (
    AXIS_NOUNS,
    Mask,
    as_key_list,
    check_output_names,
    read_partitions,
    resolve_axis,
    resolve_mask,
    write_result,
)
from biocv.classifiers import build_vote_tables
from biocv.results import VoteResult


def vote(
    adata: AnnData,
    keys: Sequence[str],
    *,
    truth: str | None = None,
    placeholders: str | Sequence[str] | None = None,
    method: str = "plurality",
    axis: str | None = None,
    mask: Mask = None,
    out: str | None = "biocv_vote",
) -> VoteResult:
    """Label each cell by a vote among annotators, and evaluate the vote against any true labels.

    Labels are compared as strings, so the annotators must share a vocabulary; for clusterings,
    whose labels are arbitrary, use `tl.consensus`. A missing label is an abstention, and counts as
    incorrect in accuracies. A tie is flagged and gets no label.

    The bounds are those of Narasimhamurthy (2006), ch. 2, for binary (correct or incorrect)
    outcomes. With more than two classes the lower bound still holds for a plurality vote that
    breaks ties at random, but the upper bound does not.

    Parameters
    ----------
    adata
        Annotated data matrix.
    keys
        Two or more label columns.
    truth
        Column of true labels. Cells without one are voted on, but not scored.
    placeholders
        Values of `truth` that mean "no label". By default "Unknown", "unassigned", "nan" and the
        like, in any letter case; `[]` scores every value.
    method
        `"plurality"` selects the label with the most votes. `"majority"` selects it only if it has
        more than half of the votes cast.
    axis
        `"obs"` or `"var"`; by default the axis that has `keys`.
    mask
        Cells to vote on, as a boolean vector or the name of a boolean column.
    out
        Key in `uns` and prefix of the output columns. None stores nothing.

    Returns
    -------
    VoteResult
        The outcome for each of the `cells`, a row for each of the `annotators`, and with true
        labels the accuracies and their bounds. It is stored in `uns[out]`, with the columns `{out}`
        (the label), `{out}_agreement` and `{out}_tied`.

    Examples
    --------
    >>> import pandas as pd
    >>> from anndata import AnnData
    >>> labels = {"a": ["T", "B", "T"], "b": ["T", "B", "NK"], "c": ["B", "B", None]}
    >>> adata = AnnData(obs=pd.DataFrame(labels, index=["x", "y", "z"]))
    >>> vote(adata, ["a", "b", "c"])
    A plurality vote of 3 annotators labels 2 of 3 cells; 1 are tied.
    ...
    >>> adata.obs["biocv_vote"].tolist()
    ['T', 'B', nan]
    """
    keys = as_key_list(keys)
    inputs = keys if truth is None else [*keys, truth]
    axis = resolve_axis(adata, axis, inputs)
    fields = {f"{out}": "label", f"{out}_agreement": "agreement", f"{out}_tied": "tied"}
    check_output_names(adata, out, axis, list(fields), inputs)
    rows = resolve_mask(adata, axis, mask)
    partitions = read_partitions(adata, axis, inputs, rows)

    if isinstance(placeholders, str):
        placeholders = [placeholders]
    tables, notes = build_vote_tables(
        partitions, method, AXIS_NOUNS[axis], has_truth=truth is not None, placeholders=placeholders
    )

    tables["cells"].insert(0, "position", rows)
    params = {"keys": keys, "truth": truth, "method": method}
    result = VoteResult(axis=axis, params=params, notes=notes, **tables)
    columns = {name: result.cells[field].copy() for name, field in fields.items()}
    return write_result(adata, result, out, columns=columns, rows=rows, inputs=inputs)
