"""Parse the values of flags: lists, numbers, ranges and name=value pairs."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from biocv.core import InputError

MAX_RANGE_LENGTH = 100_000


def split_commas(tokens: Sequence[str] | None) -> list[str] | None:
    """Split each token at its commas, so that `a b` and `a,b` are equivalent."""
    if tokens is None:
        return None
    return [item for token in tokens for item in token.split(",") if item]


def parse_labels(token: str, labels: Collection[str], min_count: int = 1) -> list[str]:
    """Parse a JSON list, or at least `min_count` comma-separated `labels`, which may have commas.

    >>> parse_labels("CD4+, naive,B", {"CD4+, naive", "B"})
    ['CD4+, naive', 'B']
    """
    if token in labels and min_count == 1:
        return [token]
    with suppress(ValueError):
        if isinstance(items := json.loads(token), list):
            return list(map(str, items))
    parts = token.split(",")
    prefix_parses: list[list[list[str]]] = [[[]]]  # up to three for each prefix of `parts`
    for stop in range(1, len(parts) + 1):
        extended = [
            [*parse, label]
            for start in range(stop)
            if (label := ",".join(parts[start:stop])) in labels
            for parse in prefix_parses[start]
        ]
        prefix_parses.append(extended[:3])
    parses = [parse for parse in prefix_parses[-1] if len(parse) >= min_count]
    if len(parses) > 1:
        choices = " or ".join(json.dumps(parse, ensure_ascii=False) for parse in parses)
        raise InputError(f"{token!r} is ambiguous. Pass a JSON list of labels: {choices}.")
    if not parses and token in labels:
        raise InputError(
            f"{token!r} is one label; expected at least {min_count}, joined by commas."
        )
    return parses[0] if parses else parts  # the tool reports the unknown labels


def unwrap_singleton(values: list[str] | None) -> str | list[str] | None:
    """Return the item of a one-item list, since a tool may treat a list differently."""
    return values[0] if values is not None and len(values) == 1 else values


def parse_assignments(tokens: list[str] | None, flag: str) -> list[tuple[str, str]]:
    """Parse tokens such as `batch=donor` into (name, value) pairs."""
    if malformed := [token for token in tokens or [] if "=" not in token]:
        raise _make_parse_error(flag, malformed[0], "name=value")
    return [token.partition("=")[::2] for token in tokens or []]


def parse_literal(text: str) -> object:
    """Parse a number, `true` or `false`. Return any other `text` unchanged."""
    try:
        return json.loads(text.lower())
    except ValueError:
        return text


def parse_integers(tokens: Sequence[str] | None, flag: str) -> list[int] | None:
    """Parse integers. `2-10`, `2:10` and `2..10` are inclusive ranges."""
    values: list[int] = []
    for item in split_commas(tokens) or []:
        try:
            values += _parse_integer_range(item)
        except ValueError:
            raise _make_parse_error(flag, item, "4, 2,3,4 or 2-10") from None
    return values or None


def parse_floats(tokens: Sequence[str] | None, flag: str) -> list[float] | None:
    """Parse floating-point numbers."""
    values = []
    for item in split_commas(tokens) or []:
        try:
            values.append(float(item))
        except ValueError:
            raise _make_parse_error(flag, item, "0.5 or 0.5,1") from None
    return values or None


def _parse_integer_range(item: str) -> Sequence[int]:
    bounds = re.fullmatch(r"(\d+)(?:-|:|\.\.)(\d+)", item)
    if bounds is None:
        return [int(item)]
    first, last = int(bounds[1]), int(bounds[2])
    if not 0 <= last - first < MAX_RANGE_LENGTH:
        raise ValueError(item)
    return range(first, last + 1)


def _make_parse_error(flag: str, item: str, example: str) -> InputError:
    return InputError(f"{flag} cannot parse {item!r}; expected a value such as {example}.")
