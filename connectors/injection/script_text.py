"""Reads the scripts and query files that a command names, to see which programs it starts."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_MAX_SCRIPT_BYTES = 2**20
_MAX_FILE_COUNT = 50
_COMMENT_LINE = re.compile(r"^[ \t]*(#|-- ).*", re.MULTILINE)
_PATH_WORD = re.compile(r"[\w./${}~+-]+")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".rb", ".pl", ".hql", ".sql", ".q", ".pig")
_SOURCED_NAME = re.compile(
    r"(?:^|[;&|({]|\b(?:then|else|do)\b| -c )[ \t]*(?:source|\.)[ \t]+"
    r"""(?=["'$`~/.\w])((?:\$\([^)\n]{0,200}\)|`[^`\n]{0,200}`|[^\s;&|)])+)""",
    re.MULTILINE,
)
_COMPUTED_PREFIX = re.compile(r"^.*[$`][^/]*")  # up to the last component that is computed
# Hadoop's launchers and those of its ecosystem. They mention every variable and every engine.
_LAUNCHER_NAME = re.compile(
    r"(?:.*/)?(?:hadoop|hdfs|yarn|mapred|hive|beeline|hcat|pig|sqoop|hbase|oozie|(?:py)?spark.*)"
)


class CommandText(NamedTuple):
    text: str
    unresolved_names: list[str]  # of sourced files, computed when the script runs


def read_script(path: Path | str) -> str:
    """Return the text of `path` without comment lines; "" if it is binary or unreadable."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            content = file.read(1024)
            if b"\0" in content:
                return ""
            content += file.read(_MAX_SCRIPT_BYTES)
    except OSError:
        return ""
    return _COMMENT_LINE.sub("", os.fsdecode(content))


def read_command_text(command: Sequence[str], include_program: bool) -> CommandText:
    """Return the command line, and the scripts and query files that it names, transitively.

    With `include_program`, the executable `command[0]` counts as such a script. A name is looked
    up in the working directory, beside the script that has it, and on PATH.
    """
    texts = [" ".join(command)]
    pending_paths, missing_names = _find_named_files(texts[0], Path())
    if include_program and (executable := shutil.which(command[0])):
        pending_paths.append(Path(executable).absolute())
        pending_paths += [Path(script).absolute() for script in command[1:2]]  # `bash nightly`
        pending_paths += _find_programs(command[2:], Path())  # `nice -n 5 nightly`
    seen_paths: set[Path] = set()
    while pending_paths and len(seen_paths) < _MAX_FILE_COUNT:
        path = pending_paths.pop()
        if path not in seen_paths:
            seen_paths.add(path)
            texts.append(read_script(path))
            paths, names = _find_named_files(texts[-1], path.parent)
            pending_paths += paths
            missing_names += names
    return CommandText("\n".join(texts), missing_names)


def find_path_words(text: str) -> list[str]:
    """Return the distinct words of `text` that could be a program or a file name."""
    return list(dict.fromkeys(_PATH_WORD.findall(text)))


def _find_named_files(text: str, script_directory: Path) -> tuple[list[Path], list[str]]:
    """Return the files that `text` runs or sources, and the sourced names that are unresolved."""
    words = find_path_words(text)
    paths = [
        _find_file(word, script_directory) for word in words if word.endswith(_SCRIPT_SUFFIXES)
    ]
    paths += _find_programs([word for word in words if "/" in word], script_directory)
    unresolved_names = []
    for quoted_name in _SOURCED_NAME.findall(text):
        name = re.sub("[\"']", "", quoted_name)
        paths.append(_find_file(name, script_directory))
        # A constant name that is missing now will be missing when the script runs.
        if not paths[-1] and _COMPUTED_PREFIX.match(os.path.expandvars(name)):
            unresolved_names.append(name)
    return [path for path in paths if path], unresolved_names


def _find_programs(names: Sequence[str], script_directory: Path) -> list[Path]:
    """Return the user's scripts among `names`, which need no suffix if they start with `#!`."""
    paths = []
    for name in names:
        if not _LAUNCHER_NAME.fullmatch(name) and (path := _find_file(name, script_directory)):
            with suppress(OSError), open(path, "rb") as file:
                if file.read(2) == b"#!":
                    paths.append(path)
    return paths


def _find_file(name: str, script_directory: Path) -> Path | None:
    name = os.path.expanduser(os.path.expandvars(name))
    # An unknown variable or a command substitution is most often the script's own directory.
    relative_name = _COMPUTED_PREFIX.sub("", name).lstrip("/")
    candidates = [
        Path(name),
        script_directory / relative_name,
        script_directory / os.path.basename(name),
    ]
    path = next((path for path in candidates if os.path.isfile(path)), None)
    if path is None and "/" not in name and (program := shutil.which(name)):
        path = Path(program)
    return path.absolute() if path else None
