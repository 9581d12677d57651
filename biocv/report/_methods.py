"""The notes of a validation, and a methods paragraph with its references."""

import tomllib
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from biocv.diagnostics import BATCH_KINDS
from biocv.metrics import catalogue
from biocv.results import (
    count_labelled,
    format_enumeration,
    format_selection,
    get_inconclusive_reason,
)
from biocv.stability import MAX_DISSOLVED_JACCARD, MIN_STABLE_JACCARD

if TYPE_CHECKING:
    from biocv.results import Annotation, Validation

CLUSTERER_DESCRIPTIONS = {
    "leiden": "the Leiden algorithm (Traag et al. 2019)",
    "kmeans": "k-means with Hartigan's transfers (Hartigan and Wong 1979)",
    "modules": "the Leiden algorithm (Traag et al. 2019) on each gene's five nearest neighbours",
    "hierarchical": "hierarchical clustering",
}
REFERENCE_CITATIONS = {
    "Gene Ontology": "Ashburner et al. 2000; Gene Ontology Consortium 2023",
    "FunCat": "Ruepp et al. 2004",
}
PARAMETER_PHRASES = {"resolution": "at resolution", "n_clusters": "with k ="}
SPLIT_HALF_DESCRIPTION = (
    "for a difference that reproduces between two halves of the {}, by their canonical "
    "correlation against the Tracy-Widom law (Johnstone 2008)"
)
DIFFERENCE_TEST_DESCRIPTIONS = {
    "features": SPLIT_HALF_DESCRIPTION.format("features"),
    "counts": SPLIT_HALF_DESCRIPTION.format("features of the unsmoothed counts"),
    "embedding": "for dependence among the coordinates or a dip in their density",
    "samples": "for co-expression in held-out samples",
    "gaussian": "against the best cut through one Gaussian cloud (Hartigan 1978)",  # formats 2, 3
}
STRUCTURE_DESCRIPTIONS = {
    "clear": "clear structure",
    "weak": "weak structure, without density gaps",
    "none": "no structure",
}


def collect_notes(result: Validation) -> list[str]:
    """Return the deduplicated notes of `result` and its annotation, except the cautions."""
    reference = [] if result.annotation is None else result.annotation.notes
    cautions = result.params["cautions"]
    return [note for note in dict.fromkeys([*result.notes, *reference]) if note not in cautions]


def format_methods(result: Validation) -> str:
    """Return a methods paragraph with the parameters, library versions and citations."""
    versions = dict(result.versions)
    sentences = [
        _describe_preprocessing(result),
        f"Clusterings of {count_labelled(result):,} {result.noun} were validated with biocv "
        f"{versions.pop('biocv')}.",
        _describe_space(result),
        _describe_candidates(result),
        _describe_indices(result),
        _describe_stability(result),
        _describe_boundary_tests(result),
        _describe_design(result),
        _describe_selection(result),
        _describe_hierarchy(result),
        _describe_consensus(result),
        "" if result.annotation is None else _describe_reference(result.annotation),
        _describe_crosscheck(result),
        f"The random seed was {result.params['rng']}.",
        "The libraries were "
        f"{format_enumeration((f'{k} {v}' for k, v in versions.items()), len(versions))}.",
    ]
    return " ".join(filter(None, sentences))


def find_cited_references(paragraph: str) -> list[str]:
    """Return the references that `paragraph` cites, sorted by author."""
    works = tomllib.loads(files("biocv.report").joinpath("references.toml").read_text("utf-8"))
    text = paragraph.replace(" (", " ")
    return sorted((work for key, work in works.items() if key in text), key=str.casefold)


def _describe_preprocessing(result: Validation) -> str:
    if steps := result.params["preprocessing"]:
        return " ".join(steps)
    if steps := result.params["scanpy_steps"]:
        return f"The data had been through scanpy's {format_enumeration(steps)} (Wolf et al. 2018)."
    return "The values were taken as given, and the data held no record of their preprocessing."


