"""Suggest the next steps after a validation, as tools and their arguments."""

import re
from typing import TYPE_CHECKING

from biocv.core import is_noise_label
from biocv.diagnostics import ARTEFACT_CAUSES
from biocv.results._summary._cluster_status import (
    STATUS_CONFOUNDED,
    STATUS_MERGE,
    STATUS_STABILITY_UNKNOWN,
    STATUS_UNSTABLE,
    TECHNICAL_STATUSES,
    find_artefact_subclusters,
    get_cluster_statuses,
)
from biocv.results._summary._findings import (
    COVARIATE_PLURALS,
    get_cluster_noun,
    get_confounded_rows,
    get_inconclusive_reason,
    list_blocking_noise_labels,
)
from biocv.results._summary._formatting import SummaryLine
from biocv.results._summary._tool_calls import ToolCall

if TYPE_CHECKING:
    from biocv.results._validation import Validation

UNSTORED_LABELS_COLUMN = "biocv_recommended"  # for the labels of a result with out=None
INTEGRATION_PATTERN = re.compile(
    "harmony|scvi|scanvi|totalvi|scanorama|mnn|integrat|correct|combat|liger|inmf|cca|rpca|scpoli",
    re.IGNORECASE,
)


def get_labels_column(result: Validation) -> str | None:
    """Return the name of the column that holds the recommended labels, or None."""
    if column := result.params.get("labels_column") or result.params["out"]:
        return column
    return result.best if result.best in result.params["keys"] else None


def _build_call(result: Validation, tool: str, **arguments: str | bool) -> ToolCall:
    return ToolCall(tool, arguments if result.axis == "obs" else {**arguments, "axis": "var"})


def _format_validation_statement(result: Validation, key: str) -> str:
    """Format a validation of the new column `key`, which has no stored settings to inherit."""
    params, axis = result.params, result.axis
    settings = {"axis": None if axis == "obs" else axis, "keys": key, **params["selection"]}
    settings |= {"covariates": params.get("requested_covariates"), "alpha": params["alpha"]}
    arguments = [f"{name}={value!r}" for name, value in settings.items() if value is not None]
    if params["masked"]:
        arguments.append(f"mask=adata.{axis}_names.isin(result.objects.index)")
    return f"bcv.tl.validate(adata, {', '.join(arguments)})"


def suggest_next_steps(result: Validation) -> list[SummaryLine]:
    """Suggest a fix for the most severe problem, or else a downstream analysis."""
    key, lines = get_labels_column(result) or UNSTORED_LABELS_COLUMN, []
    if result.crosscheck is not None and not result.crosscheck["agrees"].fillna(True).all():
        lines.append(SummaryLine("See where R disagrees.", statements="print(result.crosscheck)"))
    steps = [*_suggest_for_technical_causes(result, key), *_suggest_for_statuses(result, key)]
    if result.params["out"] is None:
        lines += _suggest_storage(result, key, steps)
    return lines + steps


def _suggest_storage(result: Validation, key: str, steps: list[SummaryLine]) -> list[SummaryLine]:
    """Suggest storing the labels, and the settings too if any of the `steps` inherits them."""
    statements, text = [], "Put the labels into the AnnData."
    if get_labels_column(result) is None:
        statements.append(f'adata.{result.axis}[{key!r}] = result.objects["cluster"]')
    if any(call.tool != "markers" for step in steps for call in step.calls):
        statements.append(_format_validation_statement(result, key))
        text = "Store this validation in the AnnData, from which the next step takes its settings."
    return [SummaryLine(text, statements="\n".join(statements))] if statements else []


def _suggest_for_statuses(result: Validation, key: str) -> list[SummaryLine]:
    statuses, lines = get_cluster_statuses(result.best_clusters), []
    if (statuses == STATUS_CONFOUNDED).any() and result.axis == "obs":
        suggest = _suggest_after_integration if _is_integrated(result) else _suggest_integration
        return [suggest(result, key)]
    if result.structure == "none":
        return [_suggest_for_no_structure(result, key)]
    if (statuses == STATUS_MERGE).any():
        return [_suggest_merge(result, key)]
    if (statuses == STATUS_STABILITY_UNKNOWN).any() and not result.params["tests_modules"]:
        call = _build_call(result, "stability", key=key)
        return [SummaryLine("Measure the stability of the clusters.", calls=[call])]
    unstable = result.best_clusters[statuses == STATUS_UNSTABLE].dropna(subset="weakest_with")
    if len(unstable):
        cluster = str(unstable["recovery"].idxmin())
        other = str(unstable.loc[cluster, "weakest_with"])
        noun = get_cluster_noun(result)
        text = f"See what sets {noun} {cluster} apart from {other}, and keep it if that is biology."
        call = _build_call(result, "boundary", key=key, a=cluster, b=other)
        lines.append(SummaryLine(text, calls=[call]))
    return [*lines, _suggest_interpretation(result, key)]


def _name_output(result: Validation, key: str, suffix: str) -> str:
    """Return an `out` for a follow-up of `key`, without the "/" that h5ad cannot store."""
    return f"{result.params['out'] or key}_{suffix}".replace("/", "_")


