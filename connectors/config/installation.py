"""Finds the installed Hadoop client and its default configuration directory."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from connectors.local.files import path_exists

PACKAGED_CONF_DIRECTORY = Path("/etc/hadoop/conf")

# Relative to the parent of a program's `bin`: in Apache's tarball, in Bigtop's packages and
# Cloudera's parcels, and in HDP, whose YARN and MapReduce are siblings of `hadoop`.
_HOME_CANDIDATES = (".", "lib/hadoop", "../hadoop")


class Installation(NamedTuple):
    """A directory whose `libexec` has the scripts that every Hadoop command sources."""

    home: Path
    is_hadoop_2: bool


def find_installation(program: str, environment: Mapping[str, str]) -> Installation | None:
    """Return the installation that `program`, a path or a name on PATH, belongs to."""
    homes = []
    if executable := shutil.which(program, path=environment.get("PATH")):
        prefix = Path(executable).resolve().parent.parent
        homes += [Path(os.path.normpath(prefix / relative)) for relative in _HOME_CANDIDATES]
    if environment.get("HADOOP_HOME"):
        homes.append(Path(environment["HADOOP_HOME"]))
    for home in homes:
        if os.path.isfile(home / "libexec/hadoop-config.sh"):
            return Installation(home, not os.path.isfile(home / "libexec/hadoop-functions.sh"))
    return None


def get_initial_conf_directory(
    installation: Installation | None, environment: Mapping[str, str]
) -> Path:
    """Return the directory that Hadoop's scripts choose before they source hadoop-env.sh."""
    if environment.get("HADOOP_CONF_DIR"):
        return Path(environment["HADOOP_CONF_DIR"])
    home = environment.get("HADOOP_PREFIX")
    if not (installation and installation.is_hadoop_2):  # which ignores HADOOP_HOME
        home = home or environment.get("HADOOP_HOME")
    if installation:
        return _get_bundled_conf_directory(Path(home or installation.home))
    if home and path_exists(directory := _get_bundled_conf_directory(Path(home))):
        return directory
    return PACKAGED_CONF_DIRECTORY


def _get_bundled_conf_directory(home: Path) -> Path:
    return home / ("conf" if os.path.exists(home / "conf/hadoop-env.sh") else "etc/hadoop")
