"""Call R on arrays. R runs in a child process, so a crash of R does not terminate Python.

This package never imports biocv, which keeps R's results an independent check.
"""

from r_bridge._doctor import Diagnosis, build_install_command, diagnose
from r_bridge._errors import RCodeError, RCrashError, RError, RTimeoutError, RUnavailableError
from r_bridge._session import available, run, stop

__all__ = [
    "Diagnosis",
    "RCodeError",
    "RCrashError",
    "RError",
    "RTimeoutError",
    "RUnavailableError",
    "available",
    "build_install_command",
    "diagnose",
    "run",
    "stop",
]
