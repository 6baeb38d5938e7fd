"""Decides whether `tune` and `validate` may run a command several times."""

from collections.abc import Sequence

from connectors.injection.command import find_definitions, find_subcommand_index, get_program_name
from simulator.errors import UsageError
from simulator.hadoop.mapreduce import server_keys

OUTPUT_PLACEHOLDER = "{output}"

_SINGLE_JOB_COMMANDS = (("hadoop", "jar"), ("yarn", "jar"), ("mapred", "streaming"))


def has_output(command: Sequence[str]) -> bool:
    return any(OUTPUT_PLACEHOLDER in argument for argument in command[1:])


def substitute_output(command: Sequence[str], path: str) -> list[str]:
    return [argument.replace(OUTPUT_PLACEHOLDER, path) for argument in command]


def is_single_job_command(command: Sequence[str]) -> bool:
    """Return whether `command` is `hadoop jar`, `yarn jar` or `mapred streaming`."""
    index = find_subcommand_index(command)
    return (get_program_name(command), *command[index : index + 1]) in _SINGLE_JOB_COMMANDS


def check_repeatable(command: Sequence[str], repeatable: bool) -> None:
    """Raise UsageError unless `repeatable` is set or all that `command` writes is in `{output}`."""
    if not command:
        raise UsageError("there is no command to run", "Put it after `--`.")
    if repeatable:
        return
    if not is_single_job_command(command):
        program = get_program_name(command)
        raise UsageError(
            f"{program} would be run several times, and mrtune cannot see what it changes",
            "If repeating it is harmless, pass --repeatable. Only `hadoop jar`, `yarn jar` and "
            f"`mapred streaming` with {OUTPUT_PLACEHOLDER} are repeated without it.",
        )
    if not has_output(command):
        raise UsageError(
            "the job would be run several times",
            f"Write {OUTPUT_PLACEHOLDER} instead of its output path, to give each run a new "
            "directory, or pass --repeatable if repeating it is harmless.",
        )


def check_job_keys(command: Sequence[str]) -> None:
    """Raise UsageError if `command` defines a key that only Hadoop's daemons read."""
    for definition in find_definitions(command):
        if reason := server_keys.get_rejection_reason(definition.key):
            raise UsageError(reason)
