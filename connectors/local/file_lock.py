"""Keeps two processes from doing the same work at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from simulator.errors import ConfigurationError, UsageError


@contextmanager
def acquire_file_lock(path: Path, busy_message: str) -> Iterator[None]:
    """Hold the lock at `path`, or raise UsageError(busy_message) if another process holds it.

    The operating system releases the lock when its process ends.
    """
    lock = FileLock(path, mode=0o600)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UsageError(busy_message) from None
    except OSError as error:
        raise ConfigurationError(f"cannot lock {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