def _suggest_for_technical_causes(result: Validation, key: str) -> list[SummaryLine]:
    """Suggest the removal of doublets and debris, and give the advice for any other cause."""
    clusters = result.best_clusters
    is_artefact = clusters["cause"].isin(ARTEFACT_CAUSES)
    others = clusters[~is_artefact & clusters["cause"].isin(TECHNICAL_STATUSES)]
    lines = [
        SummaryLine(f"{get_cluster_noun(result).capitalize()} {label}: {advice}")
        for label, advice in others["advice"].drop_duplicates().items()
    ]
    if is_artefact.any() or len(find_artefact_subclusters(result)):
        text = (
            "Check the cells that may be doublets or debris. Then validate the others without them."
        )
        out = _name_output(result, key, "clean")
        call = _build_call(result, "revalidate", key=key, drop_artefacts=True, out=out)
        lines.insert(0, SummaryLine(text, calls=[call]))
    return lines


def _is_integrated(result: Validation) -> bool:
    """Return whether the space is named like the output of an integration, or is only a graph."""
    return result.params["graph_only"] or bool(INTEGRATION_PATTERN.search(result.params["use"]))


def _suggest_after_integration(result: Validation, key: str) -> SummaryLine:
    covariate = get_confounded_rows(result).iloc[0]["covariate"]
    text = (
        f"This space is already integrated, and a second integration would remove biology. Check "
        f"whether the clusters of one {covariate} have markers of a type or state, and confirm "
        "them in another sample. tl.compare_embeddings compares integrations."
    )
    return SummaryLine(text, calls=[_build_call(result, "markers", key=key)])


def _suggest_integration(result: Validation, key: str) -> SummaryLine:
    first_row = get_confounded_rows(result).iloc[0]
    text = (
        f"If the {COVARIATE_PLURALS[first_row['covariate']]} are replicates, integrate them and "
        "validate again, here with Harmony. If they are your treatments, "
        "pass their column as covariates={'condition': ...} instead."
    )
    out = _name_output(result, key, "integrated")
    return SummaryLine(
        text, calls=[_build_call(result, "revalidate", key=key, integrate=True, out=out)]
    )


def _suggest_for_no_structure(result: Validation, key: str) -> SummaryLine:
    noun, plot_code = result.noun, "bcv.pl.embedding(result)"
    if result.params["test"] == "none":
        return SummaryLine(
            "Put the counts into adata.layers['counts'], or use values that were not smoothed, and "
            "validate again."
        )
    if len(noise_labels := list_blocking_noise_labels(result)):
        column, renamed = f"adata.{result.axis}[{result.best!r}]", f"{result.best}_renamed"
        new_labels = {label: f"group {label}" for label in noise_labels}
        code = (
            f"adata.{result.axis}[{renamed!r}] = {column}.astype(str).replace({new_labels!r})\n"
            + _format_validation_statement(result, renamed)
        )
        return SummaryLine(
            "If that label is a real group, rename it and check again.", statements=code
        )
    if get_inconclusive_reason(result) and len(result.best_clusters):
        return SummaryLine(
            "Look at the data, and claim no clusters until there is more of it.",
            statements=plot_code,
        )
    if len(result.best_clusters) == 1 and len(result.table) > 1:
        text = f"Analyse the {noun} as one group, and look for trends in place of clusters."
        return SummaryLine(text, statements=plot_code)
    text = "Do not compare these groups as types. Let biocv search for labels that do hold."
    call = _build_call(result, "revalidate", key=key, out=_name_output(result, key, "search"))
    return SummaryLine(text, calls=[call])


def _suggest_merge(result: Validation, key: str) -> SummaryLine:
    """Suggest a merge that names no label, so that it stays valid if clusters are renamed."""
    merged = _name_output(result, key, "merged")
    calls = [
        _build_call(result, "merge", key=key, out=merged),
        _build_call(result, "validate", keys=merged, out=_name_output(result, key, "checked")),
    ]
    return SummaryLine(
        f"Merge the {get_cluster_noun(result)}s that cannot be told apart, and check.", calls=calls
    )


def _has_cluster_names(result: Validation) -> bool:
    """Return whether a reference names the clusters, or their labels are more than a numbering."""
    if result.annotation is not None and result.annotation.clusters["name"].notna().all():
        return True
    labels = result.best_clusters.index
    stems = {re.sub(r"[\W\d_]", "", str(label)) for label in labels[~is_noise_label(labels)]}
    return len(stems - {""}) > 1 and max(map(len, stems)) > 1


def _suggest_interpretation(result: Validation, key: str) -> SummaryLine:
    plural_noun = f"{get_cluster_noun(result)}s"
    if result.axis == "var" and result.annotation is not None:
        return SummaryLine(
            f"Read what the {plural_noun} are enriched for.", statements="result.annotation.terms"
        )
    if result.profiles is not None:
        text = f"Relate the mean profile of each of the {plural_noun} to your samples."
        return SummaryLine(text, statements="result.eigengenes")
    if result.top_markers is not None:
        text = f"Name the {plural_noun} by their marker genes."
        if _has_cluster_names(result):
            text = f"Check that the marker genes of the {plural_noun} fit their names."
        return SummaryLine(text, calls=[_build_call(result, "markers", key=key)])
    return SummaryLine(
        f"Go on with the trusted {plural_noun}.", statements="result.best_clusters.query('trusted')"
    )
