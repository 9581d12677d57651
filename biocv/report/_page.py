"""Render the templates of the report and of the notebook summary."""

import os
import re
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from biocv.core import InputError, write_atomically
from biocv.reference import grade_agreement
from biocv.report._explorer import build_explorer_data
from biocv.report._figures import render_figures, use_report_style
from biocv.report._formatting import load_column_labels
from biocv.report._methods import collect_notes, find_cited_references, format_methods
from biocv.report._sections import build_sections
from biocv.report._tables import build_tables
from biocv.results import (
    STATUS_UNASSIGNED,
    SummaryLine,
    Validation,
    build_answers,
    build_details,
    format_title,
    get_cluster_noun,
    get_cluster_statuses,
    get_inconclusive_reason,
    remove_cell_names,
)

TEMPLATES = Environment(
    loader=PackageLoader("biocv.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
INLINE_CODE_PATTERN = re.compile(r"((?:adata\.(?:obs|var)|result\.objects)\[.+?\])")
TEMPLATES.filters["split_at_code"] = INLINE_CODE_PATTERN.split
MAX_LEADING_CHARACTERS = 300  # of an answer; its other lines are collapsed, to keep the map in view
CODE_BLOCK_CHARACTERS = 100  # text that takes the same height


def _count_leading_lines(lines: Sequence[SummaryLine]) -> int:
    lengths = (len(line.text) + CODE_BLOCK_CHARACTERS * bool(line.code) for line in lines)
    return max(1, sum(total <= MAX_LEADING_CHARACTERS for total in accumulate(lengths)))


TEMPLATES.filters["count_leading_lines"] = _count_leading_lines


def write_report(
    result: Validation, path: str | os.PathLike[str], *, title: str | None = None
) -> Path:
    """Write the report of a validation as one self-contained HTML file.

    This is :meth:`biocv.tl.Validation.to_html`, which explains the parameters.

    Returns
    -------
    pathlib.Path
        The file that was written.

    Examples
    --------
    >>> import biocv as bcv
    >>> result = bcv.tl.validate(bcv.datasets.spellman(), axis="var", n_clusters=4, n_restarts=5)
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as output_directory:
    ...     write_report(result, f"{output_directory}/report.html").name
    'report.html'
    """
    if not isinstance(result, Validation):
        raise InputError(
            f"`result` has type {type(result).__name__}; expected Validation, the result of "
            "`tl.validate`. `tl.load(adata)` returns a stored result."
        )
    result = remove_cell_names(result)
    paragraph, column_labels = format_methods(result), load_column_labels(result)
    clusters = result.best_clusters
    details, tables = build_details(result), build_tables(result, column_labels)
    with use_report_style():
        explorer, images = build_explorer_data(result, column_labels), render_figures(result)
    page = TEMPLATES.get_template("report.html").render(
        result=result,
        title=title or format_title(result),
        noun=result.noun,
        cluster_noun=get_cluster_noun(result),
        labels=clusters.index.tolist(),
        clusters=clusters[get_cluster_statuses(clusters) != STATUS_UNASSIGNED],
        inconclusive_reason=get_inconclusive_reason(result),
        answers=build_answers(result),
        details=details,
        sections=build_sections(result, details, tables),
        agreement=None if result.annotation is None else grade_agreement(result.annotation),
        explorer=explorer,
        figures=images,
        tables=tables,
        notes=collect_notes(result),
        methods=paragraph,
        references=find_cited_references(paragraph),
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
    return Path(path)


def render_notebook_html(result: Validation) -> str:
    """Render the verdict of `result` for a notebook.

    Returns
    -------
    str
        A fragment of HTML, without figures or scripts.
    """
    return TEMPLATES.get_template("notebook.html").render(
        title=format_title(result), answers=build_answers(result), details=build_details(result)
    )
