"""Run the vignettes and refresh their outputs and figures in place.

    python scripts/build_vignettes.py [vignettes/NAME.md ...]

A vignette is jupytext Markdown. Each output is kept after its code as a Markdown cell, which shows
on a repository page and is collapsed in a notebook.
"""

import base64
import io
import sys
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory

import jupytext
from nbclient import NotebookClient
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from PIL import Image
from traitlets.config import Config

VIGNETTE_DIRECTORY = Path(__file__).parents[1] / "vignettes"
VIGNETTES = sorted(VIGNETTE_DIRECTORY.glob("[0-9]*.md"))
OUTPUT_CELL_METADATA = {"tags": ["output"], "jupyter": {"source_hidden": True}}
TABLE_WIDTH, SENTENCE_WIDTH = 110, 100
# Progress bars and download messages are off, since they would appear on some machines only.
SETUP = f"""
%env TQDM_DISABLE=1
%matplotlib inline
import warnings

import matplotlib
import pandas
import pooch

pooch.get_logger().setLevel("WARNING")
matplotlib.rcParams["figure.dpi"] = 90
pandas.set_option("display.width", {TABLE_WIDTH}, "display.max_columns", 20, "display.precision", 3)
warnings.simplefilter("error")
"""
TEARDOWN = "warnings.resetwarnings()"  # the kernel itself warns as it shuts down
KERNEL_CONFIG = Config(KernelManager={"transport_encryption": "auto"})


def run_vignette(path: Path, working_directory: Path, *, preamble: str = "") -> NotebookNode:
    """Run a vignette after `preamble` in a new Jupyter kernel, where any warning is an error."""
    notebook = jupytext.read(path)
    notebook.cells = [
        cell for cell in notebook.cells if "output" not in cell.metadata.get("tags", ())
    ]
    # The cells are shared with `notebook`, so it gets their outputs.
    executed_notebook = new_notebook()
    executed_notebook.cells = [
        new_code_cell(SETUP + preamble),
        *notebook.cells,
        new_code_cell(TEARDOWN),
    ]
    NotebookClient(
        executed_notebook,
        kernel_name="python3",
        record_timing=False,
        coalesce_streams=True,
        config=KERNEL_CONFIG,
    ).execute(cwd=str(working_directory))
    return notebook


def save_vignette(notebook: NotebookNode, path: Path) -> None:
    """Write an executed vignette to `path`, and replace its figures."""
    figure_directory = path.parent / "figures"
    figure_directory.mkdir(exist_ok=True)
    for old_figure in figure_directory.glob(f"{path.stem}-*.png"):
        old_figure.unlink()
    cells, n_figures = [], 0
    for cell in notebook.cells:
        blocks = []
        for output in cell.get("outputs", ()):
            if png := output.get("data", {}).get("image/png"):
                n_figures += 1
                name = f"{path.stem}-{n_figures}.png"
                _save_quantized_png(png, figure_directory / name)
                blocks.append(f"![Figure {n_figures}]({figure_directory.name}/{name})")
            elif text := _format_output(output):
                blocks.append(f"```text\n{text}\n```")
        cells.append(cell)
        if blocks:
            cells.append(new_markdown_cell("\n\n".join(blocks), metadata=OUTPUT_CELL_METADATA))
    notebook.cells = cells
    notebook.metadata.jupytext.cell_metadata_filter = "tags,jupyter,-all"
    jupytext.write(notebook, path)


def _format_output(output: NotebookNode) -> str:
    """Return the text of `output`, or "" if it is the repr of the Axes that a plot returns."""
    text = output.text if output.output_type == "stream" else output.data["text/plain"]
    if text.startswith("<Axes"):
        return ""
    return "\n".join(map(_wrap_line, text.rstrip().splitlines()))


def _wrap_line(line: str) -> str:
    """Wrap a line of prose. A line with aligned columns, as in a table, is not wrapped."""
    if "  " in line:
        return line.rstrip()
    return textwrap.fill(line, SENTENCE_WIDTH, subsequent_indent="  ")


def _save_quantized_png(png: str, path: Path) -> None:
    image = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    image.quantize(256, method=Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


if __name__ == "__main__":
    for vignette in map(Path, sys.argv[1:] or VIGNETTES):
        print(vignette.name)
        with TemporaryDirectory() as temporary_directory:
            save_vignette(run_vignette(vignette, Path(temporary_directory)), vignette)
