"""Assemble the verdict of a validation for the terminal, the notebook, the report and JSON."""

import json
import math
from pathlib import Path
from textwrap import fill, indent
from typing import TYPE_CHECKING, Any

import pandas as pd

from biocv.results._summary._cluster_status import (
    STATUS_TRUSTED,
    STATUS_UNASSIGNED,
    describe_untrusted_clusters,
    get_cluster_statuses,
)
from biocv.results._summary._findings import (
    count_labelled,
    format_design,
    format_structure,
    format_technical_flags,
    get_cluster_noun,
    get_inconclusive_reason,
    is_segmentation,
)
from biocv.results._summary._formatting import (
    SummaryLine,
    format_count,
    format_enumeration,
    format_p_value,
)
from biocv.results._summary._hierarchy import describe_subclusters, format_test
from biocv.results._summary._next_steps import get_labels_column, suggest_next_steps
from biocv.results._summary._tool_calls import format_shell_commands

if TYPE_CHECKING:
    from biocv.results._validation import Validation

QUESTIONS = {
    "Recommended": "Which labels to use",
    "Doubts": "Which {part}s to doubt",
    "Next": "What to do next",
}
TERMINAL_WIDTH = 100
SCORE_TOLERANCE = 1e-9  # scores that differ by less are tied

JSON_FORMAT_VERSION = 1  # incremented if a field is removed or redefined, but not if one is added


def format_title(result: Validation) -> str:
    """Return the title of the data, or else its size."""
    return result.params["title"] or f"{count_labelled(result):,} {result.noun}"


def build_answers(result: Validation) -> dict[str, list[SummaryLine]]:
    """Return the lines that answer each of `QUESTIONS`, with which every summary starts."""
    questions = [question.format(part=get_cluster_noun(result)) for question in QUESTIONS.values()]
    return dict(
        zip(
            questions,
            [
                _describe_labels(result),
                describe_untrusted_clusters(result),
                suggest_next_steps(result),
            ],
            strict=True,
        )
    )


def build_details(result: Validation) -> dict[str, str]:
    """Return the supporting details of the answers, by topic."""
    topics = {
        "Caution": " ".join(result.params["cautions"]),
        "Stored": " ".join(result.params["stored"]),
        "Structure": format_structure(result),
        "Test": format_test(result),
        "Reference": "" if result.annotation is None else result.annotation.verdict,
        "Clinical": _format_clinical_tests(result),
        "Design": format_design(result),
        "Technical": format_technical_flags(result),
        "R": "" if result.crosscheck is None else _format_r_agreement(result.crosscheck),
        "Why": _format_rationale(result),
        "Space": _format_space(result),
    }
    return {topic: text for topic, text in topics.items() if text}


def summarise_validation(result: Validation) -> dict[str, str]:
    """Return the answers and the details as text, by topic."""
    texts = ["\n".join(map(str, lines)) for lines in build_answers(result).values()]
    return dict(zip(QUESTIONS, texts, strict=True)) | build_details(result)


def format_terminal_summary(result: Validation, output_directory: Path | None = None) -> str:
    """Format the verdict for a terminal.

    With the `output_directory` of a command, the advised tools are formatted as shell commands.
    """

    def wrap_text(text: str, prefix: str) -> str:
        padding = " " * len(prefix)
        return fill(
            text,
            TERMINAL_WIDTH,
            initial_indent=prefix,
            subsequent_indent=padding,
            break_long_words=False,
            break_on_hyphens=False,
        )

    rows = [format_title(result)]
    for question, lines in build_answers(result).items():
        rows += ["", question]
        for line in lines:
            rows.append(wrap_text(line.text, "  "))
            code = line.code
            if output_directory is not None and line.calls:
                code = format_shell_commands(line.calls, output_directory)
            elif output_directory is not None and code:
                code = f"# In Python, with adata from result.h5ad and result from tl.load:\n{code}"
            if code:
                rows.append(indent(code, " " * 6))
    rows.append("")
    rows += [wrap_text(text, f"{topic:11}") for topic, text in build_details(result).items()]
    return "\n".join(rows)


