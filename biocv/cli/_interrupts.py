"""Make an interrupt stop the command, even if Python discards its `KeyboardInterrupt`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_interrupted = threading.Event()


@contextmanager
def track_interrupts(signal_number: signal.Signals) -> Iterator[None]:
    """Raise `KeyboardInterrupt` on `signal_number`, and record it for `raise_if_interrupted`.

    A signal that is ignored, or that the caller handles, is left as it is.
    """
    previous_handler = signal.getsignal(signal_number)
    is_default = previous_handler in (signal.SIG_DFL, signal.default_int_handler)
    if not is_default or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal_number, _handle_interrupt)
    try:
        yield
    finally:
        signal.signal(signal_number, previous_handler)
        _interrupted.clear()


def raise_if_interrupted() -> None:
    """Raise `KeyboardInterrupt` again: one that is raised in a finalizer does not propagate."""
    if _interrupted.is_set():
        raise KeyboardInterrupt


def _handle_interrupt(*_: object) -> None:
    _interrupted.set()
    raise KeyboardInterrupt
