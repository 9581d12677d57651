"""Make the same Markdown work in the repository and on the Sphinx site.

Pages link to each other by their paths in the repository, and list their subpages as plain links.
Sphinx reads only what is under docs/, so the pages outside it are copied to docs/generated/.
"""

import os
import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.config import Config

DOCS_DIRECTORY = Path(__file__).parents[1]
ROOT = DOCS_DIRECTORY.parent
GENERATED_DIRECTORY = DOCS_DIRECTORY / "generated"
EXTERNAL_PATTERNS = [
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE",
    "data/LICENSE-*",
    "data/README.md",
    "vignettes/*.md",
    "vignettes/figures/*",
]
CONTENTS_PAGES = ["index", "generated/vignettes/README"]
RELATIVE_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
LISTED_PAGE = re.compile(r"^[|-] \[(.+?)\]\(([\w./-]+)\.md\)", re.MULTILINE)
SECTION_HEADING = re.compile(r"^## (.+)", re.MULTILINE)


def copy_external_pages(app: Sphinx, config: Config) -> None:
    """Copy the vignettes and the other pages from outside docs/ to docs/generated/."""
    for pattern in EXTERNAL_PATTERNS:
        for original in ROOT.glob(pattern):
            copy = _get_site_path(original)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if original.suffix == ".md":
                copy.write_text(_rewrite_links(original.read_text("utf-8"), original), "utf-8")
            else:
                shutil.copy2(original, copy)


def transform_page(app: Sphinx, name: str, source: list[str]) -> None:
    """Point a page's links at the copies, index the glossary, and build the sidebar."""
    page = DOCS_DIRECTORY / f"{name}.md"
    if not page.is_relative_to(GENERATED_DIRECTORY):
        source[0] = _rewrite_links(source[0], page)
    if name == "glossary":  # the search ranks a main index entry above any match of single words
        source[0] = SECTION_HEADING.sub(r"```{index} ! \1\n```\n\n\g<0>", source[0])
    if name in CONTENTS_PAGES:
        source[0] += "".join(map(_build_toctree, source[0].split("\n## ")))


def _get_site_path(path: Path) -> Path:
    return (
        path
        if path.is_relative_to(DOCS_DIRECTORY)
        else GENERATED_DIRECTORY / path.relative_to(ROOT)
    )


def _rewrite_links(text: str, page: Path) -> str:
    def format_site_link(link: re.Match[str]) -> str:
        target = Path(os.path.normpath(page.parent / link[0]))
        return Path(os.path.relpath(_get_site_path(target), _get_site_path(page).parent)).as_posix()

    return RELATIVE_LINK.sub(format_site_link, text)


def _build_toctree(section: str) -> str:
    """Build a hidden toctree of the pages whose links start the rows or items of `section`."""
    entries = "".join(f"{title} <{name}>\n" for title, name in LISTED_PAGE.findall(section))
    if not entries:
        return ""
    heading = section.partition("\n")[0].lstrip("# ")
    return f"\n```{{toctree}}\n:hidden:\n:caption: {heading}\n\n{entries}```\n"


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the extension."""
    app.connect("config-inited", copy_external_pages)
    app.connect("source-read", transform_page)
    return {"parallel_read_safe": True}
