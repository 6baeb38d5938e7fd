"""Writes the directory that `mrtune run` reads. A file there is complete, or it is absent."""

import fcntl
import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from connectors.local.files import write_atomically
from simulator.errors import ConfigurationError
from tuner.store.publishing.pauses import read_pauses
from tuner.wrapper.settings_file import PublishedSettings, get_file_path

if TYPE_CHECKING:
    from tuner.store.job_state import JobState

_FILE_MODE = 0o644
_DIRECTORY_MODE = 0o755
# A published file, or a temporary one that a kill has left.
_OWN_FILE_NAME = re.compile(r"\.?[0-9a-f]{12}\.json|\.[0-9a-f]{16}\.tmp")


class PublishingError(ConfigurationError):
    """The published directory cannot be written now, as on a full disk."""


@dataclass(frozen=True)
class SettingsPublisher:
    """Publishes the jobs of `state_directory` in `directory`."""

    state_directory: Path
    directory: Path
    quiet_periods: Sequence[tuple[int, int]] = ()  # (start in local time, length), in minutes

    def create_directory(self) -> None:
        with self._wrap_os_errors():
            if not self.directory.exists():
                self.directory.mkdir(parents=True)
                self.directory.chmod(_DIRECTORY_MODE)

    def publish(self, job_id: str, state: JobState) -> None:
        """Make the job's file show `state`, or remove it if the job is paused or undecided."""
        path = get_file_path(self.directory, job_id)
        with self._lock_directory():
            if not state.serial or read_pauses(self.state_directory).covers(job_id):
                path.unlink(missing_ok=True)
                return
            content = self._build_settings(job_id, state).to_bytes()
            if _has_content(path, content):
                return
            try:
                # Root may run `resume`, and `run` trusts only files of the directory's owner.
                write_atomically(path, content, _FILE_MODE, self.directory.stat().st_uid)
            except OSError:  # a full disk must not keep withdrawn settings published
                path.unlink(missing_ok=True)
                raise

    def withdraw(self, job_id: str) -> None:
        with self._lock_directory():
            get_file_path(self.directory, job_id).unlink(missing_ok=True)

    def withdraw_all(self, keep: Collection[str] = ()) -> None:
        """Remove the files of all jobs but those whose ids are in `keep`."""
        with self._lock_directory():
            for path in self.directory.glob("*"):
                if _OWN_FILE_NAME.fullmatch(path.name) and path.stem not in keep:
                    path.unlink()

    def _build_settings(self, job_id: str, state: JobState) -> PublishedSettings:
        utc_offset_minutes = time.localtime().tm_gmtoff // 60
        return PublishedSettings(
            job_id=job_id,
            context=state.context,
            serial=state.serial,
            best=state.best,
            trial=state.trial,
            expires_ms=state.trial_expires_ms,
            quiet_periods=[
                (start - utc_offset_minutes, length) for start, length in self.quiet_periods
            ],
            failures_seen=state.failures_seen,
            last_launch=state.last_launch,
        )

    @contextmanager
    def _lock_directory(self) -> Iterator[None]:
        """Keep `pause` from passing between a check for pauses and the write that follows it.

        The lock is on the state directory itself, so it needs no space on the disk.
        """
        with self._wrap_os_errors():
            descriptor = os.open(self.state_directory, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)

    @contextmanager
    def _wrap_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PublishingError(f"cannot publish to {self.directory}: {error.strerror}") from None


def _has_content(path: Path, content: bytes) -> bool:
    if not path.is_file():
        return False
    return path.stat().st_mode & 0o777 == _FILE_MODE and path.read_bytes() == content
