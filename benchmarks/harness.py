"""Time a job against peer implementations. Each module in jobs/ lists case generators in `JOBS`."""

import os
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

MAX_REPEAT_SECONDS = 8
MIN_TRACED_TIMING_SECONDS = 10  # tracemalloc's overhead is negligible in longer runs


def get_data_path(name):
    return Path(os.environ["BIOCV_DATA"]) / name


def time_call(run):
    """Return the result of `run()` and its duration in seconds."""
    start = time.perf_counter()
    return run(), time.perf_counter() - start


def format_markdown_row(cells):
    return "| " + " | ".join(cells) + " |"


def format_markdown_header(columns):
    return format_markdown_row(columns) + "\n" + format_markdown_row(["---"] * len(columns))


def compute_max_difference(actual, expected):
    return float(
        np.max(np.abs(np.asarray(actual, dtype=float) - np.asarray(expected, dtype=float)))
    )


@dataclass
class TimedResult:
    """Return value of a peer that times itself, as R does, to exclude data transfer."""

    value: object
    seconds: float


@dataclass
class Peer:
    """A peer implementation. `scale` extrapolates the time of a partial run, stated in `note`."""

    name: str
    run: Callable
    scale: float = 1
    note: str = ""
    difference: Callable | None = compute_max_difference  # (biocv's result, the peer's) -> float


@dataclass
class Case:
    """One job on one input. `target` is the required speed-up over the fastest peer."""

    job: str
    data: str
    run: Callable
    peers: list[Peer] = field(default_factory=list)
    target: float | None = 2
    interface: str = "arrays"
    warm_up: Callable | None = None  # compiles kernels for a job too long to run twice


def measure_min_time(run, budget_seconds=1.0, max_runs=5):
    """Return the result and the minimum time of several runs, to exclude imports and JIT."""
    times = []
    while len(times) < max_runs:
        value, seconds = time_call(run)
        if isinstance(value, TimedResult):
            value, seconds = value.value, float(value.seconds)
        times.append(seconds)
        needs_second_run = len(times) == 1 and seconds < MAX_REPEAT_SECONDS
        if sum(times) >= budget_seconds and not needs_second_run:
            break
    return value, min(times)


def measure_case(case):
    """Return a row for each peer. Memory is the peak of numpy's and numba's allocations."""
    if case.warm_up:
        case.warm_up()
    tracemalloc.start()
    actual, seconds = time_call(case.run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if not case.warm_up or seconds < MIN_TRACED_TIMING_SECONDS:
        actual, seconds = measure_min_time(case.run)
    row = {
        "job": case.job,
        "data": case.data,
        "interface": case.interface,
        "seconds": seconds,
        "peak_mb": peak / 1e6,
        "target": case.target,
    }
    rows = []
    for peer in case.peers:
        expected, peer_seconds = measure_min_time(peer.run)
        rows.append(
            row
            | {
                "peer": peer.name,
                "peer_seconds": peer_seconds * peer.scale,
                "ratio": peer_seconds * peer.scale / seconds,
                "difference": peer.difference(actual, expected) if peer.difference else np.nan,
                "note": peer.note,
            }
        )
    return rows or [row]
