"""Lets cleanup code run when the process is told to terminate."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

_TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


def exit_on_termination() -> AbstractContextManager[None]:
    """Turn SIGTERM and SIGHUP into SystemExit, unless the program already handles them."""
    unhandled = [
        number for number in _TERMINATION_SIGNALS if signal.getsignal(number) == signal.SIG_DFL
    ]
    return _install_handler(unhandled, lambda number, _: sys.exit(128 + number))


def ignore_interrupts() -> AbstractContextManager[None]:
    """Protect a short cleanup from a second Ctrl-C or SIGTERM."""
    return _install_handler((signal.SIGINT, *_TERMINATION_SIGNALS), lambda *_: None)


@contextmanager
def _install_handler(
    numbers: Iterable[signal.Signals], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        previous_handlers = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)
