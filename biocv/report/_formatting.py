"""Column headings, their descriptions, and number formats of the report."""

import math
import tomllib
from importlib.resources import files
from typing import NamedTuple

from biocv.results import MIN_REPORTED_P_VALUE, Validation, get_cluster_noun
from biocv.stability import MIN_STABLE_JACCARD

NUMBER_FORMATS = {
    **dict.fromkeys(["share", "overall", "main_share", "share_in", "share_out"], ".0%"),
    **dict.fromkeys(["z", "separation", "fold"], "z,.1f"),
    **dict.fromkeys(["p_value", "fdr", "p_gap", "p_difference", "tolerance"], ".2g"),
    **dict.fromkeys(["n_supported", "n_trusted", "n_batches", "overlap", "term_size"], ",.0f"),
    **dict.fromkeys(["biocv", "r"], "z.8g"),
    "crosscheck.difference": "z.2g",
    "resolution": "g",
}
MIN_REPORTED_FLOAT = 1e-300  # an exact p-value is 0 only through floating-point underflow
MIN_REPORTED_VALUES = {
    **dict.fromkeys(["p_gap", "p_difference"], MIN_REPORTED_P_VALUE),
    **dict.fromkeys(["p_value", "fdr"], MIN_REPORTED_FLOAT),
}


class ColumnLabel(NamedTuple):
    """The heading and the description of a column."""

    heading: str
    description: str


def load_column_labels(result: Validation) -> dict[str, ColumnLabel]:
    """Read `column_labels.toml`, and fill in its placeholders for `result`."""
    noun, cluster_noun = result.noun, get_cluster_noun(result)
    placeholders = {
        "noun": noun,
        "Noun": noun.capitalize(),
        "part": cluster_noun,
        "Part": cluster_noun.capitalize(),
    }
    if result.params["tests_modules"]:
        placeholders["evidence"] = "held-out samples"
        placeholders["stable"] = "A low value means loose edges, and is no reason for doubt."
    else:
        placeholders |= {
            "evidence": "subsamples",
            "stable": f"From {MIN_STABLE_JACCARD} it is stable.",
        }
    placeholders["score"] = "how well it agrees with the stable, compact candidates after merging"
    if result.params["refined"] and result.params["tests_modules"]:
        placeholders["score"] = (
            "how well modules made from half of the samples predict the other half"
        )
    column_labels = tomllib.loads(
        files("biocv.report").joinpath("column_labels.toml").read_text("utf-8")
    )
    return {
        key: ColumnLabel(*(text.format(**placeholders) for text in texts))
        for key, texts in column_labels.items()
    }


def format_number(column: str, value: float) -> str:
    """Format `value` with a precision suited to its magnitude. A non-finite value gives "".

    >>> [format_number("value", value) for value in (0.4812, 398.26, -0.0001, float("inf"))]
    ['0.481', '398.3', '0.000', '']
    >>> format_number("fdr", 0.0)
    '< 1e-300'
    """
    if not math.isfinite(value):
        return ""
    if column in MIN_REPORTED_VALUES and value < MIN_REPORTED_VALUES[column]:
        return f"< {MIN_REPORTED_VALUES[column]:g}"
    if NUMBER_FORMATS.get(column) == ".0%" and 0 < value < 0.005:
        return "< 1%"
    if column in NUMBER_FORMATS:
        return format(value, NUMBER_FORMATS[column])
    if isinstance(value, int):
        return f"{value:,}"
    if abs(value) >= 1e7:
        return f"{value:.2e}"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:z.3f}"
