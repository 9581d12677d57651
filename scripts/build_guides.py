"""Run the manual's examples and rewrite their outputs: `python scripts/build_guides.py [PAGE...]`.

A page's Python blocks run in order. A `text` block right after one holds its standard output,
and an image in `figures/` after that is the figure that it draws.
"""

import contextlib
import io
import re
import sys
import tempfile
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

DOCS_DIRECTORY = Path(__file__).resolve().parents[1] / "docs"
LINE_WIDTH = 100  # characters
EXAMPLE = re.compile(
    r"```python\n(?P<code>.*?)```\n"
    r"(?P<output>\n```text\n.*?```\n)?"
    r"(?P<image>\n!\[[^\]]*\]\((?P<figure>figures/[\w.-]+)\))?",
    re.DOTALL,
)


def list_pages_with_examples() -> list[Path]:
    """List the pages that show Python code, without the copies that Sphinx makes."""
    pages = sorted(
        set(DOCS_DIRECTORY.rglob("*.md")) - set(DOCS_DIRECTORY.glob("generated/**/*.md"))
    )
    return [page for page in pages if EXAMPLE.search(page.read_text("utf-8"))]


def run_page(page: Path, output_directory: Path) -> str:
    """Run the examples of `page` in a temporary directory, and return it with new outputs.

    Figures are saved in `figures/` under `output_directory`.
    """
    namespace: dict[str, object] = {}

    def run_example(example: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as stdout:
            exec(compile(example["code"], page.name, "exec"), namespace)
        if example["figure"]:
            path = output_directory / example["figure"]
            path.parent.mkdir(exist_ok=True)
            plt.gcf().savefig(path, dpi=110, bbox_inches="tight", metadata={"Software": None})
        plt.close("all")
        lines = "".join(
            f"{textwrap.fill(line, LINE_WIDTH)}\n" for line in stdout.getvalue().splitlines()
        )
        output_block = f"\n```text\n{lines}```\n" if lines else ""
        return f"```python\n{example['code']}```\n{output_block}{example['image'] or ''}"

    with (
        tempfile.TemporaryDirectory() as working_directory,
        contextlib.chdir(working_directory),
        pd.option_context("display.width", LINE_WIDTH, "display.max_columns", None),
    ):
        return EXAMPLE.sub(run_example, page.read_text("utf-8"))


if __name__ == "__main__":
    plt.switch_backend("Agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or list_pages_with_examples():
        page.write_text(run_page(page, page.parent), "utf-8")