def _describe_labels(result: Validation) -> list[SummaryLine]:
    """State where the recommended labels are stored and how to interpret them."""
    params, clusters = result.params, result.best_clusters
    n_populations, n_members = clusters["population"].nunique(), clusters["population"].count()
    has_populations = params["alpha"] is not None and not params["tests_modules"]
    lines = [SummaryLine(f"{_format_recommendation(result)} {_format_origin(result)}")]
    if get_inconclusive_reason(result):
        lines.insert(0, SummaryLine("The tests cannot tell whether there are clusters."))
    elif has_populations and result.structure == "weak":
        interpretation = "patterns" if result.axis == "var" else "states or stages"
        text = (
            f"The {result.noun} are one population: no gap parts them. Read the clusters as "
            f"{interpretation} that shade into each other, not as separate types."
        )
        lines.insert(0, SummaryLine(text))
    elif len(clusters) == 1 and len(result.table) > 1:
        lines.insert(
            0, SummaryLine(f"No clusters were found: the {result.noun} are one population.")
        )
    elif has_populations and result.structure == "clear" and n_populations < n_members:
        labels_expression = "result.objects['population']"
        if out := params["out"]:
            labels_expression = f"adata.{result.axis}[{out + '_population'!r}]"
        text = (
            f"For broad types use {labels_expression}: the {n_populations} populations that "
            "gaps set apart."
        )
        lines.append(SummaryLine(text))
    if params["refined"] and params["refined"]["twins"]:
        text = (
            "Some types differ between the batches. Their parts were joined, so one cluster can "
            "show as several islands."
        )
        lines.append(SummaryLine(text))
    return lines + describe_subclusters(result)


def _format_recommendation(result: Validation) -> str:
    best, clusters = result.table.loc[result.best], result.best_clusters
    column, size_text = get_labels_column(result), f"{count_labelled(result):,} {result.noun}"
    labels_expression = (
        "result.objects['cluster']" if column is None else f"adata.{result.axis}[{column!r}]"
    )
    n_clusters = best["n_clusters"] - (get_cluster_statuses(clusters) == STATUS_UNASSIGNED).sum()
    clusters_text = format_count(n_clusters, get_cluster_noun(result))
    if is_segmentation(result):
        text = f"{labels_expression} is only a segmentation of {size_text} into {clusters_text}."
    else:
        text = f"{labels_expression} has {clusters_text} of {size_text}."
    if pd.isna(best["score"]):
        return f"{text} That is by default: no candidate has between 2 and n - 1 clusters."
    passed = clusters["supported" if result.replicates.empty else "trusted"]
    if n_clusters > 1 and not passed.any():
        return f"{text} None of them can be trusted."
    return f"Use {labels_expression}: {clusters_text} of {size_text}."


def _format_origin(result: Validation) -> str:
    text, n_candidates = f"These are the labels of {result.best}", len(result.table)
    if refined := result.params["refined"]:
        return f"{text}, refined from {refined['base']}."
    if result.best in result.params["keys"]:
        text = f"They are a copy of your column {result.best!r}"
        if get_labels_column(result) == result.best:
            text = "They are your own labels"
    if n_candidates == 1:
        return f"{text}."
    scores = result.table["score"]
    is_highest = scores[result.best] >= scores.max() - SCORE_TOLERANCE
    return f"{text}, {'the best of' if is_highest else 'chosen from'} {n_candidates} candidates."


def _format_space(result: Validation) -> str:
    params = result.params
    if params["graph_only"]:
        return (
            "The stored neighbour graph, which no embedding represents. Boundaries were tested in "
            f"{params['use']}."
        )
    rows = "standardised profiles in " if params["standardised"] else ""
    distance = params["metric"].replace("euclidean", "Euclidean")
    features = format_count(params["n_features"], "feature")
    return f"Distances are {distance}, on {rows}{params['use']} ({features})."


def _format_rationale(result: Validation) -> str:
    if len(result.table) == 1:
        return f"{result.best} is the only candidate."
    sentences = [format_selection(result)]
    if result.table["score"].max() > result.table.loc[result.best, "score"] + SCORE_TOLERANCE:
        sentences.append("The choice follows this rule, and not the highest score.")
    if (refined := result.params["refined"]) and refined["twins"]:
        sentences.append("To keep the batches apart, pass covariates={}.")
    if spaces := result.params["spaces"]:
        spaces_text = format_enumeration(f"{key} in {use}" for key, use in spaces.items())
        sentences.append(f"Each was evaluated in the space that it was made in: {spaces_text}.")
    k = result.table.loc[result.best, "n_clusters"]
    if result.runners_up and k > 1:
        sizes = result.table["n_clusters"]
        runners_up = (
            f"{name} ({format_count(sizes[name], 'cluster')})" for name in result.runners_up
        )
        sentences.append(f"Next best: {format_enumeration(runners_up)}.")
    return " ".join(sentences)


