"""Checks that the daemon can write where its configuration says."""

import os
from contextlib import suppress
from pathlib import Path

from connectors.local.files import write_atomically
from connectors.local.state_directory import get_state_directory
from simulator.errors import ConfigurationError
from tuner.service.config import Config
from tuner.store.publishing.location import check_not_a_copy

_ACCOUNT_HINT = "Correct its permissions, or run this command as the daemon's account."


def create_directories(config: Config) -> None:
    """Create the directories that are missing. `check_directories` reports any that cannot be."""
    for directory in (config.published_directory, config.report_folder):
        if directory and not os.path.lexists(directory):
            with suppress(OSError):
                directory.mkdir(parents=True)
                directory.chmod(0o755)


def check_directories(config: Config) -> None:
    """Raise ConfigurationError unless this process can publish settings and write the report.

    A directory that exists is tested by a real write. One that is missing is not created.
    """
    _check_writable("published_folder", config.published_directory)
    _check_trusted(config.published_directory)
    check_not_a_copy(get_state_directory(), config.published_directory)
    if config.report_folder:
        _check_writable("report_folder", config.report_folder)


def _check_writable(key: str, directory: Path) -> None:
    existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not os.path.isdir(existing):
        raise ConfigurationError(f"{key}: {existing} is not a directory", f"Set {key} to one.")
    if existing != directory:
        if not os.access(existing, os.W_OK | os.X_OK):
            raise ConfigurationError(
                f"{key}: cannot create {directory}, as {existing} is not writable", _ACCOUNT_HINT
            )
        return
    probe_path = directory / f".probe-{os.getpid()}"
    try:
        write_atomically(probe_path, b"\n", 0o644)
        probe_path.unlink()
    except OSError as error:
        raise ConfigurationError(
            f"{key}: cannot write to {directory}: {error.strerror}", _ACCOUNT_HINT
        ) from None


def _check_trusted(directory: Path) -> None:
    """Raise if `mrtune run` would ignore the files that this account writes to `directory`."""
    if not directory.exists():
        return
    status = directory.stat()
    if os.geteuid() not in (0, status.st_uid) or status.st_mode & 0o022:
        raise ConfigurationError(
            f"published_folder: {directory} must belong to the daemon's account and have mode "
            "755, or `mrtune run` ignores it",
            _ACCOUNT_HINT,
        )
