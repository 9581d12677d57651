"""Cluster validation: sweep, score, recommend, and compare with a reference and with R."""

from collections.abc import Mapping, Sequence

from anndata import AnnData

import r_bridge
from biocv import selection
from biocv.anndata_io import (
    Covariates,
    Mask,
    Metric,
    SpaceOptions,
    SweepOptions,
    Use,
    as_key_list,
    build_validation,
    filter_column_names,
    get_new_columns,
    read_comparison_input,
    read_validation_input,
    resolve_axis,
    resolve_grading_settings,
    write_result,
)
from biocv.core import (
    ClusterCounts,
    Clusterer,
    ClustererOptions,
    Grouping,
    Resolutions,
    Seed,
    accept_whole_floats,
    as_seed,
)
from biocv.crosscheck import check_against_r
from biocv.reference import ReferenceLike, compare_recommended_labels
from biocv.results import Validation
from biocv.selection import describe_assessment, select_best_assessment


@accept_whole_floats
def validate(
    adata: AnnData,
    *,
    axis: str = "obs",
    keys: str | Sequence[str] | None = None,
    method: Clusterer | Sequence[Clusterer] | None = None,
    n_clusters: ClusterCounts | None = None,
    resolutions: Resolutions | None = None,
    reference: ReferenceLike | None = None,
    use: Use = None,
    metric: Metric = None,
    neighbors_key: str | None = None,
    mask: Mask = None,
    n_restarts: int | None = None,
    options: ClustererOptions | None = None,
    alpha: float | None = None,
    n_replicates: int | None = None,
    rebuild_graph: bool = False,
    n_levels: int = 2,
    covariates: Covariates = None,
    markers: bool = True,
    clinical: str | Sequence[str] | None = None,
    n_resamples: int = 0,
    reference_options: Mapping[str, object] | None = None,
    check_r: bool = False,
    exact: bool = False,
    out: str | None = "biocv",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Validation:
    """Estimate the number of clusters, test each cluster, and compare with a reference.

    Generates and scores candidate clusterings (Narasimhamurthy 2006, ch. 4 and 5), tests every
    boundary between their clusters, and recommends one candidate.

    Parameters
    ----------
    adata
        Annotated data matrix of cells or samples x genes.
    axis
        `"obs"` clusters cells or samples, and `"var"` genes.
    keys
        Existing label columns to evaluate instead of a sweep. A column that biocv wrote inherits
        the space, `mask`, `covariates` and `alpha` of the run that it derives from.
        If `n_clusters` or `resolutions` is also given, they are ranked together with that sweep.
    method
        `"leiden"` (the default for cells), `"modules"` (for genes in 20 samples or more, without
        `n_clusters`), `"kmeans"` (for other genes), `"hierarchical"`, one of R's
        (`"r_kmeans"`, `"r_hclust"`, `"r_pam"`, `"r_clara"`, `"r_agnes"`, `"r_diana"`, `"r_fanny"`),
        a scikit-learn estimator, a function `(X, k)` or `(X)` that returns labels, or a list of
        these. `"consensus"`, alone or in the list, adds the consensus of the other candidates.
    n_clusters, resolutions
        One value or several. The defaults are k = 2..10, and 14 resolutions from 0.02 to 3.
    reference
        Reference grouping to compare the recommended candidate with: a key of the AnnData, a
        `Path`, a `Grouping`, a dict of sets or a Series. Gene sets annotate clusters of cells
        through their marker genes. It never influences the recommendation.
    use
        `"X"`, `"layers.counts"`, `"obsm.X_pca"` or a bare key, optionally sliced as in
        `"X_pca[:20]"`; a list, or a dict of weights, combines data types. By default cells use the
        space of their neighbour graph, else their embedding, else `X`, and genes use standardised
        profiles. Raw values are preprocessed on a copy, as by `pp.prepare`, unless `use="X"`.
    metric
        Distance metric, such as `"euclidean"`, `"cosine"` or `"correlation"`, or one per data type.
        By default that of the graph, else Euclidean. `metrics.silhouette` lists all metrics.
    neighbors_key
        Key of the scanpy neighbour graph to use. If there is no graph, a temporary one is built.
    mask
        Observations to use, as a boolean vector or the name of a boolean column.
    n_restarts
        Number of restarts per setting: by default up to 200 for k-means, and 1 for Leiden.
    options
        Additional arguments of the clusterer, such as `{"linkage": "average"}`.
    alpha
        Significance level of each test for a density gap or a reproducible difference; the
        default is 0.05.
    n_replicates
        Number of subsamples for stability. The default is 10, and up to 30 if the best candidates
        nearly tie. With 0, no cluster is trusted.
    rebuild_graph
        Rebuild the neighbour graph for each subsample. PCA is never recomputed.
    n_levels
        Rounds of clustering within each cluster, each of which may add several levels to the
        hierarchy. With 0, the tree ends at the recommended clusters.
    covariates
        A column, or a list of columns, for any of `"batch"`, `"donor"`, `"condition"`, `"depth"`,
        `"mito"`, `"doublet"` and `"phase"`. By default they are detected by their standard names;
        `{}` disables this. A cluster from a single batch or donor is not trusted, a split by
        sequencing depth is unsupported, and clusters of one cell type in two batches are merged.
        For genes, name columns of `obs`: a module that follows only the batch is not trusted.
    markers
        Find marker genes of each cluster of cells and of doubtful splits, in `raw` or else `X`.
    clinical
        Columns to test for association with the clusters, for up to 3,000 samples. They do not
        influence the recommendation.
    n_resamples
        Number of resamples for a consensus over k, which does not influence the recommendation. If
        it is 0 and `clinical` is given, 200 are used.
    reference_options
        Additional arguments of :func:`annotate`, such as `{"enriched": 0.01, "background": ...}`.
        Its `gene_symbols` column also names the genes in the result and the report.
    check_r
        Recompute the recommended candidate's indices in R, as :func:`crosscheck` does.
    exact
        Compute every index on all observations. By default, silhouettes are estimated from a sample
        above 25,000 observations, and Dunn and connectivity are skipped above 10,000.
    out
        Prefix of the output keys and columns. None writes nothing. Any earlier result that differs
        from this one is kept under a new key, which the verdict reports.
    rng
        Random seed.
    n_jobs
        Number of workers, by default one per core. The result does not depend on it.

    Returns
    -------
    Validation
        It prints as the verdict. `best` is the name of the recommended candidate, `structure` is
        `"clear"`, `"weak"` or `"none"`, `best_clusters` marks the `trusted` clusters, `table` has
        one row per candidate, `hierarchy` one per node of the cluster tree, and `to_html` writes
        the report. Each new candidate is written to a categorical column of `obs` or `var`, such as
        `biocv_leiden_0.5` or `biocv_kmeans_4`; the recommended labels also to `biocv`, their
        populations to `biocv_population` and the leaves of the tree to `biocv_fine`; the result to
        `uns["biocv"]`. Recommended labels that no setting produced are the candidate
        `biocv_refined`.

    Examples
    --------
    >>> import biocv as bcv
    >>> adata = bcv.datasets.spellman()
    >>> result = bcv.tl.validate(adata, axis="var", n_clusters=range(2, 7), reference="phase")
    >>> result.structure, adata.var["biocv"].equals(adata.var[result.best])
    ('weak', True)
    """
    seed, key_list = as_seed(rng), [] if keys is None else as_key_list(keys)
    mask, covariates, alpha = resolve_grading_settings(
        adata,
        resolve_axis(adata, axis, key_list),
        key_list,
        mask,
        covariates,
        alpha,
        is_validation=True,
    )
    gene_symbols = (reference_options or {}).get("gene_symbols")
    validation_input = read_validation_input(
        adata,
        axis,
        keys,
        SweepOptions(method, n_clusters, resolutions, n_restarts, options),
        SpaceOptions(use, metric, neighbors_key),
        mask=mask,
        covariates=covariates,
        markers=markers,
        clinical=clinical,
        n_resamples=n_resamples,
        gene_symbols=None if gene_symbols is None else str(gene_symbols),
        out=out,
    )
    selected = validation_input.spaces[0].selected
    reference_options = {"rng": seed, "n_jobs": n_jobs, **(reference_options or {})}
    reference_data, test_options = read_comparison_input(
        adata, selected, reference, reference_options
    )
    inputs = [*validation_input.keys, *filter_column_names(adata, selected.axis, reference)]
    if check_r:
        r_bridge.run("function() NULL")  # fail before clustering if R is unavailable

    assessments = [
        selection.validate(
            space.objects,
            labels=space.request.input_partitions,
            recipes=space.clustering_parameters,
            covariates=space.covariates,
            features=space.features,
            diagnostic_data=space.diagnostic_data,
            profiles=space.profiles,
            prefix=space.request.prefix,
            alpha=alpha,
            n_replicates=n_replicates,
            rebuild_graph=rebuild_graph,
            n_levels=n_levels,
            exact=exact,
            rng=seed,
            n_jobs=n_jobs,
            **vars(space.options),
        )
        for space in validation_input.spaces
    ]
    best_index, assessment = select_best_assessment(
        assessments, validation_input.context.input_partitions
    )
    space, labels = validation_input.spaces[best_index], assessment.labels
    description = describe_assessment(
        assessment, space.selected.space, space.profiles, validation_input.context, seed
    )
    comparison = compare_recommended_labels(
        assessment,
        selected.rows,
        validation_input.axis_length,
        reference_data,
        test_options,
        check_r=check_r,
    )
    r_checks = None
    if check_r:
        r_checks = check_against_r(
            Grouping.from_labels(labels),
            space.selected.space,
            reference=comparison.r_check_inputs,
            seed=seed,
        )

    result = build_validation(
        validation_input, space, assessment, description, comparison, r_checks
    )
    columns = get_new_columns(assessment.sweep, validation_input.keys)
    columns |= {
        f"{out}": labels,
        f"{out}_population": assessment.objects["population"],
        f"{out}_fine": assessment.objects["fine"],
    }
    return write_result(
        adata,
        result,
        out,
        columns=columns,
        matrices=assessment.sweep.memberships,
        rows=selected.rows,
        inputs=inputs,
        copies={f"{out}": assessment.best},
        call={"keys": validation_input.keys},
    )
