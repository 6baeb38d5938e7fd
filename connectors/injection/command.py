"""Parses and edits the user's command line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from simulator.hadoop.mapreduce import keys
from simulator.hadoop.redaction import MASK, redact_secrets

HADOOP_PROGRAMS = ("hadoop", "yarn", "mapred")
LAUNCH_VARIABLE = "MRTUNE_LAUNCH"  # holds the launch's tag in every process of the command

# The variable that each program's --config overrides.
_CONFIG_VARIABLES = {
    **dict.fromkeys(HADOOP_PROGRAMS, "HADOOP_CONF_DIR"),
    **dict.fromkeys(("hive", "beeline"), "HIVE_CONF_DIR"),
}
_SHELL_OPTIONS_WITH_VALUE = ("--config", "--loglevel")
_DEFINITION_OPTIONS = ("-D", "--D", "-jobconf", "-hiveconf", "--hiveconf")
_SECRET_OPTION = re.compile(r"-p|--?[\w.-]*(pass|pwd|secret|token)[\w.-]*", re.IGNORECASE)
_MAX_TAG_COUNT = 10  # YARN rejects an application with more


class Definition(NamedTuple):
    """A `-D key=value` in `command[argument_index]`."""

    argument_index: int
    key: str
    value: str


def get_program_name(command: Sequence[str]) -> str:
    return Path(command[0]).name


def find_definitions(command: Sequence[str]) -> Iterator[Definition]:
    for index, argument in enumerate(command[1:], 1):
        assignment = argument.removeprefix("-D").removeprefix("--hiveconf=")
        if command[index - 1] in _DEFINITION_OPTIONS or assignment != argument:
            key, equals_sign, value = assignment.partition("=")
            if equals_sign:
                yield Definition(index, key.strip(), value)


def find_subcommand_index(command: Sequence[str]) -> int:
    """Return the index of the first argument after shell options such as `--config DIR`."""
    index = 1
    while index < len(command) and command[index].startswith("--"):
        index += 2 if command[index] in _SHELL_OPTIONS_WITH_VALUE else 1
    return index


def find_config_index(command: Sequence[str]) -> int | None:
    """Return the index of DIR in `PROGRAM --config DIR`, or None without that option."""
    options = command[: find_subcommand_index(command)]
    return options.index("--config") + 1 if "--config" in options[:-1] else None


def redirect_command(
    command: Sequence[str], conf_directory: Path, variable: str, tag: str
) -> list[str]:
    """Return `command` with its own `--config` and tags changed, and no argument added.

    Unchanged, they would override the `conf_directory` in `variable`, and the `tag` in its files.
    """
    edited = list(command)
    config_index = find_config_index(command)
    if config_index is not None and _CONFIG_VARIABLES.get(get_program_name(command)) == variable:
        edited[config_index] = str(conf_directory)
    for index, key, value in find_definitions(command):
        if key == keys.TAGS:
            edited[index] = command[index].removesuffix(value) + append_tag(value, tag)
    return edited


def append_tag(tags: str, tag: str) -> str:
    """Return the comma-separated `tags` with `tag` added, unless they are at YARN's limit."""
    distinct_tags = {name.strip().lower() for name in tags.split(",")} - {""}
    if len(distinct_tags) >= _MAX_TAG_COUNT:
        return tags
    return f"{tags},{tag}" if distinct_tags else tag


def redact_command_secrets(text: str, command: Sequence[str]) -> str:
    """Redact `text`, also where it echoes the bare value of an option such as `--password`."""
    options = list(zip(command, command[1:]))
    for argument in command:
        option, _, value = argument.partition("=")
        options.append((option, value))
    options += [(f"-{key}", value) for _, key, value in find_definitions(command)]
    if get_program_name(command) == "beeline":
        options += [("-p", argument[2:]) for argument in command if argument.startswith("-p")]
    for option, value in options:
        if value and _SECRET_OPTION.fullmatch(option):
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", MASK, text)
    return redact_secrets(text)
