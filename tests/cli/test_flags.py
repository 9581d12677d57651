"""The flags agree with the functions that the commands call."""

import inspect
import shlex
from annotationlib import Format
from dataclasses import is_dataclass
from pathlib import Path

import pytest

import biocv as bcv
from biocv.cli import COMMANDS, app
from biocv.cli._argument_parsing import parse_floats, parse_integers, parse_labels
from biocv.cli._options import ComparisonOptions, InputOptions, ReferenceFileOptions
from biocv.results._summary._tool_calls import ToolCall, format_shell_commands

REQUIRED = inspect.Parameter.empty
# Commands and flags that have no counterpart with a default in Python.
STANDALONE_COMMANDS = {"demo", "diversity", "doctor"}
STANDALONE_FLAGS = {
    *("directory", "overwrite", "command", "input_digest"),
    *("labels", "samples", "bulk", "prepare", "fold_change", "n_pcs"),
    *("reference", "weights", "linkage", "min_trusted"),
}


def get_defaults(function):
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
    return {name: parameter.default for name, parameter in parameters.items()}


def get_tool_defaults(command_name):
    """Return the defaults of the tool behind a command, by flag name."""
    match command_name:
        case "report":
            return get_defaults(bcv.tl.load)
        case "hierarchy":
            return get_defaults(bcv.tl.cut_tree)
        case "bounds":
            return get_defaults(bcv.classifiers.majority_bounds)
        case "validate":
            max_fdr = get_defaults(bcv.tl.annotate)["max_fdr"]
            return get_defaults(bcv.tl.validate) | {"max_fdr": max_fdr}
        case "robustness":
            defaults = get_defaults(bcv.tl.robustness)
            return defaults | {"components": defaults["n_pcs"]}
        case _:
            return get_defaults(getattr(bcv.tl, command_name.replace("-", "_")))


def iter_optional_flags(command_name):
    """Yield each optional flag's name and default, and the defaults of the function it reaches."""
    tool_defaults = get_tool_defaults(command_name)
    defaults_by_group = {
        InputOptions: get_defaults(bcv.io.read_expression) | get_defaults(bcv.pp.prepare),
        ReferenceFileOptions: get_defaults(bcv.io.read_groups),
        ComparisonOptions: get_defaults(bcv.tl.compare) | get_defaults(bcv.tl.ReferenceOptions),
    }
    for name, default in get_defaults(COMMANDS[command_name]).items():
        if is_dataclass(default):
            for flag, value in vars(default).items():
                yield flag, value, defaults_by_group.get(type(default), tool_defaults)
        elif default is not REQUIRED:
            yield name, default, tool_defaults


@pytest.mark.parametrize("command_name", sorted(COMMANDS.keys() - STANDALONE_COMMANDS))
def test_flag_defaults_match_tool_signatures(command_name):
    flags = list(iter_optional_flags(command_name))
    assert flags
    for flag, default, tool_defaults in flags:
        if flag not in tool_defaults:
            assert flag in STANDALONE_FLAGS
        elif isinstance(expected := tool_defaults[flag], tuple):
            assert (default or []) == list(map(str, expected)), flag
        elif expected is not REQUIRED:
            assert default == expected, flag


def test_comparison_options_cover_reference_options():
    assert get_defaults(bcv.tl.ReferenceOptions).items() <= vars(ComparisonOptions()).items()


@pytest.mark.parametrize("command_name", COMMANDS)
def test_every_flag_has_help(command_name):
    arguments = app[command_name].assemble_argument_collection(parse_docstring=True)
    flags = [argument for argument in arguments if argument.show and not argument.children]
    assert [flag.name for flag in flags if not flag.parameter.help] == []


def test_parse_numbers_accepts_lists_and_ranges():
    assert parse_integers(["2-4,7", "9..10", "12:12"], "--k") == [2, 3, 4, 7, 9, 10, 12]
    assert parse_floats(["0.5,1", "2"], "--resolutions") == [0.5, 1, 2]


@pytest.mark.parametrize("token", ["4-2", "1.5", "1-1000000"])
def test_parse_integers_rejects_invalid_tokens(token):
    with pytest.raises(bcv.InputError, match="--k cannot parse"):
        parse_integers([token], "--k")


def test_parse_labels_rejects_ambiguous_commas():
    labels = {"a", "b", "a,b", "c"}
    assert parse_labels("a,b", labels) == ["a,b"]
    assert parse_labels("a,b", labels, 2) == ["a", "b"]
    assert parse_labels('["a,b", "c"]', labels, 2) == ["a,b", "c"]
    with pytest.raises(bcv.InputError, match="ambiguous"):
        parse_labels("a,b,c", labels, 2)


@pytest.mark.parametrize(
    "call",
    [
        ToolCall("boundary", {"key": "my labels", "a": "-1", "b": "T, 'naive'", "axis": "var"}),
        ToolCall("cut_tree", {"key": "mine", "n_clusters": 6, "out": "level"}),
        ToolCall("markers", {"key": "$labels"}),
        ToolCall("revalidate", {"key": "biocv", "drop_artefacts": True, "out": "clean"}),
        ToolCall("revalidate", {"key": "biocv", "integrate": True, "out": "integrated"}),
    ],
)
def test_shell_advice_parses_to_its_arguments(call):
    tokens = shlex.split(format_shell_commands([call], Path("my results")))[1:]
    arguments = app.parse_args(tokens, exit_on_error=False)[1].arguments
    assert arguments["file"] == Path("my results/result.h5ad")
    assert {name: arguments[name] for name in call.arguments} == call.arguments
