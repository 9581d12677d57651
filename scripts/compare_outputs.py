"""Compare the printed outputs saved in a Markdown page with those of a new run.

The comparison ignores whitespace, durations, version numbers and floating-point rounding, which
vary between machines. Words, integers and all other digits must be equal.
"""

import re
from decimal import Decimal
from difflib import unified_diff
from itertools import zip_longest

OUTPUT_BLOCK = re.compile(r"^```text\n(.*?)^```", re.MULTILINE | re.DOTALL)
DURATION = re.compile(r"\b\d+(?:\.\d+)?\s+(?:ms|s|seconds?)\b")
VERSION = re.compile(r"\b(biocv|Python|R|rpy2|scanpy|anndata|[Vv]ersion)\s+\d+\.\d+\.\d+\w*")
# A number inside a name, as in leiden_0.2, or in an identifier, as in 10.01.05, is not a float.
FLOAT = re.compile(r"(?<![\w.])(-?\d[\d,]*(?:\.\d+(?:e[+-]?\d+)?|e[+-]?\d+))(?!\w|\.\d)")
# Differences between equal quantities print as rounding residue, such as 4.547e-13 or 0.
ABSOLUTE_TOLERANCE = Decimal("1e-10")
RELATIVE_TOLERANCE = Decimal("1e-6")  # float32 sums, whose order depends on the BLAS build
MIN_DIGITS_FOR_ROUNDING = 3  # with fewer significant digits, one unit is more than 1%


def diff_outputs(saved_page: str, fresh_page: str) -> list[str]:
    """Return a unified diff for each `text` block that differs between the two pages."""
    blocks = zip_longest(*map(OUTPUT_BLOCK.findall, (saved_page, fresh_page)), fillvalue="")
    return [
        "".join(unified_diff(saved.splitlines(True), fresh.splitlines(True), "saved", "fresh"))
        for saved, fresh in blocks
        if not _are_outputs_equivalent(saved, fresh)
    ]


def _are_outputs_equivalent(saved: str, fresh: str) -> bool:
    saved_text, saved_floats = _parse_output(saved)
    fresh_text, fresh_floats = _parse_output(fresh)
    if saved_text != fresh_text:
        return False
    return all(map(_are_floats_close, saved_floats, fresh_floats, strict=True))


def _parse_output(output: str) -> tuple[list[list[str]], list[Decimal]]:
    """Split `output` into the words between its floats, and those floats."""
    masked = DURATION.sub("<duration>", VERSION.sub(r"\1 <version>", output))
    parts = FLOAT.split(masked)
    words = [text.split() for text in parts[::2]]
    return words, [Decimal(number.replace(",", "")) for number in parts[1::2]]


def _are_floats_close(saved: Decimal, fresh: Decimal) -> bool:
    """Allow the tolerances, or one unit in the last printed digit of a value on a rounding edge."""
    tolerance = max(ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE * abs(saved))
    # `g` formats drop trailing zeros, so the longer of the two gives the printed precision.
    _, digits, exponent = min((saved.as_tuple(), fresh.as_tuple()), key=lambda t: t.exponent)
    if len(digits) >= MIN_DIGITS_FOR_ROUNDING:
        tolerance = max(tolerance, Decimal(f"1e{exponent}"))
    return abs(saved - fresh) <= tolerance