def format_selection(result: Validation) -> str:
    """State the candidate that the rule selects, and how refined labels differ from it."""
    refined, n_candidates = result.params["refined"], len(result.table)
    if not refined:
        return f"Of {n_candidates} candidates, {result.best} is {result.rule}."
    changes = [
        (refined["merged"], "unsupported split", "undone"),
        (refined["twins"], "cluster", "joined to the same type in another batch"),
        (refined["rare"], "rare population", "set apart"),
        (refined["split"], "major split", "added from the hierarchy"),
        (refined["left_out"], "gene", "left unassigned"),
    ]
    descriptions = [
        f"{format_count(count, noun)} {action}" for count, noun, action in changes if count > 0
    ]
    change_list = format_enumeration(descriptions or ["a few labels changed"])
    return (
        f"Of {format_count(n_candidates - 1, 'candidate')}, {refined['base']} is {result.rule}. "
        f"{result.best} is that candidate with {change_list}."
    )


def _format_clinical_tests(result: Validation) -> str:
    if result.consensus is None or result.consensus.associations.dropna().empty:
        return ""
    tests = result.consensus.associations.dropna().itertuples()
    columns = format_enumeration(
        f"{test.column} ({format_p_value(test.p_value)})" for test in tests
    )
    return (
        f"The clusters were tested against {columns}. A small p means that they differ in that "
        "column; it is not adjusted for testing several."
    )


def _format_r_agreement(table: pd.DataFrame) -> str:
    agrees = table["agrees"].astype("boolean")
    mismatches, n_unchecked = table.index[~agrees.fillna(True)], agrees.isna().sum()
    sentences = []
    if len(mismatches):
        sentences.append(f"R DISAGREES on {format_enumeration(mismatches)}.")
    elif agrees.count():
        sentences.append(f"R agrees on all {agrees.count()} quantities checked.")
    if n_unchecked:
        sentences.append(f"{n_unchecked} could not be checked.")
    return " ".join(sentences)


def describe_trust_shortfall(result: Validation, min_trusted: float) -> str | None:
    """Explain why `result.trusted_fraction` is below `min_trusted`; return None if it is not."""
    if result.trusted_fraction >= min_trusted:
        return None
    clusters = result.best_clusters
    clusters = clusters[~get_cluster_statuses(clusters).isin([STATUS_TRUSTED, STATUS_UNASSIGNED])]
    causes = "; ".join(
        f"{cause}: {format_enumeration(labels)}"
        for cause, labels in clusters.groupby(clusters["cause"].fillna("untested")).groups.items()
    )
    percentage = math.floor(1000 * result.trusted_fraction) / 10  # never rounded up to the minimum
    return (
        f"{percentage:g}% of the labelled {result.noun} are in trusted "
        f"{get_cluster_noun(result)}s; expected at least {100 * min_trusted:g}%."
        + (f" Not trusted ({causes})." if causes else "")
    )


def serialize_verdict(result: Validation, min_trusted: float | None = None) -> str:
    """Return the verdict as strict JSON, in which a missing or infinite number is null."""
    clusters, annotation = result.best_clusters, result.annotation
    reference = None
    if annotation is not None:
        clusters = clusters.join(annotation.clusters.set_index("cluster")[["name", "share"]])
        measures = annotation.measures.reset_index(names="measure")
        reference = {"verdict": annotation.verdict, "measures": _to_json_records(measures)}
    crosscheck, trust_check = result.crosscheck, None
    if min_trusted is not None:
        reason = describe_trust_shortfall(result, min_trusted)
        trust_check = {"min_trusted": min_trusted, "passed": reason is None, "reason": reason}
    verdict = {
        "format_version": JSON_FORMAT_VERSION,
        "axis": result.axis,
        "best": result.best,
        "labels_column": result.params["out"],
        "structure": result.structure,
        "too_few_to_tell": bool(get_inconclusive_reason(result)),
        "n_objects": len(result.objects),
        "n_labelled": count_labelled(result),
        "n_clusters": int(result.table.loc[result.best, "n_clusters"]),
        "n_populations": int(clusters["population"].nunique()),
        "n_trusted": int(clusters["trusted"].sum()),
        "trusted_fraction": result.trusted_fraction,
        "trust_check": trust_check,
        "clusters": _to_json_records(clusters.reset_index()),
        "hierarchy": _to_json_records(result.hierarchy.reset_index(names="node")),
        "flags": _to_json_records(result.flags),
        "replication": [] if result.replication is None else _to_json_records(result.replication),
        "reference": reference,
        "r_agrees": None if crosscheck is None else bool(crosscheck["agrees"].fillna(True).all()),
        "verdict": result.verdict,
        "advice": [
            {
                "text": line.text,
                "calls": [call._asdict() for call in line.calls],
                "python": line.code,
            }
            for line in suggest_next_steps(result)
        ],
        "notes": result.notes,
        "params": json.loads(pd.Series(result.params).to_json(default_handler=str)),
        "versions": result.versions,
    }
    return json.dumps(verdict, indent=1, ensure_ascii=False, allow_nan=False)


def _to_json_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.to_json(orient="records"))
