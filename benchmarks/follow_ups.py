"""Time the tools that follow `validate`, from Python and from the shell, on data with genes.

    python -m benchmarks.follow_ups [CELLS ...]

The cells are those of `benchmarks.whole_job`. A command's time includes its start, reading
`result.h5ad` and writing its own. `subtypes` runs on 128 and 489 bulk samples.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import anndata as ad

import biocv as bcv
from benchmarks.harness import (
    format_markdown_header,
    format_markdown_row,
    get_data_path,
    time_call,
)
from benchmarks.whole_job import get_counts_path

CELL_CALLS = {  # tool -> positional arguments, and options
    "subcluster": (["biocv", "0"], {"out": "fine"}),
    "markers": (["biocv"], {}),
    "annotate": (["biocv"], {"reference": "source_type"}),
    "compare": (["biocv"], {"reference": "source_type"}),
}
BULK_DATA_SETS = ("bulk_all", "bulk_tcga_ovary")


def run_command(*arguments):
    command = [sys.executable, "-m", "biocv", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def print_timings(tool, path, adata, arguments=(), options=None):
    """Print the time of `tool` on `adata` and on `path`. Loading the kernels is not timed."""
    call_tool = partial(getattr(bcv.tl, tool), **options or {})
    flags = [f"--{name}={value}" for name, value in (options or {}).items()]
    call_tool(adata[:500].copy(), *arguments)
    python_seconds = time_call(partial(call_tool, adata, *arguments))[1]
    with TemporaryDirectory() as directory:
        command = partial(run_command, tool, path, *arguments, *flags, "-o", directory)
        shell_seconds = time_call(command)[1]
    figures = [f"{python_seconds:.1f} s", f"{shell_seconds:.1f} s"]
    print(format_markdown_row([f"`{tool}`", "{:,} x {:,}".format(*adata.shape), *figures]))


def main(*cell_counts):
    print(format_markdown_header(["Tool", "Input", "Python", "Shell"]))
    for n_cells in map(int, cell_counts or (5000, 100_000)):
        with TemporaryDirectory() as directory:
            counts_path = get_counts_path(Path(gettempdir()) / "bench", n_cells)
            run_command("validate", counts_path, "-o", directory)
            path = Path(directory) / "result.h5ad"
            adata = ad.read_h5ad(path)
            for tool, call in CELL_CALLS.items():
                print_timings(tool, path, adata, *call)
    for name in BULK_DATA_SETS:
        path = get_data_path(f"labelled/{name}.h5ad")
        print_timings("subtypes", path, ad.read_h5ad(path))


if __name__ == "__main__":
    main(*sys.argv[1:])
