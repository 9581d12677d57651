"""The rules of docs/architecture.md that import-linter cannot state."""

import ast
import inspect
from pathlib import Path

import biocv as bcv

ROOT = Path(__file__).parents[1]


def iter_imported_names(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_private_to_another(name, package):
    """Tell whether a dotted name has a private part whose parent does not hold this package."""
    parts = tuple(name.split("."))
    return parts[0] in ("biocv", "r_bridge") and any(
        part.startswith("_") and not part.endswith("__") and package[:index] != parts[:index]
        for index, part in enumerate(parts)
    )


def test_no_package_imports_a_private_module_or_name_of_another():
    assert is_private_to_another("biocv.ensemble._consensus.check", ("biocv", "tl"))
    assert not is_private_to_another("biocv.tl._validate.validate", ("biocv", "tl"))
    violations = [
        f"{file.relative_to(ROOT)}: {name}"
        for directory in ("biocv", "r_bridge")
        for file in (ROOT / directory).rglob("*.py")
        for name in iter_imported_names(file)
        if is_private_to_another(name, file.relative_to(ROOT).parent.parts)
    ]
    assert violations == []


def test_tl_has_one_file_for_each_tool():
    tools = {name for name in bcv.tl.__all__ if inspect.isfunction(getattr(bcv.tl, name))}
    files = {file.stem[1:] for file in (ROOT / "biocv" / "tl").glob("_[a-z]*.py")}
    assert files == tools | {"results"}


def test_public_signatures_resolve_at_run_time():
    packages = [getattr(bcv, name) for name in bcv.__all__ if inspect.ismodule(getattr(bcv, name))]
    members = [getattr(package, name) for package in packages for name in package.__all__]
    signatures = [inspect.signature(member) for member in members if inspect.isfunction(member)]
    assert len(signatures) > 100
