"""Locates and creates the directory in which mrtune keeps its state."""

import os
from pathlib import Path

from simulator.errors import ConfigurationError


def get_state_directory() -> Path:
    return Path(os.environ.get("MRTUNE_HOME") or "~/.local/state/mrtune").expanduser().resolve()


def ensure_state_directory() -> Path:
    """Return the writable state directory, creating it with mode 0700 if it is missing."""
    directory = get_state_directory()
    hint = "Set MRTUNE_HOME to a writable directory"
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigurationError(
            f"cannot create the state directory {directory}: {error.strerror}", hint
        ) from error
    if not os.access(directory, os.W_OK | os.X_OK):
        raise ConfigurationError(f"cannot write to the state directory {directory}", hint)
    return directory
