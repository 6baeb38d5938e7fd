"""Passes settings through beeline to HiveServer2, which never reads the client's site files."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from connectors.injection.command import find_definitions, get_program_name
from connectors.injection.engines import HIVE_ENGINE_KEY, OtherEngineError
from simulator.hadoop.mapreduce.keys import get_canonical_key

_QUERY_OPTION = re.compile(r"--?[efi]")
_URL_INIT_FILE = re.compile(r";initFile=[^;?#]*")
_URL_SETTINGS = re.compile(r"jdbc:hive2://[^?\s]*\?([^#]*)")
_PROBE_TIMEOUT_S = 60


def is_beeline(command: Sequence[str]) -> bool:
    return get_program_name(command) == "beeline"


def add_hiveconf_options(
    command: Sequence[str], settings: Mapping[str, str], check_engine: bool = True
) -> list[str]:
    """Return `command` with the `settings` that the server accepts: any other fails the session.

    With `check_engine`, raise OtherEngineError if the session's engine is not MapReduce.
    """
    import logging  # slow to import, and `mrtune run` needs it only here

    requested_keys = sorted(settings.keys() - _find_user_keys(command))
    if not requested_keys:
        return list(command)
    output_lines = _probe_server(command, requested_keys)
    for engine in ("tez", "spark"):
        if check_engine and f"{HIVE_ENGINE_KEY}={engine}" in output_lines:
            raise OtherEngineError(engine)
    options, rejected_keys = [], []
    for key in requested_keys:
        if f"{key}=1" in output_lines:
            options += ["--hiveconf", f"{key}={settings[key]}"]
        else:
            rejected_keys.append(key)
    if rejected_keys:
        logging.getLogger(__name__).warning("HiveServer2 rejects %s", ", ".join(rejected_keys))
    return [command[0], *options, *command[1:]]


def _find_user_keys(command: Sequence[str]) -> set[str]:
    """Return the keys set in options and JDBC URLs, which another `--hiveconf` would override."""
    user_keys = [definition.key for definition in find_definitions(command)]
    for argument in command:
        for url_settings in _URL_SETTINGS.findall(argument):
            user_keys += [entry.partition("=")[0] for entry in url_settings.split(";")]
    return set(map(get_canonical_key, user_keys))


def _probe_server(command: Sequence[str], keys: Collection[str]) -> list[str]:
    """Return the output of a session that prints its engine, then sets and prints each key."""
    import subprocess

    probe = [*_remove_queries(command), "--force=true", "--outputformat=tsv2"]
    probe += ["-e", f"set {HIVE_ENGINE_KEY}"]
    for key in keys:
        probe += ["-e", f"set {key}=1", "-e", f"set {key}"]
    try:
        result = subprocess.run(
            probe,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_TIMEOUT_S,
            start_new_session=True,  # without a terminal, it cannot prompt for a password
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return result.stdout.decode(errors="replace").splitlines()


def _remove_queries(command: Sequence[str]) -> list[str]:
    """Return `command` without its queries and script files."""
    connection_arguments = [command[0]]
    is_query = False
    for previous, argument in zip(command, command[1:]):
        # After -e, `-- a comment` is SQL and not an option.
        if argument.startswith("-") and not _QUERY_OPTION.fullmatch(previous):
            is_query = any(map(_QUERY_OPTION.fullmatch, (argument, argument[:2])))
        if not is_query:
            connection_arguments.append(_URL_INIT_FILE.sub("", argument))
    return connection_arguments
