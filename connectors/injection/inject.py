"""Gets settings and a tag into the MapReduce jobs of any command."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from connectors.config.reader import SiteConf, load_site_conf
from connectors.injection import beeline
from connectors.injection.command import (
    LAUNCH_VARIABLE,
    append_tag,
    get_program_name,
    redirect_command,
)
from connectors.injection.conf_directory import (
    ConfDirectory,
    is_same_directory,
    resolve_conf_directory,
)
from connectors.injection.conf_overlay import Overlay, create_overlay
from connectors.injection.engines import OtherEngineError, find_other_engine, sets_hive_engine
from connectors.injection.redirection import KNOWN_PROGRAMS, check_script, find_bypass
from connectors.injection.script_text import find_path_words, read_command_text
from simulator.errors import ConfigurationError
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.substitution import expand_variables


class PreparedCommand(NamedTuple):
    command: list[str]
    variables: dict[str, str]  # to add to the environment
    overlay: Overlay
    bypasses: list[ConfigurationError]  # why some of a script's programs will miss the settings

    @property
    def isolates_other_engines(self) -> bool:
        return self.overlay.entry_directory != self.overlay.root


def load_command_site(command: Sequence[str]) -> SiteConf:
    """Return the site configuration that `command` reads when it runs without mrtune."""
    return load_site_conf(resolve_conf_directory(command, os.environ).path)


@contextmanager
def inject_settings(
    site: SiteConf,
    command: Sequence[str],
    settings: Mapping[str, str],
    tag: str,
    directory: ConfDirectory,
) -> Iterator[PreparedCommand]:
    """Yield what to run instead of `command`, whose configuration is `site` in `directory`.

    Raise ConfigurationError if the command would ignore the settings or change its cluster, and
    OtherEngineError if it is a front end that does not run on MapReduce.
    """
    is_script = get_program_name(command) not in KNOWN_PROGRAMS
    command_text = read_command_text(command, include_program=is_script)
    text = command_text.text
    other_engine = find_other_engine(command, text, site)
    if other_engine and not is_script:
        raise OtherEngineError(other_engine)
    # The engine behind a script's beeline is unknown.
    calls_beeline = any(beeline.is_beeline([word]) for word in find_path_words(text))
    mapreduce_only = is_script and bool(other_engine or calls_beeline)

    user_tags = expand_variables(site.values.get(keys.TAGS, ""), site.values).strip()
    settings = {**settings, keys.TAGS: append_tag(user_tags, tag)}
    with create_overlay(site, settings, tag, directory.initial_path, mapreduce_only) as overlay:
        variables = _redirect_variables(directory, overlay.entry_directory)
        variables[LAUNCH_VARIABLE] = tag
        environment = {**os.environ, **variables}
        edited = redirect_command(command, overlay.entry_directory, directory.variable, tag)
        if beeline.is_beeline(command):
            edited = beeline.add_hiveconf_options(edited, settings, not sets_hive_engine(text))
        elif bypass := find_bypass(["hadoop"] if is_script else edited, site, environment, overlay):
            raise bypass
        bypasses = check_script(command_text, site, environment, overlay) if is_script else []
        yield PreparedCommand(edited, variables, overlay, bypasses)


def _redirect_variables(directory: ConfDirectory, copy: Path) -> dict[str, str]:
    """Return the variables that make a command read `copy` wherever it would read `directory`."""
    variables = {directory.variable: str(copy)}
    # Never introduce YARN_CONF_DIR: Hadoop 3 warns of it, and lets it override --config.
    for name in ("YARN_CONF_DIR", "HADOOP_CLASSPATH"):
        entries = os.environ.get(name, "").split(":")
        redirected = [
            str(copy) if entry and is_same_directory(entry, directory.path) else entry
            for entry in entries
        ]
        if redirected != entries:
            variables[name] = ":".join(redirected)
    return variables
