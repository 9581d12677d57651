"""`python -m benchmarks [PATTERN]` times the jobs whose `module.function` matches."""

import importlib
import pkgutil
import re
import sys

import pandas as pd

from benchmarks import jobs
from benchmarks.harness import format_markdown_header, format_markdown_row, measure_case

COLUMNS = [
    "Job",
    "Input",
    "Via",
    "biocv",
    "Peak MB",
    "Peer",
    "Its time",
    "Ratio",
    "Aim",
    "Differs by",
]


def format_duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{float(f'{seconds:.3g}'):,g} s"


def format_result_row(row):
    cells = [row["job"], row["data"], row["interface"], format_duration(row["seconds"])]
    cells.append(f"{row['peak_mb']:,.0f}")
    if "peer" in row:
        cells += [
            row["peer"] + (f" ({row['note']})" if row["note"] else ""),
            format_duration(row["peer_seconds"]),
            format_ratio(row["ratio"]),
            format_target(row["target"], row["ratio"]),
            "" if pd.isna(row["difference"]) else f"{row['difference']:.0e}".replace("0e+00", "0"),
        ]
    return format_markdown_row(cells + [""] * (len(COLUMNS) - len(cells)))


def format_target(target, speedup):
    if target is None:
        return ""
    return f"{target:g}x **missed**" if speedup < target else f"{target:g}x"


def format_ratio(value):
    if value < 2.1:  # an extra digit near the default target of 2
        return f"{value:.2f}x"
    return f"{value:.1f}x" if value < 10 else f"{value:,.0f}x"


def main(pattern=""):
    print(format_markdown_header(COLUMNS))
    for module in pkgutil.iter_modules(jobs.__path__):
        if "." in pattern and not re.search(pattern.split(".")[0].rstrip("\\"), module.name):
            continue
        for job in importlib.import_module(f"benchmarks.jobs.{module.name}").JOBS:
            if re.search(pattern, f"{module.name}.{job.__name__}"):
                for case in job():
                    for row in measure_case(case):
                        print(format_result_row(row), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