def _describe_space(result: Validation) -> str:
    params = result.params
    if params["graph_only"]:
        return (
            f"No embedding represents the stored graph of {params['n_neighbors']} neighbours, so "
            f"only the graph was judged by indices, and boundaries were tested in {params['use']}."
        )
    rows = "standardised profiles in " if params["standardised"] else ""
    metric = params["metric"].replace("euclidean", "Euclidean")
    space = f"The distance was {metric}, on {rows}{params['use']}"
    neighbors = f"graph of {params['n_neighbors']} nearest neighbours in that space"
    graph = {
        "none": "",
        "scanpy": f" The {neighbors} was the one stored for scanpy (Wolf et al. 2018).",
        "biocv": f" A {neighbors} was built, and weighted as in UMAP (McInnes et al. 2018).",
    }[params["graph"]]
    return f"{space} ({params['n_features']:,} features).{graph}"


def _describe_candidates(result: Validation) -> str:
    sources = [_describe_clusterer(method) for method in result.params["methods"]]
    if keys := result.params["keys"]:
        sources.append(f"the existing labels {format_enumeration(keys, len(keys))}")
    if (result.table["method"] == "consensus").any():
        sources.append("their consensus")
    return f"Candidates came from {'; and from '.join(sources)}."


def _describe_clusterer(method: dict[str, Any]) -> str:
    options = dict(method)
    name, restarts = options.pop("name"), options.pop("n_restarts")
    text = CLUSTERER_DESCRIPTIONS.get(name, f"R's {name[2:]}" if name.startswith("r_") else name)
    options.pop("values", None)
    for parameter, phrase in PARAMETER_PHRASES.items():
        if values := options.pop(parameter, None):
            text += f" {phrase} {_format_parameter_values(values)}"
    if restarts > 1:
        text += f", keeping the best of {restarts} starts"
    if options := options["options"]:
        text += f" ({', '.join(f'{option} = {value}' for option, value in options.items())})"
    return text


def _format_parameter_values(values: list[float]) -> str:
    if len(values) > 3 and all(value == values[0] + i for i, value in enumerate(values)):
        return f"{values[0]:g} to {values[-1]:g}"
    return format_enumeration((f"{value:g}" for value in values), len(values))


def _describe_indices(result: Validation) -> str:
    computed_indices = catalogue().filter(result.table.dropna(axis=1, how="all").columns, axis=0)
    computed_indices = computed_indices[
        (computed_indices["kind"] != "stability") & (computed_indices["better"] != "none")
    ]
    cited = [
        f"{row.title} ({row.reference})" if row.reference else row.title
        for row in computed_indices.drop(index="hartigan_thesis", errors="ignore").itertuples()
    ]
    if not cited:
        return ""
    text = f"These indices were computed: {format_enumeration(cited, len(cited))}."
    if "silhouette_low" in result.table:
        text += " Silhouettes were estimated from a sample."
    return text


def _describe_stability(result: Validation) -> str:
    if result.replicates.empty:
        return "Stability was not measured."
    params = result.params
    return (
        f"Stability was the mean adjusted Rand index (Hubert and Arabie 1985) with clusterings of "
        f"{params['n_replicates']} subsamples of {params['fraction']:.0%} of the "
        f"{result.noun}; a cluster was stable from a mean Jaccard index of "
        f"{MIN_STABLE_JACCARD}, and dissolved up to {MAX_DISSOLVED_JACCARD} (Hennig 2007)."
    )


def _describe_boundary_tests(result: Validation) -> str:
    params = result.params
    finding = (
        "too little data to tell"
        if get_inconclusive_reason(result)
        else STRUCTURE_DESCRIPTIONS[result.structure]
    )
    if params["alpha"] is None:
        return f"Comparison with draws of one Gaussian of the same covariance showed {finding}."
    if params["test"] == "none":
        return "The values were smoothed and had no counts, so the clusters were not tested."
    test = params["test"] or ("samples" if params["held_out"] == "samples" else "gaussian")
    return (
        "Each boundary between clusters was tested by biocv's own procedure, for a gap of low "
        f"density along a leave-one-out discriminant and {DIFFERENCE_TEST_DESCRIPTIONS[test]}, at "
        f"a significance level of {params['alpha']:g}. The tests showed {finding}."
    )


