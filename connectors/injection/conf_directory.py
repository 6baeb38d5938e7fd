"""Predicts the configuration directory that the launcher scripts of Hadoop and its front ends use.

The order of the steps is that of Apache Hadoop 2.10 and 3.4. An environment script is arbitrary
shell code, so one that could change the directory is evaluated by bash.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from connectors.config.installation import find_installation, get_initial_conf_directory
from connectors.config.reader import SITE_FILES
from connectors.injection.command import HADOOP_PROGRAMS, find_config_index, get_program_name
from connectors.injection.script_text import read_script
from simulator.errors import ConfigurationError

# Each program's product, which names its variables and its environment script (hive-env.sh).
FRONT_ENDS = {
    "hive": "hive",
    "beeline": "hive",
    "pig": "pig",
    "sqoop": "sqoop",
    "spark-submit": "spark",
}

_SCRIPT_TIMEOUT_S = 10
_REDIRECTING_STATEMENT = re.compile(
    r"CONF_DIR|CLASSPATH_FIRST|HADOOP_(HOME|PREFIX)=|(^|[;&|({]|\b(then|else|do))\s*(source|\.)\s",
    re.MULTILINE,
)
# Hadoop's scripts see unexported variables too. A front end passes on only the exported ones,
# but it also chooses `bin/hadoop` by an unexported HADOOP_HOME.
_SOURCE_IN_HADOOP = 'set -a; . "$1" >/dev/null 2>&1; exec /usr/bin/env -0'
_SOURCE_IN_FRONT_END = '. "$1" >/dev/null 2>&1; export HADOOP_HOME; exec /usr/bin/env -0'


class ConfDirectory(NamedTuple):
    path: Path
    initial_path: Path  # the directory whose hadoop-env.sh is sourced
    redirected_by: str  # the last file or variable that overrode HADOOP_CONF_DIR, if any
    variable: str = "HADOOP_CONF_DIR"  # the one that names `path`
    shadowed_by: Path | None = None  # a directory whose site files come first on the classpath


def resolve_conf_directory(command: Sequence[str], environment: Mapping[str, str]) -> ConfDirectory:
    """Return the directory that `command` uses. An unknown program is assumed to call `hadoop`."""
    name = get_program_name(command)
    shell = _Shell(environment)
    if name in FRONT_ENDS:
        conf_directory = find_front_end_directory(command, environment)
        shell.variables[f"{FRONT_ENDS[name].upper()}_CONF_DIR"] = str(conf_directory)
        shell.source_script(conf_directory / f"{FRONT_ENDS[name]}-env.sh", _SOURCE_IN_FRONT_END)
    program = command[0] if name in HADOOP_PROGRAMS else "hadoop"
    if name in FRONT_ENDS and shell.variables.get("HADOOP_HOME"):
        program = shutil.which(f"{shell.variables['HADOOP_HOME']}/bin/hadoop") or program

    installation = find_installation(program, shell.variables)
    if installation:
        shell.source_script(installation.home / "libexec/hadoop-layout.sh")
    config_index = find_config_index(command)
    if name in HADOOP_PROGRAMS and config_index is not None:
        shell.variables["HADOOP_CONF_DIR"] = command[config_index]
    initial_path = get_initial_conf_directory(installation, shell.variables).absolute()
    shell.variables["HADOOP_CONF_DIR"] = str(initial_path)

    if installation and installation.is_hadoop_2:
        shell.variables.setdefault("HADOOP_PREFIX", str(installation.home))
        _source_hadoop_2_scripts(shell, name)
    elif FRONT_ENDS.get(name) != "spark":  # which starts its JVM without Hadoop's scripts
        if installation:
            shell.variables.setdefault("HADOOP_HOME", str(installation.home))
        _source_hadoop_3_scripts(shell, name)
    directory = ConfDirectory(shell.conf_directory, initial_path, shell.redirected_by)
    return _apply_classpath(directory, name, shell.variables)


def _apply_classpath(
    directory: ConfDirectory, program_name: str, variables: Mapping[str, str]
) -> ConfDirectory:
    """Account for the directories that precede `directory` on the classpath."""
    is_hive = FRONT_ENDS.get(program_name) == "hive"
    if not is_hive and not variables.get("HADOOP_USER_CLASSPATH_FIRST"):  # Hive always sets it
        return directory
    entries = variables.get("HADOOP_CLASSPATH", "").split(":")
    if is_hive:
        entries.insert(0, variables.get("HIVE_CONF_DIR") or "/")
    paths = [Path(entry).absolute() for entry in entries if entry]
    first = next((path for path in paths if os.path.isfile(path / "mapred-site.xml")), None)
    if first is None:
        return directory
    # Cloudera Manager gives Hive a complete set of site files.
    is_complete = all(
        os.path.exists(first / name) or not os.path.exists(directory.path / name)
        for name in SITE_FILES
    )
    if is_hive and first == paths[0] and is_complete:
        return ConfDirectory(first, first, "", variable="HIVE_CONF_DIR")
    if is_same_directory(first, directory.path):
        return directory
    return directory._replace(shadowed_by=first)


def find_front_end_directory(command: Sequence[str], environment: Mapping[str, str]) -> Path:
    """Return the configuration directory of the front end that `command` starts: /etc/hive/conf."""
    product = FRONT_ENDS[get_program_name(command)]
    config_index = find_config_index(command)
    if product == "hive" and config_index is not None:
        return Path(command[config_index]).absolute()
    if directory := environment.get(f"{product.upper()}_CONF_DIR"):
        return Path(directory).absolute()
    home = find_front_end_home(command, environment)
    return home / "conf" if home else Path("/etc", product, "conf")


def find_front_end_home(command: Sequence[str], environment: Mapping[str, str]) -> Path | None:
    """Return the installation directory of the front end that `command` starts."""
    product = FRONT_ENDS[get_program_name(command)]
    homes = []
    if home := environment.get(f"{product.upper()}_HOME"):
        homes.append(Path(home).absolute())
    if executable := shutil.which(command[0], path=environment.get("PATH")):
        prefix = Path(executable).resolve().parent.parent
        homes += [prefix / "lib" / product, prefix]  # a vendor's wrapper, or Apache's script
    return next((home for home in homes if os.path.isdir(home / "conf")), None)


def can_redirect(script: Path) -> bool:
    """Return whether sourcing `script` could change the configuration directory."""
    return bool(_REDIRECTING_STATEMENT.search(read_script(script)))


def is_same_directory(first: Path | str, second: Path | str) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


class _Shell:
    """The variables of a launcher script, as it sources one environment script after another."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.variables = dict(environment)
        self.redirected_by = ""
        self._yarn_directory_source = "YARN_CONF_DIR"

    @property
    def conf_directory(self) -> Path:
        return Path(self.variables.get("HADOOP_CONF_DIR", "")).absolute()

    def source_script(self, script: Path, shell_code: str = _SOURCE_IN_HADOOP) -> None:
        if not can_redirect(script):
            return
        before = self.variables
        self.variables = _evaluate_script(script, shell_code, before)
        if self.variables.get("HADOOP_CONF_DIR") != before.get("HADOOP_CONF_DIR"):
            self.redirected_by = str(script)
        if self.variables.get("YARN_CONF_DIR") != before.get("YARN_CONF_DIR"):
            self._yarn_directory_source = str(script)

    def apply_yarn_directory(self) -> None:
        yarn_directory = self.variables.get("YARN_CONF_DIR")
        if yarn_directory and not is_same_directory(yarn_directory, self.conf_directory):
            self.variables["HADOOP_CONF_DIR"] = yarn_directory
            self.redirected_by = self._yarn_directory_source


