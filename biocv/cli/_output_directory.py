"""The output directory of a command. Other commands' files are never overwritten or mixed in."""

import json
import os
import re
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from cyclopts import Parameter

import biocv as bcv
from biocv.cli._interrupts import raise_if_interrupted, track_interrupts
from biocv.core import InputError

MANIFEST_NAME = "commands.json"
LOCK_TIMEOUT_SECONDS = 60


class OutputError(OSError):
    """The output files could not be written, as on a full disk."""


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """Options for the output directory.

    Parameters
    ----------
    directory
        The output directory.
    overwrite
        Replace conflicting files instead of keeping them.
    """

    directory: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None
    overwrite: Annotated[bool, Parameter(negative=())] = False
    command: Annotated[str, Parameter(parse=False)] = ""
    input_digest: Annotated[str, Parameter(parse=False)] = ""

    def check_writable(self, input_paths: Sequence[Path], file_names: Iterable[str]) -> None:
        """Raise before any computation if `file_names` cannot be written or replaced."""
        directory = self.directory
        if directory is None:
            return
        if directory.exists() and not directory.is_dir():
            raise InputError(f"-o {directory} is a file; expected a directory.")
        existing_ancestor = next(
            path for path in (directory, *directory.absolute().parents) if path.exists()
        )
        try:
            TemporaryDirectory(dir=existing_ancestor, prefix=".biocv-").cleanup()
        except OSError as error:
            raise InputError(
                f"{directory} cannot be written: {error.strerror}. Choose another -o."
            ) from None
        conflicts = _find_conflicting_files(directory, list(file_names))
        for target in (directory / name for name in conflicts):
            if target.is_dir():
                raise InputError(f"{target} is a directory. Choose another -o.")
            if any(path.exists() and target.samefile(path) for path in input_paths):
                raise InputError(
                    f"{target} is an input, and would be overwritten. Choose another -o."
                )
        self._reject_other_tools_files(directory, conflicts)

    def write_files(self, contents: Mapping[str, Any]) -> None:
        """Stage all files before moving any, so that a failure leaves the directory unchanged."""
        from filelock import SoftFileLock

        directory = self.directory
        if directory is None:
            return
        try:
            with (
                track_interrupts(signal.SIGTERM),
                _create_directory(directory),
                TemporaryDirectory(dir=directory, prefix=".biocv-") as staging_directory,
            ):
                _write_all_files(contents, Path(staging_directory))
                with SoftFileLock(directory / ".biocv-lock", timeout=LOCK_TIMEOUT_SECONDS):
                    self._commit_files(list(contents), Path(staging_directory), directory)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise OutputError(
                f"{directory} cannot be written: {reason}. Nothing was changed."
            ) from error
        print(f"Wrote {', '.join(contents)} to {directory}")

    def _commit_files(self, names: list[str], staging_directory: Path, directory: Path) -> None:
        """Move the staged files in, and keep those that they replace unless this is a rerun."""
        conflicts = _find_conflicting_files(directory, names)
        self._reject_other_tools_files(directory, conflicts)
        manifest, run = _read_manifest(directory), (self.command, self.input_digest)
        is_rerun = all(
            manifest.get(name) == _make_manifest_entry(directory / name, *run) for name in conflicts
        )
        manifest = {name: entry for name, entry in manifest.items() if name not in conflicts}
        manifest |= {name: _make_manifest_entry(staging_directory / name, *run) for name in names}
        (staging_directory / MANIFEST_NAME).write_text(json.dumps(manifest, indent=1))

        backup_directory = staging_directory / "replaced"
        backup_directory.mkdir()
        moves = [(directory / name, backup_directory / name) for name in conflicts]
        if (directory / MANIFEST_NAME).exists():
            moves.append((directory / MANIFEST_NAME, staging_directory / "replaced.json"))
        moves += [(staging_directory / name, directory / name) for name in [*names, MANIFEST_NAME]]
        if is_rerun or self.overwrite:
            _move_atomically(moves)
            return
        numbered_paths = (directory / f"earlier{n}" for n in count(1))
        kept_directory = next(path for path in numbered_paths if not path.exists())
        _move_atomically([*moves, (backup_directory, kept_directory)])
        print(f"The files that were in the way are now in {kept_directory}")

    def _reject_other_tools_files(self, directory: Path, conflicts: set[str]) -> None:
        for name, entry in _read_manifest(directory).items():
            is_other_tool = entry["command"].split()[:2] != self.command.split()[:2]
            if name in conflicts and is_other_tool and not self.overwrite:
                raise InputError(
                    f"{directory} already has {name!r}, from `{entry['command']}`. "
                    "Choose another -o, or replace that command's files with --overwrite."
                )


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class RequiredOutputOptions(OutputOptions):
    """The same options, for a command that requires an output directory."""

    directory: Annotated[Path, Parameter(name=["--output", "-o"])] = field()


