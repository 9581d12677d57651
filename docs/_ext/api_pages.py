"""Give each public name one page, and link the manual's mentions of a name to that page."""

import inspect
import re
from importlib import import_module
from pathlib import Path

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

# A name that two packages export gets its page under the one that this file lists first.
PACKAGE_LIST = Path(__file__).parents[1] / "api" / "index.md"
PACKAGES = re.findall(r"^   ((?:biocv|r_bridge)[\w.]*)$", PACKAGE_LIST.read_text("utf-8"), re.M)
RETURNS_SECTION = re.compile(
    r"^Returns\n-+\n(.*?)(?=^\w[\w ]*\n-{3,}$|\Z)", re.MULTILINE | re.DOTALL
)
API_MENTION = re.compile(r"(?:bcv\.|biocv\.)?(\w+(?:\.\w+)?)(?:\(.*\))?")


def collect_public_names(app: Sphinx, config: Config) -> None:
    """Pass to the templates the names that each package only re-exports."""
    canonical_names: dict[object, str] = {}
    reexports: dict[str, dict[str, str]] = {package: {} for package in PACKAGES}
    for package in PACKAGES:
        module = import_module(package)
        for name in module.__all__:
            member = getattr(module, name)
            if not callable(member):
                continue
            canonical_name = canonical_names.setdefault(member, f"{package}.{name}")
            if canonical_name != f"{package}.{name}":
                reexports[package][name] = canonical_name
            elif inspect.isclass(member):
                # Case-insensitive file systems cannot distinguish `som` from `Som`.
                config.autosummary_filename_map[canonical_name] = f"{canonical_name}-class"
    config.autosummary_context["offered_again"] = reexports


def warn_undocumented_names(app: Sphinx, env: BuildEnvironment) -> None:
    """Warn of a public name that has no page, which fails the build."""
    documented = env.domains.python_domain.objects
    for package in PACKAGES:
        module = import_module(package)
        for name in module.__all__:
            canonical_name = app.config.autosummary_context["offered_again"][package].get(name)
            if (
                callable(getattr(module, name))
                and (canonical_name or f"{package}.{name}") not in documented
            ):
                logging.getLogger(__name__).warning("%s.%s is not in the API", package, name)


def escape_docstring_prose(
    app: Sphinx, what: str, name: str, member: object, options: object, lines: list[str]
) -> None:
    """Keep Sphinx from cutting a summary at "eq.", and from reading sentences as types."""
    if not lines:
        return
    lines[0] = re.sub(r"\b(al|ch|eq|fig|sec)\. ", "\\1.\N{NO-BREAK SPACE}", lines[0], flags=re.I)
    if what == "property":
        lines[0] = f": {lines[0]}"  # text before the first colon is taken as the type
    lines[:] = RETURNS_SECTION.sub(_format_returns_field, "\n".join(lines)).split("\n")


def _format_returns_field(returns: re.Match[str]) -> str:
    first, *rest = returns[1].split("\n")
    if any(rest) and all(line.startswith(" ") for line in rest if line):
        lines = rest  # the first line is the type, which Sphinx adds from the signature
    else:
        lines = [f"    {line}" for line in [first, *rest]]
    # The preceding section only ends after a second empty line.
    return "\n".join(["", ":returns:", *lines])


def link_mentions(app: Sphinx, doctree: nodes.document) -> None:
    """Link inline code such as `tl.validate` to its API page. Other code is unchanged."""
    for code in list(doctree.findall(nodes.literal)):
        mention = API_MENTION.fullmatch(code.astext())
        is_in_link = isinstance(code.parent, pending_xref | nodes.reference | nodes.title)
        if mention is None or is_in_link or "." not in code.astext() or "xref" in code["classes"]:
            continue
        name = mention[1] if mention[1].startswith("r_bridge.") else f"biocv.{mention[1]}"
        link = pending_xref("", refdomain="py", reftype="obj", reftarget=name)
        link += code.deepcopy()
        code.parent.replace(code, link)


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the extension."""
    app.connect("config-inited", collect_public_names)
    app.connect("env-check-consistency", warn_undocumented_names)
    app.connect(
        "autodoc-process-docstring", escape_docstring_prose, priority=400
    )  # before napoleon
    app.connect("doctree-read", link_mentions)
    return {"parallel_read_safe": True}
