"""Pauses are empty files in the state directory, so they work without a usable database."""

from pathlib import Path
from typing import NamedTuple

from simulator.errors import ConfigurationError

ALL_JOBS = "all"  # in place of a job id, for every job including future ones
PAUSE_FILE_PREFIX = "paused-"


class Pauses(NamedTuple):
    """The paused job ids at one moment, which may include ALL_JOBS."""

    job_ids: frozenset[str]

    def covers(self, job_id: str) -> bool:
        return ALL_JOBS in self.job_ids or job_id in self.job_ids


def read_pauses(state_directory: Path) -> Pauses:
    paths = state_directory.glob(f"{PAUSE_FILE_PREFIX}*")
    return Pauses(frozenset(path.name.removeprefix(PAUSE_FILE_PREFIX) for path in paths))


def set_paused(state_directory: Path, job_id: str, paused: bool) -> None:
    """Create or delete the pause file of `job_id`, which may be ALL_JOBS."""
    path = state_directory / f"{PAUSE_FILE_PREFIX}{job_id}"
    try:
        if paused:
            path.touch(0o600)
        else:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigurationError(f"cannot write {path}: {error.strerror}") from None
