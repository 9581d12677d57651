"""`validate` on arrays: cluster, resample, test every boundary, score and rank."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from biocv.cluster import ClusteringFit, GeneModulesMethod, Observations, as_observations
from biocv.coexpression import MODULE_SELECTION_RULE, compute_held_out_scores, refine_modules
from biocv.core import (
    ClusterCounts,
    Clusterer,
    ClustererOptions,
    Clusterings,
    InputError,
    Labels,
    Matrix,
    MatrixOrSpace,
    Partitions,
    Resolutions,
    Seed,
    as_categorical,
    as_partitions,
    as_seed,
    check_count,
    limit_blas_threads,
)
from biocv.diagnostics import (
    Covariate,
    build_replication_table,
    flag_clusters,
    get_batch_codes,
    get_batch_covariates,
    get_depth_covariate,
    parse_covariates,
)
from biocv.hierarchy import TreeGrower
from biocv.selection._assessment import Assessment, get_candidate_clusters
from biocv.selection._candidates import (
    Candidate,
    CandidateRequest,
    Sweep,
    get_default_method,
    make_candidates,
    score_candidates,
    stack_candidates,
)
from biocv.selection._causes import DiagnosticData, add_causes
from biocv.selection._evaluation import (
    CandidateEvaluation,
    choose_perturbation,
    evaluate_candidates,
    evaluate_refined_labels,
    extend_perturbation,
    measure_graded_stability,
    remeasure_stability,
    resample_candidates,
)
from biocv.selection._gap_statistic import estimate_gap_curve
from biocv.selection._hierarchy import (
    add_local_recovery,
    apply_major_splits,
    as_feature_sources,
    build_recommended_hierarchy,
)
from biocv.selection._indices import compute_index_votes
from biocv.selection._notes import get_boundary_test_notes, get_graph_notes
from biocv.selection._params import AssessmentParams, RefinementParams
from biocv.selection._recommendation import (
    CONSENSUS_RULE,
    WEIGHT_RULE,
    Ranking,
    RefinedLabels,
    WeightedConsensus,
    find_runners_up,
    is_choice_uncertain,
    match_partitions,
    rank_candidates,
    refine_labels,
)
from biocv.selection._resample_cache import call_cached
from biocv.selection._tables import (
    build_boundary_table,
    build_cluster_table,
    build_null_table,
    build_observation_table,
    build_tree_table,
    build_trust_table,
    compute_silhouette_differences,
    get_population_codes,
)
from biocv.significance import (
    BoundaryTestData,
    FeatureSources,
)
from biocv.stability import ClusteringParameters, Perturbation, build_stability_tables

REFINED_NAME = "refined"


def validate(
    X: MatrixOrSpace,
    *,
    labels: Clusterings | None = None,
    method: Clusterer | Sequence[Clusterer] | None = None,
    n_clusters: ClusterCounts | None = None,
    resolutions: Resolutions | None = None,
    n_restarts: int | None = None,
    options: ClustererOptions | None = None,
    metric: str = "euclidean",
    graph: Matrix | None = None,
    covariates: Mapping[str, Labels | pd.DataFrame] | None = None,
    features: Matrix | FeatureSources | None = None,
    diagnostic_data: DiagnosticData | None = None,
    profiles: MatrixOrSpace | None = None,
    alpha: float = 0.05,
    n_replicates: int | None = None,
    rebuild_graph: bool = False,
    n_levels: int = 2,
    exact: bool = False,
    recipes: Sequence[ClusteringParameters] | None = None,
    prefix: str = "",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Assessment:
    """Estimate the number of clusters in the rows of `X` and test each cluster.

    :func:`biocv.tl.validate` reads an AnnData and calls this function. It documents the parameters
    that are not listed here.

    Parameters
    ----------
    labels
        Existing clusterings to evaluate: one label vector, or a table with one in each column.
    graph
        An adjacency matrix for Leiden, which otherwise builds one from 15 neighbours.
    covariates
        For each kind, such as `"donor"` or `"depth"`, a vector or a DataFrame of several.
    features
        If `X` is an embedding: the counts or logged values behind it, with the same rows.
        Boundaries are tested in them, and components are recomputed from them within each branch.
    diagnostic_data
        The expression values in which to find each cluster's `cause`; by default `features`.
    profiles
        For genes: their values over the samples. Modules are then tested in held-out samples, and
        the default clusterer is `"modules"`, or k-means under 20 samples.
    recipes, prefix
        The clustering parameters of each of `labels`, and the prefix of the new candidates' names.

    Returns
    -------
    Assessment
        The recommended `labels`, the `structure` (`"none"`, `"weak"` or `"clear"`), a row per
        cluster in `best_clusters`, a row per candidate in `table`, and the test results.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 5))
    >>> validate(X).structure
    'none'
    >>> X[:100, 0] += 10
    >>> validate(X).best_clusters[["size", "grade", "trusted"]].to_numpy().tolist()
    [[200, 'distinct', True], [100, 'distinct', True]]
    """
    # Validate every argument before the expensive steps.
    observations, seed = as_observations(X, metric, graph), as_seed(rng)
    check_count("n_levels", n_levels, 0)
    default = get_default_method(
        observations, of_genes=profiles is not None, settings=(n_clusters, n_restarts, options)
    )
    request = CandidateRequest.from_options(
        observations,
        method,
        default=default,
        input_partitions=None if labels is None else _parse_input_labels(labels, len(observations)),
        prefix=prefix,
        n_clusters=n_clusters,
        resolutions=resolutions,
        n_restarts=n_restarts,
        options=options,
    )
    if recipes is None:
        recipes = [ClusteringParameters(default, is_specified=False)] * len(request.keys)
    covariate_columns = parse_covariates(covariates, len(observations))
    perturbation, notes = choose_perturbation(
        observations, request, recipes, n_replicates, rebuild_graph
    )
    sources = as_feature_sources(features, observations)
    test_data = BoundaryTestData.from_space(
        observations.space,
        alpha,
        get_depth_covariate(covariate_columns),
        profiles,
        sources,
        get_batch_codes(covariate_columns),
    )

    # Cluster the data, and then its resamples.
    if request.uses_graph or (
        perturbation and any(parameters.method == "leiden" for parameters in recipes)
    ):
        notes += get_graph_notes(observations)
        observations = call_cached(Observations.with_graph, observations, n_jobs)
    candidates = make_candidates(observations, request, seed, n_jobs)
    partitions = stack_candidates(candidates)
    resample = partial(resample_candidates, observations, request, recipes, partitions)
    resampled = resample(perturbation, seed, n_jobs)

    # Evaluate the candidates, on more resamples if the default number leaves the choice to chance.
    evaluations = evaluate_candidates(
        observations, test_data, partitions, resampled.resamples, resampled.targets, n_jobs
    )
    if (
        n_replicates is None
        and _is_ranked_by_stability(request)
        and (extended := perturbation and extend_perturbation(perturbation, len(observations)))
        and is_choice_uncertain(evaluations, by_weight=test_data.test == "samples")
    ):
        perturbation, resampled = extended, resample(extended, seed, n_jobs)
        evaluations = [remeasure_stability(other, resampled.resamples) for other in evaluations]
    resamples = resampled.resamples

    # Refine the candidates. Refined labels that are new become another candidate.
    grower = TreeGrower(observations, test_data, n_levels)
    refined = _refine_sweep(request, grower, evaluations, seed, n_jobs)
    params = _build_params(perturbation, test_data, covariate_columns, seed)
    if refined is not None and _is_new_partition(refined, partitions):
        base = evaluations[refined.base]
        evaluations.append(
            evaluate_refined_labels(
                refined.codes, refined.groups, refined.grades, base, evaluations, resamples
            )
        )
        candidates = _add_refined_candidate(candidates, prefix + REFINED_NAME, refined)
        params["refined"] = _build_refinement_params(partitions.names[refined.base], refined)

    evaluations = [add_local_recovery(evaluation, grower, n_jobs) for evaluation in evaluations]

    # Score and rank all candidates.
    sweep_result = score_candidates(
        observations, candidates, request.methods, seed, exact=exact, n_jobs=n_jobs
    )
    stability_results = build_stability_tables(
        sweep_result.partitions, [evaluation.stability for evaluation in evaluations]
    )
    clusters = _join_cluster_tables(
        sweep_result, evaluations, stability_results["clusters"], covariate_columns
    )
    by_weight = test_data.test == "samples" and refined is None and bool(request.methods)
    ranking = rank_candidates(
        sweep_result.table.index,
        evaluations,
        refined,
        None if request.methods else clusters,
        by_weight=by_weight,
    )
    rule = WEIGHT_RULE if by_weight else CONSENSUS_RULE
    gap_curve, gap_notes = estimate_gap_curve(observations, request.methods, seed, n_jobs)
    stabilities = None if perturbation is None else stability_results["table"]
    table = _build_candidate_table(sweep_result, request, ranking, gap_curve, stabilities)

    # Build the detailed tables of the recommended candidate.
    name, best = table.index[ranking.best], evaluations[ranking.best]
    codes, groups, grades = best.codes, best.groups, best.grades
    stability = measure_graded_stability(
        codes, groups, grades, resamples, best.target, per_object=True
    )
    population = as_categorical(get_population_codes(codes, grades))
    best_clusters = get_candidate_clusters(clusters, name)
    hierarchy = build_recommended_hierarchy(best, best_clusters, refined, grower, resamples, n_jobs)
    diagnostic_data = diagnostic_data or DiagnosticData(sources.counts or sources.values)
    clusters, nodes, unchecked = add_causes(
        replace(diagnostic_data, covariates=covariate_columns),
        clusters,
        sweep_result.partitions,
        request.keys,
        name,
        hierarchy,
    )
    return Assessment(
        hierarchy=nodes,
        sweep=sweep_result,
        table=table,
        clusters=clusters,
        tree=build_tree_table(sweep_result),
        best=name,
        structure="none" if grades is None else grades.structure,
        rule=rule if refined is None else refined.rule,
        runners_up=find_runners_up(table, sweep_result.partitions.codes, ranking.order),
        votes=compute_index_votes(table, gap_curve, len(observations)),
        replicates=stability_results["replicates"],
        recovery=stability_results["recovery"],
        null=build_null_table(grades, groups),
        boundaries=build_boundary_table(test_data.points, codes, grades, stability),
        flags=flag_clusters(covariate_columns, codes, clusters[clusters["candidate"] == name]),
        replication=build_replication_table(
            test_data.points, codes, groups, grades, covariate_columns
        ),
        objects=build_observation_table(sweep_result, ranking.best).assign(
            stability=stability.objects, population=population, fine=hierarchy.leaves
        ),
        has_graph=observations.graph is not None,
        params=params,
        notes=[
            *sweep_result.notes,
            *notes,
            *resampled.notes,
            *get_boundary_test_notes(sweep_result, test_data),
            *gap_notes,
            *unchecked,
        ],
    )


def _is_ranked_by_stability(request: CandidateRequest) -> bool:
    """Return whether `request` is a sweep, except of gene modules, which held-out samples rank."""
    return any(not isinstance(method, GeneModulesMethod) for method in request.methods)


def _refine_sweep(
    request: CandidateRequest,
    grower: TreeGrower,
    evaluations: Sequence[CandidateEvaluation],
    seed: int,
    n_jobs: int | None,
) -> RefinedLabels | None:
    """Refine a sweep of cells, or a sweep of gene modules only. Return None for any other."""
    if not request.methods or len(evaluations) < 2:
        return None
    observations, test_data = grower.observations, grower.test_data
    with limit_blas_threads():
        if test_data.sample_halves is None:
            refined = refine_labels(test_data, evaluations, test_data.batches)
            if request.methods[0].parameter != "resolution":  # the user chose the range of k
                return refined
            return apply_major_splits(refined, grower, n_jobs)
        method = request.methods[0]
        has_only_modules = isinstance(method, GeneModulesMethod) and len(method.values) == len(
            evaluations
        )
        if not has_only_modules or test_data.module_test is None:
            return None
        scores = compute_held_out_scores(test_data, method, seed, n_jobs)
        base = int(np.nanargmax(scores))
        codes, grades, changes = refine_modules(
            test_data,
            observations.space.standardize_rows(),
            evaluations[base].codes,
            evaluations[base].grades,
        )
        consensus = WeightedConsensus.from_evaluations(
            evaluations, [candidate.codes for candidate in evaluations]
        )
        return RefinedLabels(codes, grades, base, consensus, changes, MODULE_SELECTION_RULE, scores)


def _is_new_partition(refined: RefinedLabels, partitions: Partitions) -> bool:
    return refined.has_noise or not match_partitions(partitions.codes, refined.codes).any()


def _add_refined_candidate(
    candidates: dict[str, Candidate], name: str, refined: RefinedLabels
) -> dict[str, Candidate]:
    if name in candidates:
        raise InputError(
            f"`labels` has a column {name!r}, which is the name of the refined candidate. "
            "Rename the column or change `prefix`."
        )
    return candidates | {
        name: Candidate(ClusteringFit(refined.codes, refined.groups), REFINED_NAME)
    }


def _build_candidate_table(
    sweep_result: Sweep,
    request: CandidateRequest,
    ranking: Ranking,
    gap_curve: pd.DataFrame | None,
    stabilities: pd.DataFrame | None,
) -> pd.DataFrame:
    """Join each candidate's indices, score, gap statistic and stability in one row."""
    table = sweep_result.table.join(ranking.table)
    if gap_curve is not None:
        ks = table["n_clusters"].where(table["method"] == request.methods[0].name)
        table = table.assign(gap=ks.map(gap_curve["gap"]), gap_se=ks.map(gap_curve["se"]))
    if stabilities is not None:
        table = table.join(stabilities)
    table = table.assign(**compute_silhouette_differences(sweep_result, ranking.best))
    table["reason"] = table.pop("reason")  # as the last column
    return table