def _describe_hierarchy(result: Validation) -> str:
    leaves = result.hierarchy[result.hierarchy["split_order"].isna()]
    if len(leaves) <= len(result.best_clusters):
        return ""
    return (
        "Each cluster was then clustered recursively, and the splits that passed these tests were "
        f"kept, which gave a hierarchy with {len(leaves):,} leaves."
    )


def _describe_design(result: Validation) -> str:
    checked_covariates = result.params["covariates"] or {}
    if not (columns := [name for name, kind in checked_covariates.items() if kind in BATCH_KINDS]):
        return ""
    return (
        f"Each cluster was sought in every level of {format_enumeration(columns)} by a model from "
        "the other levels, and one confined to a single level was not trusted."
    )


def _describe_selection(result: Validation) -> str:
    if len(result.table) == 1:
        return ""
    k = result.table.loc[result.best, "n_clusters"]
    return f"By biocv's own rule, {result.best} (k = {k}) was chosen. {format_selection(result)}"


def _describe_consensus(result: Validation) -> str:
    if result.consensus is None:
        return ""
    return "Consensus matrices over k were made by resampling (Monti et al. 2003)."


def _format_reference_name(annotation: Annotation) -> str:
    """Format the name and version of the reference, citing it if in `REFERENCE_CITATIONS`."""
    source, key = annotation.params["source"], annotation.params["reference"]
    if not source:
        return f" from {key!r}" if key else ""
    cited = [works for name, works in REFERENCE_CITATIONS.items() if name in source]
    return f" from {source} ({cited[0]})" if cited else f" from {source}"


def _describe_size_limits(annotation: Annotation) -> str:
    low, high = annotation.params["min_size"], annotation.params["max_size"]
    if low and high:
        return f" Groups of {low:,} to {high:,} members were used."
    if low or high:
        return f" Groups of at {'least' if low else 'most'} {low or high:,} members were used."
    return ""


def _describe_reference(annotation: Annotation) -> str:
    params, counts = annotation.params, annotation.counts
    name, limits = _format_reference_name(annotation), _describe_size_limits(annotation)
    if annotation.through_markers:
        return (
            f"Clusters were named by the overlap of their marker genes with {counts['n_terms']:,} "
            f"gene sets{name}, which played no part in the choice.{limits}"
        )
    naming = (
        f"Groups were named by hypergeometric enrichment, at a false discovery rate of "
        f"{params['max_fdr']:g} (Benjamini and Hochberg 1995)."
    )
    if annotation.by_cell_type:
        naming = "Each cluster was named by its commonest type."
    strata = f" within strata of {params['strata']}" if params["strata"] else ""
    return (
        f"The labels were compared with {counts['n_terms']:,} reference groups{name}, which "
        f"played no part in the choice, on {counts['n_compared']:,} {annotation.noun}, by the "
        f"Mallows distance with {params['weights']} weights (Zhou et al. 2005) and the "
        "minimum-cost matching distance (Narasimhamurthy 2006), against "
        f"{params['n_permutations']:,} permutations of the labels{strata}.{limits} {naming}"
    )


def _describe_crosscheck(result: Validation) -> str:
    if result.crosscheck is None:
        return ""
    checked_rows = result.crosscheck.dropna(subset="agrees")
    if checked_rows.empty:
        return ""
    software = dict.fromkeys(", ".join(checked_rows["versions"].dropna()).split(", "))
    return (
        f"Of {len(checked_rows)} quantities recomputed independently ({', '.join(software)}), "
        f"{checked_rows['agrees'].sum()} agreed within numerical tolerance."
    )
