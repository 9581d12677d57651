"""Identify the input files of a command, to distinguish a rerun from a run on other data."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path

MAX_HASHED_BYTES = 1 << 28  # a larger input is identified by path, size and modification time


def compute_input_digest(arguments: list[object]) -> str:
    """Hash every file and directory that the parsed `arguments` name."""
    digest = hashlib.sha256()
    for path in _iter_paths(arguments):
        files = [file for file in (path, *sorted(path.rglob("*"))) if file.is_file()]
        if not files:  # such as a pipe, which can be read only once
            digest.update(os.urandom(16))
        is_large = sum(file.stat().st_size for file in files) > MAX_HASHED_BYTES
        for file in files:
            if is_large:
                status = file.stat()
                digest.update(repr((file.resolve(), status.st_size, status.st_mtime_ns)).encode())
            else:
                with file.open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _iter_paths(value: object) -> Iterator[Path]:
    """Yield each path in `value`, and each string that names a file, as `--reference` may."""
    if isinstance(value, Path) or (isinstance(value, str) and os.path.isfile(value)):  # noqa: PTH113
        yield Path(value)
    elif isinstance(value, list) or is_dataclass(value):
        for item in value if isinstance(value, list) else vars(value).values():
            yield from _iter_paths(item)
