"""Locate R, and manage one R process, which the first call starts and later calls reuse."""

import atexit
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from r_bridge._errors import RCodeError, RCrashError, RError, RTimeoutError, RUnavailableError

DOCTOR_HINT = "`biocv doctor` prints the commands that fix this."
NOT_INSTALLED_MESSAGE = (
    "This requires R and rpy2. Install both from conda-forge in one environment (r-base=4.5 rpy2), "
    "or install R without conda and then `pip install rpy2` ('rpy2<3.6' for R older than 4.5). "
    f"{DOCTOR_HINT}"
)


class RProcess:
    """A process running `_child.py`, with a directory for its log and R's temporary files."""

    def __init__(self) -> None:
        self.temporary_directory = Path(tempfile.mkdtemp(prefix="r_bridge-"))
        self.is_ready = False
        self.timed_out = False
        with (self.temporary_directory / "log").open("wb") as log:
            self.process: Any = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    Path(__file__).with_name("_child.py"),
                    self.temporary_directory,
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=self._build_environment(),
                start_new_session=True,  # isolates R from Ctrl-C; `kill` signals the whole group
            )

    def _build_environment(self) -> dict[str, str]:
        r_directory = Path(find_r() or "").parent
        return os.environ | {
            "PATH": os.pathsep.join([str(r_directory), *os.get_exec_path()]),
            "TMPDIR": str(self.temporary_directory),
            "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        }

    def send_request(self, request: tuple, timeout: float | None) -> tuple[str, Any]:
        """Send a request and wait for its reply."""
        timer = threading.Timer(timeout or 0, self._handle_timeout)
        try:
            if timeout is not None:
                timer.start()
            if not self.is_ready:
                self.is_ready = bool(pickle.load(self.process.stdout))
            pickle.dump(request, self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except EOFError, BrokenPipeError, pickle.UnpicklingError:
            raise self._build_exit_error(timeout) from None
        finally:
            timer.cancel()

    def _build_exit_error(self, timeout: float | None) -> RError:
        if self.timed_out:
            return RTimeoutError(
                f"R did not reply within timeout={timeout:g} seconds, and was killed."
            )
        self.kill()
        status = self.process.wait()
        last_log_line = (
            (self.temporary_directory / "log")
            .read_text("utf-8", "replace")
            .strip()
            .rpartition("\n")[2]
        )
        if not self.is_ready:
            return RUnavailableError(f"R did not start: {last_log_line}\n{DOCTOR_HINT}")
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        last_output = f" Its last output: {last_log_line}" if last_log_line else ""
        return RCrashError(
            f"The R process terminated ({cause}); insufficient memory is the usual cause. The "
            f"next call starts a new process.{last_output}"
        )

    def _handle_timeout(self) -> None:
        self.timed_out = True
        self.kill()

    def kill(self) -> None:
        """Kill R and its child processes."""
        if sys.platform == "win32":
            self.process.kill()
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        """Kill the process, close its pipes and remove its temporary directory."""
        self.kill()
        self.process.wait()
        self.process.stdout.close()
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        shutil.rmtree(self.temporary_directory, ignore_errors=True)


_lock = threading.Lock()  # R is single-threaded
_r_process: RProcess | None = None


def run(source: str, *args: Any, timeout: float | None = None) -> Any:
    """Call an R function on Python values.

    Parameters
    ----------
    source
        R code that evaluates to a function, such as ``"function(x) median(x)"``. It is the only
        text that R parses, so keep users' names and labels out of it and pass them in `args`.
    *args
        Numbers, strings, arrays and lists of scalars become vectors or matrices, with NaN and None
        as NA. A Categorical becomes a factor, a DataFrame a data frame, a dict a named list,
        any other list a list, and None becomes NULL.
    timeout
        Seconds after which R is stopped. Waiting for another thread's call does not count.

    Returns
    -------
    object
        The result, converted by the same rules. R has no scalars, so a number is an array of
        length one.

    Raises
    ------
    RError
        As `RCodeError`, `RUnavailableError`, `RCrashError` or `RTimeoutError`.
        After any of them, and after Ctrl-C, the next call works.

    Examples
    --------
    >>> run("function(x, p) quantile(x, p)", [1, 2, 10], 0.5)  # needs R
    array([2.])
    """
    from r_bridge._convert import decode_node, encode_value

    global _r_process
    request: tuple = (source, ("list", [encode_value(arg) for arg in args], {}))
    with _lock:
        if _r_process is not None and (
            _r_process.timed_out or _r_process.process.poll() is not None
        ):
            _discard_process()
        if _r_process is None:
            if not available():
                raise RUnavailableError(NOT_INSTALLED_MESSAGE)
            _r_process = RProcess()
        try:
            outcome, result = _r_process.send_request(request, timeout)
        except BaseException:  # a pending reply would be read as the reply to the next call
            _discard_process()
            raise
    if outcome == "error":
        raise RCodeError(result)
    return decode_node(result)


def stop() -> None:
    """Kill the R process, aborting any call and freeing its memory. The next call restarts R."""
    r_process = _r_process  # another thread may discard it
    if r_process is not None:
        r_process.kill()  # makes a thread that is blocked on R release the lock
    with _lock:
        _discard_process()


@atexit.register
def _discard_process() -> None:
    global _r_process
    r_process, _r_process = _r_process, None
    if r_process is not None:
        r_process.close()


def _detach_after_fork() -> None:
    """Drop the parent's R process in a forked child, which starts its own on demand."""
    global _r_process, _lock
    if _r_process is not None:
        # If the pipe stayed open here, R would not receive EOF when the parent exits.
        _r_process.process.stdin.raw.close()
        _r_process.process.stdout.raw.close()
        _r_process.process.poll()  # records that it is not a child of this process
    _r_process, _lock = None, threading.Lock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_detach_after_fork)


def find_r() -> Path | None:
    """Return the R executable under R_HOME if that is set, else beside Python, else on PATH.

    A notebook kernel often runs in a conda environment that was never activated, so the R that its
    rpy2 was built for is in Python's directory but not on PATH.
    """
    r_home = os.environ.get("R_HOME")
    directories = [Path(r_home) / "bin"] if r_home else [Path(sys.executable).parent, None]
    executables = (shutil.which("R", path=directory) for directory in directories)
    return next((Path(executable) for executable in executables if executable), None)


def available() -> bool:
    """Return whether R and rpy2 are installed. `diagnose` also tests whether they work.

    Returns
    -------
    bool
        True if both are found. Neither is started.
    """
    return find_r() is not None and find_spec("rpy2") is not None
