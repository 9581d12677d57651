"""Replace or remove the names of cells, samples and covariate levels in a validation."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from biocv.results._validation import Validation

# Sentences that end in a list from `format_name_list`, which may name removed observations.
NAME_LIST_PATTERN = re.compile(
    r"""^([\d,]+ (?:cells|samples|empty columns|were left out|were kept)\b.*?): ['"].*\.$"""
)
OUTLIER_LIST_PATTERN = re.compile(r"""(?<=^Each of )['"].*(?= is an outlier sample)""")
OUTLIER_PATTERN = re.compile(r"(^|(?<=for the median sample\. ))(.+?)(?= is an outlier sample)")
MODULE_OUTLIER_PATTERN = re.compile(r"(?<=without sample ).*(?=\.$)")
NUMBERING_NOTE = (
    "A report numbers the observations, since they may be cells. To name bulk samples, set "
    "adata.uns['biocv_objects'] = 'samples' or pass --bulk, and validate again."
)


def remove_cell_names(result: Validation) -> Validation:
    """Return `result` with `obs` numbered instead of named, unless it is declared as samples.

    The inferred `result.noun` does not count: imputed cells have as few zeros as bulk samples.
    """
    noun = result.noun if result.axis == "obs" else "cells"
    if result.params.get("obs_noun", noun) != "cells":
        return result
    result = rename_observations(result, lambda names: [None] * len(names))
    if noun != "cells" or result.profiles is not None:
        result = replace(result, notes=[*result.notes, NUMBERING_NOTE])
    if (
        result.axis == "obs"
        and (annotation := result.annotation)
        and not annotation.through_markers
    ):
        result = replace(result, annotation=replace(annotation, unmatched=annotation.unmatched[:0]))
    return result


def rename_observations(
    result: Validation, find_names: Callable[[pd.Index], list[str | None]]
) -> Validation:
    """Replace the names of `obs` by `find_names(names)`, or by a number where that gives None.

    Lists of excluded observations are removed from the notes.
    """

    def rename(names: Any) -> list[str]:
        new_names = find_names(pd.Index(names))
        return [f"#{n}" if name is None else name for n, name in enumerate(new_names, 1)]

    def rename_in_sentence(text: str) -> str:
        text = NAME_LIST_PATTERN.sub(r"\1.", text)
        if listed := OUTLIER_LIST_PATTERN.search(text):
            names = [match[1] for match in re.findall(r"""(['"])(.*?)\1(?:, |$)""", listed[0])]
            return text.replace(listed[0], ", ".join(map(repr, rename(names))))
        return OUTLIER_PATTERN.sub(
            lambda match: find_names(pd.Index([match[0]]))[0] or "One observation", text
        )

    params: Any = dict(result.params)
    for name in ("cautions", "preprocessing"):
        params[name] = list(map(rename_in_sentence, params[name]))
    result = replace(result, params=params, notes=list(map(rename_in_sentence, result.notes)))
    if result.axis == "var":
        if (profiles := result.profiles) is None:
            return result
        n_samples = len(profiles) // profiles["cluster"].nunique()
        old_names = profiles["feature"][:n_samples].astype(str)
        new_names = rename(old_names)
        name_map = dict(zip(old_names, new_names, strict=True))
        return _map_evidence(
            replace(
                result, profiles=profiles.assign(feature=new_names * (len(profiles) // n_samples))
            ),
            lambda text: MODULE_OUTLIER_PATTERN.sub(
                lambda match: name_map.get(match[0], "#"), text
            ),
        )
    annotation = result.annotation
    if annotation is not None and not annotation.through_markers:
        unmatched = annotation.unmatched.assign(name=rename(annotation.unmatched["name"]))
        notes = list(map(rename_in_sentence, annotation.notes))
        annotation = replace(annotation, unmatched=unmatched, notes=notes)
    objects = result.objects.set_axis(rename(result.objects.index))
    return replace(result, objects=objects, annotation=annotation)


def rename_levels(result: Validation, column: str, level_map: Mapping[str, str]) -> Validation:
    """Rename the levels of the design or clinical column `column`, in tables and sentences."""

    def rename_in_table(table: Any, field: str) -> Any:
        if table is None or field not in table:
            return table
        levels = table[field].astype(object)
        renamed = levels.map(lambda level: level_map.get(level, level))
        return table.assign(**{field: levels.where(table["column"] != column, renamed)})

    def rename_in_sentence(text: str, suffix: str) -> str:
        pattern = rf"(from (?:batch|donor|condition) )(.*)(?={re.escape(suffix)}, against )"
        return re.sub(pattern, lambda match: match[1] + level_map.get(match[2], match[2]), text)

    details = [
        rename_in_sentence(detail, "") if name == column else detail
        for name, detail in zip(result.flags["column"], result.flags["detail"], strict=True)
    ]
    consensus = result.consensus
    result = replace(
        result,
        composition=rename_in_table(result.composition, "level"),
        map_groups=rename_in_table(result.map_groups, "level"),
        replication=rename_in_table(result.replication, "main_level"),
        flags=result.flags.assign(detail=pd.array(details, dtype="str")),
        consensus=consensus
        and replace(consensus, clinical=rename_in_table(consensus.clinical, "value")),
    )
    return _map_evidence(result, lambda text: rename_in_sentence(text, f" ({column})"))


def _map_evidence(result: Validation, function: Callable[[str], str]) -> Validation:
    def map_table(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(evidence=table["evidence"].map(function, na_action="ignore"))

    return replace(
        result, clusters=map_table(result.clusters), hierarchy=map_table(result.hierarchy)
    )
