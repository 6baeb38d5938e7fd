"""Records a job's launches on this host, so that failures count while the daemon is down.

The job's directory holds these files:

- LAUNCH.open names the launch's overlay, and is locked while any of its processes runs.
- LAUNCH.risked is the stamp of a launch with tuned settings. It becomes LAUNCH.failed if the
  launch fails or is killed.
- LAUNCH.finished counts a tuned launch that ended under the current VERSION.version.
- SERIAL.trial marks the trial that has been launched.
- arguments lists the private digests of an unnamed command's recent launches.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from connectors.local.state_directory import ensure_state_directory
from tuner.wrapper.launch_metadata import LaunchMetadata
from tuner.wrapper.settings_file import PARSE_ERRORS

_MAX_ARGUMENT_HISTORY = 20


def is_overlay_in_use(overlay_path: str) -> bool:
    """Return whether any process names the overlay. Children of Python and Java inherit no lock."""
    assignment = os.fsencode(f"={overlay_path}")
    for process_directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if assignment in (process_directory / "environ").read_bytes():
                return True
    return False


class LaunchJournal:
    def __init__(self, job_id: str) -> None:
        self._directory = ensure_state_directory() / "launches" / job_id
        self._directory.mkdir(parents=True, exist_ok=True)

    def find_unseen_failure(self, seen_launches: Collection[str]) -> LaunchMetadata | None:
        """Return a launch that failed with tuned settings, and forget those in `seen_launches`."""
        self.clean_up_launches()
        for path in sorted(self._directory.glob("*.failed")):
            stamp = LaunchMetadata.from_text(path.read_text(errors="replace"))
            if stamp and stamp.launch not in seen_launches:
                return stamp
            path.unlink(missing_ok=True)
        return None

    def claim_trial(self, serial: str) -> bool:
        """Return True once for each `serial`, so that a trial is evaluated before it repeats."""
        return self._replace_marker(f"{serial}.trial")

    def count_finished_launches(self, version: str) -> int:
        """Return how many tuned launches have finished since the published file had `version`."""
        if self._replace_marker(f"{version}.version"):
            for path in self._directory.glob("*.finished"):
                path.unlink(missing_ok=True)
        return len(list(self._directory.glob("*.finished")))

    def record_arguments(self, private_digest: str) -> bool:
        """Record this launch's `private_digest`. Return False if the job may be several commands.

        One change, such as a new password, makes only the first launch after it ambiguous.
        """
        with (self._directory / "arguments").open("a+", errors="replace") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            digests = [*file.read().split(), private_digest][-_MAX_ARGUMENT_HISTORY:]
            file.truncate(0)
            file.write(" ".join(digests))
        changes = [old != new for old, new in zip(digests, digests[1:])]
        return sum(changes) < 2 and not any(changes[-1:])

    def open(self, stamp: LaunchMetadata, overlay_path: str) -> int:
        """Record a launch before it starts. Return the lock descriptor for it to inherit."""
        pending_path = self._directory / f"{stamp.launch}.draft"
        lock = os.open(pending_path, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
        pending_path.write_text(json.dumps(overlay_path))
        if stamp.proposal.changes:
            pending_path.with_suffix(".risked").write_text(stamp.to_text())
        pending_path.rename(pending_path.with_suffix(".open"))
        os.set_inheritable(lock, True)
        return lock

    def close(self, stamp: LaunchMetadata, lock: int, succeeded: bool) -> None:
        risked_path = self._directory / f"{stamp.launch}.risked"
        if stamp.proposal.changes:
            risked_path.rename(risked_path.with_suffix(".finished" if succeeded else ".failed"))
        elif stamp.failed and not succeeded:
            unrelated_failure = stamp.failed._replace(fails_untuned=True)
            failed_path = self._directory / f"{unrelated_failure.launch}.failed"
            failed_path.write_text(unrelated_failure.to_text())
        os.close(lock)
        self.clean_up_launches()

    def clean_up_launches(self) -> None:
        """Mark killed launches as failed, and delete overlays that no background process uses."""
        for path in self._directory.glob("*.open"):
            with suppress(OSError, *PARSE_ERRORS), path.open("r+") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                with suppress(FileNotFoundError):
                    path.with_suffix(".risked").rename(path.with_suffix(".failed"))
                overlay_path = json.load(file)
                if not is_overlay_in_use(overlay_path):
                    path.unlink()
                    shutil.rmtree(Path(overlay_path), ignore_errors=True)

    def _replace_marker(self, name: str) -> bool:
        """Create the file `name` and delete others with its suffix. Return False if it exists."""
        marker = self._directory / name
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return False
        for older_marker in set(self._directory.glob(f"*{marker.suffix}")) - {marker}:
            older_marker.unlink(missing_ok=True)
        return True
