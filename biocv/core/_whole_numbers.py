"""Accept whole floats for integer parameters, because reticulate passes R's numbers as floats."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np


def accept_whole_floats[**P, R](tool: Callable[P, R]) -> Callable[P, R]:
    """Convert 5.0 to 5 in the keyword arguments `rng` and `n_*` of `tool`, and in their lists."""

    @wraps(tool)
    def call_tool(*args: P.args, **kwargs: P.kwargs) -> R:
        for name, value in kwargs.items():
            if name == "rng" or name.startswith("n_"):
                kwargs[name] = convert_whole_floats(value)
        return tool(*args, **kwargs)

    return call_tool


def convert_whole_floats(value: Any) -> Any:
    """Return 5 for 5.0, also within a list, tuple or array; return other values as they are."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        value = value.tolist()
    if type(value) in (list, tuple):
        return type(value)(map(convert_whole_floats, value))
    return int(value) if isinstance(value, float | np.floating) and value.is_integer() else value
