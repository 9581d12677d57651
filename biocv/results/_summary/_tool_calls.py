"""Advice as data: a tool and its arguments, formatted for Python or for a shell."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

POSITIONAL_ARGUMENTS = ("key", "a", "b")


class ToolCall(NamedTuple):
    """A function of `biocv.tl`, and its arguments after `adata`: strings, numbers or True.

    The tool reads every other setting from the stored result of the column that it is given.
    """

    tool: str
    arguments: Mapping[str, Any]

    def split_arguments(self) -> tuple[list[str], dict[str, Any]]:
        """Return the positional arguments and the keyword arguments."""
        keywords = dict(self.arguments)
        if self.tool == "cut_tree":  # its `key` is keyword-only
            return [], keywords
        return [keywords.pop(name) for name in POSITIONAL_ARGUMENTS if name in keywords], keywords


def format_python_call(call: ToolCall) -> str:
    """Format `call` as a Python statement."""
    positional, keywords = call.split_arguments()
    arguments = [*map(repr, positional), *(f"{name}={value!r}" for name, value in keywords.items())]
    return f"bcv.tl.{call.tool}(adata, {', '.join(arguments)})"


def format_shell_commands(calls: Sequence[ToolCall], directory: Path) -> str:
    """Format `calls` as commands that each read the `result.h5ad` of the previous one.

    The first reads that in `directory`. Each writes to a subdirectory of `directory`.
    """
    commands, input_path = [], directory / "result.h5ad"
    for call in calls:
        positional, keywords = call.split_arguments()
        output_directory = directory / keywords.get("out", call.tool)
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in keywords.items()
        ]
        flags += ["-o", str(output_directory)]
        operands = [str(input_path), *positional]
        has_hyphen = any(operand.startswith("-") for operand in operands)
        tokens = [*flags, "--", *operands] if has_hyphen else [*operands, *flags]
        commands.append(shlex.join(["biocv", call.tool.replace("_", "-"), *tokens]))
        input_path = output_directory / "result.h5ad"
    return "\n".join(commands)
