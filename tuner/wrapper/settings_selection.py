"""Selects the settings of one launch: the pending trial, the confirmed best, or none."""

from __future__ import annotations

import os
import pwd
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from connectors.config.reader import SiteConf
from connectors.injection.beeline import is_beeline
from connectors.injection.inject import load_command_site
from simulator.errors import MrtuneError
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.redaction import redact_secrets
from tuner.wrapper import settings_file
from tuner.wrapper.command_identity import identify_command
from tuner.wrapper.fingerprint import compute_context_digest
from tuner.wrapper.launch_journal import LaunchJournal
from tuner.wrapper.launch_metadata import (
    MAX_TEXT_LENGTH,
    OWNER_PERMISSIONS,
    VIA_HIVE,
    LaunchMetadata,
    compute_digest,
)
from tuner.wrapper.proposal import InvalidDataError

MAX_UNOBSERVED_LAUNCH_COUNT = 10


class Selection(NamedTuple):
    stamp: LaunchMetadata
    journal: LaunchJournal | None  # None if the state directory is unusable
    warning: str  # why the launch gets no settings, if that needs the user's attention


def build_launch_metadata(
    command: Sequence[str], name: str, allow: Sequence[str], site: SiteConf | None = None
) -> LaunchMetadata:
    """Return the stamp of a new launch of `command`, without a proposal.

    `site` is the command's site configuration, which is read if it is not given.
    """
    site = site or load_command_site(command)
    allow = sorted(set(allow) & set(OWNER_PERMISSIONS))
    name = redact_secrets(name)
    user = _get_hadoop_user()
    if is_beeline(command):
        user += VIA_HIVE
    return LaunchMetadata(
        launch=os.urandom(8).hex(),
        user=user,
        command=compute_digest(name) if name else identify_command(command).digest,
        context=compute_context_digest(command, site, allow),
        name=_truncate_text(name),
        allow=tuple(allow),
    )


def select_settings(
    command: Sequence[str], name: str, allow: Sequence[str], site: SiteConf, directory: Path | None
) -> Selection:
    """Select the settings of a new launch from the published `directory`, or the default one."""
    stamp = build_launch_metadata(command, name, allow, site)
    try:
        journal = LaunchJournal(stamp.job_id)
    except (OSError, MrtuneError) as error:
        stamp = _add_note(stamp, f"a failure could not be recorded: {error}")
        return Selection(stamp, None, stamp.note)

    is_explicit = bool(directory or os.environ.get(settings_file.DIRECTORY_VARIABLE))
    directory = directory or settings_file.get_default_directory()
    if not name and not journal.record_arguments(identify_command(command).private_digest):
        stamp = _add_note(
            stamp,
            "an argument that is not a path, number or date differs between launches, so they "
            "may be different jobs. Give each job a --name",
        )
    elif is_explicit and not _may_exist(directory):
        stamp = _add_note(stamp, f"the published directory {directory} does not exist")
    else:
        stamp = attach_proposal(stamp, journal, directory, round(time.time() * 1000))

    warning = stamp.note
    # A paused job has no file, and would get no settings without the failure either.
    if stamp.failed and os.path.exists(settings_file.get_file_path(directory, stamp.job_id)):
        warning = warning or "an earlier run failed with tuned settings"
    return Selection(stamp, journal, warning)


def attach_proposal(
    stamp: LaunchMetadata, journal: LaunchJournal, directory: Path, now_ms: int
) -> LaunchMetadata:
    """Return `stamp` with the proposal published in `directory`, or with the reason for none."""
    try:
        published = settings_file.read_published_settings(directory, stamp.job_id)
    except (OSError, *settings_file.PARSE_ERRORS) as error:
        path = settings_file.get_file_path(directory, stamp.job_id)
        stamp = _add_note(stamp, f"{path} is ignored: {_describe_error(error)}")
        published = None
    if failed := journal.find_unseen_failure(published.failures_seen if published else ()):
        return stamp._replace(failed=failed)
    if not published or published.context != stamp.context:
        return stamp

    version = compute_digest(published.serial, published.last_launch)
    if journal.count_finished_launches(version) >= MAX_UNOBSERVED_LAUNCH_COUNT:
        return _add_note(
            stamp,
            f"the daemon has read none of this job's last {MAX_UNOBSERVED_LAUNCH_COUNT} tuned "
            "runs. Check that it is running, and what `mrtune jobs` says",
        )
    is_trial = published.is_trial_due(now_ms) and journal.claim_trial(published.serial)
    proposal = published.trial if is_trial else published.best
    if stamp.user.endswith(VIA_HIVE) and any(PARAMETERS[name].flag for name in proposal.changes):
        return _add_note(stamp, "its settings would replace HiveServer2's JVM options")
    return stamp._replace(proposal=proposal)


def _get_hadoop_user() -> str:
    user = os.environ.get("HADOOP_PROXY_USER") or os.environ.get("HADOOP_USER_NAME")
    return user or pwd.getpwuid(os.getuid()).pw_name


def _may_exist(directory: Path) -> bool:
    """Return False only if `directory` is missing. Reading the file reports any other error."""
    try:
        directory.stat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError):
        return str(error.strerror)
    return str(error) if isinstance(error, InvalidDataError) else "it is corrupt"


def _add_note(stamp: LaunchMetadata, note: str) -> LaunchMetadata:
    return stamp._replace(note=_truncate_text(note))


def _truncate_text(text: str) -> str:
    return text[:MAX_TEXT_LENGTH].encode(errors="replace").decode()
