"""Checks of this host. They leave nothing behind, since the doctor may run as another account."""

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from connectors.local.state_directory import get_state_directory
from simulator.errors import ConfigurationError
from tuner.doctor.check import Check, Status

if TYPE_CHECKING:
    from tuner.service.config import Config

_DEFAULT_FIX = "Correct it, or run the doctor as the daemon's account"


def check_state_directory() -> Check:
    name = "state folder"
    directory = get_state_directory()
    existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if os.path.isdir(existing) and os.access(existing, os.W_OK | os.X_OK):
        return Check(name, Status.OK, f"{directory} is writable")
    fix = "Give this account write access, or set MRTUNE_HOME"
    return Check(name, Status.FAILED, f"{directory} is not writable", fix)


def check_hadoop_command() -> Check:
    name = "hadoop command"
    if program := shutil.which("hadoop"):
        return Check(name, Status.OK, program)
    fix = "To run jobs from here, add Hadoop's bin directory to PATH"
    return Check(name, Status.WARNING, "it is not on PATH", fix)


def check_daemon_directories(config: Config) -> Iterator[Check]:
    """Yield the results of the daemon's own start-up check, for each of its output directories."""
    from tuner.service.preflight import check_directories  # slow to import

    published_name = "published folder"
    report_name = "report folder"
    try:
        check_directories(config.model_copy(update={"report_folder": None}))
    except ConfigurationError as error:
        yield Check.from_error(published_name, error, _DEFAULT_FIX)
        if config.report_folder:
            yield Check(report_name, Status.SKIPPED, "published_folder must be usable first")
        return
    yield _check_readable_by_all(published_name, config.published_directory)
    if not config.report_folder:
        return
    try:
        check_directories(config)
    except ConfigurationError as error:
        yield Check.from_error(report_name, error, _DEFAULT_FIX)
    else:
        yield Check(report_name, Status.OK, f"{config.report_folder} is writable")


def _check_readable_by_all(name: str, directory: Path) -> Check:
    for path in (directory, *directory.parents):
        if path.exists() and not path.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH):
            detail = f"other users cannot enter {path}, so their `mrtune run` finds no settings"
            fix = "Set published_folder to a directory that all users can read"
            return Check(name, Status.WARNING, detail, fix)
    return Check(name, Status.OK, f"{directory} is writable")