def _parse_input_labels(labels: Clusterings, n_observations: int) -> Partitions:
    input_partitions = as_partitions(labels)
    if input_partitions.codes.shape[1] != n_observations:
        raise InputError(
            f"`labels` has length {input_partitions.codes.shape[1]}; expected {n_observations}, "
            "the number of rows of `X`."
        )
    return replace(input_partitions, names=input_partitions.names.astype(str))


def _join_cluster_tables(
    sweep_result: Sweep,
    evaluations: Sequence[CandidateEvaluation],
    cluster_stability: pd.DataFrame,
    covariates: list[Covariate],
) -> pd.DataFrame:
    """Join each cluster's silhouette, stability and trust columns in one row."""
    trust_tables = [
        build_trust_table(
            name,
            evaluation.codes,
            evaluation.grades,
            evaluation.stability,
            get_batch_covariates(covariates),
        )
        for name, evaluation in zip(sweep_result.table.index, evaluations, strict=True)
    ]
    keys = dict.fromkeys(["candidate", "cluster"], object)
    clusters = build_cluster_table(sweep_result).astype(keys)
    clusters = clusters.merge(cluster_stability.drop(columns="size").astype(keys), how="left")
    return clusters.merge(pd.concat(trust_tables, ignore_index=True), how="left")


def _build_params(
    perturbation: Perturbation | None,
    test_data: BoundaryTestData,
    covariates: list[Covariate],
    seed: int,
) -> AssessmentParams:
    resampling = perturbation or Perturbation()
    return {
        "alpha": test_data.alpha,
        "test": test_data.test,
        "lacks_samples": test_data.lacks_samples,
        "held_out": "objects" if test_data.sample_halves is None else "samples",
        "tests_modules": test_data.module_test is not None,
        "scheme": resampling.scheme,
        "n_replicates": 0 if perturbation is None else resampling.n_replicates,
        "fraction": resampling.fraction,
        "noise": resampling.noise,
        "rebuild_graph": resampling.rebuild_graph,
        "refined": None,
        "covariates": {column.name: column.kind for column in covariates},
        "rng": seed,
    }


def _build_refinement_params(base: str, refined: RefinedLabels) -> RefinementParams:
    counts = Counter(refined.changes)
    return {
        "base": base,
        "merged": counts["merged"],
        "twins": counts["twins"],
        "rare": counts["rare"],
        "split": counts["split"],
        "left_out": counts["left_out"],
    }
