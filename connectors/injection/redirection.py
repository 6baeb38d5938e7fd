"""Checks that a command given an overlay reads it, and stays on the cluster that it would use."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from connectors.config.installation import Installation, get_initial_conf_directory
from connectors.config.reader import SiteConf, load_site_conf
from connectors.injection.command import HADOOP_PROGRAMS, get_program_name
from connectors.injection.conf_directory import (
    FRONT_ENDS,
    is_same_directory,
    resolve_conf_directory,
)
from connectors.injection.conf_overlay import Overlay
from connectors.injection.script_text import CommandText, find_path_words
from simulator.errors import ConfigurationError, MrtuneError

KNOWN_PROGRAMS = (*HADOOP_PROGRAMS, *FRONT_ENDS)

_HOME_ASSIGNMENT = re.compile(r"""\bHADOOP_(?:HOME|PREFIX)=["']?([^\s;"']+)""")
_DIRECTORY_ASSIGNMENT = re.compile(
    r"""(?:^(?:export +)?|(\s))HADOOP_CONF_DIR=["']?([^\s;"']+)""", re.MULTILINE
)
_DIRECTORY_REFERENCE = re.compile(r"(?:\$\{?|-v +)HADOOP_CONF_DIR")
_DERIVED_PATH = re.compile(r"""\$\{?HADOOP_CONF_DIR\}?"?/\.\.|dirname "?\$\{?HADOOP_CONF_DIR""")
_DEFAULT_HINT = 'Make that assignment a default, as in HADOOP_CONF_DIR="${HADOOP_CONF_DIR:-DIR}".'
_EXPORT_HINT = "Export HADOOP_CONF_DIR before the command, and let the script keep it."


def find_bypass(
    command: Sequence[str], site: SiteConf, environment: Mapping[str, str], overlay: Overlay
) -> ConfigurationError | None:
    """Return why `command` would not read `overlay` in `environment`, or None if it would."""
    directory = resolve_conf_directory(command, environment)
    is_overlay = any(is_same_directory(directory.path, path) for path in overlay)
    if is_overlay and not directory.shadowed_by:
        return None
    problem = f"settings are not applied to `{get_program_name(command)}`"
    if directory.shadowed_by or directory.variable != "HADOOP_CONF_DIR":
        return ConfigurationError(
            f"{problem}, because {directory.shadowed_by or directory.path}/mapred-site.xml comes "
            "first on its classpath",
            "Remove that file or classpath entry, or wrap that command by itself.",
        )
    source = directory.redirected_by
    for overlay_path in (overlay.entry_directory, overlay.root):  # name the file that users have
        source = source.replace(str(overlay_path), str(site.directory))
    hint = _DEFAULT_HINT
    if source == "YARN_CONF_DIR":
        hint = "Unset it, or set HADOOP_CONF_DIR to the same directory."
    return ConfigurationError(
        f"{problem}, because {source} overrides HADOOP_CONF_DIR with {directory.path}", hint
    )


def check_script(
    script: CommandText, site: SiteConf, environment: Mapping[str, str], overlay: Overlay
) -> list[ConfigurationError]:
    """Return a `find_bypass` for each program in `script` that would miss `overlay`.

    Raise ConfigurationError if `environment` could move the script to another configuration.
    """
    text = script.text
    if _DERIVED_PATH.search(text):
        raise ConfigurationError(
            "the script derives another path from HADOOP_CONF_DIR, which mrtune points to a copy",
            "Give that path its own variable.",
        )
    called_programs = _find_called_programs(text)
    exported_directory = os.environ.get("HADOOP_CONF_DIR")
    if not exported_directory or not is_same_directory(exported_directory, site.directory):
        _check_own_defaults(script, site)
        installed_programs = [program for program in KNOWN_PROGRAMS if shutil.which(program)]
        for program in dict.fromkeys(called_programs + installed_programs):
            directory = resolve_conf_directory([program], os.environ).path
            if _has_same_settings(directory, site) or find_bypass(
                [program], site, environment, overlay
            ):
                continue
            raise ConfigurationError(
                f"`{program}` uses {directory}, but `hadoop` uses {site.directory}, and the "
                "script may call either",
                _EXPORT_HINT,
            )
    bypasses = [find_bypass([program], site, environment, overlay) for program in called_programs]
    bypasses.append(_find_own_export(text, site))
    return [bypass for bypass in bypasses if bypass]


def _find_own_export(text: str, site: SiteConf) -> ConfigurationError | None:
    """Return an error if the script always sets HADOOP_CONF_DIR back to the original directory."""
    reads_variable = bool(_DIRECTORY_REFERENCE.search(text))
    for preceding_space, value in _DIRECTORY_ASSIGNMENT.findall(text):
        may_be_default = preceding_space.strip("\n") and reads_variable  # as inside an `if`
        is_constant = "HADOOP_CONF_DIR" not in value and not may_be_default
        if is_constant and is_same_directory(os.path.expandvars(value), site.directory):
            return ConfigurationError(
                "settings are not applied after the script overrides HADOOP_CONF_DIR with "
                f"{site.directory}",
                _DEFAULT_HINT,
            )
    return None


def _check_own_defaults(script: CommandText, site: SiteConf) -> None:
    """Raise if the script may choose a directory itself, which a new HADOOP_CONF_DIR overrides."""
    if "HADOOP_CONF_DIR" in script.text:
        raise ConfigurationError(
            f"the script uses HADOOP_CONF_DIR, which is not set to {site.directory}, so setting it "
            "could change the script's cluster",
            _EXPORT_HINT,
        )
    for name in script.unresolved_names:
        raise ConfigurationError(
            f"the script sources {name}, which mrtune cannot locate, so setting HADOOP_CONF_DIR "
            "could change the script's cluster",
            _EXPORT_HINT,
        )
    for home in _HOME_ASSIGNMENT.findall(script.text):
        installation = Installation(Path(os.path.expandvars(home)), is_hadoop_2=False)
        if not _has_same_settings(get_initial_conf_directory(installation, {}), site):
            raise ConfigurationError(
                "the script sets HADOOP_HOME, and may then use another configuration directory "
                f"than {site.directory}",
                _EXPORT_HINT,
            )


def _find_called_programs(text: str) -> list[str]:
    """Return the installed Hadoop programs and front ends that `text` names."""
    programs = []
    for word in find_path_words(text):
        name = word.rpartition("/")[2]
        if name in KNOWN_PROGRAMS and shutil.which(program := os.path.expandvars(word)):
            programs.append(program)
    return programs


def _has_same_settings(directory: Path, site: SiteConf) -> bool:
    if is_same_directory(directory, site.directory):
        return True
    with suppress(MrtuneError):
        other = load_site_conf(directory)
        return (other.values, other.finals) == (site.values, site.finals)
    return False
