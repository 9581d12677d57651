"""The vignettes run in Jupyter without a warning, and their saved outputs are current."""

import inspect
import re
from operator import attrgetter

import jupytext
import pytest
from nbclient.exceptions import CellExecutionError

import biocv as bcv
from scripts.build_vignettes import VIGNETTE_DIRECTORY, VIGNETTES, run_vignette, save_vignette
from scripts.compare_outputs import diff_outputs

R_VIGNETTE = VIGNETTE_DIRECTORY / "6-against-r.md"
IMAGE_LINK = r"!\[.*?\]\((.+?)\)"
ABSOLUTE_PATH = r"(?<![\w.)/:])/\w+/\w+"


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.needs_r] if path == R_VIGNETTE else [])
        for path in VIGNETTES
    ],
)
def test_vignette_outputs_match_fresh_run_without_warnings(path, tmp_path, downloads):
    preamble = f"import biocv.datasets._fetch\nbiocv.datasets._fetch.HOST = {downloads!r}"
    notebook = run_vignette(path, tmp_path, preamble=preamble)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []

    save_vignette(notebook, tmp_path / path.name)
    fresh, saved = (
        (directory / path.name).read_text("utf-8") for directory in (tmp_path, VIGNETTE_DIRECTORY)
    )
    assert not re.search(ABSOLUTE_PATH, fresh)
    layout = r"^```(?:python|text)|^!\[.*"
    assert re.findall(layout, fresh, re.MULTILINE) == re.findall(layout, saved, re.MULTILINE)
    diffs = diff_outputs(saved, fresh)
    assert not diffs, "\n".join(["Stale outputs; run scripts/build_vignettes.py.", *diffs])


@pytest.mark.slow
def test_run_vignette_raises_on_warning(tmp_path):
    path = tmp_path / "warns.md"
    path.write_text('```python\nimport warnings\nwarnings.warn("old", FutureWarning)\n```\n')
    with pytest.raises(CellExecutionError, match="FutureWarning"):
        run_vignette(path, tmp_path)


@pytest.mark.parametrize(
    "path", [*VIGNETTES, VIGNETTE_DIRECTORY / "README.md"], ids=attrgetter("stem")
)
def test_links_resolve_to_files_and_headings(path):
    text = path.read_text("utf-8")
    assert not re.search(ABSOLUTE_PATH, text)
    for name, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", text):
        assert (VIGNETTE_DIRECTORY / name).is_file()
        if anchor:
            titles = re.findall(
                r"^#+ (.+)", (VIGNETTE_DIRECTORY / name).read_text("utf-8"), re.MULTILINE
            )
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


@pytest.mark.parametrize("path", VIGNETTES, ids=attrgetter("stem"))
def test_saved_outputs_are_tagged_cells(path):
    cells = [cell for cell in jupytext.read(path).cells if cell.cell_type == "markdown"]
    has_output = [bool(re.search(f"```text|{IMAGE_LINK}", cell.source)) for cell in cells]
    assert any(has_output)
    assert has_output == ["output" in cell.metadata.get("tags", ()) for cell in cells]


def test_figures_are_linked_and_small():
    linked_figures = {
        name for path in VIGNETTES for name in re.findall(IMAGE_LINK, path.read_text("utf-8"))
    }
    figures = set((VIGNETTE_DIRECTORY / "figures").iterdir())
    assert figures == {VIGNETTE_DIRECTORY / name for name in linked_figures}
    assert sum(figure.stat().st_size for figure in figures) < 2_500_000


def test_r_table_calls_match_signatures():
    calls = re.findall(r" \| `(\w+\.\w+)\((.*?)\)[.`][^|]*\|$", R_VIGNETTE.read_text("utf-8"), re.M)
    assert len(calls) > 30
    for name, arguments in calls:
        keywords = dict.fromkeys(re.findall(r"(\w+)=", arguments))
        positional = re.findall(r"(?:^|, )(\w+)(?=,|$)", arguments)
        inspect.signature(attrgetter(name)(bcv)).bind(*positional, **keywords)
