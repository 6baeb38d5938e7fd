"""Expands `${name}` in a configuration value, as Hadoop's `Configuration.get` does."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

VARIABLE = re.compile(r"\$\{([^}$ ]+)\}")

_MAX_SUBSTITUTION_COUNT = 20  # Hadoop's limit
_MAX_EXPANDED_LENGTH = 2**25


def substitute_variables(
    text: str, look_up: Callable[[str], str | None], skip_unknown: bool = False
) -> str | None:
    """Return `text` with each variable replaced by `look_up(name)`; None if that never ends.

    Hadoop stops at the first name for which `look_up` returns None, and leaves the rest as
    written. With `skip_unknown`, only that variable stays. If a variable refers to itself,
    `text` is returned unchanged.
    """
    expanded = text
    position = 0
    substitution_count = 0
    while variable := VARIABLE.search(expanded, position):
        value = look_up(variable[1])
        if value is None:
            if not skip_unknown:
                break
            position = variable.end()
            continue
        if variable[0] in value:
            return text
        substitution_count += 1
        is_too_long = len(expanded) + len(value) > _MAX_EXPANDED_LENGTH
        if substitution_count >= _MAX_SUBSTITUTION_COUNT or is_too_long:
            return None
        expanded = expanded[: variable.start()] + value + expanded[variable.end() :]
        # The value may complete an enclosing variable, as in `${${name}}`.
        position = max(expanded.rfind("${", 0, variable.start()), 0)
    return expanded


def expand_variables(text: str, conf: Mapping[str, str]) -> str:
    """Return `text` with the variables expanded that a job's recorded `conf` defines.

    The others stay as written: the job's client may have had them as JVM properties.
    """
    expanded = substitute_variables(text, conf.get, skip_unknown=True)
    return text if expanded is None else expanded
