"""The manual's saved outputs are current, its links resolve, and its API pages are complete."""

import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import biocv
from scripts.build_guides import list_pages_with_examples, run_page
from scripts.compare_outputs import diff_outputs

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [
    *ROOT.glob("*.md"),
    ROOT / "data" / "README.md",
    *(page for page in DOCS.rglob("*.md") if not page.is_relative_to(DOCS / "generated")),
]
NEEDS_R = [DOCS / "guides" / "r.md", DOCS / "reference" / "r.md"]
NEEDS_DOWNLOADS = [DOCS / "guides" / "som.md"]
SUBPACKAGES = [package.name for package in pkgutil.iter_modules(biocv.__path__) if package.ispkg]
PUBLIC_PACKAGES = [
    *("biocv", "r_bridge"),
    *(f"biocv.{name}" for name in SUBPACKAGES if name in biocv.__all__),
]

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_readme_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    namespace = {}
    exec(example, namespace)
    assert namespace["result"].best in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            page,
            id=str(page.relative_to(DOCS)),
            marks=[pytest.mark.needs_r] if page in NEEDS_R else [],
        )
        for page in list_pages_with_examples()
    ],
)
def test_page_outputs_match_fresh_run(page, tmp_path, request, monkeypatch):
    if page in NEEDS_DOWNLOADS:
        monkeypatch.setenv("BIOCV_DATA", str(request.getfixturevalue("data_dir").resolve()))
    saved, fresh = page.read_text("utf-8"), run_page(page, tmp_path)
    code_fence = re.compile(r"^```\w+", re.MULTILINE)
    assert code_fence.findall(fresh) == code_fence.findall(saved)
    diffs = diff_outputs(saved, fresh)
    assert not diffs, "\n".join(["Stale outputs; run scripts/build_guides.py.", *diffs])


@pytest.mark.parametrize(
    ("saved", "fresh", "is_stale"),
    [
        ("silhouette 0.227", "silhouette   0.228", False),
        ("within_ss 3,479.52103", "within_ss 3,479.52198", False),
        ("p = 2.643e-05.", "p = 2.644e-05.", False),
        ("difference 4.547e-13", "difference 0.000e+00", False),
        ("z -0.00", "z 0.00", False),
        ("7 clusters of\n700 cells", "7 clusters\nof 700 cells", False),
        ("R 4.2.2 took 1.5 s", "R 4.5.1 took 12 s", False),
        ("silhouette 0.227", "silhouette 0.229", True),
        ("silhouette 0.227", "silhouette -0.227", True),
        ("stability 0.71", "stability 0.72", True),
        ("p = 6e-08", "p = 6e-05", True),
        ("700 cells", "701 cells", True),
        ("leiden_0.125", "leiden_0.126", True),
        ("class 10.01.05", "class 10.01.06", True),
        ("6 stable", "6 doubtful", True),
        ("0.5", "0.5 0.5", True),
    ],
)
def test_diff_outputs_ignores_only_machine_differences(saved, fresh, is_stale):
    pages = (f"Prose.\n\n```text\n{output}\n```\n" for output in (saved, fresh))
    assert bool(diff_outputs(*pages)) == is_stale


def test_diff_outputs_reports_missing_block():
    (diff,) = diff_outputs("", "```text\n7 clusters\n```\n")
    assert "+7 clusters" in diff


def test_links_resolve_to_files_and_headings():
    links = [
        (page, page.parent / name if name else page, anchor)
        for page in PAGES
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", read_prose(page))
    ]
    assert len(links) > 200
    broken = [
        (page.name, target.name, anchor)
        for page, target, anchor in links
        if not target.is_file() or (anchor and anchor not in list_anchors(target))
    ]
    assert broken == []


def test_pages_referenced_in_source_exist():
    sources = [*ROOT.glob("biocv/**/*.py"), *ROOT.glob("r_bridge/*.py")]
    text = "\n".join(source.read_text("utf-8") for source in sources)
    referenced_pages = re.findall(r"docs/[\w/-]+\.md", text)
    assert [name for name in referenced_pages if not (ROOT / name).exists()] == []


def test_functions_referenced_in_pages_exist():
    packages = "|".join(name for name in SUBPACKAGES if name not in ("cli", "report"))
    text = "\n".join(map(read_prose, PAGES))
    names = set(
        re.findall(rf"`(?:bcv\.)?((?:{packages})\.(?!(?:csv|svg|stats|py)\b)\w+)[`(]", text)
    )
    assert len(names) > 50
    missing = [
        f"{package}.{member}"
        for package, member in (name.split(".") for name in sorted(names))
        if not hasattr(import_module(f"biocv.{package}"), member)
    ]
    assert not missing, ", ".join(missing)


def test_api_index_lists_every_public_package():
    """The build itself fails if a name in one of these packages gets no page."""
    listed = re.findall(r"^   ([a-z][\w.]+)$", (DOCS / "api" / "index.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(PUBLIC_PACKAGES)


def iter_public_functions():
    """Yield (name, function) for exported functions and public methods of exported classes."""
    for package in map(import_module, PUBLIC_PACKAGES):
        for name in package.__all__:
            member = getattr(package, name)
            if inspect.isfunction(member):
                yield f"{package.__name__}.{name}", member
            elif inspect.isclass(member):
                for attribute in vars(member):
                    method = getattr(member, attribute)
                    if inspect.isroutine(method) and callable(method) and attribute[0] != "_":
                        yield f"{package.__name__}.{name}.{attribute}", method


def test_public_functions_document_returns():
    functions = dict(iter_public_functions())
    assert {"biocv.tl.validate", "biocv.Grouping.from_sets", "r_bridge.run"} <= set(functions)
    undocumented = [
        name
        for name, function in functions.items()
        if inspect.signature(function).return_annotation not in (None, "None")
        and not re.search(r"^Returns\n-+\n\S", inspect.getdoc(function), re.MULTILINE)
    ]
    assert undocumented == []
