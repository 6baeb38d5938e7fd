"""The file in which the daemon publishes one job's next settings."""

from __future__ import annotations

import json
import os
import pwd
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from connectors.local.state_directory import get_state_directory
from tuner.wrapper.proposal import SettingsProposal, require

DIRECTORY_VARIABLE = "MRTUNE_PUBLISHED"
SYSTEM_DIRECTORY = Path("/var/lib/mrtune-published")
# What parsing and validating untrusted JSON can raise.
PARSE_ERRORS = (ValueError, TypeError, LookupError, RecursionError)

_FORMAT = 1
_MAX_FILE_BYTES = 2**16
_ID = re.compile(r"[0-9a-f]{12,16}")
_DAY_MINUTES = 24 * 60
# The JSON key of each field. Edge nodes may run an older release, so keys never change.
_JSON_KEYS = {
    "job_id": "job",
    "context": "context",
    "serial": "serial",
    "best": "best",
    "trial": "trial",
    "expires_ms": "expires_ms",
    "quiet_periods": "quiet",
    "failures_seen": "failures_seen",
    "last_launch": "last_launch",
}


class PublishedSettings(NamedTuple):
    job_id: str
    context: str  # digest of the code and site configuration that the settings were learned on
    serial: str  # changes with each new trial, which `run` uses once
    best: SettingsProposal
    trial: SettingsProposal  # has no changes if no trial is pending
    expires_ms: int  # when the trial expires
    quiet_periods: list[tuple[int, int]]  # without trials: (start in UTC, length), in minutes
    failures_seen: list[str]  # ids of the failed launches that this decision accounts for
    last_launch: str = ""  # id of the latest launch that the daemon has read

    def to_bytes(self) -> bytes:
        stored = {key: getattr(self, field) for field, key in _JSON_KEYS.items()}
        return json.dumps({"format": _FORMAT, **stored}).encode() + b"\n"

    @classmethod
    def from_json(cls, stored: Any) -> PublishedSettings:
        """Validate the parsed file `stored`. Raise one of PARSE_ERRORS if it is invalid."""
        fields = {field: stored[key] for field, key in _JSON_KEYS.items() if key in stored}
        for field in ("best", "trial"):
            fields[field] = SettingsProposal.from_json(fields[field])
        settings = cls(**fields)
        check_ids(settings.job_id, settings.context, settings.serial, *settings.failures_seen)
        require(isinstance(settings.last_launch, str), "last_launch is not a string")
        times = [settings.expires_ms]
        for start, length in settings.quiet_periods:
            times += [start, length]
        require(all(type(time) is int for time in times), "expires_ms or quiet is not an integer")
        return settings

    def is_trial_due(self, now_ms: int) -> bool:
        minute = now_ms // 60_000
        is_quiet = any(
            (minute - start) % _DAY_MINUTES < length for start, length in self.quiet_periods
        )
        return bool(self.trial.changes) and now_ms < self.expires_ms and not is_quiet


def check_ids(*ids: str) -> None:
    require(all(map(_ID.fullmatch, ids)), "an id is not 12 to 16 hexadecimal digits")


def get_default_directory() -> Path:
    if directory := os.environ.get(DIRECTORY_VARIABLE):
        return Path(directory)
    if not os.environ.get("MRTUNE_HOME") and SYSTEM_DIRECTORY.is_dir():
        return SYSTEM_DIRECTORY
    return get_state_directory() / "published"


def get_file_path(directory: Path, job_id: str) -> Path:
    return directory / f"{job_id}.json"


def read_published_settings(directory: Path, job_id: str) -> PublishedSettings | None:
    """Return the job's settings, or None if it has no file.

    Raise OSError or one of PARSE_ERRORS if the file cannot be trusted.
    """
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(get_file_path(directory, job_id), flags)
    except FileNotFoundError:
        return None
    with open(descriptor, "rb") as file:
        _check_permissions(os.fstat(descriptor), directory.stat())
        stored = json.loads(file.read(_MAX_FILE_BYTES))
    require(stored["format"] == _FORMAT, "another release of mrtune wrote it")
    settings = PublishedSettings.from_json(stored)
    require(settings.job_id == job_id, "it belongs to another job")
    return settings


def _check_permissions(file_status: os.stat_result, directory_status: os.stat_result) -> None:
    require(stat.S_ISREG(file_status.st_mode), "it is not a regular file")
    owner_uid = file_status.st_uid
    require(
        owner_uid == directory_status.st_uid and owner_uid in _get_trusted_uids(),
        "it or its directory does not belong to the daemon's account (see MRTUNE_ACCOUNT)",
    )
    require(
        not (file_status.st_mode | directory_status.st_mode) & (stat.S_IWGRP | stat.S_IWOTH),
        "other users may write to it or its directory",
    )


def _get_trusted_uids() -> set[int]:
    """Return the daemon's uid, and those of the user and root, who can change the job anyway."""
    uids = {0, os.geteuid()}
    with suppress(KeyError):
        uids.add(pwd.getpwnam(os.environ.get("MRTUNE_ACCOUNT") or "mrtune").pw_uid)
    return uids