NO_OUTPUT = OutputOptions()


def _make_manifest_entry(file: Path, command: str, input_digest: str) -> dict[str, Any]:
    status = file.stat()
    return {
        "command": command,
        "inputs": input_digest,
        "bytes": status.st_size,
        "modified": status.st_mtime,
    }


def _find_conflicting_files(directory: Path, file_names: list[str]) -> set[str]:
    """Return the existing `file_names`, and the unmodified files from the same commands."""
    manifest = _read_manifest(directory)
    existing = {name for name in file_names if (directory / name).exists()}
    entries = [manifest[name] for name in existing if name in manifest]
    return existing | {
        file.name
        for file in directory.glob("*")
        if any(
            manifest.get(file.name) == _make_manifest_entry(file, entry["command"], entry["inputs"])
            for entry in entries
        )
    }


@contextmanager
def _create_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and its parents, and remove the new ones if the block raises."""
    new_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for path in new_directories:
            with suppress(OSError):  # another command has written to it
                path.rmdir()
        raise


def _move_atomically(moves: Sequence[tuple[Path, Path]]) -> None:
    """Rename each source to its target, which must not exist. Undo all on any exception."""
    started = []
    try:
        for source, target in moves:
            started.append((source, target))
            source.replace(target)
        raise_if_interrupted()
    except BaseException:
        for source, target in reversed(started):
            if not source.exists():
                target.replace(source)
        raise


def _read_manifest(directory: Path) -> dict[str, Any]:
    """Read the command and inputs that produced each file, and its size and modification time."""
    if not (directory / MANIFEST_NAME).exists():
        return {}
    try:
        return {
            name: {field: entry[field] for field in ("command", "bytes", "modified")}
            | {"inputs": entry.get("inputs", "")}
            for name, entry in json.loads((directory / MANIFEST_NAME).read_bytes()).items()
        }
    except ValueError, KeyError, TypeError, AttributeError:
        raise InputError(
            f"{directory / MANIFEST_NAME} is not a biocv manifest. Choose another -o."
        ) from None


def _write_all_files(contents: Mapping[str, Any], directory: Path) -> None:
    """Write an h5ad, which mostly waits for the disk, while the other files are rendered."""
    with ThreadPoolExecutor(1) as pool:
        futures = {
            name: pool.submit(_write_file, content, directory / name)
            for name, content in contents.items()
            if name.endswith(".h5ad")
        }
        for name, content in contents.items():
            if name not in futures:
                _write_file(content, directory / name)
        for future in futures.values():
            future.result()


def _write_file(content: Any, file: Path) -> None:
    if isinstance(content, bytes):
        file.write_bytes(content)
    elif isinstance(content, partial):
        content(file)
    elif file.suffix == ".csv":
        has_named_index = content.index.dtype.kind not in "iu" or content.index.name is not None
        bcv.io.write_table(content, file, index=has_named_index)
    elif file.suffix == ".h5ad":
        _write_anndata(content, file)
    else:
        writers = {".svg": "savefig", ".html": "to_html", ".json": "to_json"}
        getattr(content, writers[file.suffix])(file)


def _write_anndata(adata: Any, file: Path) -> None:
    """Write `adata`. Counts that stayed on disk get the layout of `pp.prepare` in memory."""
    from biocv.anndata_io import TARGET_SUM_KEY, find_free_layer
    from biocv.core import is_in_memory
    from biocv.io import write_backed_h5ad

    target_sum = None if is_in_memory(adata.X) else adata.uns.pop(TARGET_SUM_KEY, None)
    if target_sum is not None:
        adata.uns["log1p"] = {"base": None}
    with _raise_hdf5_errors():
        write_backed_h5ad(adata, file, target_sum, find_free_layer(adata))


@contextmanager
def _raise_hdf5_errors() -> Iterator[None]:
    """Raise a failed HDF5 write as an `OSError`, even one that h5py only prints in a finalizer."""
    error_codes: list[int] = []

    def record_error(error: BaseException | None) -> bool:
        if match := re.search(r"errno = (\d+)", str(error)):
            error_codes.append(int(match[1]))
        return match is not None

    except_hook, unraisable_hook = sys.excepthook, sys.unraisablehook
    sys.excepthook = lambda *info: record_error(info[1]) or except_hook(*info)
    sys.unraisablehook = lambda info: record_error(info.exc_value) or unraisable_hook(info)
    try:
        yield
    except RuntimeError as error:
        if not record_error(error):
            raise
    finally:
        sys.excepthook, sys.unraisablehook = except_hook, unraisable_hook
    if error_codes:
        raise OSError(error_codes[0], os.strerror(error_codes[0]))
