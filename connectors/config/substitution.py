"""The values that a Hadoop client started from this process gives to `${...}` in a site file."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress

from simulator.errors import ConfigurationError
from simulator.hadoop.redaction import MASK, is_secret_name
from simulator.hadoop.substitution import substitute_variables

_ENVIRONMENT_VARIABLE = re.compile(
    r"env\.(?P<name>.+?)(?:(?P<colon>:?)-(?P<default>.*))?", re.DOTALL
)
_JVM_PROPERTY = re.compile(r"(?<!\S)-D([^=\s]+)=(\S*)")
_JVM_OPTION_VARIABLES = ("HADOOP_OPTS", "HADOOP_CLIENT_OPTS")


def get_login_name() -> str:
    """Return this process's user name. An account without a name is "?", as it is in Java."""
    import getpass  # `mrtune run` never needs it

    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "?"


def get_expanded_value(
    key: str, get_raw_value: Callable[[str], str | None], hide_secrets: bool
) -> str | None:
    """Return the value of `key` with its variables expanded, or None if it is unset.

    With `hide_secrets`, a variable whose name suggests a secret expands to a mask.
    """

    def look_up(name: str) -> str | None:
        value = _get_process_value(name)
        if value is None:
            value = get_raw_value(name)
        if value is not None and hide_secrets and is_secret_name(name):
            return MASK
        return value

    raw_value = get_raw_value(key)
    if raw_value is None:
        return None
    expanded = substitute_variables(raw_value, look_up)
    if expanded is None:
        raise ConfigurationError(
            f"the variables in {key} are circular or nested too deeply, so Hadoop rejects it",
            "Remove one of the ${...} references.",
        )
    return expanded


def _get_process_value(name: str) -> str | None:
    """Return the environment variable or JVM property `name`, which overrides any file."""
    if variable := _ENVIRONMENT_VARIABLE.fullmatch(name):
        value = os.environ.get(variable["name"])
        if value is None or (variable["colon"] and not value):
            return variable["default"]
        return value
    properties = {"user.name": get_login_name(), "user.home": os.path.expanduser("~")}
    for variable_name in _JVM_OPTION_VARIABLES:
        properties.update(_JVM_PROPERTY.findall(os.environ.get(variable_name, "")))
    return properties.get(name)