def _source_hadoop_2_scripts(shell: _Shell, program_name: str) -> None:
    shell.source_script(shell.conf_directory / "hadoop-env.sh")
    if program_name == "yarn":  # the caller's YARN_CONF_DIR is overwritten
        shell.variables["YARN_CONF_DIR"] = str(shell.conf_directory)
        shell.source_script(shell.conf_directory / "yarn-env.sh")


def _source_hadoop_3_scripts(shell: _Shell, program_name: str) -> None:
    if not shell.variables.get("HADOOP_ENV_PROCESSED"):
        shell.source_script(shell.conf_directory / "hadoop-env.sh")
    for profile in sorted(shell.conf_directory.glob("shellprofile.d/*.sh")):
        shell.source_script(profile)
    shell.source_script(shell.conf_directory / "hadoop-user-functions.sh")
    user_home = Path(shell.variables.get("HOME") or "/")
    shell.source_script(user_home / ".hadoop-env")
    if program_name == "mapred" and not shell.variables.get("HADOOP_MAPRED_ENV_PROCESSED"):
        shell.source_script(shell.conf_directory / "mapred-env.sh")
    if program_name == "yarn":
        if not shell.variables.get("HADOOP_YARN_ENV_PROCESSED"):
            script = Path(shell.variables.get("YARN_CONF_DIR") or "/", "yarn-env.sh").absolute()
            if not os.path.exists(script):
                script = shell.conf_directory / "yarn-env.sh"
            shell.source_script(script)
        shell.apply_yarn_directory()  # it overrides even --config
    shell.source_script(user_home / ".hadooprc")


def _evaluate_script(script: Path, shell_code: str, variables: Mapping[str, str]) -> dict[str, str]:
    """Return the environment after bash has sourced `script` in `variables`."""
    import subprocess  # slow to import, and most launches do not get here

    problem = f"cannot tell which configuration directory {script} selects"
    try:
        output = subprocess.run(
            [shutil.which("bash") or "/bin/bash", "--norc", "-c", shell_code, "bash", script],
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=_SCRIPT_TIMEOUT_S,
            start_new_session=True,  # without a terminal, it cannot prompt for a password
        ).stdout
    except OSError as error:
        raise ConfigurationError(f"{problem}: cannot run bash: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise ConfigurationError(f"{problem}: it takes over {_SCRIPT_TIMEOUT_S} s") from None
    if not output:
        raise ConfigurationError(f"{problem}: it exits the shell")
    return parse_environment(output)


def parse_environment(data: bytes) -> dict[str, str]:
    """Parse NUL-separated `NAME=VALUE` entries."""
    entries = (entry.partition("=") for entry in os.fsdecode(data).split("\0"))
    return {name: value for name, equals_sign, value in entries if name and equals_sign}
