"""Format numbers and lists for use in sentences."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from biocv.results._summary._tool_calls import ToolCall, format_python_call

MIN_REPORTED_P_VALUE = 1e-12  # the approximations used for p-values are not accurate below this


class SummaryLine(NamedTuple):
    """A paragraph of a verdict, with the clusters that it names and the tools that it advises.

    `statements` is Python code that no tool covers, such as the display of a table.
    """

    text: str
    clusters: tuple[str, ...] = ()
    calls: Sequence[ToolCall] = ()
    statements: str = ""

    @property
    def code(self) -> str:
        """The advice as Python code."""
        return "\n".join(filter(None, [self.statements, *map(format_python_call, self.calls)]))

    def __str__(self) -> str:
        return f"{self.text}\n{self.code}" if self.code else self.text


def format_count(n: int, noun: str) -> str:
    """Format `n` with `noun`, pluralised unless `n` is 1."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def format_enumeration(items: Iterable[str], max_items: int = 8) -> str:
    """Join `items` with commas and "and". Beyond `max_items`, two or more items are counted."""
    names = list(items)
    names = (
        names
        if len(names) <= max_items + 1
        else [*names[:max_items], f"{len(names) - max_items} more"]
    )
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def format_p_value(p: float) -> str:
    """Format a p-value, as an upper bound if it is below `MIN_REPORTED_P_VALUE`."""
    return f"p < {MIN_REPORTED_P_VALUE:g}" if p < MIN_REPORTED_P_VALUE else f"p = {p:.2g}"


def format_permutation_test(z: float, p: float) -> str:
    """Format the result of a permutation test. `z` is omitted if the null variance is 0."""
    return f"z = {z:z.1f}, {format_p_value(p)}" if math.isfinite(z) else format_p_value(p)
