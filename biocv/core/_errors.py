"""The exceptions of biocv, and the argument checks that raise them."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any


class InputError(ValueError):
    """The data or a parameter value is invalid."""


class MissingKeyError(InputError, KeyError):
    """A named column, layer or result does not exist."""

    __str__ = ValueError.__str__  # KeyError would print the message in quotes


class LimitError(InputError):
    """The input exceeds a documented size limit."""


class SolverError(RuntimeError):
    """A solver terminated without an optimal solution."""


class WorkerError(RuntimeError):
    """A worker process terminated before it completed its tasks."""


def format_name_list(names: Iterable[object], max_names: int = 5) -> str:
    """Format the first `max_names` names as a quoted, comma-separated list for a message.

    >>> format_name_list("abc", 2)
    "'a', 'b', ..."
    """
    quoted = [repr(str(name)) for name in islice(names, max_names + 1)]
    return ", ".join([*quoted[:max_names], "..."] if len(quoted) > max_names else quoted) or "none"


def check_choice(parameter: str, value: object, choices: Collection[object]) -> None:
    """Raise `InputError` unless `value`, the argument of `parameter`, is in `choices`."""
    if not any(value is choice or value == choice for choice in choices):
        raise InputError(f"{parameter}={value!r} is not one of {', '.join(map(repr, choices))}.")


def check_count(parameter: str, value: object, minimum: int = 1) -> None:
    """Raise `InputError` unless `value` is an integer of at least `minimum`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < minimum:
        raise InputError(f"{parameter}={value!r} must be an integer of at least {minimum}.")


def as_count_list(parameter: str, argument: int | Iterable[int], minimum: int = 1) -> list[int]:
    """Convert one integer or several to a list, and check that each is at least `minimum`."""
    counts = as_list(parameter, argument)
    for count in counts:
        check_count(parameter, count, minimum)
    return [int(count) for count in counts]


def as_list(parameter: str, argument: object) -> list[Any]:
    """Convert a scalar or a non-empty iterable to a list."""
    values = [argument]
    if (
        isinstance(argument, Iterable)
        and not isinstance(argument, str)
        and getattr(argument, "ndim", 1) > 0
    ):
        values = list(argument)
    if not values:
        raise InputError(f"`{parameter}` is empty; expected at least one value.")
    return values


def check_limit(quantity: str, size: float, limit: float, alternative: str) -> None:
    """Raise `LimitError` if `size` exceeds `limit`. The message ends with `alternative`."""
    if size > limit:
        raise LimitError(
            f"{quantity}: {size:,.0f} exceeds the limit of {limit:,.0f}. {alternative}"
        )
