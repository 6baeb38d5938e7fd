"""Existence checks and atomic writes, for local files."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from simulator.errors import ConfigurationError


def path_exists(path: Path) -> bool:
    """Return whether `path` exists. Unlike `Path.exists`, raise if it cannot be checked."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}") from error
    return True


def write_atomically(
    path: Path,
    data: bytes,
    mode: int | None = None,
    owner_uid: int | None = None,
    *,
    temporary_name: str = "",
    before_replace: Callable[[Path], None] | None = None,
) -> None:
    """Replace `path` with `data` durably, so that readers see the old or the new content.

    Without `mode` the umask applies. The owner changes only if `owner_uid` is not this process's
    user, because the systemd unit forbids `fchown`. Raises OSError, and then leaves no new file.

    A fixed `temporary_name` lets the caller find what a killed process left behind.
    `before_replace` gets the path of the complete temporary file, and may raise to cancel.
    """
    temporary_path = path.with_name(temporary_name or f".{os.urandom(8).hex()}.tmp")
    creation_mode = 0o666 if mode is None else mode  # a private file is never readable by others
    temporary_path.unlink(missing_ok=True)
    try:
        with open(temporary_path, "xb", opener=partial(os.open, mode=creation_mode)) as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            if owner_uid is not None and owner_uid != os.geteuid():
                os.fchown(file.fileno(), owner_uid, -1)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if before_replace:
            before_replace(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk, so that a rename survives a power failure."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
