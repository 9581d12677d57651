"""Cluster annotation against a reference grouping."""

import pandas as pd
from anndata import AnnData

from biocv.anndata_io import (
    Mask,
    check_output_names,
    filter_column_names,
    infer_clustering_axis,
    iter_cell_hierarchies,
    read_atlas,
    read_clusterings,
    read_reference,
    write_result,
)
from biocv.core import InputError, Seed, accept_whole_floats, as_seed
from biocv.metrics import GroupWeights
from biocv.reference import (
    Atlas,
    MarkerSets,
    PermutationTestOptions,
    ReferenceGroups,
    ReferenceLike,
    ReferenceOption,
    add_concordance_tables,
    annotate_clusters,
    assign_cluster_names,
    parse_reference_options,
)
from biocv.results import Annotation

MAX_SIGNATURE_GROUPS = 50  # group names that identify the reference when detecting a rerun


@accept_whole_floats
def annotate(
    adata: AnnData,
    key: str | pd.Series,
    reference: ReferenceLike | AnnData,
    *,
    reference_key: str | None = None,
    axis: str | None = None,
    max_fdr: float = 0.05,
    n_permutations: int = 999,
    weights: GroupWeights = "uniform",
    unmatched: str = "free",
    solver: str = "auto",
    mask: Mask = None,
    out: str | None = "biocv_annotate",
    rng: Seed = 0,
    n_jobs: int | None = None,
    **options: ReferenceOption,
) -> Annotation:
    """Annotate each cluster from a reference, and measure the clustering's agreement with it.

    - Cells against reference cell types: a cluster is named after its most frequent type, and is
      flagged as mixed if that type has under two thirds of its cells. `relations` says whether it
      is the same as a type, split from one, merged from several, or conflicting.
    - Cells against gene sets, such as `{"B": ["MS4A1", "CD79A"]}`, a GMT file or GO: a cluster is
      named after the set that best matches its marker genes, from `raw` or else `X`. A gene with a
      trailing minus, `"CD8A-"`, is a negative marker. A table of `tl.markers` also gives sets. A
      tie or weak evidence gives no name.
    - Cells against another AnnData: a cluster is named after the type in `reference_key` whose mean
      expression matches its own, and is unnamed if the atlas lacks its type. Both data sets need
      counts or log values, and no integration.
    - Genes: a cluster is named after its most enriched term, since the matching of Narasimhamurthy
      (2006, 5.3.1) favours small terms.

    The other parameters are those of `compare`.

    Parameters
    ----------
    key
        Key of one clustering, or its labels as a Series.
    reference_key
        If `reference` is an AnnData, the column of its `obs` with the cell types.
    max_fdr
        Maximum false discovery rate of a term that names a cluster.
    out
        Key in `uns` and prefix of the output columns. None stores nothing.
    **options
        Any of :class:`ReferenceOptions`.

    Returns
    -------
    Annotation
        Each cluster's name in `clusters`, the `enrichment` tests, the agreement `measures` and a
        `verdict`. It is stored in `uns[out]`. For a hard partition, each observation's cluster name
        is written to the column `out` of `obs` or `var`.

    Examples
    --------
    >>> from anndata import AnnData
    >>> labels = {"cluster": ["0"] * 10 + ["1"] * 10, "type": ["B"] * 9 + ["T"] * 11}
    >>> adata = AnnData(obs=pd.DataFrame(labels).rename(index=str))
    >>> annotate(adata, "cluster", "type").clusters["name"].tolist()
    ['B', 'T']
    """
    if not isinstance(key, str | pd.Series):
        raise InputError(
            f"`key` has type {type(key).__name__}; expected one clustering, as a string or a "
            "Series. For several keys, use `tl.compare`."
        )
    reference_options = parse_reference_options(options, for_annotation=True)
    test_options = PermutationTestOptions(
        max_fdr=max_fdr,
        n_permutations=n_permutations,
        weights=weights,
        unmatched=unmatched,
        solver=solver,
        rng=as_seed(rng),
        n_jobs=n_jobs,
    )
    axis = infer_clustering_axis(adata, axis, key)
    inputs = filter_column_names(adata, axis, key, reference)
    check_output_names(adata, out, axis, [f"{out}"], inputs)
    reference_data: ReferenceGroups | MarkerSets | Atlas
    if isinstance(reference, AnnData):
        reference_data = read_atlas(adata, axis, reference, reference_key, reference_options)
    elif reference_key is None:
        reference_data = read_reference(adata, axis, reference, reference_options)
    else:
        raise InputError(
            f"reference_key={reference_key!r} requires an AnnData as `reference`; got "
            f"{type(reference).__name__}."
        )
    clustering = read_clusterings(adata, axis, [key], mask)

    result = annotate_clusters(clustering, reference_data, test_options)
    if isinstance(reference_data, ReferenceGroups):
        hierarchy = _find_hierarchy(adata, result.key) if result.by_cell_type else None
        result = add_concordance_tables(result, clustering, reference_data, hierarchy)

    labels = clustering.by_name[result.key]
    columns = {f"{out}": assign_cluster_names(labels, result)} if labels.kind == "hard" else {}
    call = [*inputs, *map(str, reference_data.groups.groups[:MAX_SIGNATURE_GROUPS])]
    return write_result(
        adata, result, out, columns=columns, rows=clustering.rows, inputs=inputs, call=call
    )


def _find_hierarchy(adata: AnnData, key: str) -> tuple[pd.DataFrame, pd.Series] | None:
    """Return the nodes and leaves of the validation that wrote `key`, or else of the latest one."""
    hierarchies = list(iter_cell_hierarchies(adata))
    prefix = key.removesuffix("_fine").removesuffix("_population")
    matching = [
        stored for stored in hierarchies if stored.validation.params["out"] in (key, prefix)
    ]
    if not hierarchies:
        return None
    stored = (matching or hierarchies)[-1]
    return stored.validation.hierarchy, stored.leaves
